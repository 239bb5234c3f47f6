#include "worker/prompts/sampling.hpp"

#include <cmath>

#include <gmock/gmock.h>

#include "common/random.hpp"

namespace lockstep::prompts {
namespace {

void expect_shares(double temperature, double top_p, const std::vector<double>& expected) {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  constexpr int draws = 20'000;
  std::vector<double> shares(logits.size());
  for (int draw = 0; draw < draws; ++draw)
    shares.at(choose_token(logits, {1, temperature, top_p}, derive_key(1, draw))) += 1.0 / draws;
  for (std::size_t id = 0; id < shares.size(); ++id)
    EXPECT_NEAR(shares[id], expected[id], expected[id] == 0 ? 0 : 0.01) << temperature << " " << top_p;
}

TEST(Sampling, FollowsTheTemperatureAndKeepsToTheNucleus) {
  expect_shares(0, 1, {0, 1, 0, 0});
  expect_shares(1e-300, 1, {0, 1, 0, 0});
  expect_shares(1, 1, {0.1, 0.4, 0.2, 0.3});
  expect_shares(0.5, 1, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
  expect_shares(1, 0.6, {0, 4 / 7.0, 0, 3 / 7.0});
  expect_shares(1, 1e-9, {0, 1, 0, 0});
}

}  // namespace
}  // namespace lockstep::prompts
