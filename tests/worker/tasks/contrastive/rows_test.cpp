#include <set>

#include <gmock/gmock.h>

#include "common/text.hpp"
#include "tests/support/scratch.hpp"
#include "worker/tasks/contrastive/matches.hpp"
#include "worker/tasks/inputs.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Keys = std::vector<std::string>;

class PairColumns : public ::testing::Test {
 protected:
  /// With a token for each byte.
  Inputs read(const std::string& rows, Keys keys = {}) {
    const std::string file =
        scratch.write(fmt::format("rows-{}.{}", ++files, rows.starts_with('{') ? "jsonl" : "csv"), rows);
    keys.insert(keys.begin(),
                {"task=contrastive", "tokenizer_name=bytes", "model.model_config.model_type=bert",
                 "train_loader.path=" + file, "token_cache=" + (scratch / "cache").string()});
    const Config config = load_config("/dev/null", keys, ConfigUse::train).config;
    return read_inputs(config, open_model_source(config, {}).files, /*resuming=*/false, {});
  }

  static PairRows pairs_of(const Inputs& inputs) {
    EmbeddingModules modules;
    modules.max_length = inputs.model.max_length;
    return {*inputs.data.train, inputs.model.tokenizer, modules};
  }

  /// Each row's texts, and its grade if it has one.
  Keys texts(const std::string& rows, const Keys& keys = {}) {
    const Inputs inputs = read(rows, keys);
    const PairRows pairs = pairs_of(inputs);
    Keys shown;
    for (std::int64_t row = 0; row < pairs.store().rows(); ++row) {
      Keys parts;
      for (const TextTokens ids : pairs.texts(row)) parts.push_back(inputs.model.tokenizer.decode(ids, true));
      if (pairs.is_graded()) parts.push_back(fmt::format("{}", pairs.grade(row)));
      shown.push_back(join(parts, "|"));
    }
    return shown;
  }
  std::string error(const std::string& rows, const Keys& keys = {}) {
    return test::input_error([&] { texts(rows, keys); });
  }

  test::Scratch scratch;
  int files = 0;
};

TEST_F(PairColumns, NegativesComeFromEveryColumnThatIsNamedSo) {
  EXPECT_THAT(texts("Anchor,Positive,Negative 1,negative_2,hard_neg,negative_id\na,b,c,d,e,7\nf,g,,h,,8\n"),
              ElementsAre("a|b|c|d|e", "f|g|h"));
  EXPECT_THAT(texts("x,y,z,w\na,b,c,d\n", {"train_loader.text_columns=[y, x, w, z]"}),
              ElementsAre("b|a|d|c"));
  EXPECT_THAT(texts("anchor,positive,negative\na,b,c\n", {"train_loader.ignore_fields=[negative]"}),
              ElementsAre("a|b"));
}

TEST_F(PairColumns, AListOfPositivesGivesARowForEach) {
  const auto both = ElementsAre("q|a|x|y", "q|b|x|y");
  EXPECT_THAT(texts(R"({"query": "q", "pos": ["a", "b"], "neg": ["x", " ", "y"]})"), both);
  EXPECT_THAT(texts("query,positives,negatives\nq,\"['a', 'b']\",\"[\"\"x\"\", \"\"y\"\"]\"\n"), both);
  EXPECT_THAT(texts(R"({"query": "q", "docs": ["x", "a", "y", "b"], "labels": [0, 1, 0, 1]})"), both);
  EXPECT_THAT(
      texts(
          R"({"query": "q", "docs": [{"text": "x", "label": 0}, {"text": "a", "is_selected": 1}, {"text": "y", "relevant": false}, "b"]})"),
      both);
  EXPECT_THAT(texts("query,positives,wrong_answer,negative_example\nq,\"('a', 'b')\",x,y\n"), both);
  EXPECT_THAT(texts("query,positive_1,positive_2,neg1,neg2\nq,a,b,x,y\n"), both);
  EXPECT_THAT(
      texts(
          R"({"query": "q", "positive_passages": [{"title": "T", "text": "a"}], "negative_passages": [{"text": "x"}]})"),
      ElementsAre("q|T a|x"));
  EXPECT_THAT(texts(R"({"query": "q", "pos": ["a"], "neg": ["x", "y"]})", {"contrastive.max_negatives=1"}),
              ElementsAre("q|a|x"));
  EXPECT_THAT(texts("query,document\nq,[1] a note\nr,\"[1, 2]\"\n"), ElementsAre("q|[1] a note", "r|[1, 2]"));
}

