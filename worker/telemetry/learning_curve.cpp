#include "worker/telemetry/learning_curve.hpp"

#include <algorithm>
#include <cmath>

#include "worker/telemetry/metrics_file.hpp"

namespace lockstep {
namespace {

using Evaluation = LearningCurve::Evaluation;

/// Relative. Layouts differ by this much.
constexpr double rounding = 1e-4;
/// Relative. A smaller gain is not worth another run.
constexpr double least_gain = 0.02;
/// The paces of the run's last part that count as fast, relative to that of the whole run. A classifier's
/// loss goes on falling for a while after its scores have settled, so the loss needs the higher one.
constexpr double fast_score_pace = 0.5;
constexpr double fast_loss_pace = 0.75;

/// By step, from 0: the share of the sum of all learning rates that has been spent.
std::vector<double> shares_of_training(const LearningCurve& curve) {
  std::vector<double> shares(curve.steps.size() + 1);
  for (std::size_t step = 0; step < curve.steps.size(); ++step)
    shares[step + 1] = shares[step] + curve.steps[step].rate;
  const double all = shares.back();
  for (double& share : shares) share = all > 0 ? share / all : 0;
  return shares;
}

/// NaN if it is missing, so that no comparison holds.
double value_in(const Evaluation& evaluation, const std::string& metric) {
  return find_metric(evaluation.row, metric).value_or(NAN);
}

/// The evaluations that can be compared with the final model's, and the measures to do so by.
class Comparison {
 public:
  Comparison(const LearningCurve& curve, const Evaluation& model, MainMetric main)
      : model_(model), main_(std::move(main)) {
    // A resumed run may have been given other evaluation rows.
    for (const Evaluation& evaluation : curve.evaluations) {
      if (find_metric(evaluation.row, main_.name) &&
          find_metric(evaluation.row, main_.samples()) == find_metric(model.row, main_.samples()))
        all_.push_back(&evaluation);
    }
  }

  const Evaluation& model() const { return model_; }
  const MainMetric& main() const { return main_; }
  const std::vector<const Evaluation*>& all() const { return all_; }
  const Evaluation* start() const {
    return !all_.empty() && all_.front()->step == 0 ? all_.front() : nullptr;
  }

  /// Of the main metric; above 0 if `to` is better.
  double gain(const Evaluation& from, const Evaluation& to) const {
    const double rise = value_in(to, main_.name) - value_in(from, main_.name);
    return main_.mode == MetricMode::max ? rise : -rise;
  }
  double loss_gain(const Evaluation& from, const Evaluation& to) const {
    return value_in(from, main_.loss()) - value_in(to, main_.loss());
  }

  /// A score such as accuracy has a standard error of up to 0.5 / sqrt(rows).
  double noise() const {
    const double size = std::abs(value_in(model_, main_.name));
    if (main_.mode == MetricMode::min) return least_gain * size;
    return std::fmax(least_gain * std::max(1.0, size), 0.5 / std::sqrt(value_in(model_, main_.samples())));
  }

