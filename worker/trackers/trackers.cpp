#include "worker/trackers/trackers.hpp"

#include <cmath>
#include <numeric>

#include "worker/trackers/tensorboard.hpp"
#include "worker/trackers/tracker_thread.hpp"
#include "worker/trackers/wandb.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

std::chrono::milliseconds patience(Outcome outcome) {
  if (outcome == Outcome::finished) return 30s;
  return outcome == Outcome::failed ? 4s : 1500ms;
}

}  // namespace

Trackers::Trackers(const LoggersConfig& config, const TrackedRun& run) {
  using trackers::TrackerThread;
  if (config.tensorboard.enabled) {
    threads_.push_back(std::make_unique<TrackerThread>(
        "TensorBoard", [=] { return trackers::open_tensorboard(config.tensorboard, run); }));
  }
  const auto settings =
      config.wandb.enabled ? trackers::WandbSettings::from_environment() : trackers::WandbSettings{};
  const bool has_wandb = config.wandb.enabled && !settings.is_disabled;
  if (run.starts_over || (run.last_step == 0 && !has_wandb)) trackers::forget_wandb_run(run.folder);
  if (has_wandb) {
    threads_.push_back(std::make_unique<TrackerThread>(
        "W&B", [=] { return trackers::open_wandb(config.wandb, settings, run); }));
    logs_gradients_ = config.wandb.log_gradients;
  }
}

Trackers::~Trackers() { close(Outcome::failed); }

void Trackers::log(std::int64_t step, const Metrics& metrics) {
  if (metrics.empty()) return;
  const double time = wall_clock();
  for (const auto& thread : threads_) thread->push({.step = step, .time = time, .metrics = metrics});
}

void Trackers::log_histograms(std::int64_t step, const std::vector<Histogram>& histograms) {
  trackers::Entry entry{.step = step, .time = wall_clock(), .histograms = histograms};
  std::erase_if(entry.histograms, [](const Histogram& histogram) {
    return histogram.counts.empty() || !std::isfinite(histogram.max - histogram.min);
  });
  if (entry.histograms.empty()) return;
  for (Histogram& histogram : entry.histograms) {
    if (histogram.min != histogram.max) continue;
    // Bins of no width cannot be drawn. NumPy widens such a range in the same way.
    histogram.counts = {std::reduce(histogram.counts.begin(), histogram.counts.end())};
    histogram.min -= 0.5;
    histogram.max += 0.5;
  }
  for (const auto& thread : threads_) thread->push(entry);
}

void Trackers::close(Outcome outcome) {
  const trackers::Deadline deadline = std::chrono::steady_clock::now() + patience(outcome);
  for (const auto& thread : threads_) thread->begin_closing(outcome, deadline);
  threads_.clear();
}

}  // namespace lockstep
