#include <nlohmann/json.hpp>

#include "common/json_line.hpp"
#include "worker/models/description.hpp"

// What a config.json says about the task that its model was trained for: read, and written.
namespace lockstep {
namespace {

using nlohmann::json;

constexpr const char* declared_pooling = "modules.json";

std::string to_text(const json& saved) { return dump_json(saved, 2) + "\n"; }

/// Version 4 takes only three keys in Phi's rope_scaling, and the others beside it.
void spell_phi_for_version_4(json& config, const json& rope) {
  if (rope.contains("partial_rotary_factor")) config["partial_rotary_factor"] = rope["partial_rotary_factor"];
  if (!rope.contains("long_factor") || rope.contains("factor") || rope.contains("attention_factor")) return;
  config["rope_scaling"] = {
      {"type", "longrope"}, {"short_factor", rope["short_factor"]}, {"long_factor", rope["long_factor"]}};
}

void spell_gemma_for_version_4(json& config) {
  const json rope = config.value("rope_parameters", json());
  const json global = rope.is_object() ? rope.value("full_attention", json()) : json();
  if (global.contains("rope_theta")) config["rope_theta"] = global["rope_theta"];
  if (const auto local = "/sliding_attention/rope_theta"_json_pointer; rope.contains(local))
    config["rope_local_base_freq"] = rope[local];
  if (global.is_object() && global.value("rope_type", "default") != "default" &&
      !config.value("rope_scaling", json()).is_object())
    config["rope_scaling"] = global;
}

/// `transformers` 4 knows neither rope_parameters nor ModernBERT's layer_types, and would take its defaults.
void spell_for_version_4(json& config) {
  if (config.value("model_type", "") == "gemma3_text") return spell_gemma_for_version_4(config);
  const json scaling = config.value("rope_scaling", json());
  const json rope = scaling.is_object() ? scaling : config.value("rope_parameters", json());
  for (const auto& [key, place] : {std::pair{"rope_theta", "/rope_theta"},
                                   {"global_rope_theta", "/full_attention/rope_theta"},
                                   {"local_rope_theta", "/sliding_attention/rope_theta"}}) {
    if (const json::json_pointer pointer(place); rope.contains(pointer)) config[key] = rope[pointer];
  }
  if (rope.is_object() && rope.value("rope_type", rope.value("type", "default")) != "default")
    config["rope_scaling"] = rope;
  if (config.value("model_type", "") == "phi3") spell_phi_for_version_4(config, rope);
  const json types = config.value("layer_types", json());
  if (config.value("model_type", "") == "modernbert" && types.is_array() && !types.empty())
    config["global_attn_every_n_layers"] =
        std::find(types.begin() + 1, types.end(), "full_attention") - types.begin();
}

}  // namespace

bool ModelDescription::names_class(const std::string& ending) const {
  return stored("architectures").dump().find(ending) != std::string::npos;
}

std::optional<std::vector<std::string>> ModelDescription::classes(const std::string& ending) const {
  const bool has_only_labels = stored("architectures").empty() && json_->contains("id2label");
  if (!names_class(ending) && !has_only_labels) return std::nullopt;
  const json names = json_->value("id2label", json{{"0", "LABEL_0"}, {"1", "LABEL_1"}});
  std::vector<std::string> result;
  for (std::size_t id = 0; names.size() > 1 && id < names.size(); ++id) {
    const auto name = names.find(std::to_string(id));
    if (name == names.end()) refuse("id2label", "a map with a name for each id from 0");
    result.push_back(name->is_string() ? name->get<std::string>() : name->dump());
  }
  return result;
}

bool ModelDescription::is_regressor() const { return stored("problem_type") == "regression"; }

bool ModelDescription::is_multi_label() const {
  return stored("problem_type") == "multi_label_classification";
}

bool ModelDescription::is_language_model() const {
  return names_class("ForMaskedLM") || names_class("ForPreTraining") || names_class("ForCausalLM") ||
         names_class("LMHeadModel");
}

std::string ModelDescription::stored_dtype() const {
  const json type = stored("dtype").is_null() ? stored("torch_dtype") : stored("dtype");
  return type.is_string() ? type.get<std::string>() : "";
}

bool ModelDescription::is_stored_in_nf4() const {
  return stored("quantization_config.load_in_4bit") == true &&
         stored("quantization_config.bnb_4bit_quant_type") == "nf4";
}

std::optional<EmbedderOptions> ModelDescription::embedder() const {
  const json* options = locate("contrastive");
  if (options == nullptr || options->is_null()) return std::nullopt;
  const auto is_set = [&](const std::string& key) {
    const json* value = locate(key);
    if (value != nullptr && !value->is_boolean()) refuse(key, "true or false");
    return value != nullptr && value->get<bool>();
  };
  const json pooling = stored("contrastive.pooling");
  return EmbedderOptions{is_set("contrastive.projection"), is_set("contrastive.pretraining_heads"),
                         pooling != declared_pooling, pooling.is_null()};
}

json ModelDescription::saved_as(const std::string& class_name) const {
  json saved = *json_;
  for (const char* stale : {"_name_or_path", "_num_labels", "num_labels", "torch_dtype", "id2label",
                            "label2id", "problem_type", "contrastive", "quantization_config"}) {
    saved.erase(stale);
  }
  saved["architectures"] = json::array({class_name});
  saved["dtype"] = "float32";
  // Without one, `transformers` takes any large tokenizer for a faulty one of Mistral's.
  saved.emplace("transformers_version", "5.0.0");
  // llama.cpp's converter reads GPT-2's length only under this older name.
  if (saved.value("model_type", "") == "gpt2")
    saved.emplace("n_ctx", saved.value("max_position_embeddings", saved.value("n_positions", json(1024))));
  spell_for_version_4(saved);
  return saved;
}

std::string ModelDescription::classifier_json(const Architecture& architecture,
                                              const std::vector<std::string>& classes,
                                              bool multi_label) const {
  if (classes.empty())
    return labelled_json(architecture.classifier_class(), {"LABEL_0"},
                         multi_label ? "multi_label_classification" : "regression");
  return labelled_json(architecture.classifier_class(), classes,
                       multi_label ? "multi_label_classification" : "single_label_classification");
}

std::string ModelDescription::labelled_json(const std::string& class_name,
                                            const std::vector<std::string>& classes,
                                            const std::string& problem_type) const {
  json saved = saved_as(class_name);
  if (!problem_type.empty()) saved["problem_type"] = problem_type;
  for (std::size_t id = 0; id < classes.size(); ++id) {
    saved["id2label"][std::to_string(id)] = classes[id];
    saved["label2id"][classes[id]] = id;
  }
  return to_text(saved);
}

std::string ModelDescription::language_model_json(const Architecture& architecture) const {
  return to_text(saved_as(architecture.language_model_class()));
}

std::string ModelDescription::embedder_json(const Architecture& architecture,
                                            const EmbedderOptions& options) const {
  json saved = saved_as(architecture.embedder_class(options));
  saved["contrastive"] = {{"projection", options.projection},
                          {"pretraining_heads", options.pretraining_heads}};
  if (!options.has_plain_pairs)
    saved["contrastive"]["pooling"] = options.pools_at_separator ? "separator" : declared_pooling;
  return to_text(saved);
}

}  // namespace lockstep
