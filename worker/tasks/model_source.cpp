#include "worker/tasks/model_source.hpp"

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "worker/checkpoint/safetensors.hpp"
#include "worker/checkpoint/stored_weights.hpp"
#include "worker/models/changes.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {
namespace {

/// Adds those of `names` that there are. Returns whether there were any.
bool add_own_files(Repository& repository, std::span<const std::string> names, FileSet& files) {
  bool found = false;
  for (const std::string& name : names) {
    const auto path = repository.fetch(name);
    if (path) files[name] = read_file(*path);
    found = found || path;
  }
  return found;
}

/// The same, but an adapter that has none of them leaves them to its base.
bool add_files(Repository& repository, const std::string& origin, std::span<const std::string> names,
               FileSet& files) {
  if (add_own_files(repository, names, files)) return true;
  const auto base = open_adapter_base(repository, origin);
  return base && add_own_files(*base->repository, names, files);
}

/// Lockstep reads no tokenizer.model, but llama.cpp converts a SentencePiece vocabulary from it, so it goes
/// along. Only a tokenizer with tokens for single bytes can have one, which spares the others a request.
void add_tokenizer_files(Repository& repository, const std::string& origin, FileSet& files) {
  add_files(repository, origin, Tokenizer::file_names(), files);
  const auto described = files.find("tokenizer.json");
  if (described == files.end() || described->second.find("<0x0A>") == std::string::npos) return;
  const std::array<std::string, 1> name{"tokenizer.model"};
  if (repository.contains(name.front())) add_own_files(repository, name, files);
}

/// Whether load_path is weights without a config.json, which only MosaicBERT and FlexBERT can start from.
bool has_bare_weights(const Config& config) {
  const fs::path path = config.load_path;
  std::error_code ignored;
  return is_bert_variant(name_of(config.model.name)) && fs::exists(path, ignored) &&
         !fs::exists(path / file_names::model_config, ignored);
}

/// A config.json that was saved beside PEFT's files still names the base model's class, and not the head's.
void name_adapters_head(Repository& model, FileSet& files) {
  if (!model.commit().empty() || !model.contains(file_names::model_config) ||
      !model.contains(file_names::adapter_config))
    return;
  const auto parse = [](const std::string& text) {
    return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  };
  const nlohmann::json adapter = parse(read_file(model.fetch(file_names::adapter_config).value()));
  nlohmann::json description = parse(files.at(file_names::model_config));
  if (!adapter.contains("task_type") || !description.is_object()) return;
  for (const auto& [type, name] : {std::pair{"SEQ_CLS", "PeftModelForSequenceClassification"},
                                   {"TOKEN_CLS", "PeftModelForTokenClassification"}}) {
    if (adapter["task_type"] != type) continue;
    description["architectures"] = {name};
    files.at(file_names::model_config) = description.dump();
  }
}

/// config.json and the tokenizer's files. `model` is null for one that only model.model_config describes.
FileSet read_small_files(const Config& config, Repository* model, const std::string& name) {
  FileSet files{{file_names::model_config, stand_in_config(config.model)}};
  if (model != nullptr) {
    files.clear();
    if (!model->contains(file_names::model_config) && model->contains(file_names::adapter_model_config))
      files[file_names::model_config] = read_file(model->fetch(file_names::adapter_model_config).value());
    else
      add_files(*model, name, std::array<std::string, 1>{file_names::model_config}, files);
    task_of(config.task).add_model_files(*model, name, files);
    if (!files.contains(file_names::model_config))
      throw InputError("{} has no config.json, so it is not a Hugging Face model", name);
    name_adapters_head(*model, files);
    // Offline, asking for an encoder's would only give a warning that the cache lacks it.
    const std::string& text = files.at(file_names::model_config);
    if (task_of(config.task).backbone() == Backbone::decoder ||
        text.find("ForCausalLM") != std::string::npos || text.find("LMHeadModel") != std::string::npos)
      add_files(*model, name, std::array<std::string, 1>{"generation_config.json"}, files);
  }
  const std::string& tokenizer = config.tokenizer_name;
  if (tokenizer == "bytes") {
    files.merge(Tokenizer::bytes_files());
  } else if (!tokenizer.empty() && tokenizer != name) {
    add_tokenizer_files(*open_repository(tokenizer, "main"), tokenizer, files);
  } else if (model != nullptr) {
    add_tokenizer_files(*model, name, files);
  } else {
    throw InputError("{} has only weights, so set model.pretrained_model_name or tokenizer_name",
                     config.load_path);
  }
  if (model == nullptr) Tokenizer::name_class(files, tokenizer);
  Tokenizer::make_portable(files, tokenizer.empty() ? name : tokenizer, config.model.lora.enabled);
  if (!config.special_tokens.empty()) Tokenizer::set_special_tokens(files, config.special_tokens);
  return files;
}

/// All blocks, unless the config leaves the later ones out or has replaced a part of each.
std::vector<std::string> whole_modules(const OpenedModel& opened) {
  const Architecture& a = opened.architecture;
  if (a.has_new_mlps) return {};
  const auto is_overridden = [&](const char* key) { return opened.description.is_overridden(key); };
  if (std::ranges::none_of(std::array{"num_hidden_layers", "n_layer", "n_layers"}, is_overridden))
    return {a.names.layers};
  std::vector<std::string> blocks;
  blocks.reserve(a.layers);
  for (std::int64_t layer = 0; layer < a.layers; ++layer)
    blocks.push_back(fmt::format("{}{}.", a.names.layers, layer));
  return blocks;
}

}  // namespace