TEST_F(PairColumns, ALabelGradesThePairsUnlessAllAreMatches) {
  const auto graded = ElementsAre("a|b|1", "c|d|0");
  for (const char* name : {"label", "Is Duplicate", "relevance", "score"})
    EXPECT_THAT(texts(fmt::format("text1,text2,{}\na,b,1\nc,d,0\n", name)), graded) << name;
  EXPECT_THAT(texts("text1,text2,match\na,b,Yes\nc,d,no\n"), graded);
  EXPECT_THAT(texts("text1,text2,label\na,b,duplicate\nc,d,not_duplicate\n"), graded);
  EXPECT_THAT(texts("text1,text2,human\na,b,TRUE\nc,d,FALSE\n", {"train_loader.label_column=human"}), graded);
  EXPECT_THAT(texts("text1;text2;score\na;b;4,5\nc;d;0,25\n"), ElementsAre("a|b|4.5", "c|d|0.25"));
  EXPECT_THAT(texts("text1,text2,label\na,b,1\nc,d,1\n"), ElementsAre("a|b", "c|d"));
  EXPECT_THAT(texts("qid1,text1,text2,year,category\n0,a,b,1999,x\n"), ElementsAre("a|b"));
}

TEST_F(PairColumns, WhatMayNotBeAMatchIsNeverLearnedAsOne) {
  for (const auto& [rows, message] : std::map<std::string, std::string>{
           {"text1,text2,human\na,b,1\nc,d,0\n",
            ":3: 'human' is `0`, which may mean that this pair is no match"},
           {"text1,text2,votes\na,b,3.5\n", "'votes' is `3.5`"},
           {"text1,text2,score,similarity\na,b,4,2\n", "name it in label_column"},
           {"text1,text2,label\na,b,neutral\n", "does not say how well the texts match"},
           {"text1,text2,label\na,b,1\nc,d,\n", ":3: no label"},
           {"premise,hypothesis,label\na,b,0\n", "may be the class of an inference"},
           {"text1,text2,text3\na,b,c\n", "is a third text"},
           {"anchor,positive,negative,label\na,b,c,0.5\n", "has negatives, but 'label' grades the pairs"},
           {"anchor,positive,score\na,b,0.9\n", "'score' is `0.9`"},
           {"text1,text2,judgement\na,b,good\nc,d,bad\n", "'judgement' is `bad`"},
           {"text1,text2,grade\na,b,3\nc,d,1\n", "'grade' is `3`"},
           {R"({"query": "q", "docs": ["a", "x"], "targets": [1, 0]})", "'targets' is"},
           {R"({"query": "q", "docs": ["a", "x"], "positive_index": 0})", "'positive_index' is `0`"},
           {R"({"query": "q", "docs": [{"text": "a", "score": 12.5}]})", "in an item of 'docs', 'score' is"},
           {R"({"query": "q", "pos": [12, 13]})", "neither a text nor an object"},
           {R"({"query": "q", "pos": "a", "neg": 13})", "'neg' is `13`, where a text should be"},
           {R"({"query": "q", "pos": "a", "neg": ["x"], "scores": [0.9, 0.1]})", "a teacher's scores"}})
    EXPECT_THAT(error(rows), HasSubstr(message)) << rows;
  EXPECT_THAT(error("text1,text2\na,b\n", {"train_loader.label_column=human"}),
              HasSubstr("no column 'human'"));
}

TEST_F(PairColumns, PromptsGoBeforeTheirTexts) {
  EXPECT_THAT(texts("anchor,positive,negative\na,b,c\n",
                    {"contrastive={query_prompt: 'q: ', document_prompt: 'd: '}"}),
              ElementsAre("q: a|d: b|d: c"));
  EXPECT_THAT(error("anchor,positive\na,b\n", {"contrastive.query_prompt=abc", "max_seq_len=5"}),
              HasSubstr("no room beside the prompt"));
}

TEST_F(PairColumns, AHoldoutKeepsAQuerysRowsTogether) {
  std::string rows = "query,document\n";
  for (int row = 0; row < 60; ++row) rows += fmt::format("q{},d{}\n", row % 20, row);
  const DataSets sets = read(rows, {"eval_loader.fraction=0.25"}).data;
  std::set<std::uint64_t> held;
  for (std::int64_t row = 0; row < sets.eval.at(0).store.rows(); ++row)
    held.insert(sets.eval[0].store.first_text(row));
  EXPECT_EQ(held.size(), 5U);
  EXPECT_EQ(sets.train->rows(), 45);
  for (std::int64_t row = 0; row < 45; ++row) EXPECT_FALSE(held.contains(sets.train->first_text(row)));
}

TEST_F(PairColumns, AQuerysPositiveIsKnownAlsoWhenItsRowIsNotInTheBatch) {
  const Inputs inputs = read("query,document\nq,a\nr,b\nq,b\nr,b\n");
  const PairRows pairs = pairs_of(inputs);
  const KnownMatches known(pairs);
  const TextSlots batch(pairs, std::vector<std::int64_t>{0, 1}, &known);
  const auto text = [&](int sample, int index) { return batch.text_in[batch.slot(sample, index)]; };
  EXPECT_THAT(batch.positives_of[text(0, 0)], ElementsAre(text(0, 1), text(1, 1)));
  EXPECT_THAT(batch.positives_of[text(1, 0)], ElementsAre(text(1, 1)));
  EXPECT_THAT(batch.queries_of[text(1, 1)], ElementsAre(text(0, 0), text(1, 0)));
}

}  // namespace
}  // namespace lockstep
