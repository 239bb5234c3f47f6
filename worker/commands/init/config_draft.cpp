#include "worker/commands/init/config_draft.hpp"

#include <algorithm>
#include <ranges>

#include "common/config/describe.hpp"

namespace lockstep {
namespace {

std::string key_of(const std::string& argument) { return argument.substr(0, argument.find('=')); }

}  // namespace

void ConfigDraft::suggest(const Suggestion& suggestion) {
  std::erase_if(suggestions_, [&](const Suggestion& earlier) { return earlier.key == suggestion.key; });
  suggestions_.push_back(suggestion);
}

bool ConfigDraft::is_suggested(const std::string& key) const {
  return std::ranges::count(suggestions_, key, &Suggestion::key) > 0;
}

std::optional<std::string> ConfigDraft::given(const std::string& key) const {
  for (const std::string& argument : overrides_ | std::views::reverse) {
    if (argument.starts_with(key + "=")) return argument.substr(key.size() + 1);
  }
  return std::nullopt;
}

bool ConfigDraft::is_given(const std::string& key) const {
  return std::ranges::any_of(overrides_, [&](const std::string& argument) {
    return (key + ".").starts_with(key_of(argument) + ".");
  });
}

std::vector<std::string> ConfigDraft::arguments() const {
  std::vector<std::string> all(suggestions_.size());
  std::ranges::transform(suggestions_, all.begin(),
                         [](const Suggestion& it) { return it.key + "=" + it.value; });
  all.insert(all.end(), overrides_.begin(), overrides_.end());
  return all;
}

LoadedConfig ConfigDraft::load() const { return load_config("/dev/null", arguments(), ConfigUse::train); }

std::string ConfigDraft::yaml(const Config& config) const {
  std::vector<std::string> shown = arguments();
  std::ranges::transform(shown, shown.begin(), key_of);
  std::map<std::string, std::string> comments;
  for (const Suggestion& it : suggestions_) {
    if (!it.reason.empty() && !is_given(it.key)) comments[it.key] = it.reason;
  }
  return to_short_yaml(config, shown, comments);
}

}  // namespace lockstep
