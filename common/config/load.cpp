#include <algorithm>
#include <climits>
#include <set>

#include "common/config/recipe_keys.hpp"
#include "common/config/settings.hpp"
#include "common/config/task_keys.hpp"
#include "common/config/values.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

void fill_in_path(std::string& path, const std::string& run_name) {
  constexpr std::string_view placeholder = "{run_name}";
  for (std::size_t at = 0; (at = path.find(placeholder, at)) != std::string::npos; at += run_name.size()) {
    if (path.size() + run_name.size() > PATH_MAX) {
      throw InputError("the path '{:.60}...' is longer than {} bytes with run_name in it", path, PATH_MAX);
    }
    path.replace(at, placeholder.size(), run_name);
  }
  const auto home = environment_variable("HOME");
  if (home && path.starts_with("~/")) path.replace(0, 1, *home);
}

void check_model(const Config& c, ConfigUse use, const Require& require) {
  const ModelConfig& model = c.model;
  const bool named = !model.pretrained_model_name.empty() || !c.load_path.empty() || use != ConfigUse::train;
  const bool described = model.model_config.contains("model_type") || model.name == ModelName::mosaic_bert ||
                         model.name == ModelName::flex_bert;
  require(named || described, "model.pretrained_model_name",
          "is required, unless model.model_config has a model_type");
  require(named || !c.tokenizer_name.empty(), "tokenizer_name",
          "is required without model.pretrained_model_name; `bytes` needs no files");
  for (const char* key : {"id2label", "label2id", "num_labels", "problem_type", "architectures"}) {
    require(!model.model_config.contains(key), "model.model_config",
            fmt::format("cannot set {}; use model.labels, model.num_labels or model.problem_type", key));
  }
  require(model.quantization == Quantization::none || model.lora.enabled || use == ConfigUse::evaluate,
          "model.quantization", "is for frozen weights, so training with it needs model.lora");
  require(model.shard != ShardScope::node || !c.optimizer.shard, "optimizer.shard",
          "cannot be set beside model.shard: node, which shards the optimizer within each node");
  std::set<std::string> distinct;
  for (const std::string& label : model.labels) distinct.insert(lowercase(trim(label)));
  require(distinct.size() == model.labels.size(), "model.labels", "names a class twice");
  require(model.labels.size() != 1, "model.labels", "needs at least two classes");
  require(model.labels.empty() || !model.num_labels || *model.num_labels == std::ssize(model.labels),
          "model.num_labels", "differs from the length of model.labels");
  if (model.problem_type == ProblemType::regression || model.problem_type == ProblemType::reranking) {
    require(model.labels.empty(), "model.labels", fmt::format("cannot be set for {}", model.problem_type));
    require(model.num_labels.value_or(1) == 1, "model.num_labels",
            fmt::format("must be 1 for {}", model.problem_type));
  } else if (model.problem_type != ProblemType::automatic) {
    require(model.num_labels != 1, "model.num_labels", "must be at least 2 for classification");
  }
}

/// A key that names an evaluation's metric.
void check_metric(const Config& c, ConfigUse use, const std::string& key, const std::string& metric,
                  const Require& require) {
  require(metric.starts_with("eval/"), key, "must be an evaluation's, such as eval/accuracy");
  const bool brings_data = use == ConfigUse::own_worker && c.train_loader.source.paths.empty();
  require((!c.eval_loaders.empty() || brings_data) && c.eval_interval, key,
          "needs eval_loader.path, and an eval_interval other than never");
}

void check_recipe(const Config& c, const Require& require) {
  const auto& betas = c.optimizer.betas;
  require(betas.size() == 2 && std::ranges::max(betas) < 1, "optimizer.betas", "takes two numbers below 1");
  for (const auto& [key, time] :
       {std::pair{"scheduler.t_warmup", c.scheduler.t_warmup}, {"scheduler.t_decay", c.scheduler.t_decay}}) {
    require(time.unit != TimeUnit::seconds, key, "cannot be wall-clock time");
    require(time.unit != TimeUnit::fraction || time.value <= 1, key, "exceeds 1dur");
  }
  require(c.scheduler.name != SchedulerName::exponential || c.scheduler.alpha_f > 0, "scheduler.alpha_f",
          "must be set above 0 for scheduler.name: exponential");
  const std::vector<std::string>& weights = c.loss.class_weights;
  require(weights == std::vector<std::string>{"balanced"} ||
              std::ranges::all_of(weights, [](const std::string& it) { return parse_number(it) > 0; }),
          "loss.class_weights", "must be balanced, or a list of numbers above 0");
  require(!c.gradient_accumulation_steps || c.device_train_microbatch_size, "gradient_accumulation_steps",
          "needs a number for device_train_microbatch_size");
  require(c.train_subset_num_batches != 0, "train_subset_num_batches", "must be -1 or at least 1");
  require(c.eval_subset_num_batches != 0, "eval_subset_num_batches", "must be -1 or at least 1");
}

