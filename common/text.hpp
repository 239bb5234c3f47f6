#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// Without leading and trailing ASCII white space.
std::string_view trim(std::string_view text);

/// With ASCII letters in lower case.
std::string lowercase(std::string_view text);

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);

std::vector<std::string> split(std::string_view text, char separator);

/// What follows the last dot, or all of `name`.
std::string last_part(const std::string& name);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// The whole of `text` as a finite decimal number (`-1`, `+2.5`, `1e-5`), whatever the locale.
std::optional<double> parse_number(std::string_view text);

/// The whole of `text` as a whole number, also when written as `3.0` or `1e3`.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// " (did you mean 'x'?)" for the candidate nearest to `word`, or nothing if none is near.
std::string did_you_mean(std::string_view word, std::span<const std::string> candidates);

/// "1.5 GB", "310 MB".
std::string format_bytes(std::int64_t bytes);

/// `12GB`, `1.5 GiB`, `400kB`. The unit is required, as a bare number could mean any.
std::optional<std::int64_t> parse_bytes(std::string_view text);

/// "1:02:03".
std::string format_duration(double seconds);

/// Sorted numbers as "0-2, 5".
std::string format_ranges(std::span<const int> numbers);

/// As one word of a shell's command, in quotes if it needs them.
std::string shell_word(std::string_view text);

/// "1 node", "2 nodes".
std::string counted(std::int64_t count, std::string_view noun);

/// 16 hexadecimal digits that no other process will pick.
std::string unique_token();

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment_variable(const char* name);

}  // namespace lockstep
