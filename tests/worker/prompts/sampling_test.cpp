#include "worker/prompts/sampling.hpp"

#include <cmath>

#include <gmock/gmock.h>

#include "common/errors.hpp"
#include "common/random.hpp"

namespace lockstep::prompts {
namespace {

void expect_shares(const Sampling& sampling, const std::vector<double>& expected) {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  constexpr int draws = 20'000;
  std::vector<double> shares(logits.size());
  for (int draw = 0; draw < draws; ++draw)
    shares.at(choose_token(logits, std::array{1, 1}, sampling, derive_key(1, draw))) += 1.0 / draws;
  for (std::size_t id = 0; id < shares.size(); ++id)
    EXPECT_NEAR(shares[id], expected[id], expected[id] == 0 ? 0 : 0.01) << id;
}

TEST(Sampling, FollowsTheTemperatureAndKeepsToTheNucleus) {
  expect_shares({}, {0, 1, 0, 0});
  expect_shares({.temperature = 1e-300}, {0, 1, 0, 0});
  expect_shares({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  expect_shares({.temperature = 0.5}, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
  expect_shares({.temperature = 1, .top_p = 0.6}, {0, 4 / 7.0, 0, 3 / 7.0});
  expect_shares({.temperature = 1, .top_p = 1e-9}, {0, 1, 0, 0});
}

TEST(Sampling, KeepsTheLikeliestAndPenalisesARepeatedTokenOnce) {
  expect_shares({.temperature = 1, .top_k = 3}, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
  expect_shares({.temperature = 1, .top_k = 2, .top_p = 0.5}, {0, 1, 0, 0});
  expect_shares({.temperature = 1, .min_p = 0.6}, {0, 4 / 7.0, 0, 3 / 7.0});
  expect_shares({.repetition_penalty = 2}, {0, 0, 0, 1});
  expect_shares({.repetition_penalty = 2, .temperature = 1}, {10 / 76.0, 16 / 76.0, 20 / 76.0, 30 / 76.0});
}

TEST(Sampling, TakesTheModelsSettingsOnlyWhenAskedToSample) {
  using ::testing::FieldsAre;
  FileSet files{
      {"generation_config.json",
       R"({"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.1})"}};
  EXPECT_THAT(settle_sampling({}, files), FieldsAre(1, 0, 0, 1, 0));
  EXPECT_THAT(settle_sampling({.do_sample = true}, files), FieldsAre(1.1, 0.6, 20, 0.95, 0));
  EXPECT_THAT(settle_sampling({.temperature = 2, .top_k = 0}, files), FieldsAre(1.1, 2, 0, 0.95, 0));
  EXPECT_THAT(settle_sampling({.do_sample = true}, {}), FieldsAre(1, 1, 0, 1, 0));
  for (const char* other : {R"({"typical_p": 0.5})", R"({"num_beams": 4})", R"({"stop_strings": ["a"]})",
                            R"({"forced_eos_token_id": 2})", R"({"guidance_scale": 2})"}) {
    files.begin()->second = other;
    EXPECT_THROW(settle_sampling({.do_sample = true}, files), InputError) << other;
  }
}

}  // namespace
}  // namespace lockstep::prompts
