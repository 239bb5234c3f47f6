#include "worker/engine/best.hpp"

#include <cmath>

#include <gtest/gtest.h>

namespace lockstep {
namespace {

/// The step that leads after evaluations with these values, at steps 1, 2, ...
std::int64_t best_step(const BestConfig& config, const std::vector<double>& values) {
  std::optional<Best> best;
  for (std::int64_t step = 1; const double value : values) {
    if (const auto better = improve(config, best, step++, {{config.metric, value}}, "rows")) best = better;
  }
  return best ? best->step : 0;
}

TEST(TheBestEvaluation, IsTheFirstWithTheLowestLossOrTheHighestScore) {
  const std::vector<double> values{0.5, 0.2, NAN, 0.9, 0.2, 0.9};
  EXPECT_EQ(best_step({"eval/loss"}, values), 2);
  EXPECT_EQ(best_step({"eval/f1"}, values), 4);
  EXPECT_EQ(best_step({"eval/f1", MetricMode::min}, values), 2);
  EXPECT_EQ(best_step({"eval/f1"}, {NAN, INFINITY}), 0);
}

TEST(TheBestEvaluation, OfEqualScoresIsThatWithTheLowestLossOnTheirSet) {
  std::optional<Best> best;
  std::int64_t step = 0;
  for (const auto& [loss, accuracy] : {std::pair{0.6, 1.0}, {0.1, 1.0}, {0.1, 1.0}, {0.3, 1.0}, {0.0, 0.9}}) {
    const Metrics row{{"eval/a/loss", 1 - loss}, {"eval/b/loss", loss}, {"eval/b/accuracy", accuracy}};
    if (const auto better = improve({"eval/b/accuracy"}, best, ++step, row, "rows")) best = better;
  }
  EXPECT_EQ(best.value().step, 2);
  RunState state;
  state.best = best;
  EXPECT_EQ(parse_run_state(format_run_state(state), "").value().best.value().loss, 0.1);
}

}  // namespace
}  // namespace lockstep
