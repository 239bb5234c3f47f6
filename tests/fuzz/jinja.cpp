#include <nlohmann/json.hpp>

#include "common/valid_utf8.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "worker/prompts/jinja/render.hpp"

void lockstep::fuzz::try_input(std::string_view input) {
  static const auto variables = nlohmann::ordered_json::parse(R"({
      "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": " q é\n日本 🙂"},
                   {"role": "assistant", "content": "", "reasoning_content": "r", "tool_calls": [
                     {"type": "function", "id": "123456789", "function": {"name": "f", "arguments": {"b": 1.5, "a": [null, true]}}}]},
                   {"role": "tool", "content": "7", "tool_call_id": "123456789"},
                   {"role": "assistant", "content": "<think>t</think>a"}],
      "tools": [{"type": "function", "function": {"name": "f", "description": "d", "parameters":
                  {"type": "object", "properties": {"b": {"type": "number"}}, "required": ["b"]}}}],
      "big": 18446744073709551615, "bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true})");
  // Far below the real limits, so that an input which reaches them is soon over.
  constexpr jinja::Limits limits{.steps = 100'000, .bytes = 1 << 20};
  try {
    const std::string text = jinja::render(jinja::parse(input), variables, {}, limits);
    require(text.size() <= limits.bytes, "a template's text is bounded");
    require(is_valid_utf8(text), "a template's text is UTF-8");
  } catch (const jinja::Fault& fault) {
    require(fault.problem.size() < limits.bytes, "a fault's text is bounded");
  }
}
