#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/config/loader.hpp"
#include "common/config/monitoring.hpp"
#include "common/config/tasks.hpp"
#include "common/files.hpp"
#include "common/log.hpp"
#include "common/time.hpp"

// A run's settings. keys.cpp and *_keys.cpp give each field its key, default, limits and meaning.
namespace lockstep {

struct ModelConfig {
  ModelName name{};
  std::string pretrained_model_name;
  std::string revision;
  bool use_pretrained{};
  bool use_pretrained_labels{};
  std::optional<std::int64_t> num_labels;
  std::vector<std::string> labels;
  ProblemType problem_type{};
  bool gradient_checkpointing{};
  Quantization quantization{};
  ShardScope shard{};
  std::map<std::string, std::string> model_config;  ///< each value is JSON text
  std::int64_t resize_embeddings{};
  LoraConfig lora{};
  LisaConfig lisa{};
};

struct LoaderConfig {
  std::string section;  ///< where its keys are: `train_loader`, `eval_loader.0`, or empty for bare keys
  std::string name;     ///< of an evaluation set; may be empty if there is only one
  SourceConfig source;
  ReadConfig read;
  std::optional<std::int64_t> max_rows;
  bool shuffle{};
  bool drop_last{};
  std::map<std::string, double> weights;  ///< by file name; empty for none
  double fraction{};                      ///< of the training rows, held out for a set that has no path

  std::string ignored{};  ///< takes the keys that have no effect

  /// One of its keys in full, as the user would type it.
  std::string key(const std::string& leaf) const { return section.empty() ? leaf : section + "." + leaf; }
};

struct OptimizerConfig {
  OptimizerName name{};
  double lr{};
  double head_lr_factor{};
  std::vector<double> betas;
  double eps{};
  double weight_decay{};
  bool filter_bias_norm_wd{};
  double momentum{};
  bool shard{};

  bool is_adam() const { return name != OptimizerName::sgd && name != OptimizerName::adagrad; }
};

struct SchedulerConfig {
  SchedulerName name{};
  Time t_warmup;
  Time t_decay;
  double alpha_f{};
};

struct ClippingConfig {
  bool enabled{};
  ClippingType type{};
  double threshold{};
};

struct LossConfig {
  double label_smoothing{};
  std::vector<std::string> class_weights;  ///< none, `balanced`, or numbers
};

struct LossScaleConfig {
  double initial{};
  std::int64_t growth_interval{};
};

struct BestConfig {
  std::string metric;  ///< empty for none
  MetricMode mode{};
};

struct Config {
  std::string run_name;
  std::int64_t seed{};
  TaskKind task{};
  DeviceChoice device{};
  Precision precision{};  ///< `auto` only until a worker settles it
  bool deterministic{};
  Backend backend{};               ///< the key `distributed.backend`
  GradientDtype gradient_dtype{};  ///< the key `distributed.gradient_dtype`
  LossScaleConfig loss_scale;
  std::string max_memory;  ///< empty, or a size for parse_bytes()
  bool fused_kernels{};
  log::Level log_level{};
  std::string tokenizer_name;
  std::map<std::string, std::string> special_tokens;  ///< `tokenizer.special_tokens`, as JSON text
  std::optional<std::int64_t> max_seq_len;
  ModelConfig model;
  LoaderConfig train_loader;
  /// Reading keys that a set leaves out hold train_loader's. Columns that both leave out are empty.
  std::vector<LoaderConfig> eval_loaders;
  LoaderConfig test_loader;  ///< none if it has no path
  LoaderConfig val_loader;   ///< what `task: reweight` aims at
  LoaderConfig input;        ///< what `lockstep predict` reads
  std::string token_cache;   ///< see token_cache_folder()
  /// Empty only with gradient_accumulation_steps, until a worker settles it.
  std::optional<std::int64_t> global_train_batch_size;
  std::optional<std::int64_t> gradient_accumulation_steps;
  std::optional<std::int64_t> global_eval_batch_size;
  std::optional<std::int64_t> device_eval_microbatch_size;
  std::int64_t train_subset_num_batches{};
  std::int64_t eval_subset_num_batches{};
  std::optional<std::int64_t> device_train_microbatch_size;  ///< empty for `auto`
  Time max_duration;
  std::string time_limit;  ///< empty, `auto`, or wall-clock time
  Interval eval_interval;
  bool eval_on_start{};
  Interval console_log_interval;
  bool progress_bar{};
  AutoFlag log_to_console{};
  CallbacksConfig callbacks;
  LoggersConfig loggers;
  ProfileConfig profile;
  LossConfig loss;
  OptimizerConfig optimizer;
  SchedulerConfig scheduler;
  ClippingConfig clipping;
  AlibiConfig alibi;
  GatedLinearUnitsConfig gated_linear_units;
  MlmConfig mlm;
  ContrastiveConfig contrastive;
  CausalLmConfig causal_lm;
  ReweightConfig reweight;
  DpoConfig dpo;
  TokenClassificationConfig token_classification;
  GenerationConfig generation;
  std::string save_folder;
  SaveInterval save_interval;
  std::int64_t save_num_checkpoints_to_keep{};
  BestConfig save_best;
  bool save_overwrite{};
  bool autoresume{};
  SaveDtype save_dtype{};
  std::string load_path;
  bool load_weights_only{};
  std::map<std::string, std::string> user;  ///< each value is JSON text
};

/// Decides which keys a config needs, and which it may have.
enum class ConfigUse {
  train,
  evaluate,
  predict,
  own_worker,  ///< which brings its model and data
};

struct LoadedConfig {
  Config config;
  std::vector<std::string> notices;  ///< about keys that have no effect, and values that look mistyped
};

/// Merges the defaults, a YAML file and dotted `key=value` overrides, interpolates and validates.
LoadedConfig load_config(const fs::path& file, std::span<const std::string> overrides,
                         ConfigUse use = ConfigUse::train);

/// The config of `lockstep predict MODEL INPUT [key=value ...]`, which has no file.
LoadedConfig load_prediction_config(const std::string& model, const std::string& input,
                                    std::span<const std::string> overrides);

/// Sets the global batch size from gradient_accumulation_steps, unless a checkpoint has `saved` one.
void settle_batch_size(Config& config, int world_size, std::optional<std::int64_t> saved);

/// `token_cache`, or else this node's default; empty if the user has no cache folder.
fs::path token_cache_folder(const Config& config);

/// YAML with every key that has an effect. load_config() reads it back to the same config.
std::string to_yaml(const Config& config);

/// The keys that decide what a run computes, with their values as text. Data files are not among them.
using ResultKeys = std::map<std::string, std::string>;
ResultKeys result_keys(const Config& config);

/// The same for the default of every such key: what stands in for a key that an older checkpoint lacks.
ResultKeys default_result_keys();

/// The keys that all ranks of a job must agree on. The others, such as paths, are each node's own.
ResultKeys shared_keys(const Config& config);

/// The text of docs/configuration.md.
std::string configuration_reference();

}  // namespace lockstep
