#include "worker/models/embedding_modules.hpp"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/json_nesting.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr const char* transformer_config = "sentence_bert_config.json";
constexpr std::size_t most_modules = 32;
constexpr std::int64_t widest_dense = 1 << 16;

/// In the order of TokenPooling: each mode's name, and its flag in the older form of the file.
constexpr auto pooling_names = std::to_array<std::pair<const char*, const char*>>(
    {{"cls", "pooling_mode_cls_token"},
     {"max", "pooling_mode_max_tokens"},
     {"mean", "pooling_mode_mean_tokens"},
     {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
     {"weightedmean", "pooling_mode_weightedmean_tokens"},
     {"lasttoken", "pooling_mode_lasttoken"}});

/// PyTorch's classes, in the order of DenseActivation.
constexpr auto activation_classes = std::to_array<std::string_view>(
    {"linear.Identity", "activation.Tanh", "activation.ReLU", "activation.LeakyReLU", "activation.GELU",
     "activation.SiLU", "activation.Sigmoid"});

std::string class_of(std::string_view path) { return std::string(path.substr(path.rfind('.') + 1)); }

/// One of the JSON files. A key that is null counts as absent.
class ModuleFile {
 public:
  ModuleFile(const std::string& text, std::string name) : name_(std::move(name)) {
    refuse_deep_json(text, name_);
    try {
      json_ = json::parse(text);
    } catch (const json::exception& error) {
      throw InputError("{} is not valid JSON: {}", name_, error.what());
    }
  }

  const json& whole() const { return json_; }
  json operator[](const std::string& key) const {
    if (!json_.is_object()) throw InputError("{} is not a JSON object", name_);
    return json_.value(key, json());
  }

  bool flag(const std::string& key, bool fallback) const {
    const json value = (*this)[key];
    if (!value.is_null() && !value.is_boolean()) refuse(key, "true or false");
    return value.is_null() ? fallback : value.get<bool>();
  }
  std::string text(const std::string& key, const std::string& fallback) const {
    const json value = (*this)[key];
    if (!value.is_null() && !value.is_string()) refuse(key, "a string");
    return value.is_null() ? fallback : value.get<std::string>();
  }
  std::optional<std::int64_t> size(const std::string& key) const {
    const json value = (*this)[key];
    if (value.is_null()) return std::nullopt;
    if (!value.is_number_integer() || value < 1 || value > INT64_MAX) refuse(key, "a whole number above 0");
    return value.get<std::int64_t>();
  }
  /// For a setting of which Lockstep has only one value.
  void expect(const std::string& key, const json& only) const {
    const json value = (*this)[key];
    if (!value.empty() && value != only)
      refuse(key, (only.is_null() ? "absent" : only.dump()) + " for Lockstep");
  }
  [[noreturn]] void refuse(const std::string& key, const std::string& expectation) const {
    constexpr std::size_t most_shown = 200;
    throw InputError("{}: {} is {}, but must be {}", name_, key,
                     (*this)[key].dump(-1, ' ', /*ensure_ascii=*/true).substr(0, most_shown), expectation);
  }

 private:
  std::string name_;
  json json_;
};

struct ListedModule {
  std::string type;  ///< the class alone for one of that library's own
  std::string folder;
};

std::vector<ListedModule> list_modules(const std::string& text, const std::string& origin) {
  const std::string name = fs::path(origin) / file_names::modules;
  const ModuleFile file(text, name);
  const auto is_module = [](const json& it) {
    return it.is_object() && it.value("type", json()).is_string() && it.value("path", json()).is_string();
  };
  const json& list = file.whole();
  if (!list.is_array() || list.empty() || list.size() > most_modules || !std::ranges::all_of(list, is_module))
    throw InputError("{} must be a list of 1 to {} modules, each with a type and a path", name, most_modules);
  std::vector<ListedModule> modules;
  for (const json& module : list) {
    const std::string type = module["type"];
    const std::string folder = module["path"];
    if (folder.find('/') != std::string::npos || folder.starts_with('.') ||
        (!folder.empty() && std::ranges::count(modules, folder, &ListedModule::folder) > 0))
      throw InputError("{} has the path '{}', but each module needs a subfolder of its own", name, folder);
    modules.push_back({type.starts_with("sentence_transformers.") ? class_of(type) : type, folder});
  }
  return modules;
}

void read_transformer(const ModuleFile& file, EmbeddingModules& modules) {
  modules.max_length = file.size("max_seq_length");
  modules.lowercases = file.flag("do_lower_case", false);
  file.expect("transformer_task", "feature-extraction");
  file.expect("module_output_name", "token_embeddings");
  file.expect("modality_config",
              {{"text", {{"method", "forward"}, {"method_output_name", "last_hidden_state"}}}});
  for (const char* key : {"query_length", "document_length", "query_expansion", "processing_kwargs",
                          "tokenizer_name_or_path", "config_args", "config_kwargs"})
    file.expect(key, nullptr);
  for (const char* key : {"tokenizer_args", "processor_kwargs"}) {
    json options = file[key];
    if (options.is_object()) options.erase("padding_side");  // nothing is padded
    if (options.is_object()) options.erase("trust_remote_code");
    if (!options.empty()) file.refuse(key, "absent for Lockstep");
  }
}

void read_pooling(const ModuleFile& file, EmbeddingModules& modules) {
  modules.pools_prompt = file.flag("include_prompt", true);
  const json named = file["pooling_mode"];
  // This goes through a list's items, and takes a string as one.
  for (const json& name : named) {
    const auto* found = std::ranges::find_if(pooling_names, [&](const auto& it) { return name == it.first; });
    if (found == pooling_names.end()) file.refuse("pooling_mode", "a mode such as mean, or a list of them");
    modules.pooling.push_back(static_cast<TokenPooling>(found - pooling_names.begin()));
  }
  for (std::size_t mode = 0; named.is_null() && mode < pooling_names.size(); ++mode) {
    if (file.flag(pooling_names.at(mode).second, false))
      modules.pooling.push_back(static_cast<TokenPooling>(mode));
  }
  if (modules.pooling.empty()) modules.pooling = {TokenPooling::mean};
}

void expect_sentence_embedding(const ModuleFile& file) {
  for (const char* key : {"module_input_name", "module_output_name"}) file.expect(key, "sentence_embedding");
}

DenseModule read_dense(const ModuleFile& file, const std::string& folder) {
  expect_sentence_embedding(file);
  file.expect("use_residual", false);
  const auto width = [&](const char* key) {
    const std::int64_t size = file.size(key).value_or(0);
    if (size < 1 || size > widest_dense) file.refuse(key, fmt::format("from 1 to {}", widest_dense));
    return size;
  };
  const std::string activation = file.text("activation_function", "torch.nn.Tanh");
  const auto* found = std::ranges::find(activation_classes, class_of(activation), class_of);
  if (!activation.starts_with("torch.") || found == activation_classes.end())
    file.refuse("activation_function", "PyTorch's Identity, Tanh, ReLU, LeakyReLU, GELU, SiLU or Sigmoid");
  return {folder, width("in_features"), width("out_features"), file.flag("bias", true),
          static_cast<DenseActivation>(found - activation_classes.begin())};
}

void read_model_config(const ModuleFile& file, EmbeddingModules& modules) {
  file.expect("model_type", "SentenceTransformer");
  const json prompts = file["prompts"];
  const auto is_prompt = [](const json& it) { return it.is_string() || it.is_null(); };
  if (!prompts.is_null() && !(prompts.is_object() && std::ranges::all_of(prompts, is_prompt)))
    file.refuse("prompts", "an object of strings");
  for (const auto& [name, prompt] : prompts.items())
    modules.prompts[name] = prompt.is_null() ? "" : prompt.get<std::string>();
  modules.default_prompt_name = file.text("default_prompt_name", "");
  if (!modules.default_prompt_name.empty() && !modules.prompts.contains(modules.default_prompt_name))
    file.refuse("default_prompt_name", "one of the prompts");
  modules.similarity = file.text("similarity_fn_name", "cosine");
  modules.dimensions = file.size("truncate_dim");
}

json pooling_json(const EmbeddingModules& modules, std::int64_t hidden_size) {
  json config{{"word_embedding_dimension", hidden_size}};
  if (!modules.pools_prompt) config["include_prompt"] = false;
  // The flags have one order, and no mode twice.
  const bool fits_flags =
      std::ranges::adjacent_find(modules.pooling, std::greater_equal{}) == modules.pooling.end();
  for (const auto& [name, flag] : pooling_names) {
    if (fits_flags) config[flag] = false;
  }
  for (const TokenPooling mode : modules.pooling) {
    const auto& [name, flag] = pooling_names.at(static_cast<std::size_t>(mode));
    if (fits_flags) {
      config[flag] = true;
    } else {
      config["pooling_mode"].push_back(name);
    }
  }
  return config;
}

std::string first_prompt(const EmbeddingModules& modules, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found = modules.prompts.find(name);
    if (found != modules.prompts.end() && !found->second.empty()) return found->second;
  }
  // That library writes an empty prompt for each role that was given none.
  return modules.prompts.contains(*names.begin()) ? "" : modules.default_prompt();
}

}  // namespace

