#include "worker/tokenizer/stages.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "worker/tokenizer/pre_tokenizer.hpp"

namespace lockstep::tokenization {
namespace {

using nlohmann::json;

constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+)"
    R"(|\s+(?!\S)|\s+)";

json byte_level(bool add_prefix_space, bool use_regex) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", add_prefix_space},
          {"trim_offsets", true},
          {"use_regex", use_regex}};
}

void apply_bert_options(const JsonNode& options, json& normalizer) {
  const auto apply = [&](const char* option, const char* key) {
    if (!options[option].is_null()) normalizer[key] = options[option].boolean_or(true);
  };
  apply("do_lower_case", "lowercase");
  apply("tokenize_chinese_chars", "handle_chinese_chars");
  if (!options["strip_accents"].is_missing()) normalizer["strip_accents"] = nullptr;
  apply("strip_accents", "strip_accents");
}

/// Whether SentencePiece's sign comes before the first word.
bool prepends_sign(const JsonNode& description) {
  const JsonNode splitter = description["pre_tokenizer"];
  if (splitter["type"].string_or("") == "Metaspace")
    return read_metaspace_options(splitter).prepend != PrependScheme::never;
  return has_step(description["normalizer"].value(), "Prepend");
}

void apply_llama_options(const JsonNode& options, const JsonNode& description, json& stages) {
  const bool is_sentencepiece = description["model"]["byte_fallback"].boolean_or(false) &&
                                description["pre_tokenizer"]["type"].string_or("Metaspace") == "Metaspace";
  if (!is_sentencepiece) return;
  const bool prepends = prepends_sign(description);
  if (options["add_prefix_space"].boolean_or(prepends) == prepends) return;
  const char* scheme = options["legacy"].boolean_or(true) ? "always" : "first";
  stages["normalizer"] = nullptr;
  stages["pre_tokenizer"] = {{"type", "Metaspace"},
                             {"replacement", metaspace},
                             {"prepend_scheme", prepends ? "never" : scheme},
                             {"split", false}};
  json steps = {{{"type", "Replace"}, {"pattern", {{"String", metaspace}}}, {"content", " "}},
                {{"type", "ByteFallback"}},
                {{"type", "Fuse"}}};
  if (!prepends) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  stages["decoder"] = {{"type", "Sequence"}, {"decoders", steps}};
}

json file_stages(const JsonNode& description, const JsonNode& options, TokenizerClass named) {
  json stages;
  for (const char* key : {"normalizer", "pre_tokenizer", "decoder"}) stages[key] = description[key].value();
  const auto is = [&](const char* key, const char* type) {
    return description[key]["type"].string_or("") == type;
  };
  if (is_wordpiece(named) && is("normalizer", "BertNormalizer")) {
    apply_bert_options(options, stages["normalizer"]);
  } else if (named == TokenizerClass::llama) {
    apply_llama_options(options, description, stages);
  } else if ((named == TokenizerClass::gpt2 || named == TokenizerClass::roberta) &&
             is("pre_tokenizer", "ByteLevel") && !options["add_prefix_space"].is_null()) {
    stages["pre_tokenizer"]["add_prefix_space"] = options["add_prefix_space"].boolean_or(false);
  }
  return stages;
}

}  // namespace

json class_stages(TokenizerClass tokenizer_class, const JsonNode& options) {
  json stages;
  if (is_wordpiece(tokenizer_class)) {
    stages["normalizer"] = {{"type", "BertNormalizer"},
                            {"clean_text", true},
                            {"handle_chinese_chars", true},
                            {"strip_accents", nullptr},
                            {"lowercase", true}};
    apply_bert_options(options, stages["normalizer"]);
    stages["pre_tokenizer"]["type"] = "BertPreTokenizer";
    stages["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
    return stages;
  }
  const bool add_prefix_space = options["add_prefix_space"].boolean_or(false);
  stages["decoder"] = byte_level(true, true);
  if (tokenizer_class == TokenizerClass::qwen2) {
    const json words = {{"type", "Split"},
                        {"pattern", {{"Regex", qwen2_words}}},
                        {"behavior", "Isolated"},
                        {"invert", false}};
    stages["normalizer"]["type"] = "NFC";
    stages["pre_tokenizer"] = {{"type", "Sequence"},
                               {"pretokenizers", json::array({words, byte_level(add_prefix_space, false)})}};
  } else {
    stages["normalizer"] = nullptr;
    stages["pre_tokenizer"] = byte_level(add_prefix_space, true);
  }
  return stages;
}

JsonNode read_stages(const SourceFiles& source, const JsonNode& description, const TokenizerConfig& config) {
  const JsonNode options = source.json("tokenizer_config.json");
  const json stages =
      description.is_missing()
          ? class_stages(config.tokenizer_class, options)
          : file_stages(description, options, config.named_class.value_or(config.tokenizer_class));
  return JsonNode::parse(stages.dump(), source.label("tokenizer.json"));
}

bool has_step(const json& stage, std::string_view type) {
  if (stage.is_object() && stage.contains("type") && stage["type"] != "Sequence")
    return stage["type"] == json(type);
  return stage.is_structured() &&
         std::any_of(stage.begin(), stage.end(), [&](const json& part) { return has_step(part, type); });
}

}  // namespace lockstep::tokenization