/// The rules that a single key's type and range cannot state.
void check_run(const Config& c, ConfigUse use, const Require& require) {
  require(!c.save_folder.empty(), "save_folder", "must not be empty");
  require(c.backend != Backend::nccl || c.device != DeviceChoice::cpu, "distributed.backend",
          "cannot be nccl with device: cpu");
  check_recipe(c, require);
  require(c.save_num_checkpoints_to_keep != 0, "save_num_checkpoints_to_keep",
          "must be -1 or at least 1; to write no checkpoints, set save_interval: never");

  if (!c.save_best.metric.empty()) check_metric(c, use, "save_best.metric", c.save_best.metric, require);
  if (const EarlyStoppingConfig& stopping = c.callbacks.early_stopping; stopping.enabled)
    check_metric(c, use, "callbacks.early_stopping.monitor", stopping.monitor, require);
  require(c.user.empty() || use == ConfigUse::own_worker, "user",
          "is for a worker of your own; add --worker PROGRAM");
  require(c.max_memory.empty() || parse_bytes(c.max_memory), "max_memory",
          "must be a size such as 12GB or 8GiB");
  const auto limit = parse_time(c.time_limit);
  require(c.time_limit.empty() || lowercase(c.time_limit) == "auto" ||
              (limit && limit->unit == TimeUnit::seconds && limit->value > 0),
          "time_limit", "must be auto, or wall-clock time such as 3h50m");

  const TimeUnit unit = c.max_duration.unit;
  require(c.max_duration.value > 0 && unit != TimeUnit::fraction && unit != TimeUnit::seconds, "max_duration",
          "must be a positive amount of ep, ba, sp or tok");
  for (const auto& [key, interval] : {std::pair{"eval_interval", c.eval_interval},
                                      {"save_interval", c.save_interval.every},
                                      {"console_log_interval", c.console_log_interval}}) {
    require(!interval || interval->value > 0, key, "must be above zero, or never");
  }
}

void read_values(Settings& settings, const Config& config, ConfigUse use) {
  for (const Key& key : settings.keys()) {
    Value value = settings.resolve(key);
    std::string origin = settings.origin(key.name).value_or("default");
    // The file's content becomes the value, so that other nodes and a resumed run compare that.
    if (std::holds_alternative<Weights*>(key.field) && value.is_text()) {
      if (use == ConfigUse::evaluate && !fs::exists(value.text)) continue;
      std::string path = value.text;
      fill_in_path(path, config.run_name);
      try {
        value = read_yaml_file(path);
      } catch (const InputError& error) {
        throw InputError("{}: '{}': {}", origin, key.name, error.what());
      }
      origin = path;
      if (value.items.empty()) throw InputError("{}: this file has no weights for '{}'", path, key.name);
    }
    read_value(key, value, origin);
  }
}

void fill_in_paths(Config& c) {
  for (std::string* path : {&c.save_folder, &c.model.pretrained_model_name, &c.tokenizer_name, &c.token_cache,
                            &c.load_path, &c.loggers.tensorboard.log_dir}) {
    fill_in_path(*path, c.run_name);
  }
  for (std::string& path : c.train_loader.source.paths) fill_in_path(path, c.run_name);
  for (std::string& path : c.test_loader.source.paths) fill_in_path(path, c.run_name);
  for (std::string& path : c.val_loader.source.paths) fill_in_path(path, c.run_name);
  for (LoaderConfig& set : c.eval_loaders) {
    for (std::string& path : set.source.paths) fill_in_path(path, c.run_name);
  }
}