Config with_load_path(Config config) {
  if (config.load_path.empty()) return config;
  if (!is_bert_variant(name_of(config.model.name))) config.model.pretrained_model_name = config.load_path;
  config.model.use_pretrained = true;
  return config;
}

const std::string& model_origin(const Config& config) {
  return config.load_path.empty() ? config.model.pretrained_model_name : config.load_path;
}

ModelSource open_model_source(const Config& config, const ResumePoint& start,
                              std::unique_ptr<Repository> repository) {
  ModelSource source;
  if (start.kind != ResumePoint::Kind::fresh) {
    inherit_privacy(start.folder);
    for (const auto& [name, component] : start.state.components) {
      if (!is_tensor_file(name)) source.files[name] = read_file(start.folder / name);
    }
    Tokenizer::make_portable(source.files, start.folder.string(), config.model.lora.enabled);
    return source;
  }
  const bool bare = has_bare_weights(config);
  const std::string& name = bare ? config.model.pretrained_model_name : model_origin(config);
  source.repository = std::move(repository);
  if (!source.repository && !name.empty()) source.repository = open_repository(name, config.model.revision);
  source.files = read_small_files(config, source.repository.get(), name);
  if (!model_origin(config).empty()) {
    for (const char* file : {"", file_names::weights, file_names::weights_index, file_names::adapter_weights})
      inherit_privacy(fs::path(model_origin(config)) / file);
  }
  if (bare) {
    source.repository = fs::is_directory(config.load_path) ? open_folder(config.load_path)
                                                           : open_weights_file(config.load_path);
  }
  return source;
}

void fetch_first_weights(const Config& config, const ModelSource& source, const OpenedModel& opened) {
  if (source.repository && !opened.has_fresh_weights)
    fetch_pretrained(*source.repository, model_origin(config));
}

MatrixForm described_form(const OpenedModel& opened) {
  const std::string type = opened.description.stored_dtype();
  return {type == "bfloat16"  ? at::kBFloat16
          : type == "float16" ? at::kHalf
                              : at::kFloat,
          opened.description.is_stored_in_nf4()};
}

void choose_first_forms(const Config& config, const ModelSource& source, const OpenedModel& opened,
                        std::span<const Parameter> parameters, const FormOptions& use) {
  if (!source.repository || opened.has_fresh_weights) return;
  choose_forms(*source.repository, parameters,
               {.origin = model_origin(config),
                .prefix = opened.architecture.names.prefix,
                .quantizes = config.model.quantization == Quantization::nf4},
               use);
}

void load_first_weights(const Config& config, const ModelSource& source, const OpenedModel& opened,
                        std::span<const Parameter> parameters, const FirstWeights& options) {
  if (source.repository && !opened.has_fresh_weights) {
    return load_pretrained(*source.repository, parameters,
                           {.origin = model_origin(config),
                            .prefix = opened.architecture.names.prefix,
                            .keep_outputs = options.keep_outputs,
                            .vocabulary_rows = opened.stored_vocab_size,
                            .seed = config.seed,
                            .output_order = options.output_order,
                            .whole_modules = whole_modules(opened),
                            .needs_all = options.needs_all,
                            .quantizes = config.model.quantization == Quantization::nf4});
  }
  log::info("All weights start fresh");
  for (const Parameter& parameter : parameters) {
    parameter.fill([&] {
      for (const NamedTensor& part : split_by_name(parameter, parameter.value))
        initialise(part, parameter.init, config.seed);
    });
  }
}

}  // namespace lockstep
