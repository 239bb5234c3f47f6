#include <cmath>

#include <ATen/ops/histc.h>
#include <ATen/ops/isfinite.h>
#include <ATen/ops/zeros.h>

#include <spdlog/fmt/fmt.h>

#include "worker/callbacks/callbacks.hpp"

namespace lockstep {
namespace {

/// Sums in fp64 over runs in fp32, as one fp32 sum of 10^8 squares is off in the third digit.
void add_squares(const at::Tensor& total, const at::Tensor& flat) {
  for (const at::Tensor& run : flat.split(Optimizer::watched_run(flat))) total.add_(run.dot(run));
}

/// Each rank measures the slice that it updates, and with shards the ranks add up their squares.
class OptimizerMonitor final : public Callback {
 public:
  explicit OptimizerMonitor(TrainingRun& run)
      : training_(run),
        parameters_(run.store.local()),
        views_(parameters_.named_views(parameters_.values())) {}

  void on(Event event, Run& run) override {
    const bool sharded = training_.config.optimizer.shard;
    if (run.step() % interval != 0 || (run.rank() != 0 && !sharded)) return;
    if (event == Event::before_optimizer_step) measure(run);
    if (event != Event::after_optimizer_step) return;
    if (sharded) training_.group.all_reduce(squares_);
    const at::Tensor host = squares_.cpu();
    const auto squares = host.accessor<double, 2>();
    run.log("l2_norm/grad/global", std::sqrt(host[grad].sum().item<double>()));
    for (const auto& [kind, name] :
         {std::pair{grad, "grad"}, {moment, "moment"}, {param, "param"}, {update, "update"}}) {
      if (kind != grad && !training_.config.callbacks.log_optimizer_metrics) break;
      if (kind == moment && training_.optimizer.state().all().empty()) continue;
      for (std::int64_t i = 0; i < std::ssize(views_); ++i)
        run.log(fmt::format("l2_norm/{}/{}", name, views_[i].name), std::sqrt(squares[kind][i]));
    }
  }

 private:
  static constexpr std::int64_t interval = 10;
  enum Kind { grad, moment, param, update, kinds };

  void measure(const Run& run) {
    squares_ = at::zeros({kinds, std::ssize(views_)}, parameters_.values().options().dtype(at::kDouble));
    const std::vector<NamedTensor> gradients = run.gradients();
    for (std::int64_t i = 0; run.rank() == 0 && i < std::ssize(views_); ++i)
      add_squares(squares_[grad][i], gradients[i].tensor.flatten());
    squares_[grad].div_(run.loss_scale() * run.loss_scale());
    if (training_.config.callbacks.log_optimizer_metrics)
      training_.optimizer.watch_next_update(
          [this](const auto& range, const at::Tensor& before) { add(range, before); });
  }

  void add(const Optimizer::Range& range, const at::Tensor& before) {
    for (std::int64_t i = 0; i < std::ssize(views_); ++i) {
      const std::int64_t offset = views_[i].tensor.storage_offset();
      const Optimizer::Range part{std::max(range.begin, offset),
                                  std::min(range.end, offset + views_[i].tensor.numel())};
      if (part.begin >= part.end) continue;
      const at::Tensor values = parameters_.values().slice(0, part.begin, part.end);
      add_squares(squares_[param][i], values);
      add_squares(squares_[update][i],
                  before.slice(0, part.begin - range.begin, part.end - range.begin).sub_(values));
      if (!training_.optimizer.state().all().empty())
        add_squares(squares_[moment][i], training_.optimizer.state().first_values(part));
    }
  }

  TrainingRun& training_;
  const FlatParameters& parameters_;
  std::vector<NamedTensor> views_;
  at::Tensor squares_;  ///< [kinds, names]
};

class Histograms final : public Callback {
 public:
  explicit Histograms(std::optional<MetricsLogger>& logger) : logger_(logger) {}

  void on(Event event, Run& run) override {
    if (event != Event::before_optimizer_step) return;
    Trackers& trackers = logger_->trackers();
    std::vector<Histogram> all;
    if (trackers.wants_parameter_histograms(run.step())) add(all, "parameters/", run.parameters(), 1);
    if (trackers.wants_gradient_histograms(run.step()))
      add(all, "gradients/", run.gradients(), run.loss_scale());
    if (!all.empty()) trackers.log_histograms(run.step(), all);
  }

 private:
  static void add(std::vector<Histogram>& all, const std::string& prefix,
                  const std::vector<NamedTensor>& tensors, double scale) {
    constexpr std::int64_t most_values = 20'000;
    for (const auto& [name, tensor] : tensors) {
      // An odd stride visits every column of a matrix whose width is a power of two.
      const at::Tensor sample =
          tensor.flatten().slice(0, 0, std::nullopt, tensor.numel() / most_values | 1).cpu();
      const at::Tensor values = sample.masked_select(at::isfinite(sample)).to(at::kDouble).div_(scale);
      if (values.numel() == 0) continue;
      const auto low = values.min().item<double>();
      const auto high = values.max().item<double>();
      Histogram& histogram = all.emplace_back(Histogram{prefix + name, low, high, {}});
      if (low == high) histogram = {prefix + name, low - 0.5, high + 0.5, {}};
      const at::Tensor counts = at::histc(values, histogram_bins, histogram.min, histogram.max).to(at::kLong);
      histogram.counts.assign(counts.const_data_ptr<std::int64_t>(),
                              counts.const_data_ptr<std::int64_t>() + histogram_bins);
    }
  }

  std::optional<MetricsLogger>& logger_;
};

}  // namespace

std::shared_ptr<Callback> make_optimizer_monitor(TrainingRun& run) {
  return std::make_shared<OptimizerMonitor>(run);
}

std::shared_ptr<Callback> make_histograms(TrainingRun& run) {
  return std::make_shared<Histograms>(run.logger);
}

}  // namespace lockstep
