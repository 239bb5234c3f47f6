#include "worker/data/labels.hpp"

#include <gmock/gmock.h>

#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

LabelledRows table(const std::vector<std::string>& labels) {
  LabelledRows result{"t.tsv", {"text"}, "label", {}};
  for (const std::string& label : labels) result.rows.push_back({{"a"}, label, std::ssize(result.rows) + 2});
  return result;
}

class Labels : public ::testing::Test {
 protected:
  Labels() { model.problem_type = "auto"; }
  LabelScheme scheme(const std::vector<std::string>& labels) const {
    return choose_labels(model, head, table(labels));
  }
  std::vector<float> targets(const std::vector<std::string>& labels) const {
    return scheme(labels).targets(table(labels));
  }
  std::string error(const std::vector<std::string>& labels) const {
    return test::input_error([&] { targets(labels); });
  }

  ModelConfig model;
  std::optional<LabelScheme> head;
};

TEST_F(Labels, ValuesFoundAreSortedAndNumbered) {
  EXPECT_THAT(targets({"1", "0", "1.0"}), ElementsAre(1, 0, 1));
  EXPECT_THAT(targets({"10", "-1", "9"}), ElementsAre(2, 0, 1));
  EXPECT_THAT(scheme({"pos", "Neg", "POS"}).classes, ElementsAre("Neg", "pos"));
}

TEST_F(Labels, FractionalNumbersMeanRegression) {
  EXPECT_TRUE(scheme({"1", "2.5"}).is_regression());
  EXPECT_THAT(targets({"1", "2.5"}), ElementsAre(1, 2.5));
  model.num_labels = 1;
  EXPECT_THAT(targets({"1", "5"}), ElementsAre(1, 5));
}

TEST_F(Labels, AHeadsNamesAreMatchedInItsOrderAndItsPlaceholdersAreNot) {
  head = {{"POS", "NEG"}, "of m"};
  EXPECT_THAT(targets({"neg", "pos"}), ElementsAre(1, 0));
  EXPECT_THAT(targets({"0", "1"}), ElementsAre(0, 1));
  EXPECT_THAT(error({"neg", "meh"}),
              HasSubstr("t.tsv:3: the label 'meh' is not among the 2 classes of m: POS, NEG"));
  head = {{"LABEL_0", "LABEL_1"}, "of m"};
  EXPECT_THAT(targets({"pos", "neg"}), ElementsAre(1, 0));
  EXPECT_TRUE(scheme({"pos", "neg"}).continues(*head));
}

TEST_F(Labels, TheConfigsNamesComeBeforeAHeads) {
  head = {{"POS", "NEG"}, "of m"};
  model.labels = {"neg", "pos"};
  EXPECT_THAT(targets({"neg", "pos"}), ElementsAre(0, 1));
  EXPECT_FALSE(scheme({"neg"}).continues(*head));
}

TEST_F(Labels, AHeadForZeroAndOneCanBeGivenNames) {
  head = {{"0", "1"}, "of m"};
  model.labels = {"neg", "pos"};
  EXPECT_TRUE(scheme({"0", "1"}).continues(*head));
}

TEST_F(Labels, IntegersAreNoIdsInAnOrderThatNobodyChose) {
  EXPECT_THAT(test::input_error([&] { scheme({"yes", "no"}).targets(table({"0"})); }),
              HasSubstr("model.labels sets"));
}

TEST_F(Labels, ACountMakesIntegersClassIds) {
  model.num_labels = 4;
  EXPECT_THAT(targets({"3", "1"}), ElementsAre(3, 1));
  EXPECT_THAT(error({"3", "-1"}), HasSubstr("t.tsv:3: the label '-1' is out of range for the 4 classes"));
  EXPECT_THAT(error({"a", "b"}), HasSubstr("model.num_labels is 4, but t.tsv has 2 classes"));
}

TEST_F(Labels, WhatWouldTrainNonsenseIsRefused) {
  EXPECT_THAT(error({"0.5", "NA", "1.5"}), HasSubstr("t.tsv:3: the label 'NA' is not a number"));
  EXPECT_THAT(error({"a", "A"}), HasSubstr("nothing to learn"));
}

}  // namespace
}  // namespace lockstep
