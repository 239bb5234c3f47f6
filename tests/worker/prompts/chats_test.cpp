#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "worker/prompts/prompter.hpp"
#include "worker/prompts/template_day.hpp"
#include "worker/table/bad_row.hpp"

// Tools, reasoning, rewritten turns and dates. tests/parity/test_chat_templates.py has the real templates.
namespace lockstep {
namespace {

class Chats : public testing::Test {
 protected:
  using Texts = std::vector<std::string>;

  Chats() {
    config.chat_template = ChatTemplateName::automatic;
    config.response_loss_only = true;
    Tokenizer::set_special_tokens(
        files, {{"additional_special_tokens", R"(["<|im_start|>", "<|im_end|>", "<U>", "<T>", "<E>"])"}});
  }

  void use(const std::string& source) { files["chat_template.jinja"] = source; }

  /// Each token row's text, with what is learned in «».
  Texts learned(const Texts& cells, const std::string& tools = "") const {
    const Tokenizer tokenizer(files, "test");
    Texts texts;
    const RowFormat format = cells.size() == 1 ? RowFormat::messages : RowFormat::prompt;
    for (const auto& [ids, mask] : Prompter(config, tokenizer).encode_all(format, cells, {.tools = tools})) {
      std::string& text = texts.emplace_back();
      for (std::size_t at = 1; at <= ids.size(); ++at) {
        text += tokenizer.decode(std::span(ids).subspan(at - 1, 1), false);
        if ((at < ids.size() ? mask[at] : 0) != mask[at - 1]) text += mask[at - 1] == 1 ? "»" : "«";
      }
    }
    return texts;
  }
  std::string asked(const std::string& turns, const std::string& tools = "") const {
    const Tokenizer tokenizer(files, "test");
    return tokenizer.decode(
        Prompter(config, tokenizer).prompt(RowFormat::messages, Texts{turns}, {.tools = tools}).ids, false);
  }
  template <typename Action>
  static void expect_bad(const Action& action, const std::string& problem) {
    EXPECT_THAT(action, testing::ThrowsMessage<table::BadRow>(testing::HasSubstr(problem)));
  }

  /// With `for_call` in place of a turn's calls.
  static std::string calling(const std::string& for_call) {
    return "{{ tools | tojson if tools }}{% for m in messages %}{{ m.role[0] }}:{% if m.tool_calls %}" +
           for_call +
           "{% else %}{{ m.content }}{% endif %}<E>{% endfor %}{{ 'a:' if add_generation_prompt }}";
  }

  CausalLmConfig config;
  FileSet files = Tokenizer::bytes_files();
  const std::string one_tool = R"([{"name": "f", "description": "d"}])";
  const std::string openai = R"([{"role": "user", "content": "q"},
      {"role": "assistant", "content": null,
       "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": "{\"z\":1,\"a\":2}"}}]},
      {"role": "tool", "name": "f", "content": {"r": [3]}}, {"role": "assistant", "content": "y"}])";
  const std::string thoughts =
      R"([{"role": "user", "content": "q"}, {"role": "assistant", "content": "y", "thinking": "1"},
      {"role": "user", "content": "r"}, {"role": "assistant", "content": "n", "thinking": "2"}])";
  const std::string forgetful =
      "{% for m in messages %}{{ m.reasoning_content if loop.last }}{{ m.content }}<E>{% endfor %}";
};

TEST_F(Chats, ChatmlLaysOutToolsFromOpenAisFormAndShareGptsAlike) {
  config.chat_template = ChatTemplateName::chatml;
  const Texts rows = learned({openai}, one_tool);
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_THAT(rows[0],
              testing::HasSubstr("<tools>\n"
                                 R"({"type": "function", "function": {"name": "f", "description": "d"}})"
                                 "\n</tools>"));
  EXPECT_THAT(rows[0],
              testing::EndsWith("assistant\n«<tool_call>\n"
                                R"({"name": "f", "arguments": {"z": 1, "a": 2}})"
                                "\n</tool_call><|im_end|>»\n<|im_start|>user\n<tool_response>\n{\"r\": "
                                "[3]}\n</tool_response><|im_end|>\n"
                                "<|im_start|>assistant\n«y<|im_end|>»\n"));
  EXPECT_EQ(learned({R"([{"from": "human", "value": "q"},
      {"from": "function_call", "value": "{\"name\": \"f\", \"arguments\": {\"z\": 1, \"a\": 2}}"},
      {"from": "observation", "value": "{\"r\": [3]}"}, {"from": "gpt", "value": "y"}])"},
                    one_tool),
            rows);
  EXPECT_THAT(asked(openai, one_tool),
              testing::AllOf(testing::HasSubstr("<tools>"),
                             testing::EndsWith("</tool_response><|im_end|>\n<|im_start|>assistant\n")));
}

