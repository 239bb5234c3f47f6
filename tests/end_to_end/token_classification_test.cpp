#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "tests/end_to_end/language.hpp"

// tests/parity/test_tagging.py compares the training and the scores with `transformers` and seqeval.
namespace lockstep::test {
namespace {

using nlohmann::json;

class TokenClassification : public Language {
 protected:
  static Words on(const std::string& path, const std::string& model = "bert") {
    return task("token_classification", model, path, path) + Words{"max_duration=2ba", "save_overwrite=true"};
  }
  json classes(const std::string& run = "run") const {
    return json::parse(read_file(scratch / run / "final/config.json")).at("id2label");
  }
  std::vector<json> predict(const std::string& name, const std::string& content,
                            const Words& keys = {}) const {
    scratch.write(name, content);
    const Outcome outcome =
        Job(scratch.path(), Words{"predict", "run", name, "-o", "out.jsonl"} + keys).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    std::vector<json> rows;
    for (const std::string& line : split(trim(read_file(scratch / "out.jsonl")), '\n'))
      rows.push_back(json::parse(line));
    return rows;
  }

  const std::string conll = "old\tB-LOC\nriver\tI-LOC\nwait\tO\n\nherons\tB-PER\n,\tO\n";
};

TEST_F(TokenClassification, LearnsTheSameFromEachFormOfRows) {
  scratch.write("a.conll", conll);
  train(on("a.conll") + Words{"save_folder=expected"});
  for (
      const auto& [name, content] : std::map<std::string, std::string>{
          {"b.txt",
           "-DOCSTART- -X- O\r\n\r\nold JJ B-LOC\r\nriver NN I-LOC\r\nwait VB O\r\n\r\n\r\nherons NN "
           "B-PER\r\n, , O"},
          {"c.jsonl",
           R"({"id": 1, "tokens": ["old", "river", "wait"], "pos_tags": [1, 2, 3], "ner_tags": ["B-LOC", "I-LOC", "O"]}
{"id": 2, "tokens": ["herons", ","], "pos_tags": [2, 4], "ner_tags": ["B-PER", "O"]})"},
          {"d.csv",
           "Words,Labels\n\"['old', 'river', 'wait']\",\"['B-LOC', 'I-LOC', 'O']\"\n\"['herons', "
           "',']\",\"['B-PER', 'O']\"\n"},
          {"f.conll",
           "# newdoc\n# id "
           "1\tdomain=en\nLemma\tWord\tEntity\nx\told\tB-LOC\nx\triver\tI-LOC\nx\twait\tO\n\n# id "
           "2\nx\therons\tB-PER\nx\t,\tO\n"},
          {"e.csv", "tokens;tags\nold river wait;B-LOC I-LOC O\nherons ,;B-PER O\n"}}) {
    scratch.write(name, content);
    train(on(name));
    EXPECT_TRUE(weights() == weights("expected")) << name;
  }
}

TEST_F(TokenClassification, NamesTheRowWhoseTagsDoNotFitItsWords) {
  scratch.write("a.jsonl",
                "{\"tokens\": [\"a\", \"b\"], \"tags\": [\"O\", \"B-X\"]}\n{\"tokens\": [\"a\", \"b\"], "
                "\"tags\": [\"O\"]}\n");
  expect_refusal(on("a.jsonl"), "a.jsonl:2: this row has 2 words but 1 tag");
  scratch.write("b.csv", "tokens,tags\nold,B-LOC\nwait,O\n");
  expect_refusal(on("b.csv"), "has a single word");
  scratch.write("c.conll", "old\tB-ORG\nriver\tO\n");
  expect_refusal(tagged("bert") + Words{"eval_loader.path=c.conll"}, "B-ORG");
}

TEST_F(TokenClassification, RefusesLinesThatWouldBeMisread) {
  std::string unbroken;
  for (int word = 0; word < 100; ++word) unbroken += "old\tB-LOC\nwait\tO\n";
  for (const auto& [content, message] : std::map<std::string, std::string>{
           {unbroken, "words of a.conll are past max_seq_len"},
           {"sentence_id\twords\tlabels\n0\told\tB-LOC\n0\twait\tO\n", "a column for its sentence"},
           {"0\told\tB-LOC\n1\twait\tO\n", "the lines start with numbers"},
           {"B-LOC\told\nO\twait\n", "the lines start with tags"},
           {"old\tB-LOC\nwait\t0\n", "has the digit 0 among its tags"}}) {
    scratch.write("a.conll", content);
    expect_refusal(on("a.conll"), message);
  }
  scratch.write("a.conllu", "1-2\toldriver\t_\n1\told\tB-LOC\n2\triver\tO\n");
  train(on("a.conllu") + Words{"train_loader.text_columns=[2]", "train_loader.label_column=3"});
  EXPECT_EQ(classes().size(), 2U);
}

TEST_F(TokenClassification, KeepsATrainedHeadUnlessTheDataHasOtherTags) {
  train(tagged("bert") + Words{"save_folder=first"});
  scratch.write("fewer.conll", conll);
  const Words still{"optimizer.lr=0", "eval_loader.path=dev.conll"};
  train(on("fewer.conll", "first/final") + still);
  EXPECT_EQ(classes(), classes("first"));
  EXPECT_NEAR(last("eval/loss"), last("eval/loss", "first"), 1e-6);

  scratch.write("other.conll", "old\tB-ORG\nriver\tO\n");
  EXPECT_THAT(train(on("other.conll", "first/final")), HasSubstr("so the head starts fresh: B-ORG"));
  EXPECT_EQ(classes().size(), 2U);
}

TEST_F(TokenClassification, ScoresEntitiesOnlyIfTheTagsHaveNames) {
  scratch.write("a.jsonl", R"({"tokens": ["old", "river", "wait"], "ner_tags": [1, 2, 0]})");
  EXPECT_THAT(train(on("a.jsonl")), HasSubstr("model.labels names them"));
  EXPECT_FALSE(metrics_rows(scratch / "run", "eval/accuracy").back().contains("eval/f1"));
  train(on("a.jsonl") + Words{"model.labels=[O, B-LOC, I-LOC]", "max_duration=30ba", "optimizer.lr=0.01"});
  EXPECT_EQ(last("eval/f1"), 1);
}

TEST_F(TokenClassification, PredictsEntitiesByTheirCharactersAndReadsLongRowsWhole) {
  scratch.write("a.conll", "Café\tO\nold\tB-LOC\nriver\tI-LOC\nwait\tO\n");
  train(on("a.conll") + Words{"max_duration=40ba", "optimizer.lr=0.01"});
  std::vector<json> rows = predict("in.jsonl", "{\"text\": \"Café old  river wait\"}\n{\"text\": \"\"}\n");
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_GT(rows[0].at("prediction").at(0).at("score"), 0.5);
  rows[0]["prediction"][0].erase("score");
  EXPECT_EQ(rows[0].at("prediction"),
            json::parse(R"([{"entity_group": "LOC", "word": "old  river", "start": 5, "end": 15}])"));
  EXPECT_EQ(rows[1].at("prediction"), json::array());

  EXPECT_EQ(predict("counted.csv", "sentence,words\nCafé old river wait,4\n")
                .at(0)
                .at("prediction")
                .at(0)
                .at("word"),
            "old river");
  rows = predict("listed.csv", "id,toks\n1,\"['Café', 'old', 'river', 'wait']\"\n", {"text_columns=[toks]"});
  EXPECT_EQ(rows.at(0).at("prediction").at(0).at("word"), "old river");

  rows = predict("long.jsonl", json{{"tokens", Words(200, "river")}}.dump());
  EXPECT_THAT(rows.at(0).at("predicted_tags").get<Words>(), ::testing::SizeIs(200));
}

TEST_F(TokenClassification, IsRecognisedByInit) {
  scratch.write("rows.jsonl", R"({"tokens": ["old", "river"], "labels": ["B-LOC", "O"]}
{"tokens": ["the", "mills"], "labels": ["B-LOC", "O"]})");
  for (const char* file : {"rows.jsonl", "tagged.conll"}) {
    fs::remove(scratch / "c.yaml");
    const Outcome outcome = Job(scratch.path(), {"init", file, "-o", "c.yaml",
                                                 "model.pretrained_model_name=bert", "max_seq_len=40"})
                                .wait();
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(read_file(scratch / "c.yaml"), HasSubstr("task: token_classification"));
  }
  const Outcome trained = Job(scratch.path(), {"train", "c.yaml"}).wait();
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_FALSE(metrics_rows(scratch / "runs/c", "eval/f1").empty());
}

}  // namespace
}  // namespace lockstep::test
