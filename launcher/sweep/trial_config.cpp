#include "launcher/sweep/trial_config.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include <boost/algorithm/string/replace.hpp>

#include "common/checksum.hpp"
#include "common/config/settings.hpp"
#include "common/config/values.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"
#include "launcher/sweep/knobs.hpp"

namespace lockstep::launcher::sweep {
namespace {

constexpr double endless_steps = 1e9;

/// As `lockstep train` takes it. Text needs no quotes there, except in a map of any types.
std::string argument_of(const Choice& key) {
  const bool is_untyped = key.name.starts_with("model.model_config.") || key.name.starts_with("user.") ||
                          key.name.starts_with("tokenizer.special_tokens.");
  const bool is_bare = key.value.is_text() && !(is_untyped && key.value.quoted);
  return key.name + "=" + (is_bare ? key.value.text : yaml_of(key.value));
}

void sort_keys(Value& value) {
  if (value.is_map()) std::ranges::sort(value.items, {}, &Value::key);
  for (Value& item : value.items) sort_keys(item);
}

const Value* find_item(const Value& map, const std::string& key) {
  const auto found = std::ranges::find(map.items, key, &Value::key);
  return found == map.items.end() || found->is_null() ? nullptr : &*found;
}

/// A key inside a section turns the section on, so what turns it off must come after.
Choices with_off_switches_last(const Choices& keys) {
  Choices ordered = keys;
  std::ranges::stable_partition(ordered, [&](const Choice& key) {
    const auto is_inside = [&](const Choice& other) { return other.name.starts_with(key.name + "."); };
    return parse_boolean(key.value.text).value_or(true) || std::ranges::none_of(keys, is_inside);
  });
  return ordered;
}

}  // namespace

ConfigMaker::ConfigMaker(const fs::path& base, ConfigUse use)
    : base_(base),
      use_(use),
      memory_(::memfd_create("base", MFD_CLOEXEC)),
      copy_(fmt::format("/proc/self/fd/{}", memory_.get())) {
  if (base.empty()) return;
  std::error_code missing;
  if (fs::is_regular_file(base, missing)) read_yaml_file(base);  // which bounds the size
  File::create(copy_).write(read_file(base));
}

std::string ConfigMaker::checksum() const {
  Value root = read_yaml_file(copy_);
  sort_keys(root);
  return Checksum().add(yaml_of(root)).hex();
}

std::string ConfigMaker::restate(std::string message, const Choices& keys) const {
  for (const Choice& key : keys)
    boost::replace_all(message, fmt::format("argument '{}'", argument_of(key)), key.origin);
  boost::replace_all(message, copy_, base_.empty() ? "the defaults" : base_.string());
  return message;
}

void ConfigMaker::check(const Choice& choice) const {
  if (choice.name == "save_folder" || choice.name == "run_name")
    throw InputError("{}: a sweep gives each trial its {}; --output chooses where they go", choice.origin,
                     choice.name);
  if (choice.name.empty() || choice.name.find('=') != std::string::npos)
    throw InputError("{}: '{}' is not the name of a key", choice.origin, choice.name);
  const Choices keys = translate({choice}).keys;
  try {
    Config config;
    Settings settings(config, use_);
    settings.merge_file(copy_);
    for (const Choice& key : keys) settings.merge_override(argument_of(key));
    for (const Key& key : settings.keys()) {
      const bool is_chosen = settings.origin(key.name).value_or("").starts_with("argument");
      // A file of weights, and what refers to another key, are read with the whole config.
      if (!is_chosen || std::holds_alternative<Weights*>(key.field) ||
          yaml_of(choice.value).find("${") != std::string::npos)
        continue;
      read_value(key, settings.resolve(key), choice.origin);
    }
  } catch (const InputError& error) {
    std::string message = restate(error.what(), keys);
    const std::string unknown = fmt::format("{}: unknown key '{}'", choice.origin, choice.name);
    const std::string knob = did_you_mean(choice.name.substr(0, 100), knob_names());
    if (message.starts_with(unknown) && !knob.empty()) message = unknown + knob;
    throw InputError("{}", message);
  }
}

LoadedConfig ConfigMaker::make(const Choices& choices, const std::string& run_name) const {
  const Value root = read_yaml_file(copy_);
  const Value* const precision = find_item(root, "precision");
  Choices all = base_.empty() ? synthetic_defaults(choices)
                              : kept_precision(choices, precision == nullptr ? "" : precision->text);
  all.insert(all.end(), choices.begin(), choices.end());
  const Choices keys = with_off_switches_last(translate(all).keys);
  std::vector<std::string> arguments;
  // A base that has no run_name is named after its file, which the copy is not.
  if (find_item(root, "run_name") == nullptr)
    arguments.push_back("run_name=" + (base_.empty() ? run_name : base_.stem().string()));
  for (const Choice& key : keys) arguments.push_back(argument_of(key));
  try {
    LoadedConfig loaded = load_config(copy_, arguments, use_);
    for (std::string& notice : loaded.notices) notice = restate(notice, keys);
    loaded.config.run_name = run_name;
    loaded.config.save_overwrite = false;
    loaded.config.autoresume = true;
    loaded.config.loggers.wandb.name.clear();
    return loaded;
  } catch (const InputError& error) {
    throw InputError("{}", restate(error.what(), keys));
  }
}

void strip_for_timing(Config& config) {
  config.max_duration = {endless_steps, TimeUnit::steps};
  config.time_limit.clear();
  config.eval_interval.reset();
  config.save_interval = {};
  config.save_best.metric.clear();
  config.callbacks.early_stopping.enabled = false;
  config.loggers = {};
}

bool is_stripped_for_timing(const std::string& key) {
  const auto has = [&](const std::string& name) { return key == name || key.starts_with(name + "."); };
  return std::ranges::any_of(std::array{"max_duration", "time_limit", "eval_interval", "save_interval",
                                        "save_best", "callbacks.early_stopping", "loggers"},
                             has);
}

}  // namespace lockstep::launcher::sweep
