#pragma once

#include "common/config/config.hpp"
#include "worker/tasks/recipe_rules.hpp"

namespace lockstep {

/// A config in the making: what `init` suggests, and over that the user's `key=value` arguments.
class ConfigDraft {
 public:
  explicit ConfigDraft(std::span<const std::string> overrides)
      : overrides_(overrides.begin(), overrides.end()) {}

  /// Replaces an earlier suggestion for that key.
  void suggest(const Suggestion& suggestion);
  bool is_suggested(const std::string& key) const;
  /// The user's last value for exactly this key.
  std::optional<std::string> given(const std::string& key) const;
  /// Whether the user has set this key, or the whole of a section that it is in.
  bool is_given(const std::string& key) const;

  LoadedConfig load() const;
  /// `config`, with the keys that were suggested, given or changed, and the reasons for the suggestions.
  std::string yaml(const Config& config) const;

 private:
  std::vector<std::string> arguments() const;

  std::vector<Suggestion> suggestions_;
  std::vector<std::string> overrides_;
};

}  // namespace lockstep