 private:
  const Evaluation& model_;
  MainMetric main_;
  std::vector<const Evaluation*> all_;
};

double rounding_of(double value) { return rounding * std::max(1.0, std::abs(value)); }

ScoreChange change_of(const Comparison& scores, const std::string& metric, double gain) {
  const double before = value_in(*scores.start(), metric);
  return {metric, before, value_in(scores.model(), metric), gain < -rounding_of(before)};
}

struct MeanLoss {
  double mean = NAN;
  double variance = NAN;  ///< of the mean
};

/// Of the steps in the fifth of the training that starts at `first`. NaN if they are too few to tell.
MeanLoss mean_loss(const LearningCurve& curve, const std::vector<double>& shares, double first) {
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (std::size_t at = 0; at < curve.steps.size(); ++at) {
    const double loss = curve.steps[at].loss;
    if (shares[at] < first || shares[at] > first + 0.2 || !std::isfinite(loss)) continue;
    count += 1;
    sum += loss;
    squares += loss * loss;
  }
  if (count < 3) return {};
  const double mean = sum / count;
  return {mean, std::max(0.0, squares / count - mean * mean) / (count - 1)};
}

/// The fall in the loss of the evaluation rows shows that the training rows are not merely learned by heart.
bool training_loss_falls_fast(const LearningCurve& curve, const std::vector<double>& shares,
                              double evaluation_gain) {
  const MeanLoss early = mean_loss(curve, shares, 0);
  const MeanLoss middle = mean_loss(curve, shares, 0.4);
  const MeanLoss late = mean_loss(curve, shares, 0.8);
  const double late_gain = middle.mean - late.mean;
  return late_gain >= fast_loss_pace * (early.mean - late.mean) / 2 && late_gain >= least_gain * late.mean &&
         late_gain >= 3 * std::sqrt(middle.variance + late.variance) && evaluation_gain >= late_gain / 2;
}

/// Whether the loss has been well above where it began, as under a rate that is too high.
bool has_diverged(const LearningCurve& curve, const Comparison& scores) {
  const Evaluation* const start = scores.start();
  const auto is_above_start = [&](const Evaluation* later) {
    return scores.loss_gain(*start, *later) < -least_gain * value_in(*start, scores.main().loss());
  };
  if (start != nullptr && std::ranges::any_of(scores.all(), is_above_start)) return true;
  constexpr double clear_rise = 1.5;  // the first step is a single batch
  return !curve.steps.empty() &&
         mean_loss(curve, shares_of_training(curve), 0).mean > clear_rise * curve.steps.front().loss;
}

/// The metric that was still improving fast at the run's end, or nothing.
std::string find_fast_metric(const LearningCurve& curve, const Comparison& scores) {
  const std::vector<double> shares = shares_of_training(curve);
  const auto share_at = [&](const Evaluation& evaluation) {
    return shares[std::min<std::size_t>(evaluation.step, shares.size() - 1)];
  };
  const MainMetric& main = scores.main();
  const Evaluation& last = *scores.all().back();
  const Evaluation* earlier = nullptr;  // where the run's last part starts
  for (const Evaluation* evaluation : scores.all()) {
    if (share_at(*evaluation) <= 0.75) earlier = evaluation;
  }
  if (earlier == nullptr || share_at(last) < 0.9) return {};
  // More training is no help to a main metric that is past its peak, or has nowhere to go.
  const auto is_clearly_better = [&](const Evaluation* other) {
    return scores.gain(last, *other) > scores.noise();
  };
  const double shortfall = std::abs(1 - value_in(last, main.name));
  if (std::ranges::any_of(scores.all(), is_clearly_better) ||
      (main.mode == MetricMode::max && shortfall < least_gain))
    return {};

  const double loss_gain = scores.loss_gain(*earlier, last);
  const double part = 1 - share_at(*earlier) / share_at(last);
  const Evaluation* const start = scores.start();
  if (start == nullptr || part > 0.75)
    return training_loss_falls_fast(curve, shares, loss_gain) ? "train/loss" : "";
  const double gain = scores.gain(*earlier, last);
  if (main.name != main.loss() && loss_gain > 0 && gain >= scores.noise() &&
      gain >= fast_score_pace * part * scores.gain(*start, last))
    return main.name;
  const bool loss_falls_fast = loss_gain >= least_gain * value_in(last, main.loss()) &&
                               loss_gain >= fast_loss_pace * part * scores.loss_gain(*start, last);
  return loss_falls_fast ? main.loss() : "";
}

std::int64_t best_step_above_start(const Comparison& scores) {
  const Evaluation* best = scores.start();
  for (const Evaluation* evaluation : scores.all()) {
    if (scores.gain(*best, *evaluation) > rounding) best = evaluation;
  }
  return best->step;
}

/// Matthews' correlation is 0 for a classifier that ignores its input, with a standard error of
/// 1 / sqrt(rows).
bool may_be_guessing(const Evaluation& model, const MainMetric& main) {
  return value_in(model, main.set + "matthews") <= 1 / std::sqrt(value_in(model, main.samples()));
}

}  // namespace

LearningCurve read_learning_curve(const fs::path& metrics) {
  LearningCurve curve;
  for_each_row(metrics, [&](std::int64_t step, Metrics row) {
    if (const auto rate = find_metric(row, "train/lr"); rate && step > 0) {
      // A run that went on from a lone checkpoint has no rows of the steps before it.
      curve.steps.resize(step, {NAN, *rate});
      curve.steps.back().loss = find_metric(row, "train/loss").value_or(NAN);
    } else if (!row.empty() && row.front().name.starts_with("eval/")) {
      curve.evaluations.push_back({step, std::move(row)});
    }
  });
  return curve;
}

Assessment assess(const LearningCurve& curve, std::int64_t model_step, const std::string& chosen,
                  MetricMode mode) {
  const auto model = std::ranges::find(curve.evaluations, model_step, &Evaluation::step);
  if (model == curve.evaluations.end()) return {};
  const Comparison scores(curve, *model, main_metric(names_in(model->row), chosen, mode));
  if (scores.all().empty()) return {};
  const MainMetric& main = scores.main();
  Assessment result;
  result.metric = main.name;
  result.has_diverged = has_diverged(curve, scores);
  // A loss that falls back from a rise is no reason to train harder.
  const std::string fast = result.has_diverged ? "" : find_fast_metric(curve, scores);
  if (const Evaluation* const start = scores.start()) {
    const double gain = scores.gain(*start, *model);
    const ScoreChange change = change_of(scores, main.name, gain);
    result.changes = {change};
    const bool is_score = main.name != main.loss();
    if (is_score) result.changes.push_back(change_of(scores, main.loss(), scores.loss_gain(*start, *model)));
    const bool is_perfect = main.mode == MetricMode::max && change.after == 1;
    // A model that has collapsed to one answer moves its loss, and its score only by chance.
    const bool may_have_collapsed = is_score && (result.has_diverged || !fast.empty());
    if (change.is_worse) {
      result.finding = Assessment::Finding::worse;
      result.better_step = best_step_above_start(scores);
    } else if (gain <= (may_have_collapsed ? 2 * scores.noise() : rounding_of(change.before)) &&
               !is_perfect) {
      result.finding = Assessment::Finding::unchanged;
    }
  }
  if (result.finding == Assessment::Finding::none && !fast.empty()) {
    result.finding = Assessment::Finding::still_improving;
    result.metric = fast;
  }
  // A fresh head's score is no yardstick: one answer for every row may beat it by far.
  if (result.finding == Assessment::Finding::none && may_be_guessing(*model, main)) {
    result.finding = Assessment::Finding::guessing;
    result.metric = main.set + "matthews";
    result.rows = std::llround(value_in(*model, main.samples()));
  }
  return result;
}

}  // namespace lockstep
