#include "worker/tokenizer/pattern.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "common/errors.hpp"

namespace lockstep::tokenization {
namespace {

constexpr double most_growth = 1000;

/// Spelled out because PCRE2's `\s` also matches U+180E.
constexpr std::string_view white_space = R"(\t-\r\x85\p{Z})";

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> buffer{};
  pcre2_get_error_message(code, buffer.data(), buffer.size());
  return reinterpret_cast<const char*>(buffer.data());
}

/// Whether PCRE2 would accept `rest`'s first two bytes, and mean something else by them than Oniguruma.
bool means_otherwise(std::string_view rest, bool in_class) {
  if (rest.size() > 1 && rest[0] == '\\') {
    return std::string_view(in_class ? "hHvVwWS" : "hHvVwWbBK").find(rest[1]) != std::string_view::npos;
  }
  return in_class ? rest.starts_with('[') || rest.starts_with("&&") : rest.starts_with("(*");
}

std::string in_pcre2_syntax(std::string_view rest) {
  std::string result;
  bool in_class = false;
  bool in_count = false;
  while (!rest.empty()) {
    if (means_otherwise(rest, in_class) || (in_count && rest.starts_with("}+")) ||
        (!in_class && rest.starts_with("(?m"))) {
      throw InputError("'{}' is not supported there", rest.substr(0, rest.starts_with("(?m") ? 3 : 2));
    }
    const bool braced = rest.starts_with("\\p{") || rest.starts_with("\\P{") || rest.starts_with("\\x{");
    const std::size_t length = braced ? std::min(rest.find('}'), rest.size()) + 1 : rest[0] == '\\' ? 2 : 1;
    const std::string_view unit = rest.substr(0, length);
    rest.remove_prefix(unit.size());
    if (unit == "[" || unit == "]") in_class = unit == "[";
    if (unit == "{" || unit == "}") in_count = unit == "{" && !in_class;
    if (unit == "\\s") {
      result += in_class ? std::string(white_space) : fmt::format("[{}]", white_space);
    } else {
      result += unit == "\\S" ? fmt::format("[^{}]", white_space) : unit;
    }
  }
  return result;
}

std::shared_ptr<pcre2_code> compile(const std::string& expression) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset,
                    nullptr),
      pcre2_code_free);
  if (!code) throw InputError("{}", error_text(error));
  std::uint32_t matches_empty = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0) throw InputError("it can match an empty text");
  // Where this fails, pcre2_match() interprets the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return code;
}

/// How many times longer a step can make a text.
double growth(const JsonNode& node, std::string_view steps_key) {
  double factor = 1;
  for (const JsonNode& step : node[steps_key].items()) factor *= growth(step, steps_key);
  if (node["type"].string_or("") == "Precompiled") return longest_precompiled_replacement;
  if (node["type"].string_or("") != "Replace") return factor;
  const auto size = [](const JsonNode& text) { return static_cast<double>(text.string_or("?").size()); };
  return std::max(1.0, size(node["content"]) / size(node["pattern"]["String"]));
}

}  // namespace

Pattern literal_pattern(std::string literal) {
  return [literal = std::move(literal)](std::string_view text, std::size_t from) -> std::optional<Match> {
    const std::size_t start = text.find(literal, from);
    if (start == std::string_view::npos) return std::nullopt;
    return Match{start, start + literal.size()};
  };
}

Pattern regex_pattern(std::string_view expression) {
  return [code = compile(in_pcre2_syntax(expression))](std::string_view text,
                                                       std::size_t from) -> std::optional<Match> {
    thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    const int status = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status < 0) {
      throw InputError("the tokenizer's regular expression fails on a text of {} bytes: {}", text.size(),
                       error_text(status));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    return Match{bounds[0], bounds[1]};
  };
}

Pattern read_pattern(const JsonNode& node) {
  node.allow_only({"String", "Regex"});
  if (node["Regex"].is_missing()) {
    if (node["String"].string().empty()) node["String"].fail("must not be empty");
    return literal_pattern(node["String"].string());
  }
  const std::string expression = node["Regex"].string();
  try {
    return regex_pattern(expression);
  } catch (const InputError& error) {
    node["Regex"].fail(fmt::format("cannot be run: {}", error.what()));
  }
}

void limit_growth(const JsonNode& node, std::string_view steps_key) {
  if (growth(node, steps_key) <= most_growth) return;
  node.fail(fmt::format("can make a text more than {} times longer, the limit", most_growth));
}

}  // namespace lockstep::tokenization
