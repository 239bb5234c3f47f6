#include <random>
#include <set>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "tests/support/scratch.hpp"
#include "worker/tasks/inputs.hpp"

// Every field of a row is used, known to be harmless, or refused.
namespace lockstep {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Keys = std::vector<std::string>;

class RowFields : public ::testing::Test {
 protected:
  /// With a token for each byte.
  Inputs read(const std::string& task, const std::string& rows, Keys keys = {}) {
    const std::string file =
        scratch.write(fmt::format("rows-{}.{}", ++files, rows.starts_with('{') ? "jsonl" : "csv"), rows);
    keys.insert(keys.begin(), {"task=" + task, "tokenizer_name=bytes", "max_seq_len=400",
                               "train_loader.path=" + file, "token_cache=" + (scratch / "cache").string(),
                               task == "causal_lm" ? "model.model_config.model_type=gpt2"
                                                   : "model.model_config.model_type=bert"});
    const Config config = load_config("/dev/null", keys, ConfigUse::train).config;
    return read_inputs(config, open_model_source(config, {}).files, /*resuming=*/false, {});
  }
  std::string error(const std::string& task, const std::string& rows, const Keys& keys = {}) {
    return test::input_error([&] { read(task, rows, keys); });
  }

  /// Each row's text, with what is learned in braces.
  Keys learned(const std::string& rows, const Keys& keys = {}) {
    const Inputs inputs = read("causal_lm", rows, keys);
    const TokenStore& store = *inputs.data.train;
    Keys texts(store.rows());
    for (std::int64_t row = 0; row < store.rows(); ++row) {
      const auto mask = store.column(token_columns::loss_mask, row);
      for (std::size_t at = 1; at < mask.size(); ++at) {
        if (mask[at] != mask[at - 1]) texts[row] += mask[at] == 1 ? "{" : "}";
        texts[row] += inputs.model.tokenizer.decode(store.ids(row).subspan(at, 1), /*skip_special=*/true);
      }
      if (mask.back() == 1) texts[row] += "}";
    }
    return texts;
  }

  test::Scratch scratch;
  int files = 0;
  const Keys short_roles{
      "causal_lm.chat_template={system: {prefix: 'S:'}, user: {prefix: 'U:'}, assistant: {prefix: 'A:'}}"};
};

TEST_F(RowFields, ASystemColumnAndAHistoryBecomeTurns) {
  EXPECT_THAT(learned(R"({"system": "French.", "instruction": "Colour?", "output": "Bleu."}
{"instruction": "Again?", "output": "Red.", "history": [["Colour?", "Blue."]], "system": ""})",
                      short_roles),
              ElementsAre("S:French.U:Colour?A:{Bleu.}", "U:Colour?A:{Blue.}U:Again?A:{Red.}"));
  EXPECT_THAT(
      error(
          "causal_lm",
          R"({"system": "a", "messages": [{"role": "system", "content": "b"}, {"role": "assistant", "content": "c"}]})"),
      HasSubstr("'system' differs from the first turn"));
}

TEST_F(RowFields, ATurnOfWeightZeroIsContextOnly) {
  const std::string rows =
      R"({"messages": [{"role": "user", "content": "6*7?"}, {"role": "assistant", "content": "40", "weight": 0},)"
      R"({"role": "user", "content": "Sure?"}, {"role": "assistant", "content": "42", "weight": 1}]})";
  EXPECT_THAT(learned(rows, short_roles), ElementsAre("U:6*7?A:40U:Sure?A:{42}"));
  EXPECT_THAT(learned(rows, {short_roles[0], "causal_lm.response_loss_only=false"}),
              ElementsAre("{U:6*7?A:}40{U:Sure?A:42}"));
}

