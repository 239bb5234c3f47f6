#include "worker/data/labels.hpp"

#include <gmock/gmock.h>

#include "common/errors.hpp"
#include "tests/support/scratch.hpp"
#include "worker/data/targets.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Texts = std::vector<std::string>;

/// "[a b]" is a list.
LabelView view_of(std::string_view label) {
  LabelView view{label};
  if (!label.starts_with('[')) return view;
  view.items.emplace();
  for (std::size_t begin = 1, end = 0; begin + 1 < label.size(); begin = end + 1) {
    end = label.find_first_of(" ]", begin);
    view.items->push_back(label.substr(begin, end - begin));
  }
  return view;
}

std::string place_of(std::size_t row) { return "t.tsv:" + std::to_string(row + 2); }

LabelStats label_stats_of(const Texts& labels) {
  LabelCounter taker;
  for (std::size_t row = 0; row < labels.size(); ++row)
    taker.add(view_of(labels[row]), [&] { return place_of(row); });
  return std::move(taker).finish();
}

class Labels : public ::testing::Test {
 protected:
  Labels() { model.problem_type = ProblemType::automatic; }
  LabelScheme scheme(const Texts& labels) const {
    return choose_labels(model, head, {label_stats_of(labels), "t.tsv", "label", class_names, skips});
  }
  /// All rows' targets, end to end.
  std::vector<float> targets(const Texts& labels, const LabelScheme& chosen) const {
    const TargetReader reader(chosen, label_stats_of(labels), class_names);
    std::vector<float> all;
    std::vector<float> one;
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const std::string fault = reader.read(view_of(labels[row]), one);
      if (!fault.empty()) throw InputError("{}: {}", place_of(row), fault);
      all.insert(all.end(), one.begin(), one.end());
    }
    return all;
  }
  std::vector<float> targets(const Texts& labels) const { return targets(labels, scheme(labels)); }
  std::string error(const Texts& labels) const {
    return test::input_error([&] { targets(labels); });
  }

  ModelConfig model;
  std::optional<LabelScheme> head;
  Texts class_names;
  bool skips = false;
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
  EXPECT_THAT(scheme({"pos", "neg"}).order_in(*head), ElementsAre(0, 1));
}

TEST_F(Labels, TheConfigsNamesComeBeforeAHeads) {
  head = {{"POS", "NEG"}, "of m"};
  model.labels = {"neg", "pos"};
  EXPECT_THAT(targets({"neg", "pos"}), ElementsAre(0, 1));
  EXPECT_THAT(scheme({"neg"}).order_in(*head), ElementsAre(1, 0));
  model.labels = {"neg", "other"};
  EXPECT_THAT(scheme({"neg"}).order_in(*head), ElementsAre());
}

TEST_F(Labels, AHeadForZeroAndOneCanBeGivenNames) {
  head = {{"0", "1"}, "of m"};
  model.labels = {"neg", "pos"};
  EXPECT_THAT(scheme({"0", "1"}).order_in(*head), ElementsAre(0, 1));
}

