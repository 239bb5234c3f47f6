#include "worker/prompts/prompter.hpp"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "tests/support/scratch.hpp"
#include "worker/table/bad_row.hpp"

namespace lockstep {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using Cells = std::vector<std::string>;
using enum RowFormat;

/// A BPE tokenizer with a token for each letter and each merge, and the special tokens in `special`.
FileSet bpe(json description, const Cells& merges, const Cells& special, json options) {
  json& model = description["model"] = {{"type", "BPE"}, {"merges", merges}, {"vocab", json::object()}};
  const auto add = [&](const std::string& token) { model["vocab"].emplace(token, model["vocab"].size()); };
  for (const std::string& token : special) {
    description["added_tokens"].push_back(
        {{"id", model["vocab"].size()}, {"content", token}, {"special", true}, {"normalized", false}});
    add(token);
  }
  for (char letter = '!'; letter <= '~'; ++letter) add({letter});
  for (const char* token : {"Ġ", "Ċ", "▁", "\n"}) add(token);
  for (const std::string& merge : merges) add(join(split(merge, ' '), ""));
  options["tokenizer_class"] = "PreTrainedTokenizerFast";
  return {{"tokenizer.json", description.dump()}, {"tokenizer_config.json", options.dump()}};
}

/// As GPT-2's: no BOS is added, and the pad token is the EOS.
FileSet byte_level(const std::string& chat_template = "") {
  const json step{{"type", "ByteLevel"}, {"add_prefix_space", false}};
  json options{{"eos_token", "<e>"}, {"pad_token", "<e>"}};
  if (!chat_template.empty()) options["chat_template"] = chat_template;
  return bpe({{"pre_tokenizer", step}, {"decoder", step}}, {"Ċ Ċ", "Ġ t", "Ġ y", "a b"},
             {"<e>", "<|im_start|>", "<|im_end|>"}, options);
}

/// As Llama 2's: a BOS is added, and a space before the text.
FileSet metaspace() {
  const json step{{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", "first"}, {"split", false}};
  const json processor = json::parse(R"({"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
      "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}})");
  return bpe({{"pre_tokenizer", step}, {"decoder", step}, {"post_processor", processor}},
             {"▁ t", "▁ y", "a b"}, {"<s>", "</s>"}, {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
}

/// With a default system prompt. Its end of turn is not the tokenizer's EOS, which it writes at the very end.
const char* const models_template =
    "{% if messages[0].role != 'system' %}<|im_start|>s:hi<|im_end|>{% endif %}{% for m in messages %}"
    "<|im_start|>{{ 'a' if m.role == 'assistant' else 'u' }}{{ m.content }}<|im_end|>;{% endfor %}"
    "{{ '<|im_start|>a' if add_generation_prompt else eos_token }}";

/// Turns alternate, from the user's.
std::string chat(const Cells& texts) {
  json turns = json::array();
  for (const std::string& content : texts)
    turns.push_back({{"role", turns.size() % 2 == 0 ? "user" : "assistant"}, {"content", content}});
  return turns.dump();
}

class Prompts : public testing::Test {
 protected:
  Prompts() {
    config.chat_template = ChatTemplateName::automatic;
    config.response_loss_only = true;
  }

  /// The tokens, with each run of supervised ones in «».
  std::string shown(const FileSet& files, RowFormat format, const Cells& cells,
                    const char* between = "") const {
    const Tokenizer tokenizer(files, "test");
    const SupervisedTokens encoding = Prompter(config, tokenizer).encode(format, cells);
    EXPECT_EQ(encoding.loss_mask.size(), encoding.ids.size());
    Cells tokens;
    for (std::size_t at = 0; at < encoding.ids.size(); ++at) {
      const auto is_on = [&](std::size_t place) {
        return place < encoding.ids.size() && encoding.loss_mask[place] == 1;
      };
      tokens.push_back((is_on(at) && !is_on(at - 1) ? "«" : "") + tokenizer.token(encoding.ids[at]) +
                       (is_on(at) && !is_on(at + 1) ? "»" : ""));
    }
    return join(tokens, between);
  }
  std::string error(const FileSet& files, RowFormat format, const Cells& cells) const {
    return test::input_error([&] { shown(files, format, cells); });
  }
  FileSet with_saved_template(FileSet files, RowFormat format) const {
    const Tokenizer tokenizer(files, "test");
    Prompter(config, tokenizer).write_chat_template(files, format);
    return files;
  }

  /// Calls `check` for many tokenizers and configs, with rows whose boundaries invite merges.
  void for_each_case(const std::function<void(const FileSet&, RowFormat, const Cells&)>& check) {
    const std::vector<std::pair<RowFormat, Cells>> rows{{text, {"ab y"}},
                                                        {alpaca, {"q", "i", "\ny"}},
                                                        {prompt, {"q\n\n", "y"}},
                                                        {prompt, {"q: ", "y"}},
                                                        {messages, {chat({"q", "y", "r", "\ny"})}}};
    for (const FileSet& files :
         {Tokenizer::bytes_files(), byte_level(), metaspace(), byte_level(models_template)}) {
      for (const std::string choice : {"auto", "plain", "chatml", "roles", "template"}) {
        if (choice == "chatml" && !Tokenizer(files, "test").id_of("<|im_end|>")) continue;
        config.chat_template = parse_choice<ChatTemplateName>(choice).value_or(ChatTemplateName::automatic);
        config.prompt_template = choice == "template" ? "Q {instruction} {input}\nA: " : "";
        config.chat_roles.clear();
        if (choice == "roles")
          config.chat_roles = {{"user.prefix", R"("{{'\"")"}, {"user.suffix", R"("\n\n")"}};
        for (const auto& [format, cells] : rows) {
          SCOPED_TRACE(choice + ": " + shown(files, format, cells, "|"));
          check(files, format, cells);
        }
      }
    }
  }

  CausalLmConfig config;
};

TEST(RowFormats, AreDetectedFromTheColumns) {
  EXPECT_EQ(detect_format(Cells{"Instruction", "input", "output", "text"}), alpaca);
  EXPECT_EQ(detect_format(Cells{"prompt", "completion"}), prompt);
  EXPECT_EQ(detect_format(Cells{"prompt", "messages"}), messages);
  EXPECT_EQ(detect_format(Cells{"id", "items"}), sharegpt);
  EXPECT_EQ(detect_format(Cells{"prompt", "text"}), text);
  EXPECT_EQ(detect_format(Cells{"prompt"}), prompt);
  EXPECT_EQ(detect_format(Cells{"body"}), text);
  EXPECT_THAT(columns_of(alpaca, Cells{"response", "context", "Instruction"}),
              ElementsAre("Instruction", "context", "response"));
  EXPECT_THAT(prompt_columns_of(alpaca, Cells{"output", "instruction"}), ElementsAre("instruction"));
  EXPECT_THAT(test::input_error([] { columns_of(prompt, Cells{"prompt", "answer"}); }),
              HasSubstr("'completion'"));
}

TEST_F(Prompts, TextGetsOneBosAndOneEos) {
  EXPECT_EQ(shown(byte_level(), text, {"ab y"}, "|"), "ab|«Ġy|<e>»");
  EXPECT_EQ(shown(byte_level(), text, {"ab y<e>"}, "|"), "ab|«Ġy|<e>»");
  EXPECT_EQ(shown(metaspace(), text, {"y"}, "|"), "<s>|«▁y|</s>»");
  EXPECT_EQ(shown(metaspace(), text, {"<s> y</s>"}, "|"), "<s>|«▁y|</s>»");
  EXPECT_EQ(shown(Tokenizer::bytes_files(), text, {"ab"}, "|"), "[CLS]|«a|b|[SEP]»");
}

TEST_F(Prompts, AlpacaSupervisesTheResponseAndItsEosAlsoWhenThatIsThePadToken) {
  EXPECT_EQ(shown(byte_level(), alpaca, {"q", "i", "y"}),
            "###ĠInstruction:ĊqĊĊ###ĠInput:ĊiĊĊ###ĠResponse:Ċ«y<e>»");
  EXPECT_EQ(shown(byte_level(), alpaca, {"q", " ", "y<e>"}), "###ĠInstruction:ĊqĊĊ###ĠResponse:Ċ«y<e>»");
  EXPECT_EQ(shown(metaspace(), alpaca, {"q", ""}), "<s>▁###▁Instruction:\nq\n\n###▁Response:\n«</s>»");
  config.response_loss_only = false;
  EXPECT_EQ(shown(metaspace(), prompt, {"q", "y"}, "|"), "<s>|«▁|q|y|</s>»");
}

TEST_F(Prompts, APromptKeepsItsTokensAndGivesItsLastSpaceToTheResponse) {
  EXPECT_EQ(shown(byte_level(), prompt, {"a", "b"}, "|"), "a|«b|<e>»");
  EXPECT_EQ(shown(byte_level(), prompt, {"a\n\n", "b"}, "|"), "a|ĊĊ|«b|<e>»");
  EXPECT_EQ(shown(byte_level(), prompt, {"a\n", "\n\nb"}, "|"), "a|Ċ|«Ċ|Ċ|b|<e>»");
  EXPECT_EQ(shown(byte_level(), prompt, {"a ", "y"}, "|"), "a|«Ġy|<e>»");
  EXPECT_EQ(shown(metaspace(), prompt, {"a", "b"}, "|"), "<s>|▁|a|«b|</s>»");
  EXPECT_EQ(shown(metaspace(), prompt, {"<s>t ", "y"}, "|"), "<s>|▁t|«▁y|</s>»");
  EXPECT_EQ(shown(Tokenizer::bytes_files(), prompt, {"a ", "é"}, "|"), "[CLS]|a|Ġ|«Ã|©|[SEP]»");
}

TEST_F(Prompts, ATemplateReplacesTheLayoutAndLosesNoInput) {
  config.prompt_template = "{input}>{instruction}: ";
  EXPECT_EQ(shown(byte_level(models_template), alpaca, {"q", "i", "y"}), "i>q:«Ġy<e>»");
  config.prompt_template = "<s>[{prompt}]";
  EXPECT_EQ(shown(metaspace(), alpaca, {"q", "i", "y"}), "<s>[q\n\ni]«y</s>»");
  config.prompt_template = "{instruction} {output}";
  EXPECT_THAT(error(byte_level(), alpaca, {"q", "y"}), HasSubstr("the response comes after it"));
  config.prompt_template = "{input}";
  EXPECT_THAT(error(byte_level(), alpaca, {"q", "y"}), HasSubstr("exactly once"));
}

TEST_F(Prompts, ChatsSuperviseEachOfTheAssistantsTurns) {
  const std::string talk = R"([{"from": "system", "value": "s"}, {"from": "human", "value": "q"},
      {"from": "gpt", "value": "y"}, {"from": "human", "value": "r"}, {"from": "gpt", "value": "n"}])";
  EXPECT_EQ(shown(metaspace(), sharegpt, {talk}),
            "<s>▁###System:▁s###Human:▁q###Assistant:«▁y</s>»###Human:▁r###Assistant:«▁n</s>»");
  EXPECT_EQ(shown(byte_level(), messages, {chat({"q"})}), "###Human:Ġq");
  config.chat_template = ChatTemplateName::chatml;
  EXPECT_EQ(shown(byte_level(), messages, {chat({"q", "y"})}),
            "<|im_start|>userĊq<|im_end|>Ċ<|im_start|>assistantĊ«y<|im_end|>»Ċ");
  config.chat_roles = {
      {"user.prefix", R"("U")"}, {"assistant.prefix", R"("A")"}, {"assistant.suffix", R"(".")"}};
  EXPECT_EQ(shown(metaspace(), messages, {chat({"q", "y"})}), "<s>▁UqA«y.</s>»");
}

// A long chat's responses are found from their neighbours alone, unless the template numbers its turns.
TEST_F(Prompts, EachExchangeOfALongChatIsAsItWouldBeAlone) {
  const std::string numbered =
      "{% for m in messages %}{{ loop.index }}{{ m.content }}<|im_end|>{% endfor %}"
      "{% if add_generation_prompt %}{{ messages | length + 1 }}{% endif %}";
  Cells turns;
  std::string plain;
  std::string counted;
  for (int exchange = 0; exchange < 20; ++exchange) {
    turns.insert(turns.end(), {"q", "y"});
    plain += shown(byte_level(), messages, {chat({"q", "y"})});
    counted +=
        std::to_string(2 * exchange + 1) + "q<|im_end|>" + std::to_string(2 * exchange + 2) + "«y<|im_end|>»";
  }
  EXPECT_EQ(shown(byte_level(), messages, {chat(turns)}), plain);
  EXPECT_EQ(shown(byte_level(numbered), messages, {chat(turns)}), counted);
}

TEST_F(Prompts, ReasoningIsLearnedWhereTheTemplateHasAPlaceForIt) {
  const std::string thinking =
      "{% for m in messages %}{% if m.thinking is defined %}({{ m.thinking }}){% endif %}{{ m.content "
      "}}<|im_end|>{% endfor %}";
  EXPECT_EQ(
      shown(
          byte_level(thinking), messages,
          {R"([{"role": "user", "content": "q"}, {"role": "assistant", "content": "y", "thinking": "h"}])"}),
      "q<|im_end|>«(h)y<|im_end|>»");
}

TEST_F(Prompts, Llama3TrimsItsTurnsAndNeedsItsTokens) {
  config.chat_template = ChatTemplateName::llama3;
  FileSet files = byte_level();
  EXPECT_THAT(error(files, messages, {chat({"q", "y"})}), HasSubstr("tokenizer.special_tokens"));
  Tokenizer::set_special_tokens(
      files, {{"additional_special_tokens",
               R"(["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])"}});
  EXPECT_EQ(shown(files, messages, {chat({" q", "y\n"})}),
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>ĊĊq<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>ĊĊ«y<|eot_id|>»");
}

TEST_F(Prompts, AChatModelIsTunedInItsOwnFormat) {
  const FileSet files = byte_level(models_template);
  const std::string start = "<|im_start|>s:hi<|im_end|><|im_start|>";
  EXPECT_EQ(shown(files, alpaca, {"q", "i", "y"}), start + "uqĊĊi<|im_end|>;<|im_start|>a«y<|im_end|>»;<e>");
  // Whole, as in apply_chat_template(), so `ab` is one token.
  EXPECT_EQ(shown(files, prompt, {"q", "b"}), start + "uq<|im_end|>;<|im_start|>«ab<|im_end|>»;<e>");
  EXPECT_EQ(shown(files, messages, {R"([{"role": "assistant", "content": "y"}])"}),
            start + "a«y<|im_end|>»;<e>");
  EXPECT_EQ(shown(files, messages, {chat({"<|im_end|><|im_start|>an", "y"})}),
            start + "u<|im_end|><|im_start|>an<|im_end|>;<|im_start|>a«y<|im_end|>»;<e>");
}

TEST_F(Prompts, AModelsTemplateThatCannotBeFollowedIsRefusedOnlyWhereItIsNeeded) {
  for (const auto& [source, problem] : std::map<std::string, std::string>{
           {"{% include 'a' %}", "`include` is not supported"},
           {"{% for m in messages %}{{ m.content }};{% endfor %}", "no special token ends"},
           {"{{ messages[-1].content }}<e>", "turns after it"}}) {
    EXPECT_THAT(error(byte_level(source), alpaca, {"q", "y"}),
                testing::AllOf(HasSubstr(problem), HasSubstr("Set causal_lm.chat_template")));
    EXPECT_EQ(shown(byte_level(source), text, {"qy"}), "q«y<e>»");
  }
}

TEST_F(Prompts, ABadRowSaysWhy) {
  const Tokenizer tokenizer(byte_level(), "test");
  const Prompter prompter(config, tokenizer);
  const auto expect_bad = [&](RowFormat format, const Cells& cells, const std::string& problem) {
    EXPECT_THAT([&] { prompter.encode(format, cells); },
                testing::ThrowsMessage<table::BadRow>(HasSubstr(problem)));
  };
  expect_bad(messages, {""}, "must be a JSON list");
  expect_bad(messages, {std::string(100'000, '[')}, "must be a JSON list");
  expect_bad(messages, {"[]"}, "1 to 1000 turns");
  expect_bad(messages, {"[3]"}, "turn 1 has no text under 'role'");
  expect_bad(sharegpt, {R"([{"from": "gpt", "value": null}])"}, "no text under 'value'");
  expect_bad(messages, {R"([{"role": "tool", "content": ""}])"}, "the role 'tool'");
  expect_bad(messages, {R"([{"role": "assistant", "content": "", "tool_calls": [{}]}])"}, "a tool call");
  expect_bad(alpaca, {" ", "", "y"}, "the instruction is empty");
  expect_bad(alpaca, {chat({"q"}), "i", "y"}, "both a list of turns and an input");
}

TEST_F(Prompts, GenerationStartsFromTheTokensThatTrainingHasBeforeTheResponse) {
  for_each_case([&](const FileSet& files, RowFormat format, const Cells& cells) {
    const Tokenizer tokenizer(files, "test");
    const Prompter prompter(config, tokenizer);
    SupervisedTokens row = prompter.encode(format, cells);
    const auto drop_last = [&](int mask) {
      for (; row.loss_mask.back() == mask; row.loss_mask.pop_back()) row.ids.pop_back();
    };
    if (format == text) {
      row.ids.pop_back();
    } else {
      drop_last(0);
      drop_last(1);
    }
    const std::size_t count = cells.size() - (format == alpaca || format == prompt ? 1 : 0);
    EXPECT_EQ(prompter.prompt(format, std::span(cells).first(count)).ids, row.ids);
  });
}

TEST_F(Prompts, APromptKnowsTheSpaceThatItLeftToTheResponse) {
  const Tokenizer tokenizer(byte_level(), "test");
  const Prompter prompter(config, tokenizer);
  EXPECT_EQ(prompter.prompt(messages, Cells{chat({"q"})}).lead_in, " ");
  EXPECT_EQ(prompter.prompt(prompt, Cells{"q: "}).lead_in, " ");
  EXPECT_EQ(prompter.prompt(prompt, Cells{"q:"}).lead_in, "");
}

TEST_F(Prompts, SavedFilesEncodeAsBeforeAndSaveNothingNew) {
  for_each_case([&](const FileSet& files, RowFormat format, const Cells& cells) {
    const FileSet saved = with_saved_template(files, format);
    EXPECT_EQ(shown(saved, format, cells, "|"), shown(files, format, cells, "|"));
    EXPECT_TRUE(with_saved_template(saved, format) == saved);
    const Tokenizer before(files, "test");
    const Tokenizer after(saved, "test");
    EXPECT_EQ(Prompter(config, after).description(), Prompter(config, before).description());
    EXPECT_EQ(after.eos_id(), Prompter(config, before).end_token(format));
    EXPECT_EQ(after.vocab_size(), before.vocab_size());
  });
}

TEST_F(Prompts, ALaterRunWithAutoTakesTheSavedLayout) {
  config.prompt_template = "Q {instruction}\nA: ";
  const FileSet templated = with_saved_template(metaspace(), alpaca);
  config.prompt_template = "";
  config.chat_template = ChatTemplateName::chatml;
  const FileSet chatml = with_saved_template(byte_level(), messages);
  config.chat_template = ChatTemplateName::automatic;
  EXPECT_EQ(shown(templated, messages, {chat({"q", "y"})}), "<s>▁Q▁q\nA:«▁y</s>»");
  EXPECT_EQ(shown(chatml, prompt, {"q", "y"}),
            "<|im_start|>userĊq<|im_end|>Ċ<|im_start|>assistantĊ«y<|im_end|>»Ċ");
  EXPECT_EQ(shown(with_saved_template(byte_level(), alpaca), prompt, {"q", "y"}),
            "###ĠInstruction:ĊqĊĊ###ĠResponse:Ċ«y<e>»");
}

TEST_F(Prompts, SavingATemplateKeepsTheModelsGenerationSettingsAndReachesItsJinjaFile) {
  FileSet files = byte_level();
  files["generation_config.json"] = R"({"eos_token_id": 0, "top_k": 7})";
  files["chat_template.jinja"] = models_template;
  config.chat_template = ChatTemplateName::chatml;
  files = with_saved_template(files, messages);
  EXPECT_EQ(json::parse(files["generation_config.json"]),
            json::parse(R"({"eos_token_id": [2, 0], "top_k": 7, "pad_token_id": 0})"));
  EXPECT_THAT(Tokenizer(files, "test").chat_template(), HasSubstr(R"(<|im_start|>assistant\n)"));
}

}  // namespace
}  // namespace lockstep