TEST_F(RowFields, TextPartsAndListsOfTurnsAreRead) {
  EXPECT_THAT(
      learned(
          R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "Metal?"}]},)"
          R"({"role": "assistant", "content": [{"type": "text", "text": "Ti"}, {"type": "text", "text": "n."}]}]})",
          short_roles),
      ElementsAre("U:Metal?A:{Tin.}"));
  EXPECT_THAT(
      learned(
          R"({"prompt": [{"role": "user", "content": "Tree?"}, {"role": "assistant", "content": "Oak."},)"
          R"({"role": "user", "content": "More."}], "completion": [{"role": "assistant", "content": "Birch."}]})"),
      ElementsAre("###Human: Tree?###Assistant: Oak.###Human: More.###Assistant: {Birch.}"));
}

TEST_F(RowFields, AChatWhoseTurnsAreRewrittenGivesSeveralRowsThatAreCutApart) {
  FileSet own = Tokenizer::bytes_files();
  own["chat_template.jinja"] =
      "[CLS]{% for m in messages %}{{ m.thinking if loop.last }}{{ m.content }}[SEP]{% endfor %}";
  fs::create_directories(scratch / "tokenizer");
  for (const auto& [name, content] : own) scratch.write("tokenizer/" + name, content);
  const std::string model = "tokenizer_name=" + (scratch / "tokenizer").string();
  const std::string rows =
      R"json({"messages": [{"role": "user", "content": "a?"}, {"role": "assistant", "content": "b", "thinking": "(1)"},)json"
      R"json({"role": "user", "content": "and c?"}, {"role": "assistant", "content": "d", "thinking": "(2)"}]})json";
  EXPECT_THAT(learned(rows, {model}), ElementsAre("a?{(1)b}", "a?band c?{(2)d}"));
  EXPECT_THAT(learned(rows, {model, "max_seq_len=10"}), ElementsAre("a?{(1)b}"));
}

TEST_F(RowFields, TurnsAreNeverLearnedAsJsonNorAStringAsTurns) {
  const std::string answer = R"({"from": "gpt", "value": "Yo"})";
  EXPECT_THAT(
      learned(R"({"prompt": [{"from": "human", "value": "Hi"}], "completion": )" + answer + "}", short_roles),
      ElementsAre("U:HiA:{Yo}"));
  EXPECT_THAT(learned(json{{"prompt", "JSON:"}, {"completion", answer}}.dump()),
              ElementsAre("JSON:{" + answer + "}"));
  EXPECT_THAT(error("causal_lm", "prompt,completion\n\"[{'role': 'user', 'content': 'Hi'}]\",Yo\n"),
              HasSubstr("must be a JSON list"));
}

TEST_F(RowFields, AnAnswerThatIsMarkedAsBadIsNeverLearned) {
  EXPECT_THAT(learned("prompt,completion,label\nPeru:,Lima,True\nPeru:,Quito,False\n"),
              ElementsAre("Peru:{Lima}"));
  EXPECT_THAT(learned("prompt,completion,label\n2<1:,False,False\n"), ElementsAre("2<1:{False}"));
  EXPECT_THAT(learned("instruction,output,label\nMood?,bad,0\n", short_roles), ElementsAre("U:Mood?A:{bad}"));
}

TEST_F(RowFields, ARefusalNamesTheFieldAndAWayOutThatWorks) {
  const std::string late = R"({"anchor": "a", "positive": "b"})"
                           "\n";
  std::string pairs;
  for (int row = 0; row < 1500; ++row) pairs += late;
  pairs += R"({"anchor": "a", "positive": "b", "Human": 0})";
  EXPECT_THAT(error("contrastive", pairs),
              AllOf(HasSubstr(":1501: 'Human' is `0`"), HasSubstr("train_loader.ignore_fields")));
  EXPECT_THAT(read("contrastive", pairs, {"train_loader.ignore_fields=[human]"})
                  .data.train->corpus()
                  .notes()
                  .unused_columns,
              ElementsAre("Human"));

  const std::string thought =
      R"({"messages": [{"role": "user", "content": "91?"}, {"role": "assistant", "content": "No.", "reasoning_content": "7*13"}]})";
  EXPECT_THAT(error("causal_lm", thought),
              HasSubstr("turn 2 has 'reasoning_content', for which the chat template has no place"));
  EXPECT_THAT(learned(thought, {short_roles[0], "train_loader.ignore_fields=[reasoning_content]"}),
              ElementsAre("U:91?A:{No.}"));
  EXPECT_THAT(learned("prompt,chosen,rejected\nPeru:,Lima,Quito\n",
                      {"train_loader={format: prompt, text_columns: [prompt, chosen]}"}),
              ElementsAre("Peru:{Lima}"));
}

