#include <cmath>

#include <ATen/ops/histc.h>
#include <ATen/ops/isfinite.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include <spdlog/fmt/fmt.h>

#include "common/rounding.hpp"
#include "worker/callbacks/callbacks.hpp"

namespace lockstep {
namespace {

/// Sums in fp64 over runs in fp32, as one fp32 sum of 10^8 squares is off in the third digit.
void add_squares(const at::Tensor& total, const at::Tensor& flat) {
  for (const at::Tensor& run : flat.split(Optimizer::watched_run(flat))) total.add_(run.dot(run));
}

/// Each rank of a replica measures what it updates, and they add up their squares.
class OptimizerMonitor final : public Callback {
 public:
  explicit OptimizerMonitor(TrainingRun& run)
      : training_(run),
        parameters_(run.store.local()),
        pieces_(parameters_.owned_pieces(parameters_.values())) {}

  void on(Event event, Run& run) override {
    if (run.step() % interval != 0) return;
    if (event == Event::before_optimizer_step) measure(run);
    if (event != Event::after_optimizer_step) return;
    training_.sharding.shards().all_reduce(squares_);
    const at::Tensor host = squares_.cpu();
    const auto squares = host.accessor<double, 2>();
    run.log("l2_norm/grad/global", std::sqrt(host[grad].sum().item<double>()));
    for (const auto& [kind, name] :
         {std::pair{grad, "grad"}, {moment, "moment"}, {param, "param"}, {update, "update"}}) {
      if (kind != grad && !training_.config.callbacks.log_optimizer_metrics) break;
      if (kind == moment && training_.optimizer.state().all().empty()) continue;
      for (std::int64_t i = 0; i < std::ssize(pieces_); ++i)
        run.log(fmt::format("l2_norm/{}/{}", name, pieces_[i].name), std::sqrt(squares[kind][i]));
    }
  }

 private:
  static constexpr std::int64_t interval = 10;
  enum Kind { grad, moment, param, update, kinds };

  void measure(const Run& run) {
    squares_ = at::zeros({kinds, std::ssize(pieces_)}, parameters_.values().options().dtype(at::kDouble));
    for (std::int64_t i = 0; const Piece& piece : parameters_.owned_pieces(parameters_.gradients()))
      add_squares(squares_[grad][i++], piece.values);
    squares_[grad].div_(run.loss_scale() * run.loss_scale());
    if (training_.config.callbacks.log_optimizer_metrics)
      training_.optimizer.watch_next_update(
          [this](const auto& range, const at::Tensor& before) { add(range, before); });
  }

  void add(const Optimizer::Range& range, const at::Tensor& before) {
    for (std::int64_t i = 0; i < std::ssize(pieces_); ++i) {
      const std::int64_t offset = pieces_[i].values.storage_offset();
      const Optimizer::Range part{std::max(range.begin, offset),
                                  std::min(range.end, offset + pieces_[i].values.numel())};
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
  std::vector<Piece> pieces_;
  at::Tensor squares_;  ///< [kinds, names]
};

/// The ranks of a replica each give the sampled values that they own.
class Histograms final : public Callback {
 public:
  explicit Histograms(TrainingRun& run) : training_(run), shards_(run.sharding.shards()) {}

  void on(Event event, Run& run) override {
    if (event != Event::before_optimizer_step || run.step() % histogram_interval != 0) return;
    Trackers* const trackers = training_.logger ? &training_.logger->trackers() : nullptr;
    const FlatParameters& parameters = training_.store.local();
    std::vector<Histogram> all;
    if (shards_.any(trackers != nullptr && trackers->takes_histograms()))
      add(all, "parameters/", parameters.owned_pieces(parameters.values()), 1);
    if (shards_.any(trackers != nullptr && trackers->takes_gradient_histograms()))
      add(all, "gradients/", parameters.owned_pieces(parameters.gradients()), run.loss_scale());
    if (trackers != nullptr && !all.empty()) trackers->log_histograms(run.step(), all);
  }

 private:
  /// On the host. An odd stride visits every column of a matrix whose width is a power of two.
  at::Tensor sample_of(const Piece& piece) const {
    constexpr std::int64_t most_values = 20'000;
    const std::int64_t size = c10::multiply_integers(piece.shape);
    const std::int64_t stride = size / most_values | 1;
    const std::int64_t first = round_up(piece.first, stride);
    const at::Tensor own = piece.values.slice(0, first - piece.first, std::nullopt, stride).cpu();
    at::Tensor sample = at::zeros({divide_up(size, stride)});
    sample.narrow(0, first / stride, own.numel()).copy_(own);
    shards_.all_reduce(sample);
    return sample;
  }

  void add(std::vector<Histogram>& all, const std::string& prefix, const std::vector<Piece>& pieces,
           double scale) const {
    for (const Piece& piece : pieces) {
      const at::Tensor sample = sample_of(piece);
      const at::Tensor values = sample.masked_select(at::isfinite(sample)).to(at::kDouble).div_(scale);
      if (values.numel() == 0) continue;
      const auto low = values.min().item<double>();
      const auto high = values.max().item<double>();
      Histogram& histogram = all.emplace_back(Histogram{prefix + piece.name, low, high, {}});
      if (low == high) histogram = {prefix + piece.name, low - 0.5, high + 0.5, {}};
      const at::Tensor counts = at::histc(values, histogram_bins, histogram.min, histogram.max).to(at::kLong);
      histogram.counts.assign(counts.const_data_ptr<std::int64_t>(),
                              counts.const_data_ptr<std::int64_t>() + histogram_bins);
    }
  }

  TrainingRun& training_;
  Group& shards_;
};

}  // namespace

std::shared_ptr<Callback> make_optimizer_monitor(TrainingRun& run) {
  return std::make_shared<OptimizerMonitor>(run);
}

std::shared_ptr<Callback> make_histograms(TrainingRun& run) { return std::make_shared<Histograms>(run); }

}  // namespace lockstep