TEST_F(Labels, IntegersAreNoIdsInAnOrderThatNobodyChose) {
  EXPECT_THAT(test::input_error([&] { targets({"0"}, scheme({"yes", "no"})); }),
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

TEST_F(Labels, WithSkippingAWordAmongNumbersIsNoClass) {
  skips = true;
  EXPECT_TRUE(scheme({"0.5", "NA", "1.5"}).is_regression());
  EXPECT_THAT(scheme({"0", "NA", "1"}).classes, ElementsAre("0", "1"));
}

TEST_F(Labels, BooleansAreTwoClassesAndStandForZeroAndOne) {
  EXPECT_THAT(targets({"true", "False", "TRUE"}), ElementsAre(1, 0, 1));
  EXPECT_THAT(targets({"1", "0"}, scheme({"true", "false"})), ElementsAre(1, 0));
  model.labels = {"no", "yes"};
  EXPECT_THAT(targets({"true", "false"}), ElementsAre(1, 0));
}

TEST_F(Labels, ADataSetsNamesComeAfterAHeadsAndAreMatchedWithThemByName) {
  class_names = {"pos", "neg", "odd"};
  EXPECT_EQ(scheme({"1", "0"}).classes, class_names);
  EXPECT_THAT(error({"0", "-1"}), HasSubstr("t.tsv:3: the label '-1' is out of range for the data set's 3"));
  head = {{"NEG", "POS"}, "of m"};
  EXPECT_THAT(targets({"0", "1"}), ElementsAre(1, 0));
  EXPECT_THAT(error({"2"}), HasSubstr("the label 'odd' is not among the 2 classes of m"));
  model.labels = {"good", "bad", "strange"};
  EXPECT_THAT(targets({"0", "2"}), ElementsAre(0, 2));
}

TEST_F(Labels, ADataSetsNamesMayBeNumbersAndMustAgreeWithACount) {
  class_names = {"1", "2", "3"};
  EXPECT_THAT(targets({"0", "1", "2"}), ElementsAre(0, 1, 2));
  model.num_labels = 2;
  EXPECT_THAT(error({"0", "1"}), HasSubstr("model.num_labels is 2, but t.tsv has 3 classes"));
}

TEST_F(Labels, ListsMeanMultiLabelUnlessTheyAreAskedToBeClasses) {
  EXPECT_TRUE(scheme({"[b a]", "[]"}).is_multi_label());
  EXPECT_THAT(targets({"[b a]", "[]", "c"}), ElementsAre(0, 1, 2));
  EXPECT_THAT(error({"[0.5 0.5]", "[1]"}), HasSubstr("0.5 is fractional"));
  model.problem_type = ProblemType::single_label_classification;
  EXPECT_THAT(scheme({"[b a]", "[a]"}).classes, ElementsAre("[a]", "[b a]"));
}

TEST_F(Labels, ListsOfZerosAndOnesHaveOneForEachClassAndAMixtureIsRefused) {
  EXPECT_THAT(targets({"[0 0 1]", "[1 1 0]"}), ElementsAre(2, 0, 1));
  EXPECT_THAT(targets({"[0 1]", "[1 0]"}), ElementsAre(1, 0));
  EXPECT_THAT(targets({"[0 1]", "[0 1]", "[1]"}), ElementsAre(0, 1, 0, 1, 1));
  EXPECT_THAT(error({"[0 0 1]", "[1 1 0]", "[0 1]"}),
              HasSubstr("t.tsv:4: the label [0 1] is not a list with"));
  EXPECT_THAT(error({"[2]", "[1]", "[0 0 1]"}),
              HasSubstr("t.tsv:4: the label [0 0 1] has a 0 or 1 for each"));
}

TEST_F(Labels, ARegressionsValuesAreNotAllKept) {
  Texts values(20000);
  for (std::size_t row = 0; row < values.size(); ++row) values[row] = std::to_string(row) + ".5";
  EXPECT_LE(label_stats_of(values).singles.size(), 10000U);
  EXPECT_TRUE(scheme(values).is_regression());
  model.problem_type = ProblemType::single_label_classification;
  EXPECT_THAT(error(values), HasSubstr("too many different labels"));
}

TEST_F(Labels, ThatHardlyRepeatAreClassesOnlyOnRequest) {
  Texts amounts(39);
  for (int row = 0; std::string& amount : amounts) amount = std::to_string(1000 + row++ % 20);
  EXPECT_THAT([&] { scheme(amounts); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("has 20 different labels in 39 rows")));
  model.problem_type = ProblemType::single_label_classification;
  EXPECT_EQ(scheme(amounts).outputs(), 20);
  model.problem_type = ProblemType::automatic;
  amounts.emplace_back("1019");
  EXPECT_EQ(scheme(amounts).outputs(), 20);
}

}  // namespace
}  // namespace lockstep
