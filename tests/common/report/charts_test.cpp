#include "common/report/charts.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "common/report/axis.hpp"

namespace lockstep::report {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> labels(const Axis& axis) {
  std::vector<std::string> texts;
  texts.reserve(axis.ticks.size());
  for (const Axis::Tick& tick : axis.ticks) texts.push_back(tick.label);
  return texts;
}

Html chart_of(const std::vector<double>& values) {
  Curve curve;
  double step = 0;
  for (const double value : values) curve.add(++step, value);
  return draw(LineChart{"step", 0, {{"run", 0, curve.points()}}});
}

TEST(Curve, KeepsOneSpikeInAMillionValues) {
  Curve curve;
  for (int step = 1; step <= 1 << 20; ++step) curve.add(step, step == 5000 ? 2049 : step == 9000 ? -1 : 1);
  const std::vector<Point> points = curve.points();
  ASSERT_EQ(points.size(), 512);  // of 2048 steps each
  EXPECT_THAT(points[2], FieldsAre(5120.5, testing::DoubleNear(2, 1e-12), 1, 2049));
  EXPECT_THAT(points[3], FieldsAre(7168.5, 1, 1, 1));
  EXPECT_EQ(points[4].low, -1);
}

TEST(Curve, WeighsValuesAndPassesOverMissingOnes) {
  Curve curve;
  curve.add(1, 100, 1);
  curve.add(2, 20, 3);
  curve.add(3, 7);
  for (int step = 4; step <= 513; ++step) curve.add(step, std::nan(""));
  EXPECT_THAT(curve.points()[0], FieldsAre(1.5, 40, 20, 100));
  EXPECT_THAT(curve.points()[1], FieldsAre(3.5, 7, 7, 7));
  EXPECT_TRUE(std::isnan(curve.points()[2].y));
}

TEST(Axis, HasRoundTicks) {
  EXPECT_THAT(labels(Axis::linear(0.13, 0.92)), ElementsAre("0", "0.2", "0.4", "0.6", "0.8", "1"));
  EXPECT_THAT(labels(Axis::linear(0, 2e-5)), ElementsAre("0", "5e-6", "1e-5", "1.5e-5", "2e-5"));
  EXPECT_THAT(labels(Axis::linear(0, 1.1e6, true)), ElementsAre("0", "500k", "1M"));
  EXPECT_THAT(labels(Axis::linear(0, 1, true)), ElementsAre("0", "1"));
  EXPECT_THAT(labels(Axis::logarithmic(0.02, 70)), ElementsAre("0.01", "0.1", "1", "10", "100"));
}

TEST(Axis, PlacesAnyRange) {
  const std::vector<double> values{-1.7e308, -3,        -1e-320, 0,     1e-320, 1e-9,
                                   1,        1 + 1e-15, 1.0002,  65536, 1.7e308};
  for (const double low : values) {
    for (const double high : values) {
      if (high < low) continue;
      for (const Axis& axis :
           {Axis::linear(low, high), low > 0 ? Axis::logarithmic(low, high) : Axis::linear(0, 1)}) {
        EXPECT_TRUE(0 <= axis.place(low) && axis.place(low) <= axis.place(high) && axis.place(high) <= 1)
            << low << " " << high;
        std::vector<std::string> texts = labels(axis);
        EXPECT_TRUE(texts.size() >= 2 && texts.size() <= 8) << low << " " << high;
        EXPECT_EQ(std::ranges::adjacent_find(texts), texts.end()) << low << " " << high;
      }
    }
  }
}

TEST(LineChart, BreaksTheLineAtAMissingValue) {
  const Html html = chart_of({0, 1, std::nan(""), 0.5});
  EXPECT_THAT(html, HasSubstr(R"(class="line" d="M500,2000 1000,0 ")"));
  EXPECT_THAT(html, HasSubstr(R"(class="dots" d="M2000,1000 h0")"));
  EXPECT_EQ(chart_of({std::nan("")}), "");
}

TEST(LineChart, TakesALogScaleOnlyForPositiveValuesWithASpike) {
  EXPECT_THAT(chart_of({1, 2, 900, 1, 1}), HasSubstr("log scale"));
  EXPECT_THAT(chart_of({0, 2, 900, 1, 1}), Not(HasSubstr("log scale")));
  EXPECT_THAT(chart_of({1, 2, 9, 1, 1}), Not(HasSubstr("log scale")));
}

TEST(DotChart, PlacesEachDotOnItsRowOrOnALogarithmicAxis) {
  const double none = std::nan("");
  EXPECT_THAT(
      draw(DotChart{"speed", {{0, 0, 0, "a<"}, {10, 1, 1, "b"}}, {{"first", 2.5, ""}, {"second", none, ""}}}),
      testing::AllOf(HasSubstr(R"(c0" style="left:0.00%;bottom:75.00%" title="a&#60;")"),
                     HasSubstr(R"(c1" style="left:100.00%;bottom:25.00%")"),
                     HasSubstr(R"(<i style="left:25.00%">)"), Not(HasSubstr("nan"))));
  EXPECT_THAT(draw(DotChart{"rate", {{1e-5, 0, 0, ""}, {1e-4, 5, 0, ""}, {1e-1, 10, 0, ""}}}),
              testing::AllOf(HasSubstr("left:25.00%;bottom:50.00%"), HasSubstr("rate, log scale")));
  EXPECT_EQ(draw(DotChart{"empty"}), "");
}

}  // namespace
}  // namespace lockstep::report
