#include "worker/tokenizer/agreement.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "worker/tokenizer/stages.hpp"

namespace lockstep::tokenization {
namespace {

using nlohmann::json;

/// Whether a stage has the settings of `built`. Those that older files leave out are true or null.
bool matches(const json& stage, const json& built) {
  if (built.is_array())
    return stage.is_array() && std::equal(stage.begin(), stage.end(), built.begin(), built.end(), matches);
  if (!built.is_object() || !stage.is_object()) return stage == built;
  for (const auto& [key, value] : built.items()) {
    if (key == "trim_offsets") continue;
    if (stage.contains(key) ? !matches(stage[key], value) : !value.is_null() && value != true) return false;
  }
  return true;
}

bool stages_agree(const JsonNode& options, const Pipeline& pipeline) {
  json built = class_stages(pipeline.config.tokenizer_class, options);
  if (built["decoder"]["type"] == "ByteLevel")
    built["decoder"] = {{"type", "ByteLevel"}};  // its settings are idle
  return matches(pipeline.stages.value(), built);
}

const AddedToken* token_of(const Pipeline& pipeline, const std::string& role) {
  const auto id = pipeline.special_id(role);
  return id ? &pipeline.added_tokens.by_id.at(*id) : nullptr;
}

/// Version 5 builds the model anew from the vocabulary and the merges.
bool model_agrees(const Pipeline& pipeline) {
  const ModelOptions& model = pipeline.model_options;
  if (pipeline.config.tokenizer_class != TokenizerClass::bert)
    return !model.unknown_token && !model.byte_fallback && !model.ignore_merges;
  const ModelOptions usual;
  const AddedToken* unknown = token_of(pipeline, "unk_token");
  return unknown != nullptr && model.unknown_token == unknown->content &&
         model.continuation_prefix == usual.continuation_prefix &&
         model.max_word_length == usual.max_word_length;
}

bool special_tokens_agree(const SourceFiles& source, const Pipeline& pipeline) {
  const TokenizerClass tokenizer_class = pipeline.config.tokenizer_class;
  if (tokenizer_class == TokenizerClass::bert || tokenizer_class == TokenizerClass::roberta) {
    const auto cls = pipeline.special_id("cls_token");
    const auto sep = pipeline.special_id("sep_token");
    if (!cls || !sep) return false;
    if (tokenizer_class == TokenizerClass::bert)
      return pipeline.post_processor == bert_post_processor(*cls, *sep);
    // In version 4, RoBERTa's mask takes the blank before it, unless the files name and describe that token.
    const AddedToken* mask = token_of(pipeline, "mask_token");
    const bool is_described =
        source.has("tokenizer.json") && !source.json("tokenizer_config.json")["mask_token"].is_null();
    return pipeline.post_processor == roberta_post_processor(*cls, *sep) &&
           (mask == nullptr || mask->lstrip || is_described);
  }
  // From vocab.json, the versions build different post-processors.
  if (!source.has("tokenizer.json") && pipeline.post_processor != plain_post_processor()) return false;
  // Qwen2's class drops the options of special tokens.
  return tokenizer_class != TokenizerClass::qwen2 ||
         std::ranges::none_of(pipeline.special_ids, [&](TokenId id) {
           const AddedToken& token = pipeline.added_tokens.by_id.at(id);
           return token.single_word || token.lstrip || token.rstrip || token.normalized;
         });
}

/// Version 4 passes over a token under a key such as "image_token", unless it is listed too.
bool has_unlisted_token(const JsonNode& options) {
  const json listed = options["additional_special_tokens"].value();
  return std::ranges::any_of(options.members(), [&](const auto& member) {
    const auto& [key, token] = member;
    return key.ends_with("_token") && token.is_string() && std::ranges::find(roles, key) == roles.end() &&
           std::find(listed.begin(), listed.end(), token.value()) == listed.end();
  });
}

std::string model_type_of(const SourceFiles& source) {
  return source.json("config.json")["model_type"].string_or("");
}

bool needs_segments(const SourceFiles& source, const Pipeline& pipeline) {
  const std::string type = model_type_of(source);
  for (const char* without : {"distilbert", "gemma3", "gemma3_text", "gpt2", "llama", "mistral", "modernbert",
                              "mpnet", "phi3", "qwen2", "qwen3", "smollm3"}) {
    if (type.ends_with(without)) return false;
  }
  return source.json("config.json")["type_vocab_size"].value() != 1 &&
         std::ranges::any_of(pipeline.post_processor.pair,
                             [](const Slot& slot) { return slot.segment != 0; });
}

}  // namespace

bool class_agrees(const SourceFiles& source, const Pipeline& pipeline) {
  const TokenizerConfig& config = pipeline.config;
  const JsonNode options = source.json("tokenizer_config.json");
  // Version 4 cannot read these two, which version 5 writes.
  if (options["tokenizer_class"].string_or("") == "TokenizersBackend" ||
      options["extra_special_tokens"].is_list())
    return false;
  if (config.named_class != config.tokenizer_class || config.has_guessed_roles || has_unlisted_token(options))
    return false;
  const bool add_prefix_space = options["add_prefix_space"].boolean_or(false);
  if (config.tokenizer_class == TokenizerClass::generic) {
    // Version 4 applies this option to any class, even when it is absent.
    const JsonNode splitter = pipeline.stages["pre_tokenizer"];
    return splitter["type"].string_or("") != "ByteLevel" ||
           splitter["add_prefix_space"].boolean_or(true) == add_prefix_space;
  }
  // Version 5 replaces the stages of these, and version 4 their post-processor or the options of their mask.
  for (const auto rebuilt :
       {TokenizerClass::gemma, TokenizerClass::llama, TokenizerClass::mpnet, TokenizerClass::xlm_roberta}) {
    if (config.tokenizer_class == rebuilt) return false;
  }
  if (config.tokenizer_class == TokenizerClass::qwen2 && add_prefix_space) return false;
  // Version 5 takes no other class beside these.
  const std::string type = model_type_of(source);
  if (imposes_generic_class(type) || (type == "qwen2" && config.tokenizer_class != TokenizerClass::qwen2))
    return false;
  return stages_agree(options, pipeline) && model_agrees(pipeline) && special_tokens_agree(source, pipeline);
}

std::vector<std::string> input_names(const SourceFiles& source, const Pipeline& pipeline) {
  if (needs_segments(source, pipeline)) return {"input_ids", "token_type_ids", "attention_mask"};
  return {"input_ids", "attention_mask"};
}

bool input_names_agree(const SourceFiles& source, const Pipeline& pipeline) {
  const JsonNode options = source.json("tokenizer_config.json");
  const bool needed = needs_segments(source, pipeline);
  if (!options["model_input_names"].is_null()) {
    const auto is_segments = [](const JsonNode& name) { return name.string() == "token_type_ids"; };
    return std::ranges::any_of(options["model_input_names"].items(), is_segments) == needed;
  }
  const TokenizerClass tokenizer_class = pipeline.config.tokenizer_class;
  if (tokenizer_class == TokenizerClass::generic) return false;  // version 4 gives them, and 5 does not
  if (tokenizer_class != TokenizerClass::bert) return !needed;
  // Without a name, version 5 takes BERT's class for DistilBERT too.
  return options["tokenizer_class"].string_or("").starts_with("DistilBert") != needed;
}

}  // namespace lockstep::tokenization
