#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/config/monitoring.hpp"
#include "common/files.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {

namespace trackers {
class TrackerThread;
}

struct TrackedRun {
  fs::path folder;
  std::string name;
  std::string config;          ///< resolved, as YAML
  std::int64_t last_step = 0;  ///< that the run continues after; 0 without a checkpoint
  bool starts_over = false;    ///< by save_overwrite, or by a --resume that sets later checkpoints aside
};

/// Counts of a tensor's finite values, in bins of equal width from `min` to `max`.
/// If those two are equal, the counts may be in any bin.
struct Histogram {
  std::string name;  ///< `parameters/NAME` or `gradients/NAME`
  double min = 0;
  double max = 0;
  std::vector<std::int64_t> counts;
};

inline constexpr int histogram_bins = 64;
inline constexpr std::int64_t histogram_interval = 100;  ///< in steps

enum class Outcome { finished, stopped, failed };

/// TensorBoard and Weights & Biases, as far as they are enabled. Each works on a thread of its own, and its
/// troubles are warnings: no call throws, and only close() waits.
class Trackers {
 public:
  Trackers(const LoggersConfig& config, const TrackedRun& run);
  Trackers(const Trackers&) = delete;
  Trackers& operator=(const Trackers&) = delete;
  /// Closes the run as failed, unless it is closed.
  ~Trackers();

  /// Takes full names and any values. Steps must not fall, but several calls may share one.
  void log(std::int64_t step, const Metrics& metrics);

  bool takes_histograms() const { return !threads_.empty(); }
  bool takes_gradient_histograms() const { return logs_gradients_; }
  void log_histograms(std::int64_t step, const std::vector<Histogram>& histograms);

  /// Waits for what is unsent: about 30 s at most for a finished run, 5 s for a failed, 2 s for a stopped
  /// one.
  void close(Outcome outcome);

 private:
  std::vector<std::unique_ptr<trackers::TrackerThread>> threads_;
  bool logs_gradients_ = false;
};

}  // namespace lockstep