TEST_F(RowFields, ARunThatWouldLoseMostOfItsTargetsIsRefused) {
  const std::string cut = std::string(500, 'a') + ",b\n";
  EXPECT_THAT(error("causal_lm", "prompt,completion\na,b\n" + cut + cut), HasSubstr("2 of the 3 rows"));
  EXPECT_EQ(learned("prompt,completion\na,b\n" + cut).size(), 2U);
}

TEST_F(RowFields, LabelsStayAsWrittenAndTagsAreNoClasses) {
  EXPECT_THAT(read("classification", "text,label\na,007\nb,7\nc,0202\nd,7.0\ne,1E3\n").labels.classes,
              ElementsAre("007", "7", "0202", "1E3"));
  EXPECT_THAT(error("classification", R"({"text": "Kyoto was dry", "labels": ["B-LOC", "O", "O"]})"),
              HasSubstr("task: token_classification"));
  EXPECT_THAT(error("classification", R"({"text": "Rain hit Oslo", "labels": ["NOUN", "VERB", "NOUN"]})"),
              HasSubstr("a tag for each word"));
  EXPECT_THAT(error("classification", "text\tlabel\na\t3,25\nb\t1,5\n"),
              HasSubstr("write it with a decimal point"));
  EXPECT_EQ(read("classification", "text,label\na,\"food, drink\"\nb,sport\n").labels.outputs(), 2);
  const std::string joined = "text,label\na,cat\nb,cat|dog\nc,dog\n";
  EXPECT_THAT(error("classification", joined), HasSubstr("'cat|dog' may be several classes"));
  EXPECT_EQ(
      read("classification", joined, {"model.problem_type=single_label_classification"}).labels.outputs(), 3);
}

TEST_F(RowFields, CopiesOfATextStayOnOneSideOfAHoldout) {
  std::string rows = "text,label\n";
  for (int row = 0; row < 100; ++row) rows += fmt::format("ticket {},c{}\n", row % 20, row % 2);
  for (const char* task : {"classification", "mlm"}) {
    for (int seed = 0; seed < 5; ++seed) {
      const Inputs inputs = read(task, rows, {"eval_loader.fraction=0.2", fmt::format("seed={}", seed)});
      std::set<std::vector<std::int32_t>> held;
      const TokenStore& eval = inputs.data.eval[0].store;
      for (std::int64_t row = 0; row < eval.rows(); ++row)
        held.emplace(eval.ids(row).begin(), eval.ids(row).end());
      EXPECT_EQ(held.size(), 4U);
      EXPECT_EQ(eval.rows(), 4 * 5);
    }
  }
}

/// The names in backticks on the line of docs/data.md that starts so.
std::set<std::string> documented(const std::string& start) {
  std::set<std::string> names;
  for (const std::string& line : split(read_file(test::source_path("docs/data.md")), '\n')) {
    const Keys parts = line.starts_with(start) ? split(line, '`') : Keys{};
    for (std::size_t at = 1; at < parts.size(); at += 2) names.insert(parts[at]);
  }
  return names;
}

