#pragma once

#include <chrono>
#include <cmath>

#include "common/job_history.hpp"
#include "worker/trackers/trackers.hpp"

namespace lockstep::trackers {

using Deadline = std::chrono::steady_clock::time_point;

/// What one call logged.
struct Entry {
  std::int64_t step = 0;
  double time = 0;
  Metrics metrics{};
  std::vector<Histogram> histograms{};
};

/// Edge `index` of the bins, from 0 to their number.
inline double bin_edge(const Histogram& histogram, std::size_t index) {
  return std::lerp(histogram.min, histogram.max,
                   static_cast<double>(index) / static_cast<double>(histogram.counts.size()));
}

/// One destination of entries. A single thread makes it, calls it and destroys it.
class Tracker {
 public:
  virtual ~Tracker() = default;

  /// Only buffers.
  virtual void add(const Entry& entry) = 0;
  /// Writes the buffer, or throws and keeps it.
  virtual void flush() = 0;
  virtual void close(Outcome outcome, Deadline deadline) = 0;
};

}  // namespace lockstep::trackers
