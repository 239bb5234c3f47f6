#include "tests/end_to_end/language.hpp"

namespace lockstep::test {
namespace {

class ToolChats : public Language {
 protected:
  ToolChats() {
    scratch.write("job.yaml", R"(task: causal_lm
model: {model_config: {model_type: gpt2, n_layer: 1, n_embd: 16, n_head: 2, n_positions: 640}}
train_loader: {path: calls.jsonl}
max_duration: 8ba
optimizer: {name: adamw, lr: 1e-2}
save_folder: run
save_interval: 4ba)");
    scratch.write("calls.jsonl",
                  R"({"tools": [{"name": "add"}], "conversations": [{"from": "human", "value": "1+2"},)"
                  R"({"from": "function_call", "value": "{\"name\": \"add\", \"arguments\": {\"a\": 1}}"},)"
                  R"({"from": "observation", "value": "3"}, {"from": "gpt", "value": "Three."}]})");
  }
};

TEST_F(ToolChats, TrainUnderTheTemplateThatTheRefusalNames) {
  expect_refusal({"tokenizer_name=bytes"}, "causal_lm.chat_template: chatml");
  train(chatml() + Words{"tokenizer_name=bytes", "max_seq_len=640", "save_overwrite=true"});
  EXPECT_LT(steps().back().at("train/loss"), steps().front().at("train/loss"));
}

TEST_F(ToolChats, AResumedRunWritesTheDateOfItsFirstDay) {
  scratch.write(
      "gpt2/chat_template.jinja",
      "{{ strftime_now('%Y-%m-%d') }}{{ tools | tojson if tools }}{% for m in messages %}{{ m.content }}"
      "{{ m.tool_calls | tojson if m.tool_calls }}{{ eos_token }}{% endfor %}");
  const auto train_in_zone = [&](const std::string& zone, const Words& arguments) {
    const ScopedVariable variable("TZ", zone);
    train(arguments + Words{"tokenizer_name=gpt2"});
  };
  // These clocks are 26 hours apart, and so never show the same date.
  train_in_zone("WEST+12", {});
  train_in_zone("EAST-14", {"save_folder=resumed", "--resume", "run/checkpoints/step-00000004"});
  train_in_zone("EAST-14", {"save_folder=later"});
  EXPECT_TRUE(weights("resumed") == weights());
  EXPECT_FALSE(weights("later") == weights());
  EXPECT_THAT(read_file(scratch / "resumed/final/chat_template.jinja"),
              HasSubstr("strftime_now('%Y-%m-%d')"));
}

}  // namespace
}  // namespace lockstep::test