std::string EmbeddingModules::default_prompt() const {
  return default_prompt_name.empty() ? "" : prompts.at(default_prompt_name);
}

std::string EmbeddingModules::query_prompt() const { return first_prompt(*this, {"query"}); }

std::string EmbeddingModules::document_prompt() const {
  return first_prompt(*this, {"document", "passage", "corpus"});
}

bool has_embedding_modules(const std::string& modules_json, const std::string& origin) {
  const std::vector<ListedModule> listed = list_modules(modules_json, origin);
  return listed.size() > 1 || listed.front().type != "Transformer";
}

EmbeddingModules read_embedding_modules(const ReadModelFile& read, const std::string& origin) {
  const auto open = [&](const std::string& name, bool is_required) {
    const std::optional<std::string> text = read(name);
    if (!text && is_required) throw InputError("{} has no {}, which its modules.json asks for", origin, name);
    return ModuleFile(text.value_or("{}"), fs::path(origin) / name);
  };
  EmbeddingModules modules;
  const std::optional<std::string> list = read(file_names::modules);
  if (!list || !has_embedding_modules(*list, origin)) return modules;

  for (std::size_t index = 0; const auto& [type, folder] : list_modules(*list, origin)) {
    const std::size_t place = index++;
    const bool fits = place == 0   ? type == "Transformer"
                      : place == 1 ? type == "Pooling"
                                   : is_one_of(type, {"Dense", "Normalize"});
    if (!fits) {
      throw InputError(
          "{} has the module {} at place {} of modules.json, but Lockstep has only Transformer, then "
          "Pooling, and then any of Dense and Normalize",
          origin, type, place);
    }
    if (folder.empty() != (place == 0)) {
      throw InputError(
          "{} has its {} module in {}, where today's sentence-transformers does not put it; load it "
          "there and save it again",
          origin, type, folder.empty() ? "the top folder" : folder);
    }
    if (type == "Transformer") read_transformer(open(transformer_config, false), modules);
    if (type == "Pooling") read_pooling(open(folder + "/config.json", true), modules);
    if (type == "Normalize") modules.normalises = true;
    if (type == "Dense") {
      modules.dense.push_back(read_dense(open(folder + "/config.json", true), folder));
      modules.dense.back().normalises_input = std::exchange(modules.normalises, false);
    }
  }
  read_model_config(open(file_names::modules_config, false), modules);
  return modules;
}

