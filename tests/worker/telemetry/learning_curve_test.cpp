#include "worker/telemetry/learning_curve.hpp"

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/scratch.hpp"
#include "worker/telemetry/advice.hpp"

namespace lockstep {
namespace {

using Finding = Assessment::Finding;

struct Evaluated {
  std::int64_t step;
  double loss;
  double accuracy;
  double samples = 1000;
};

/// A run whose rate decays linearly. `loss_at` takes the share of the sum of the rates that is spent.
LearningCurve decaying_run(
    std::int64_t steps, const std::vector<Evaluated>& points,
    const std::function<double(double)>& loss_at = [](double /*spent*/) { return 1.0; }) {
  LearningCurve curve;
  curve.steps.resize(steps);
  for (std::int64_t step = 0; step < steps; ++step) {
    const double left = 1 - static_cast<double>(step) / static_cast<double>(steps);
    curve.steps[step] = {loss_at(1 - left * left), 1e-4 * left};
  }
  curve.evaluations.reserve(points.size());
  for (const auto& [step, loss, accuracy, samples] : points)
    curve.evaluations.push_back(
        {step, {{"eval/loss", loss}, {"eval/accuracy", accuracy}, {"eval/samples", samples}}});
  return curve;
}

Finding finding_of(const LearningCurve& curve) { return assess(curve, std::ssize(curve.steps)).finding; }

TEST(MainMetric, IsTheUsualOneOfEachKindOfScores) {
  const auto usual = [](std::vector<std::string> names) {
    names.insert(names.begin(), "loss");
    for (std::string& name : names) name.insert(0, "eval/");
    return main_metric(names).name;
  };
  EXPECT_EQ(usual({"accuracy", "f1", "matthews", "precision/a"}), "eval/accuracy");
  EXPECT_EQ(usual({"precision", "recall", "f1", "accuracy"}), "eval/f1");
  EXPECT_EQ(usual({"accuracy", "f1_micro", "f1_macro"}), "eval/f1_micro");
  EXPECT_EQ(usual({"pearson", "spearman"}), "eval/spearman");
  EXPECT_EQ(usual({"accuracy", "auc", "mrr", "ndcg_at_10"}), "eval/ndcg_at_10");
  EXPECT_EQ(usual({"perplexity", "masked_accuracy"}), "eval/loss");
}

TEST(MainMetric, IsOfTheFirstSetUnlessSaveBestNamesAnother) {
  const std::vector<std::string> names{"eval/a/loss", "eval/a/accuracy",    "eval/b/loss",
                                       "eval/b/f1",   "eval/b/recall/loss", "eval/b/recall/x"};
  EXPECT_EQ(main_metric(names).name, "eval/a/accuracy");
  EXPECT_EQ(main_metric(names, "eval/gone").name, "eval/a/accuracy");
  EXPECT_EQ(main_metric(names, "eval/b/recall/x").loss(), "eval/b/loss");
  EXPECT_EQ(main_metric(names, "eval/b/loss").mode, MetricMode::min);
  EXPECT_EQ(main_metric(names, "eval/b/f1", MetricMode::min).mode, MetricMode::min);
}

TEST(Assessment, DoesNotTakeOneAnswerForEveryRowAsAGain) {
  const auto advice = [](double matthews, double rows) {
    LearningCurve curve =
        decaying_run(90, {{0, 0.7, 0.04, rows}, {30, 0.2, 0.96, rows}, {90, 0.2, 0.96, rows}});
    curve.evaluations.back().row.push_back({"eval/matthews", matthews});
    return advise(assess(curve, 90), Config{});
  };
  using ::testing::ElementsAre;
  using ::testing::HasSubstr;
  EXPECT_THAT(advice(0, 400), ElementsAre(HasSubstr("no better than guessing"), HasSubstr("class_weights")));
  EXPECT_THAT(advice(0, 2),
              ElementsAre(HasSubstr("no better than guessing"), HasSubstr("2 rows is too small")));
  EXPECT_THAT(advice(0.2, 400), ElementsAre());
}

TEST(Assessment, SeesThroughTheFlatEndOfADecayingRate) {
  // The last third of the steps has a ninth of the rates, and gains only three points.
  const LearningCurve curve =
      decaying_run(150, {{0, 4.3, 0.01}, {50, 4, 0.25}, {100, 3.7, 0.39}, {150, 3.6, 0.42}});
  EXPECT_EQ(finding_of(curve), Finding::still_improving);
  // Noise may make the last but one the best.
  EXPECT_EQ(
      assess(decaying_run(150, {{0, 4.3, 0.01}, {50, 4, 0.25}, {125, 3.7, 0.43}, {150, 3.6, 0.42}}), 125)
          .finding,
      Finding::still_improving);
}

TEST(Assessment, GoesByTheLossWhereAccuracyStallsAtALowRate) {
  // all-MiniLM-L6-v2 on 1,620 rows of banking77, for three epochs at 5e-5.
  const LearningCurve curve = decaying_run(153, {{0, 4.3421, 0.0278, 180},
                                                 {51, 4.1405, 0.4056, 180},
                                                 {102, 3.9208, 0.4389, 180},
                                                 {153, 3.8485, 0.45, 180}});
  EXPECT_EQ(finding_of(curve), Finding::still_improving);
  EXPECT_EQ(assess(curve, 153).metric, "eval/loss");
  EXPECT_EQ(finding_of(decaying_run(150, {{0, 0.7, 0.5}, {50, 0.5, 0.99}, {150, 0.3, 0.99}})), Finding::none);
}

TEST(Assessment, HasNoAdviceForARunThatLevelsOffOrGainsOnlyNoise) {
  // all-MiniLM-L6-v2 on 1,620 rows of banking77, for ten epochs at 2e-4, with the best model at step 459.
  const LearningCurve tuned = decaying_run(510, {{0, 4.3421, 0.0278, 180},
                                                 {204, 1.3086, 0.7556, 180},
                                                 {255, 1.0125, 0.8278, 180},
                                                 {459, 0.6455, 0.8889, 180},
                                                 {510, 0.6371, 0.8778, 180}});
  EXPECT_EQ(assess(tuned, 459).finding, Finding::none);
  EXPECT_EQ(
      finding_of(decaying_run(150, {{0, 4.3, 0.01}, {50, 1.5, 0.78}, {100, 0.8, 0.86}, {150, 0.7, 0.87}})),
      Finding::none);
  EXPECT_EQ(finding_of(decaying_run(150, {{0, 0.7, 0.5, 40}, {50, 0.69, 0.52, 40}, {150, 0.685, 0.57, 40}})),
            Finding::none);
  // The best model is from long before the end.
  EXPECT_EQ(
      assess(decaying_run(150, {{0, 2, 0.1}, {30, 1.5, 0.4}, {60, 1, 0.7}, {150, 1.2, 0.6}}), 60).finding,
      Finding::none);
}

TEST(Assessment, GoesByTheTrainingLossWhereEvaluationsAreFew) {
  const auto steady = [](double spent) { return 4 - 2 * spent; };
  const auto levelling = [](double spent) { return 2 + 2 * std::exp(-8 * spent); };
  EXPECT_EQ(finding_of(decaying_run(100, {{0, 4, 0.1}, {100, 2.1, 0.5}}, steady)), Finding::still_improving);
  EXPECT_EQ(finding_of(decaying_run(100, {{0, 4, 0.1}, {100, 2.1, 0.5}}, levelling)), Finding::none);
  EXPECT_EQ(finding_of(decaying_run(100, {{40, 2.8, 0.3}, {100, 2.1, 0.5}}, steady)),
            Finding::still_improving);
  const auto recovering = [](double spent) { return spent == 0 ? 4 : 8 - 6 * spent; };
  EXPECT_EQ(finding_of(decaying_run(100, {{0, 4, 0.1}, {100, 2.1, 0.5}}, recovering)), Finding::none);
  // Rows that are learned by heart, and a run with nothing to rule that out.
  EXPECT_EQ(finding_of(decaying_run(100, {{0, 4, 0.1}, {100, 3.9, 0.2}}, steady)), Finding::none);
  EXPECT_EQ(finding_of(decaying_run(100, {{100, 2.1, 0.5}}, steady)), Finding::none);
  EXPECT_EQ(finding_of(decaying_run(4, {{0, 4, 0.1}, {4, 2.1, 0.5}}, steady)), Finding::none);
}

TEST(Assessment, JudgesByTheMainMetricAndAlsoComparesTheLoss) {
  const LearningCurve curve = decaying_run(20, {{0, 0.5, 0.8}, {10, 0.7, 0.9}, {20, 0.9, 0.85}});
  const Assessment by_accuracy = assess(curve, 20);
  EXPECT_EQ(by_accuracy.finding, Finding::none);
  EXPECT_THAT(by_accuracy.changes, testing::ElementsAre(testing::FieldsAre("eval/accuracy", 0.8, 0.85, false),
                                                        testing::FieldsAre("eval/loss", 0.5, 0.9, true)));
  const Assessment by_loss = assess(curve, 10, "eval/loss");
  EXPECT_EQ(by_loss.finding, Finding::worse);
  EXPECT_THAT(by_loss.changes, testing::ElementsAre(testing::FieldsAre("eval/loss", 0.5, 0.7, true)));
  EXPECT_EQ(finding_of(decaying_run(20, {{0, 2, 0}, {20, 1, 0}})), Finding::unchanged);
  EXPECT_EQ(finding_of(decaying_run(20, {{0, 2, 1}, {20, 1, 1}})), Finding::none);
}

TEST(Assessment, ComparesNothingAcrossOtherRowsOrWithoutTheFinalModelsScores) {
  const Assessment other_rows = assess(decaying_run(20, {{0, 1, 0.9, 50}, {20, 2, 0.5, 70}}), 20);
  EXPECT_TRUE(other_rows.changes.empty());
  EXPECT_EQ(other_rows.finding, Finding::none);
  EXPECT_TRUE(assess(decaying_run(20, {{0, 1, 0.9}}), 20).changes.empty());
}

TEST(Assessment, ReadsRowsThatStartLateOrEndTorn) {
  const test::Scratch scratch;
  const LearningCurve curve =
      read_learning_curve(scratch.write("metrics.jsonl", R"({"step": 3, "train/loss": 2, "train/lr": 0.5}
{"step": 3, "eval/loss": null}
{"step": 3, "test/loss": 1}
{"step": 4, "train/lo)"));
  ASSERT_EQ(curve.steps.size(), 3U);
  EXPECT_EQ(curve.steps.back().loss, 2);
  ASSERT_EQ(curve.evaluations.size(), 1U);
  EXPECT_EQ(assess(curve, 3).finding, Finding::none);
}

TEST(Advice, NamesTheSettingsToTry) {
  Config config;
  config.max_duration = {3, TimeUnit::epochs};
  config.optimizer.lr = 5e-5;
  const auto advice = [&](const std::vector<Evaluated>& points) {
    return advise(assess(decaying_run(150, points), 150), config);
  };
  using testing::ElementsAre;
  using testing::HasSubstr;
  EXPECT_THAT(
      advice({{0, 4, 0}, {50, 3, 0.2}, {150, 2, 0.4}}),
      ElementsAre(HasSubstr("still improving fast"), HasSubstr("max_duration=9ep optimizer.lr=0.00015")));
  EXPECT_THAT(advice({{0, 1, 0.8}, {150, 2, 0.4}}),
              ElementsAre(HasSubstr("worse than before training"), HasSubstr("optimizer.lr=5e-06")));
  EXPECT_THAT(
      advice({{0, 1, 0.8}, {50, 1, 0.9}, {150, 2, 0.4}}),
      ElementsAre(HasSubstr("worse"), testing::ContainsRegex("step 50.*save_best.metric=eval/accuracy")));
  EXPECT_THAT(advice({{0, 4, 0}, {50, 1, 0.9}, {150, 1, 0.9}}), testing::IsEmpty());

  // The demo at the rates 0.1, 0.03 and 1e-5. At the first two it answers with one class.
  EXPECT_THAT(advice({{0, 1.2294, 0.32, 200},
                      {38, 1.2047, 0.35, 200},
                      {76, 1.3835, 0.33, 200},
                      {150, 1.104, 0.35, 200}}),
              ElementsAre(HasSubstr("hardly better"), HasSubstr("Try a lower rate")));
  EXPECT_THAT(advice({{0, 1.2294, 0.32, 200},
                      {38, 1.2133, 0.32, 200},
                      {76, 1.1889, 0.33, 200},
                      {150, 1.1095, 0.35, 200}}),
              ElementsAre(HasSubstr("hardly better"), HasSubstr("too low or too high")));
  EXPECT_THAT(advice({{0, 1.2294, 0.32, 200}, {76, 1.1401, 0.25, 200}, {150, 1.1245, 0.175, 200}}),
              ElementsAre(HasSubstr("worse"), HasSubstr("too low or too high")));
}

}  // namespace
}  // namespace lockstep
