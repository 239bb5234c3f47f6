#pragma once

#include <chrono>
#include <deque>

#include "common/heartbeat.hpp"
#include "common/link.hpp"
#include "launcher/job/protocol.hpp"
#include "launcher/node/process.hpp"
#include "launcher/node/transcript.hpp"

namespace lockstep::launcher {

/// What a node lends to the worker groups that it starts.
struct Site {
  EventLoop& loop;
  Reaper& reaper;
  Console& console;
  int store_socket = -1;
};

/// The workers that one launcher runs in one attempt: what they report, what they print and how they end.
/// A subclass starts and signals the processes.
class WorkerGroup {
 public:
  WorkerGroup(const WorkerGroup&) = delete;
  WorkerGroup& operator=(const WorkerGroup&) = delete;
  virtual ~WorkerGroup() = default;

  /// Asks all workers to end.
  void stop(int signal);
  /// Tells them not to wait for each other any longer.
  void abandon();
  /// Passes on a signal that is not meant to end them.
  void notify(int signal);
  /// Does nothing for another node's rank.
  void kill(int rank);
  /// May be called again and again.
  virtual void kill_all();

  /// Collects the processes that have ended. True once all have.
  virtual bool reap() = 0;
  void show_unfinished_lines();

  std::optional<Trouble> trouble() const;
  WorkerStatuses statuses() const;
  /// Once all have ended, or have outlived SIGKILL.
  Ended report();

 protected:
  using Clock = std::chrono::steady_clock;

  struct Rank {
    RankName name;
    fs::path error_file{};
    std::deque<Transcript> transcripts{};
    std::unique_ptr<Link> link{};
    std::optional<Activity> activity{};
    Clock::time_point heard_at{};
    std::optional<ExitReport> exit_report{};
    std::optional<Ending> ending{};
    Clock::time_point ended_at{};
    bool killed = false;
  };

  /// Listens for heartbeats at `address`. The subclass then adds consecutive ranks.
  WorkerGroup(EventLoop& loop, const std::string& address);

  virtual void signal_all(int signal) = 0;
  /// For a rank that has no heartbeat.
  virtual void signal_process(const Rank& /*rank*/, int /*signal*/) {}
  virtual void kill_process(Rank& rank) = 0;
  virtual bool is_frozen(const Rank& /*rank*/) const { return false; }
  virtual void lost_link(Rank& /*rank*/) {}
  /// May add or remove failures.
  virtual void complete(std::vector<ProcessFailure>& /*failures*/) const {}

  /// The value of heartbeat_variable for the workers.
  const std::string& channel() const { return channel_; }
  Rank* find(int rank);

  std::deque<Rank> ranks;

 private:
  void greet(std::unique_ptr<Link> link, std::string_view line);
  static void hear(Rank& rank, const Beat& beat);
  ProcessFailure failure_of(const Rank& rank, Clock::time_point now, fs::file_time_type file_now) const;

  std::string channel_;
  std::optional<Clock::time_point> stopped_at_;
  std::optional<Gate> gate_;
};

}  // namespace lockstep::launcher
