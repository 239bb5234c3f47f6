#include "worker/prompts/template_day.hpp"

#include <optional>

#include <spdlog/fmt/fmt.h>

#include "common/errors.hpp"

namespace lockstep::prompts {
namespace {

/// Saved models have these, so they must stay. The line break goes with the comment, by trim_blocks.
constexpr std::string_view before_day = "{# Lockstep trained with the date ";
constexpr std::string_view after_day = " #}\n";
constexpr std::size_t day_size = std::string_view("YYYY-MM-DD").size();

/// Where the note starts.
std::optional<std::size_t> find_note(std::string_view source) {
  const std::size_t at = source.find(before_day);
  const std::size_t end = at + before_day.size() + day_size;
  const bool is_whole =
      at != std::string_view::npos && end <= source.size() && source.substr(end).starts_with(after_day);
  return is_whole ? std::optional(at) : std::nullopt;
}

}  // namespace

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  localtime_r(&now, &time);
  return time;
}

std::string today() {
  const std::tm now = local_time();
  return fmt::format("{:04}-{:02}-{:02}", 1900 + now.tm_year, 1 + now.tm_mon, now.tm_mday);
}

bool writes_date(std::string_view source) { return source.find("strftime_now") != std::string_view::npos; }

std::string with_day(std::string source, const std::string& day) {
  if (!writes_date(source)) return source;
  const std::optional<std::size_t> at = find_note(source);
  if (!at) return fmt::format("{}{}{}{}", before_day, day, after_day, source);
  source.replace(*at + before_day.size(), day_size, day);
  return source;
}

std::string day_of(std::string_view source) {
  if (!writes_date(source)) return "";
  const std::optional<std::size_t> at = find_note(source);
  return at ? std::string(source.substr(*at + before_day.size(), day_size)) : today();
}

std::tm start_of_day(const std::string& day) {
  std::tm time{};
  if (strptime(day.c_str(), "%Y-%m-%d", &time) == nullptr)
    throw InputError(
        "the chat template notes the date '{}', which is not YYYY-MM-DD; mend or remove that comment", day);
  return time;
}

}  // namespace lockstep::prompts
