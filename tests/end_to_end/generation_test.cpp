#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "tests/end_to_end/language.hpp"

// tests/parity/test_prompts.py compares the generated tokens with `transformers`'.
namespace lockstep::test {
namespace {

using nlohmann::json;

/// The fixtures' models have 50 positions.
class LanguagePrediction : public Language {
 protected:
  Outcome run(const Words& words) const { return Job(scratch.path(), words).wait(); }
  /// One column of the output.
  std::vector<json> predict(const Words& arguments, const std::string& column = "prediction") {
    const Outcome outcome = run(Words{"predict", "-o", "out.jsonl", "--overwrite"} + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    log = outcome.output;
    return written(column);
  }
  std::vector<json> written(const std::string& column) const {
    std::vector<json> values;
    for (const std::string& line : split(trim(read_file(scratch / "out.jsonl")), '\n'))
      values.push_back(json::parse(line).at(column));
    return values;
  }

  std::string log;
};

TEST_F(LanguagePrediction, AModelRepeatsTheResponsesThatItLearnedAndStops) {
  scratch.write("rows.jsonl", R"({"instruction": "a", "input": "b", "output": "yes"}
{"instruction": "a", "input": null, "output": "no no"}
)");
  scratch.write("job.yaml", R"(task: causal_lm
model: {model_config: {model_type: gpt2, n_layer: 1, n_embd: 32, n_head: 2, n_positions: 32,
                       attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0}}
tokenizer_name: bytes
causal_lm: {template: "{input}/{instruction}: "}
train_loader: {path: rows.jsonl}
max_duration: 100ep
optimizer: {name: adamw, lr: 1e-2}
save_folder: run
save_interval: never)");
  train({});
  EXPECT_THAT(predict({"run", "rows.jsonl"}), ElementsAre("yes", "no no"));
  EXPECT_THAT(log, HasSubstr("0 stopped by max_new_tokens"));
  scratch.write("chat.jsonl",
                R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "x"}]})");
  EXPECT_THAT(predict({"run", "chat.jsonl", "max_new_tokens=2"}), ElementsAre("no"));
  EXPECT_THAT(log, HasSubstr("1 stopped by max_new_tokens"));
}

TEST_F(LanguagePrediction, DrawsDependOnTheSeedAndTheRowButNotOnBatching) {
  scratch.write("in.txt", "the\nthe\nthe old river runs\n");
  const Words sampled{"llama", "in.txt", "temperature=1", "top_p=0.9", "max_new_tokens=8"};
  const std::vector<json> texts = predict(sampled);
  EXPECT_NE(texts.at(0), texts.at(1));
  EXPECT_EQ(predict(sampled + Words{"device_train_microbatch_size=1"}), texts);
  EXPECT_NE(predict(sampled + Words{"seed=1234"}), texts);
}

TEST_F(LanguagePrediction, APromptThatIsTooLongLosesItsStartAndIsReported) {
  std::string end;
  for (int word = 0; word < 60; ++word) end += " a";
  scratch.write("in.txt", "short\none" + end + "\nanother start" + end + "\n");
  const std::vector<json> texts = predict({"gpt2", "in.txt"});
  EXPECT_EQ(texts.at(1), texts.at(2));
  EXPECT_NE(texts.at(1), "");
  EXPECT_THAT(log, HasSubstr("The start of 2 prompts was cut to fit in 50 tokens; the first is in.txt:2"));
}

// Gemma 3's tokenizer has a token for images, for which its text models have no embedding.
TEST_F(LanguagePrediction, ASpecialTokenBeyondTheTableIsRefusedOnlyInARowThatHasIt) {
  scratch.write("in.txt", "the old river\n");
  const std::vector<json> expected = predict({"llama", "in.txt"});
  json tokenizer = json::parse(read_file(scratch / "llama/tokenizer.json"));
  json added = tokenizer["added_tokens"].back();
  added.update({{"id", 340}, {"content", "<image>"}});
  tokenizer["added_tokens"].push_back(added);
  scratch.write("llama/tokenizer.json", tokenizer.dump());
  EXPECT_EQ(predict({"llama", "in.txt"}), expected);
  EXPECT_GT(evaluated(causal("llama") + Words{"load_path=llama"}), 0);
  scratch.write("in.txt", "fine\nthe <image>\n");
  EXPECT_THAT(run({"predict", "llama", "in.txt", "-o", "other.jsonl"}).errors(),
              ElementsAre(HasSubstr("in.txt:2: the model has no embedding for the token <image>")));
}

TEST_F(LanguagePrediction, AnEmbedderGivesEachTextItsVector) {
  train(views() + Words{"max_duration=1ba"});
  scratch.write("in.csv", "query,document\nthe river,a hill\na hill,the old mill\n");
  const auto queries = predict({"run", "in.csv", "text_columns=[query, document]"}, "embedding_query");
  const auto documents = written("embedding_document");
  const auto alone = predict({"run", "in.csv", "text_columns=[document]"}, "embedding");
  const auto distance = [](const std::vector<double>& left, const std::vector<double>& right) {
    double squares = 0;
    for (std::size_t at = 0; at < left.size(); ++at) squares += std::pow(left[at] - right.at(at), 2);
    return std::sqrt(squares);
  };
  EXPECT_NEAR(distance(queries.at(0), std::vector<double>(queries.at(0).size())), 1, 1e-5);
  EXPECT_LT(distance(queries.at(1), documents.at(0)), 1e-5);
  EXPECT_LT(distance(alone.at(1), documents.at(1)), 1e-5);
  EXPECT_GT(distance(queries.at(0), documents.at(0)), 1e-3);
}

TEST_F(LanguagePrediction, RefusesAMaskedModelAndNamesABadRow) {
  scratch.write("chats.jsonl", R"({"messages": [{"role": "tool", "content": "a"}]})");
  for (const auto& [words, message] : std::map<Words, std::string>{
           {{"roberta", "dev.txt"}, "is a masked language model"},
           {{"gpt2", "chats.jsonl"}, "chats.jsonl:1: turn 1 has the role 'tool'"},
           {{"gpt2", "dev.jsonl", "causal_lm.chat_template=chatml"}, "tokenizer.special_tokens"}}) {
    const Outcome outcome = run(Words{"predict", "-o", "out.jsonl"} + words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr(message)));
    EXPECT_FALSE(fs::exists(scratch / "out.jsonl"));
  }
}

}  // namespace
}  // namespace lockstep::test