EmbeddingModules read_embedding_modules(const FileSet& files, const std::string& origin) {
  const auto read = [&](const std::string& name) {
    return files.contains(name) ? std::optional(files.at(name)) : std::nullopt;
  };
  return read_embedding_modules(read, origin);
}

FileSet write_embedding_modules(const EmbeddingModules& modules, std::int64_t hidden_size) {
  FileSet files;
  json list = json::array();
  const auto write = [&](const std::string& name, const json& content) {
    files[name] = dump_json(content, 2) + "\n";
  };
  const auto add = [&](const std::string& type, const std::optional<std::string>& folder = std::nullopt) {
    const std::size_t index = list.size();
    list.push_back({{"idx", index},
                    {"name", std::to_string(index)},
                    {"path", folder.value_or(fmt::format("{}_{}", index, type))},
                    {"type", "sentence_transformers.models." + type}});
  };
  add("Transformer", "");
  write(transformer_config,
        {{"max_seq_length", modules.max_length.value()}, {"do_lower_case", modules.lowercases}});
  add("Pooling");
  write("1_Pooling/config.json", pooling_json(modules, hidden_size));
  for (const DenseModule& dense : modules.dense) {
    if (dense.normalises_input) add("Normalize");
    add("Dense", dense.folder);
    const std::string_view activation = activation_classes.at(static_cast<std::size_t>(dense.activation));
    write(dense.folder + "/config.json",
          {{"in_features", dense.inputs},
           {"out_features", dense.outputs},
           {"bias", dense.bias},
           {"activation_function", fmt::format("torch.nn.modules.{}", activation)}});
  }
  if (modules.normalises) add("Normalize");
  write(file_names::modules, list);

  json config{{"model_type", "SentenceTransformer"},
              {"prompts", modules.prompts},
              {"default_prompt_name",
               modules.default_prompt_name.empty() ? json() : json(modules.default_prompt_name)},
              {"similarity_fn_name", modules.similarity}};
  if (modules.dimensions) config["truncate_dim"] = *modules.dimensions;
  write(file_names::modules_config, config);
  return files;
}

}  // namespace lockstep
