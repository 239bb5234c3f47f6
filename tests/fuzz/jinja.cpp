#include "worker/prompts/jinja.hpp"

#include <nlohmann/json.hpp>

#include "tests/fuzz/fuzz.hpp"

void lockstep::fuzz::try_input(std::string_view input) {
  const auto variables = nlohmann::json::parse(
      R"({"messages": [{"role": "user", "content": " q"}, {"role": "assistant", "content": "a"}], "tools": null})");
  try {
    jinja::render(jinja::parse(input), variables);
  } catch (const jinja::Fault& fault) {
    require(fault.problem.size() < (std::size_t{1} << 28), "a template's work is bounded");
  }
}
