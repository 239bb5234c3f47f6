#include "worker/prompts/jinja/render.hpp"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "common/files.hpp"
#include "common/random.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::jinja {
namespace {

using json = nlohmann::ordered_json;
using testing::HasSubstr;

/// tests/parity/test_prompts.py checks that the texts are those of `transformers`.
json cases() { return json::parse(read_file(test::source_path("tests/fixtures/prompts/jinja.json"))); }

std::string fault_of(const std::string& source, const json& variables) {
  try {
    render(parse(source), variables, {}, {.steps = 1 << 20, .bytes = 1 << 24});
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
           {"{% include 'a' %}", "`include` is not supported"},
           {"{% call m() %}{% endcall %}", "`call` is not supported"},
           {"{% for m in messages recursive %}{% endfor %}", "`recursive`"},
           {"{% macro m() %}{{ varargs }}{% endmacro %}{{ m() }}", "`varargs`"},
           {"{% macro m() %}{% endmacro %}{{ m(1) }}", "does not take"},
           {"{% break %}", "outside a loop"},
           {"{{ messages | random }}", "`|random` is not supported"},
           {"{{ 'a'.zfill(3) }}", "`zfill` is not supported"},
           {"{{ '%5s' % 'a' }}", "`%5`"},
           {"{{ 'ß' | upper }}", "case of `ß`"},
           {"{{ messages | map('string') }}", "a generator"},
           {"{% set a = messages | select %}{{ a | first }}{{ a | first }}", "twice"},
           {"{% set s = namespace(on=true) %}{% for m in messages if s.on %}{% set s.on = false %}{% endfor "
            "%}",
            "its own condition"},
           {"{{ messages.append(1) }}", "`append`, which is undefined"},
           {"{{ 2 ** 63 }}", "too large"},
           {"{{ 100000000000000000001 }}", "100000000000000000001 is too large"},
           {"{{ '-9223372036854775809' | int }}", "too large"},
           {"{{ 1e20 | int }}", "too large"},
           {"{{ 9007199254740993 / 3 }}", "too large"},
           {"{% filter replace('a', b) %}{% set b = 'c' %}a{% endfilter %}", "`b`, which its block sets"},
           {"{{ 1 // 0 }}", "zero"},
           {"{{ 'a' + absent }}", "`+`"},
           {"{{ absent.role }}", "`absent`, which is undefined"},
           {"{{ '\\N{DASH}' }}", "escape"},
           {"{{ raise_exception('No ' + 'system') }}", "No system"},
           {"{% if true %}", "the end"},
           {"{{ 'a", "not closed"}})
    EXPECT_THAT(fault_of(source, variables), HasSubstr(problem)) << source;
}

TEST(Jinja, WritesTheTimeThatItIsGiven) {
  std::tm time{};
  time.tm_year = 124;
  time.tm_mon = 6;
  time.tm_mday = 5;
  EXPECT_EQ(render(parse("{{ strftime_now('%d %b %Y, %-d %B%Z') }}"), json::object(), time),
            "05 Jul 2024, 5 July");
}

TEST(Jinja, BoundsDepthTimeAndMemory) {
  const json variables = cases().at("variables");
  for (const std::string& source :
       {"{{" + repeated("(", 20'000) + "}}", "{{ 1" + repeated("+1", 20'000) + "}}",
        "{{" + repeated("not ", 20'000) + "}}", repeated("{% if 1 %}", 20'000),
        std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
        "{% set a = [] %}" + repeated("{% set a = [a] %}", 1000) + "{{ a | tojson }}"})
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
