#pragma once

#include "common/link.hpp"
#include "launcher/job/protocol.hpp"
#include "launcher/job/rules.hpp"

namespace lockstep::launcher {

/// How a job's launchers find each other.
struct Rendezvous {
  std::string host;  ///< node 0's name or address
  /// Where node 0's launcher listens. In a job of one node it is the workers' port, and 0 picks a free one.
  int port = 0;
  int node_rank = -1;             ///< -1: handed out on arrival
  std::optional<bool> is_host{};  ///< unset: node 0 is the first to listen at `host`
  std::string local_addr{};       ///< this node's address, where `host` does not tell
  double silence_timeout = 60;    ///< after which the other end counts as lost
};

inline constexpr const char* launcher_channel = "launcher";

/// What the workers need of the store's port.
enum class StorePort { none, reserved, listening };

/// A node's way to its job's coordinator.
class Uplink {
 public:
  /// What an uplink is made from.
  struct Terms {
    JobRules rules;
    Rendezvous rendezvous;
    int workers = 1;
    StorePort store_port = StorePort::none;
    std::function<int()> number_attempt;     ///< called on node 0
    std::function<void(const Order&)> obey;  ///< may be called from within send()
    Secret secret{""};
    /// For a job whose newcomers are checked: rank 0's latest briefing, if it has written one. Otherwise
    /// unset.
    std::function<std::optional<std::string>()> briefing{};
  };

  virtual ~Uplink() = default;

  virtual void send(const Report& report) = 0;
  virtual void advance(double seconds) = 0;
  /// Whether other nodes may still have to hear of the job's end from this one.
  virtual bool is_needed() const { return false; }
  /// On node 0, what was last heard of each rank that is running.
  virtual std::vector<WorkerStatus> statuses() const { return {}; }
  /// On node 0, the socket that is bound to the current attempt's store port; otherwise -1.
  virtual int store_socket() const { return -1; }
};

/// Becomes node 0, or starts to look for it.
std::unique_ptr<Uplink> open_uplink(EventLoop& loop, Uplink::Terms terms);

Hello introduce(const Uplink::Terms& terms, int node_rank);

/// Where node 0 listens, as far as this node can tell by now.
std::optional<std::string> locate_host(const Rendezvous& rendezvous);

/// How often each end of a link shows that it is there.
inline double ping_interval(const Rendezvous& rendezvous) {
  return std::min(1.0, rendezvous.silence_timeout / 5);
}

}  // namespace lockstep::launcher