// The fields are those in the docs of OpenAI's fine-tuning, TRL, Axolotl, LLaMA-Factory and
// sentence-transformers.
TEST_F(RowFields, AnyKnownOneChangesTheTokensOrIsRefusedOrIsDocumentedAsHarmless) {
  std::mt19937 random(17);
  const auto text = [&] { return fmt::format("w{} w{}", random() % 1000, random() % 1000); };
  const auto chat = [&](const char* role, const char* content) {
    json turns;
    for (std::size_t left = 2 * (1 + random() % 3); left > 0; --left)
      turns.push_back({{role, left % 2 == 0 ? "user" : "assistant"}, {content, text()}});
    return turns;
  };
  const json object{{"name", text()}};
  const json list = json::array({object});
  const json columns{{"system", text()},
                     {"history", json::array({json::array({text(), text()})})},
                     {"tools", list},
                     {"functions", list},
                     {"parallel_tool_calls", false},
                     {"chosen", text()},
                     {"rejected", text()},
                     {"preferred_output", list},
                     {"non_preferred_output", list},
                     {"label", false},
                     {"kto_tag", false},
                     {"images", list},
                     {"image", text()},
                     {"videos", list},
                     {"audios", list},
                     {"chat_template_kwargs", object},
                     {"documents", list},
                     {"completions", list},
                     {"labels", {1, 0}},
                     {"input_ids", {5, 6}},
                     {"attention_mask", {1, 1}},
                     {"completion_mask", {0, 1}},
                     {"assistant_masks", {0, 1}},
                     {"segments", list},
                     {"margin", 0.5},
                     {"input", text()},
                     {"context", text()},
                     {"reasoning", text()},
                     {"thinking", text()}};
  const json turn_keys{
      {"weight", 0},       {"train", false},     {"training", false},           {"train_detail", list},
      {"name", text()},    {"tool_calls", list}, {"function_call", object},     {"tool_call_id", text()},
      {"refusal", text()}, {"audio", object},    {"reasoning_content", text()}, {"thinking", text()}};
  const json pair_columns{{"label", 0},           {"labels", {0, 1}},   {"score", 0.3},
                          {"scores", {0.1, 0.9}}, {"negative", text()}, {"negative_2", text()},
                          {"neg", {text()}}};

  const auto check = [&](const std::string& task, const json& row, const json& changed,
                         const std::string& name, const std::string& kind) {
    const auto fingerprint = [&](const json& first) {
      return read(task, first.dump() + "\n" + row.dump()).data.fingerprint();
    };
    try {
      if (fingerprint(changed) != fingerprint(row)) return;
      EXPECT_TRUE(documented("| Any row |").contains(name) || documented("| " + kind + " |").contains(name))
          << changed;
    } catch (const InputError& refusal) {
      EXPECT_THAT(refusal.what(), HasSubstr("'" + name + "'")) << changed;
    }
  };
  for (const auto& [name, value] : columns.items()) {
    for (const auto& [kind, row] : std::vector<std::pair<std::string, json>>{
             {"An instruction", {{"instruction", text()}, {"output", text()}}},
             {"An instruction", {{"prompt", text()}, {"completion", text()}}},
             {"A chat", {{"messages", chat("role", "content")}}},
             {"A chat", {{"conversations", chat("from", "value")}}},
             {"A text", {{"text", text()}}}}) {
      json changed = row;
      changed[name] = value;
      check("causal_lm", row, changed, name, kind);
    }
  }
  for (const auto& [name, value] : turn_keys.items()) {
    const json row{{"messages", chat("role", "content")}};
    json changed = row;
    changed["messages"][1 + 2 * (random() % (row["messages"].size() / 2))][name] = value;
    check("causal_lm", row, changed, name, "A turn");
  }
  for (const auto& [name, value] : pair_columns.items()) {
    const json row{{"anchor", text()}, {"positive", text()}};
    json changed = row;
    changed[name] = value;
    check("contrastive", row, changed, name, "A pair");
  }
}

}  // namespace
}  // namespace lockstep