TEST_F(Chats, ACallInAnotherLibrarysSpellingIsLearnedWholeOrRefused) {
  config.chat_template = ChatTemplateName::chatml;
  const auto answering = [&](const std::string& keys) {
    return learned(
        {R"([{"role": "user", "content": "q"}, {"role": "assistant", "content": "", )" + keys + "}]"});
  };
  const Texts expected = answering(R"("tool_calls": [{"name": "f", "arguments": {"a": 1}}])");
  EXPECT_THAT(expected.at(0), testing::HasSubstr(R"("arguments": {"a": 1})"));
  for (const char* keys :
       {R"("tool_calls": [{"name": "f", "args": {"a": 1}, "id": "x", "type": "tool_call"}])",
        R"("tool_calls": [{"function": {"name": "f", "arguments": null, "input": {"a": 1}}}])",
        R"("tool_call": {"name": "f", "parameters": {"a": 1}})",
        R"("tool_calls": [{"name": "f", "arguments": "", "args": {"a": 1}}])",
        R"("toolCalls": [{"name": "f", "arguments": {"a": 1}}])"})
    EXPECT_EQ(answering(keys), expected) << keys;
  expect_bad([&] { answering(R"("tool_calls": [{"name": "f", "params": {"a": 1}}])"); },
             "'params' but no 'arguments'");
  const auto saying_so = [&](const std::string& extra) {
    return learned({R"([{"role": "user", "content": "q"}, {"role": "assistant", "content": "so", "extra": )" +
                    extra + "}]"});
  };
  for (const char* calls : {R"({"tool_calls": [{"name": "f"}]})", R"([{"name": "f", "args": {"a": 1}}])",
                            R"({"steps": [{"function": {"name": "f", "arguments": "{}"}}]})"})
    expect_bad([&] { saying_so(calls); }, "but 'extra'");
  EXPECT_EQ(saying_so(R"({"name": "a rater", "scores": [1, 2]})"), saying_so("null"));
  expect_bad([&] { answering(R"("actions": [{"name": "f"}])"); },
             "but 'actions', which would not be learned");
}

TEST_F(Chats, ACallTakesTheFormThatTheTemplateReads) {
  use(
      calling("{% for c in m.tool_calls if m.content is none %}{{ c.id + c.function.name + "
              "c.function.arguments }}{% endfor %}"));
  EXPECT_EQ(learned({openai}), Texts{R"(u:q<E>a:«call00000f{"z": 1, "a": 2}<E>»t:{"r": [3]}<E>a:«y<E>»)"});
}

TEST_F(Chats, AWholeNumberBeyond64BitsKeepsItsDigitsAndTakesNoArithmetic) {
  const std::string chat = R"([{"role": "user", "content": "q"},
      {"role": "assistant", "tool_calls": [{"name": "f", "arguments":
        {"a": 18446744073709551615, "b": -100000000000000000001, "c": [1e20]}}]},
      {"role": "tool", "content": [100000000000000000001]}, {"role": "assistant", "content": "y"}])";
  const std::string start = "{% set f = m.tool_calls[0].function %}{% set a = f.arguments %}{{ f.name }}";
  use(calling(start + "{{ a | tojson }} {{ a }} {{ a.b is integer }} {{ a.a == a.b }}"));
  EXPECT_EQ(learned({chat}),
            Texts{R"(u:q<E>a:«f{"a": 18446744073709551615, "b": -100000000000000000001, "c": [1e+20]} )"
                  R"({'a': 18446744073709551615, 'b': -100000000000000000001, 'c': [1e+20]} True False<E>»)"
                  "t:[100000000000000000001]<E>a:«y<E>»"});
  for (const char* use_of_it : {"a.b + 1", "1 + a.b", "a.b > 0", "a.b | int", "a.b | float", "a.b == 1e20"}) {
    use(calling(start + "{{ a }}{{ " + use_of_it + " if a.b }}"));
    expect_bad([&] { learned({chat}); }, "a whole number beyond 64 bits");
  }
}