std::vector<std::string> notices_about(const Settings& settings) {
  std::vector<std::string> notices = settings.notices();
  for (const Key& key : settings.keys()) {
    const auto origin = settings.origin(key.name);
    if (!origin || key.in_effect()) continue;
    notices.push_back(fmt::format("{}: '{}' has no effect{}", *origin, key.name,
                                  key.needs.empty() ? "" : " without " + key.needs));
  }
  return notices;
}

/// `fallback` is named for a key that was not set.
Require rules_of(const Settings& settings, const std::string& fallback) {
  return [&settings, fallback](bool holds, const std::string& key, std::string_view rule) {
    if (!holds) throw InputError("{}: '{}' {}", settings.origin(key).value_or(fallback), key, rule);
  };
}

}  // namespace

LoadedConfig load_config(const fs::path& file, std::span<const std::string> overrides, ConfigUse use) {
  Config config;
  Settings settings(config, use);
  settings.merge_file(file);
  for (const std::string& argument : overrides) settings.merge_override(argument);
  settings.supply("run_name", plain_value(file.stem().string()));
  settings.merge_synonyms();
  const auto text_of = [&](const char* key) {
    return lowercase(settings.resolve(*std::ranges::find(settings.keys(), key, &Key::name)).text);
  };
  for (const auto& [key, yaml] : dependent_defaults(text_of("optimizer.name"), text_of("scheduler.name")))
    settings.supply(key, parse_yaml_value(yaml, "default"));
  if (text_of("task") == name_of(TaskKind::reweight))
    settings.supply("reweight.lr_u", plain_value("${optimizer.lr}"));
  read_values(settings, config, use);
  if (!config.gradient_accumulation_steps)
    config.global_train_batch_size = config.global_train_batch_size.value_or(32);
  fill_in_paths(config);
  // Rows that the command line names take the place of the file's holdout.
  const auto is_argument = [&](const std::string& key) {
    return settings.origin(key).value_or("").starts_with("argument");
  };
  for (LoaderConfig& set : config.eval_loaders) {
    if (!set.source.paths.empty() && is_argument(set.key("path")) && !is_argument(set.key("fraction")))
      set.fraction = 0;
  }

  // The settings' keys point into `config`, whose evaluation sets must therefore stay.
  LoadedConfig loaded{config, notices_about(settings)};
  const Require require = rules_of(settings, file.string());
  settle_loaders(loaded.config, use, require);
  check_model(loaded.config, use, require);
  check_task(loaded.config, use, require);
  check_run(loaded.config, use, require);
  return loaded;
}

LoadedConfig load_prediction_config(const std::string& model, const std::string& input,
                                    std::span<const std::string> overrides) {
  Config config;
  for (const Key& key : declare_keys(config)) read_value(key, default_value(key), "default");
  Settings settings(config, ConfigUse::predict);
  for (const std::string& argument : overrides) settings.merge_override(argument);
  read_values(settings, config, ConfigUse::predict);
  config.eval_loaders.clear();
  config.run_name = "predict";
  fill_in_paths(config);
  config.model.pretrained_model_name = model;
  config.input.source.paths = {input};

  const Require require = rules_of(settings, "lockstep predict");
  settle_loaders(config, ConfigUse::predict, require);
  check_run(config, ConfigUse::predict, require);
  return {config, notices_about(settings)};
}

void settle_batch_size(Config& config, int world_size, std::optional<std::int64_t> saved) {
  std::optional<std::int64_t>& size = config.global_train_batch_size;
  if (!config.gradient_accumulation_steps) return;
  const std::int64_t derived =
      *config.gradient_accumulation_steps * *config.device_train_microbatch_size * world_size;
  if (!size) size = saved.value_or(derived);
  if (size == derived) return;
  if (saved) return log::info("The global batch stays {}, as at the run's start", *size);
  throw InputError(
      "global_train_batch_size is {}, but gradient_accumulation_steps, device_train_microbatch_size and {} "
      "make {}; set only one of the first two",
      *size, counted(world_size, "worker"), derived);
}

fs::path token_cache_folder(const Config& config) {
  if (!config.token_cache.empty()) return config.token_cache;
  if (const auto own = environment_variable("LOCKSTEP_CACHE")) return fs::path(*own) / "tokens";
  if (const auto caches = environment_variable("XDG_CACHE_HOME"))
    return fs::path(*caches) / "lockstep/tokens";
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".cache/lockstep/tokens";
  return {};
}

}  // namespace lockstep
