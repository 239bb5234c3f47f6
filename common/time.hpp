#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

enum class TimeUnit {
  epochs,    ///< `ep`
  steps,     ///< `ba`: optimizer updates
  samples,   ///< `sp`
  tokens,    ///< `tok`: real tokens, as nothing is padded
  fraction,  ///< `dur`: of max_duration
  seconds,   ///< `90sec`, `1h20m`: wall-clock time
};

/// An amount of training, as in `3ep` or `0.06dur`.
struct Time {
  double value = 0;
  TimeUnit unit = TimeUnit::steps;

  bool operator==(const Time&) const = default;
};

/// How often something happens; empty for `never`.
using Interval = std::optional<Time>;

/// How often a run saves.
struct SaveInterval {
  Interval every{};
  bool by_clock = false;  ///< `auto`, which saves by the clock too
};

/// Nothing if `text` is not a time. Steps, samples and tokens must be whole, and no amount is negative.
std::optional<Time> parse_time(std::string_view text);

/// A spelling that parse_time() reads back.
std::string to_string(const Time& time);

}  // namespace lockstep
