#include <numeric>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/rounding.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/peft_config.hpp"
#include "worker/models/changes.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t longest_default_length = 2048;
constexpr std::int64_t variant_vocabulary_multiple = 8;

/// A fresh model takes the tokenizer's special tokens, where the user has not chosen others.
void adopt_special_tokens(ModelDescription& description, const Tokenizer& tokenizer, bool described) {
  const auto adopt = [&](const char* key, std::optional<std::int32_t> id) {
    if (!description.is_overridden(key)) description.set(key, id ? nlohmann::json(*id) : nlohmann::json());
  };
  // These families' default is an id that a small vocabulary lacks.
  const bool has_large_id = is_one_of(description.model_type(), {"modernbert", "phi3", "smollm3"});
  if (tokenizer.pad_id() || (described && has_large_id)) adopt("pad_token_id", tokenizer.pad_id());
  if (!description.architecture().is_decoder) return;
  adopt("bos_token_id", tokenizer.bos_id());
  adopt("eos_token_id", tokenizer.eos_id());
}

/// Makes the word embeddings cover the tokenizer, and rounds them up. Returns the table's size before.
std::int64_t fit_vocabulary(ModelDescription& description, const Tokenizer& tokenizer,
                            const ModelConfig& model) {
  const std::int64_t stored = description.architecture().vocab_size;
  if (stored < tokenizer.vocab_size())
    log::info("The tokenizer has {} tokens and the model {}, so the embedding table grows",
              tokenizer.vocab_size(), stored);
  const bool variant = is_bert_variant(description.model_type());
  const std::int64_t multiple =
      std::lcm(std::max<std::int64_t>(model.resize_embeddings, 1), variant ? variant_vocabulary_multiple : 1);
  const std::int64_t rows = round_up(std::max(stored, tokenizer.vocab_size()), multiple);
  if (rows != stored) description.set("vocab_size", rows);
  return variant ? 0 : stored;  // their authors round the weights, and not always the config
}

/// Those that the model has no row for, and those that the config names, which may have a row that was never
/// trained.
std::vector<std::int32_t> find_new_tokens(const Config& config, const Tokenizer& tokenizer,
                                          std::int64_t rows) {
  std::vector<std::int32_t> ids;
  for (auto id = static_cast<std::int32_t>(rows); id < tokenizer.vocab_size(); ++id) ids.push_back(id);
  for (const auto& [role, json] : config.special_tokens) {
    // This goes through a list's items, and takes a string as one.
    for (const nlohmann::json& token : nlohmann::json::parse(json)) {
      if (role == "pad_token" || !token.is_string()) continue;
      for (const std::int32_t id : tokenizer.encode_plain(token.get<std::string>())) {
        if (tokenizer.is_special(id)) ids.push_back(id);
      }
    }
  }
  return ids;
}

/// Only a checkpoint's adapter tells which tokens were new at the run's start.
void resume_trained_tokens(Architecture& architecture, const FileSet& files) {
  const std::string in_final = fs::path(file_names::adapter_folder) / file_names::adapter_config;
  const std::string name = files.contains(in_final) ? in_final : file_names::adapter_config;
  const PeftConfig saved = parse_peft_config(files.at(name), name);
  architecture.trained_tokens.reset();
  if (const auto& tables = saved.trained_tokens)
    architecture.trained_tokens = tables->empty() ? std::vector<std::int64_t>{} : tables->begin()->second;
  const WeightNames& names = architecture.names;
  for (const std::string& table : {names.prefix + names.words, names.decoder}) {
    if (std::ranges::count(saved.modules_to_save, table) > 0)
      architecture.lora.modules_to_save.push_back(table);
  }
}

std::int64_t choose_max_length(const Config& config, const Architecture& architecture) {
  const std::int64_t limit = architecture.max_length();
  const std::int64_t length = config.max_seq_len.value_or(std::min(limit, longest_default_length));
  if (length > limit && !architecture.takes_any_length)
    throw InputError("max_seq_len is {}, but the model takes at most {} tokens", length, limit);
  return length;
}

void check_kind(const Config& config, const Architecture& architecture) {
  const bool decoder = architecture.is_decoder;
  const std::string is = fmt::format("{} is {}", architecture.family, decoder ? "a decoder" : "an encoder");
  if (config.model.name == (decoder ? ModelName::hf_bert : ModelName::hf_causal_lm))
    throw InputError("model.name is {}, but {}; set model.name: auto", config.model.name, is);
  if (can_train(config.task, architecture)) return;
  std::vector<std::string> fitting;
  for (const TaskKind task : all_tasks()) {
    if (can_train(task, architecture)) fitting.emplace_back(name_of(task));
  }
  throw InputError("task: {} needs {}, but {}, for task: {}", config.task,
                   decoder ? "an encoder such as BERT" : "a decoder such as GPT-2 or Llama", is,
                   join(fitting));
}

const std::string& tokenizer_origin(const Config& config) {
  return config.tokenizer_name.empty() ? model_origin(config) : config.tokenizer_name;
}

