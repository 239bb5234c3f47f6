#include <random>

#include <gmock/gmock.h>

#include "tests/support/scratch.hpp"
#include "worker/telemetry/metrics_file.hpp"
#include "worker/telemetry/spike_detector.hpp"

namespace lockstep::test {
namespace {

TEST(Spikes, AreFoundInANoisyFallingLossThatHasNoOthers) {
  std::mt19937 random(17);
  std::normal_distribution noise(0.0, 0.1);
  SpikeDetector detector;
  std::vector<std::int64_t> found;
  for (std::int64_t step = 1; step <= 3000; ++step) {
    const double loss =
        2 + 100.0 / static_cast<double>(step + 20) + noise(random) + (step == 2000 || step == 2020 ? 1 : 0);
    if (detector.judge({.step = step, .loss = loss, .samples = 32})) found.push_back(step);
  }
  EXPECT_THAT(found, ::testing::ElementsAre(2000, 2020));
}

TEST(Spikes, AreNotTheWobblesOfALossNearZero) {
  SpikeDetector detector;
  for (int step = 0; step < 50; ++step) detector.judge({.loss = 1e-4, .samples = 32});
  EXPECT_FALSE(detector.judge({.loss = 1e-2, .samples = 32}));
  EXPECT_EQ(detector.judge({.loss = 0.2, .samples = 32}), 1e-4);
}

TEST(MetricsRows, ThatAreMissingReplaceAHalfWrittenOne) {
  const Scratch scratch;
  const std::string first = format_row(1, {{"train/loss", 1}, {"speed", 2}});
  const std::string rest = format_row(1, {{"eval/loss", 3}}) + format_row(2, {{"train/loss", 4}});
  const fs::path file = scratch.write("metrics.jsonl", first + rest.substr(0, 15));
  EXPECT_EQ(last_logged_step(file), 1);
  for (int time = 0; time < 2; ++time) append_missing_rows(file, format_row(1, {{"train/loss", 1}}) + rest);
  EXPECT_EQ(read_file(file), first + rest);
}

}  // namespace
}  // namespace lockstep::test
