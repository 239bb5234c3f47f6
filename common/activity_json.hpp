#pragma once

#include <optional>

#include <nlohmann/json.hpp>

#include "common/activity.hpp"

// Apart from activity.hpp, which many files include, because nlohmann/json is slow to compile.

/// null stands for nothing. nlohmann/json 3.12 writes that, but does not read it.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& value, const std::optional<T>& from) { value = from ? json(*from) : json(); }
  static void from_json(const json& value, std::optional<T>& into) {
    into = value.is_null() ? std::nullopt : std::optional(value.get<T>());
  }
};

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Activity, phase, step, ticks, collectives, waiting, timed_steps,
                                   busy_seconds, tokens, saved_step)

}  // namespace lockstep