void check_lora(bool has_fresh_weights, const AppliedAlgorithms& applied) {
  if (has_fresh_weights) throw InputError("model.lora needs pretrained weights, but this model's are fresh");
  if (applied.alibi || applied.gated_linear_units) {
    throw InputError("model.lora keeps the pretrained model as it is, so algorithms.{} cannot change it",
                     applied.alibi ? "alibi" : "gated_linear_units");
  }
}

void warn_of_lost_weights(const Config& config, bool renamed, const OpenedModel& model,
                          const AppliedAlgorithms& applied) {
  if (renamed && model.has_fresh_weights) {
    log::warning(
        "{} starts from fresh weights, not pretrained ones{}; model.pretrained_checkpoint names a "
        "pretrained {}",
        config.model.name,
        model_origin(config).empty() ? "" : ": it takes only its sizes from " + model_origin(config),
        model.architecture.family);
  }
  if (model.has_fresh_weights) return;
  if (applied.alibi) log::warning("algorithms.alibi drops the pretrained position table");
  if (applied.gated_linear_units)
    log::warning("algorithms.gated_linear_units replaces the pretrained feed-forward weights by fresh ones");
}

}  // namespace

void OpenedModel::reload(const Config& config) {
  tokenizer = Tokenizer(files, tokenizer_origin(config));
  const Architecture before = std::exchange(architecture, description.architecture());
  architecture.has_new_mlps = before.has_new_mlps;
  architecture.longest_sample = before.longest_sample;
  architecture.lora = before.lora;
  architecture.trained_tokens = before.trained_tokens;
}

void OpenedModel::train_tokens(std::span<const std::int32_t> ids) {
  if (!architecture.lora.enabled) return;
  std::vector<std::int64_t>& all = architecture.trained_tokens.value();
  all.insert(all.end(), ids.begin(), ids.end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
}

std::optional<std::int64_t> tokenizers_length(const OpenedModel& model) {
  constexpr std::int64_t longest = 1 << 24;  // `transformers` writes 1e30 for none
  const auto file = model.files.find("tokenizer_config.json");
  if (file == model.files.end()) return std::nullopt;
  const nlohmann::json length =
      nlohmann::json::parse(file->second).value("model_max_length", nlohmann::json());
  if (!length.is_number() || length < 1 || length > longest) return std::nullopt;
  return length.get<std::int64_t>();
}

bool can_train(TaskKind task, const Architecture& architecture) {
  return task_of(task).backbone() != (architecture.is_decoder ? Backbone::encoder : Backbone::decoder);
}

OpenedModel open_model(const Config& config, FileSet files, Opening opening) {
  const ModelConfig& model = config.model;
  const std::string& name = model_origin(config);
  const std::string& text = files.at(file_names::model_config);
  const bool fresh = opening == Opening::fresh;
  const bool described = text == stand_in_config(model);
  ModelDescription description(
      text, fresh ? model.model_config : decltype(model.model_config){},
      name.empty() || described ? "model.model_config" : (fs::path(name) / "config.json").string());
  const bool renamed = fresh && apply_model_name(description, model.name);
  description.model_type();  // an unknown one is a better message than its unknown tokenizer
  Tokenizer tokenizer(files, tokenizer_origin(config));

  const bool has_fresh_weights =
      fresh && config.load_path.empty() && (renamed || !model.use_pretrained || name.empty());
  std::int64_t stored_vocab_size = 0;
  std::vector<std::int32_t> new_tokens;
  AppliedAlgorithms applied;
  if (fresh) {
    applied = apply_algorithms(description, config);
    if (described && !description.is_overridden("vocab_size"))
      description.set("vocab_size", tokenizer.vocab_size());
    if (has_fresh_weights || renamed) adopt_special_tokens(description, tokenizer, described);
    new_tokens = find_new_tokens(config, tokenizer, description.architecture().vocab_size);
    stored_vocab_size = fit_vocabulary(description, tokenizer, model);
  }

  Architecture architecture = description.architecture();
  architecture.has_new_mlps = applied.gated_linear_units;
  if (opening == Opening::trained || opening == Opening::prompted) {
    stored_vocab_size = architecture.vocab_size;
    for (auto id = static_cast<std::int32_t>(stored_vocab_size); id < tokenizer.vocab_size(); ++id) {
      if (opening == Opening::prompted && tokenizer.is_special(id)) continue;
      throw InputError("the tokenizer has {} tokens, but {} was trained for {}", tokenizer.vocab_size(), name,
                       stored_vocab_size);
    }
  } else {
    check_kind(config, architecture);
    if (model.lora.enabled) check_lora(has_fresh_weights, applied);
    architecture.lora = model.lora;
    if (model.lora.enabled && !fresh) resume_trained_tokens(architecture, files);
  }
  const std::int64_t max_length = architecture.longest_sample = choose_max_length(config, architecture);
  OpenedModel opened{std::move(files),     std::move(description), std::move(architecture),
                     std::move(tokenizer), stored_vocab_size,      max_length,
                     has_fresh_weights};
  if (fresh) opened.train_tokens(new_tokens);
  warn_of_lost_weights(config, renamed, opened, applied);
  return opened;
}

}  // namespace lockstep
