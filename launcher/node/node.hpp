#pragma once

#include "launcher/net/uplink.hpp"
#include "launcher/node/worker_group.hpp"

namespace lockstep::launcher {

/// What a command has its nodes run.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual StorePort store_port() const = 0;
  /// Called on node 0 before each attempt.
  virtual int number_attempt() { return attempts_++; }
  virtual std::unique_ptr<WorkerGroup> start(const Site& site, const Attempt& attempt) = 0;

  /// Whether a node that comes after the job's start must first pass check().
  virtual bool checks_newcomers() const { return false; }
  /// On node 0, what rank 0 has last written for that, if anything.
  virtual std::optional<std::string> briefing() const { return std::nullopt; }
  virtual std::unique_ptr<WorkerGroup> check(const Site& /*site*/, const std::string& /*briefing*/) {
    throw InputError("this command has no check for a node that joins");
  }

  /// Told now and then, with all ranks on node 0, and once at the end.
  virtual void observe(const std::vector<WorkerStatus>& /*ranks*/) {}
  virtual void finish(const Finish& /*order*/) {}

 private:
  int attempts_ = 0;
};

struct NodeOptions {
  JobRules rules;
  Rendezvous rendezvous;
  int workers = 1;
  bool uses_gpus = false;
  double shutdown_timeout = 30;   ///< from the signal to stop until SIGKILL
  std::vector<int> stop_signals;  ///< SIGUSR1 and SIGUSR2, unless they are here, are only passed on
};

/// Takes part in a job until it ends, prints its error if it has one, and returns the exit status.
int run_node(const NodeOptions& options, Workload& workload);

}  // namespace lockstep::launcher
