#pragma once

#include <ctime>
#include <string>
#include <string_view>

// The day that a chat template writes in training. A run notes its first in a comment of the template, so
// that its checkpoints have it, while whoever serves the model gets the real date.
namespace lockstep::prompts {

/// By the local clock, as in `transformers`.
std::tm local_time();
/// As YYYY-MM-DD.
std::string today();

bool writes_date(std::string_view source);

/// The template with `day` noted in place of any other. One that writes no date stays as it is.
std::string with_day(std::string source, const std::string& day);

/// The day that is noted, or else today. Empty for a template that writes no date.
std::string day_of(std::string_view source);

/// Midnight. An InputError if `day` is not a date.
std::tm start_of_day(const std::string& day);

}  // namespace lockstep::prompts