TEST_F(Chats, WhatATemplateWouldDropIsRefused) {
  expect_bad([&] { learned({thoughts}, one_tool); }, "'tools' (or 'functions'), for which");
  expect_bad([&] { asked(thoughts, one_tool); }, "causal_lm.chat_template: chatml");
  expect_bad([&] { learned({openai}); }, "turn 2 has a tool call");
  expect_bad([&] { asked(openai); }, "turn 2 has a tool call");
  expect_bad([&] { learned({thoughts}); }, "turn 2 has 'thinking'");
  const auto answering = [&](const std::string& keys) {
    learned({R"([{"role": "user", "content": "q"}, {"role": "assistant", )" + keys + "}]"});
  };
  use(calling("{{ m.tool_calls[0] }}"));
  expect_bad([&] { answering(R"("tool_calls": [{"name": "f"}, {"name": "g"}])"); }, "several tool calls");
  expect_bad([&] { answering(R"("content": "so", "function_call": {"name": "f"})"); },
             "text beside a tool call");
  expect_bad([&] { answering(R"("tool_calls": [{"name": "f", "arguments": "{"}])"); }, "not a JSON object");
  expect_bad([&] { learned({openai}, "f, g"); }, "'tools' must be a JSON list");
  use("{% for m in messages %}{{ m.content.split('</think>')[-1] }}<E>{% endfor %}");
  expect_bad([&] { answering(R"("content": "<think>so</think>y")"); }, "reasoning before </think>");
}

TEST_F(Chats, ARewrittenTurnIsLearnedOnceInTheContextOfItsGeneration) {
  use(forgetful);
  EXPECT_EQ(learned({thoughts}), (Texts{"q<E>«1y<E>»", "q<E>y<E>r<E>«2n<E>»"}));
  EXPECT_EQ(asked(thoughts), "q<E>y<E>r<E>");
  const Texts pair{thoughts.substr(0, thoughts.rfind(", {")) + "]",
                   R"([{"role": "assistant", "content": "n"}])"};
  EXPECT_EQ(learned(pair), Texts{"q<E>y<E>r<E>«n<E>»"});
  const Tokenizer tokenizer(files, "test");
  expect_bad([&] { Prompter(config, tokenizer).encode(RowFormat::messages, Texts{thoughts}); }, "rewrites");
}

TEST_F(Chats, ATurnKeepsThePromptThatOnlyTheLastQuestionGets) {
  use("{% for m in messages %}{{ '!' if loop.last and m.role == 'user' }}{{ m.content }}<E>{% endfor %}");
  EXPECT_EQ(learned({"q", "y"}), Texts{"!q<E>«y<E>»"});
}

TEST_F(Chats, TheNextTurnsTokenEndsATurnThatHasNoneOfItsOwn) {
  use("{% for m in messages %}{{ {'user': '<U>', 'tool': '<T>'}[m.role] or ':' }}{{ m.content }}"
      "{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments.keys() | join }}{% endfor %}"
      "{% endfor %}{{ ':' if add_generation_prompt }}");
  EXPECT_EQ(learned({openai}), Texts{R"(<U>q:«fza<T>»{"r": [3]}:«y<U>»)"});
}

TEST_F(Chats, TrainingWritesTheNotedDayAndGenerationTheRealOne) {
  const auto note = [&](const std::string& day) {
    const Tokenizer before(files, "test");
    Prompter(config, before).write_chat_template(files, RowFormat::messages, day);
    const Tokenizer after(files, "test");
    return Prompter(config, after).description();
  };
  use(forgetful);
  EXPECT_EQ(note("2001-02-03"), note("2004-05-06"));
  EXPECT_EQ(files["chat_template.jinja"], forgetful);

  use("  {% set day = strftime_now('%a %Y-%m-%d') %}{{ day }} " + forgetful);
  const std::string first = note("2001-02-03");
  EXPECT_NE(note("2004-05-06"), first);
  note("");  // as on resuming
  EXPECT_EQ(learned({"q", "y"}), Texts{"Thu 2004-05-06 q<E>«y<E>»"});
  const std::string earlier = prompts::today();
  const std::string written = asked(thoughts).substr(4, 10);
  EXPECT_THAT(written, testing::AnyOf(earlier, prompts::today()));
}

}  // namespace
}  // namespace lockstep
