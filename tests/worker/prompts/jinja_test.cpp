#include "worker/prompts/jinja.hpp"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "common/files.hpp"
#include "common/random.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::jinja {
namespace {

using nlohmann::json;
using testing::HasSubstr;

/// tests/parity/test_prompts.py checks that the texts are those of `transformers`.
json cases() { return json::parse(read_file(test::source_path("tests/fixtures/prompts/jinja.json"))); }

std::string fault_of(const std::string& source, const json& variables) {
  try {
    render(parse(source), variables);
  } catch (const Fault& fault) {
    return fault.problem;
  }
  return "";
}

std::string repeated(const std::string& unit, int count) {
  std::string text;
  while (count-- > 0) text += unit;
  return text;
}

TEST(Jinja, RendersAsTransformersDoes) {
  const json all = cases();
  for (const json& pair : all.at("texts"))
    EXPECT_EQ(render(parse(pair[0].get<std::string>()), all.at("variables")), pair[1].get<std::string>())
        << pair[0];
}

TEST(Jinja, RefusesWhatItCannotRenderExactly) {
  const json variables = cases().at("variables");
  for (const auto& [source, problem] : std::map<std::string, std::string>{
           {"{% macro a() %}{% endmacro %}", "`macro`"},
           {"{{ messages | tojson }}", "`|tojson`"},
           {"{% for a, b in messages %}{% endfor %}", "`for a, b`"},
           {"{{ messages }}", "printing a list"},
           {"{{ 1 < 2 < 3 }}", "`<`"},
           {"{{ 'a' + absent }}", "`+`"},
           {"{{ absent.role }}", "cannot be looked up"},
           {"{{ 'a '.strip('a') }}", "`.strip`"},
           {"{{ '\\x41' }}", "escape"},
           {"{% for m in messages if m %}{% endfor %}", "`if`"},
           {"{% for m in messages %}{{ loop.previtem is defined }}{% endfor %}", "`previtem`"},
           {"{{ strftime_now is defined }}", "today's date"},
           {"{{ raise_exception('No ' + 'system') }}", "No system"},
           {"{% if true %}", "the end"},
           {"{{ 'a", "not closed"}})
    EXPECT_THAT(fault_of(source, variables), HasSubstr(problem)) << source;
}

TEST(Jinja, BoundsDepthTimeAndMemory) {
  const json variables = cases().at("variables");
  for (const std::string& source :
       {"{{" + repeated("(", 20'000) + "}}", "{{ 1" + repeated("+1", 20'000) + "}}",
        "{{" + repeated("not ", 20'000) + "}}", repeated("{% if 1 %}", 20'000)})
    EXPECT_THAT(fault_of(source, variables), HasSubstr("nested"));
  const std::string text = "{% set a = '" + repeated("a", 100'000) + "' %}";
  EXPECT_THAT(fault_of(text + repeated("{% set a = a + a %}", 60), variables), HasSubstr("too much"));
  EXPECT_THAT(
      fault_of(text + repeated("{% for m in messages %}", 40) + "{{ a }}" + repeated("{% endfor %}", 40),
               variables),
      HasSubstr("too much"));
}

TEST(Jinja, ADamagedTemplateGivesTextOrAFault) {
  const json all = cases();
  std::uint64_t key = 1;
  const auto draw = [&](std::size_t count) { return (key = derive_key(key, 0)) % count; };
  for (const json& pair : all.at("texts")) {
    for (int round = 0; round < 40; ++round) {
      auto source = pair[0].get<std::string>();
      source[draw(source.size())] = source[draw(source.size())];
      source.erase(draw(source.size()), draw(4));
      EXPECT_NO_THROW(fault_of(source, all.at("variables"))) << source;
    }
  }
}

}  // namespace
}  // namespace lockstep::jinja
