#pragma once

#include <map>
#include <span>

#include "launcher/job/protocol.hpp"

namespace lockstep::launcher {

struct Hang {
  std::vector<int> culprits;  ///< none if all ranks are waiting alike
  std::string message;
};

/// Watches one attempt's status reports for hangs and stragglers. A job hangs only when no rank makes
/// progress, so slow work on one rank is no hang for those that wait for it.
class Watchdog {
 public:
  /// A `hang_timeout` of 0 finds no hangs.
  explicit Watchdog(double hang_timeout) : timeout_(hang_timeout) {}

  /// A node's running workers. Those that it leaves out have ended.
  void hear(int node, std::span<const WorkerStatus> statuses);
  void advance(double seconds) { now_ += seconds; }

  std::optional<Hang> find_hang() const;
  /// A warning, once for each rank that is steadily slower than the others.
  std::optional<std::string> find_straggler();

 private:
  struct RankProgress {
    int node = 0;
    WorkerStatus worker_status;
    double heard_at = 0;
    double moved_at = 0;
    Activity at_window_start;
    int slow_windows = 0;
    bool reported = false;
  };

  bool is_unresponsive(const RankProgress& rank) const;

  double timeout_;
  double now_ = 0;
  double moved_at_ = 0;
  double window_began_ = 0;
  std::map<int, RankProgress> ranks_;
};

}  // namespace lockstep::launcher
