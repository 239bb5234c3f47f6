#include "worker/tokenizer/pipeline.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "worker/tokenizer/bpe.hpp"
#include "worker/tokenizer/legacy_files.hpp"

namespace lockstep::tokenization {
namespace {

/// Each id up to the largest takes a row of the embedding table.
constexpr std::int64_t most_tokens = 10'000'000;

constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+)"
    R"(|\s+(?!\S)|\s+)";

/// Replaces what the tokenizer's class does not take from tokenizer.json, but for the post-processor.
void apply_class(Pipeline& pipeline, ModelOptions& model) {
  const TokenizerConfig& config = pipeline.config;
  if (config.tokenizer_class == TokenizerClass::generic) return;
  model = {};
  pipeline.normalize = read_normalizer({});
  pipeline.decode = byte_level_decoder();
  if (config.tokenizer_class == TokenizerClass::bert) {
    pipeline.normalize = bert_normalizer(config.bert_normalizer);
    pipeline.pre_tokenizer = splitting_by(split_like_bert);
    pipeline.decode = wordpiece_decoder(model.continuation_prefix, true);
    const auto unknown = config.special_tokens.find("unk_token");
    model.unknown_token = unknown == config.special_tokens.end() ? "[UNK]" : unknown->second;
  } else if (config.tokenizer_class == TokenizerClass::llama) {
    const PrependScheme prepend = config.legacy ? PrependScheme::always : PrependScheme::first;
    pipeline.pre_tokenizer = metaspace_pre_tokenizer(
        {.prepend = config.add_prefix_space ? prepend : PrependScheme::never, .split_words = false});
    pipeline.decode = llama_decoder(config.add_prefix_space);
    model.byte_fallback = true;
  } else if (config.tokenizer_class == TokenizerClass::qwen2) {
    pipeline.normalize = normal_form(NormalForm::nfc);
    pipeline.pre_tokenizer = splitting_by(split_at(regex_pattern(qwen2_words), Delimiter::isolated));
    pipeline.pre_tokenizer.then(
        byte_level_pre_tokenizer({.add_prefix_space = config.add_prefix_space, .split_words = false}));
  } else {
    pipeline.pre_tokenizer = byte_level_pre_tokenizer({.add_prefix_space = config.add_prefix_space});
  }
}

/// Nothing if the class keeps the post-processor of tokenizer.json.
std::optional<PostProcessor> class_post_processor(const SourceFiles& source, const Pipeline& pipeline) {
  const TokenizerConfig& config = pipeline.config;
  const auto id = [&](const std::string& role) { return pipeline.special_id(role); };
  if (config.tokenizer_class != TokenizerClass::bert && config.tokenizer_class != TokenizerClass::roberta) {
    if (source.has("tokenizer.json")) return std::nullopt;
    return plain_post_processor(config.add_bos_token ? id("bos_token") : std::nullopt,
                                config.add_eos_token ? id("eos_token") : std::nullopt);
  }
  const auto cls = id("cls_token");
  const auto sep = id("sep_token");
  if (!cls || !sep) {
    throw InputError("{}: the tokenizer's class needs a {}, which its files set to nothing", source.origin,
                     cls ? "sep_token" : "cls_token");
  }
  return config.tokenizer_class == TokenizerClass::bert ? bert_post_processor(*cls, *sep)
                                                        : roberta_post_processor(*cls, *sep);
}

/// BERT's class lowers the case unless told otherwise, which quietly spoils a cased vocabulary.
void warn_of_changed_case(const SourceFiles& source, const JsonNode& description,
                          const TokenizerConfig& config) {
  const bool lowercase = config.bert_normalizer.lowercase;
  if (config.tokenizer_class != TokenizerClass::bert) return;
  if (description["normalizer"]["lowercase"].boolean_or(lowercase) == lowercase) return;
  log::warning(
      "{} has lowercase: {}, but as in transformers, do_lower_case in tokenizer_config.json decides (true if "
      "absent), and it is {}",
      source.label("tokenizer.json"), !lowercase, lowercase);
}

std::optional<TokenId> find_pad_id(const Pipeline& pipeline, const Vocabulary& vocabulary) {
  if (const auto id = pipeline.special_id("pad_token")) return id;
  for (const char* usual : {"[PAD]", "<pad>"}) {
    if (const auto id = pipeline.added_tokens.ids.find(usual)) return id;
    if (const auto id = vocabulary.find(usual)) return id;
  }
  return std::nullopt;
}

/// A tokenizer.json alone gives no token a role, so its special tokens take those of their usual spellings.
void guess_roles(TokenizerConfig& config) {
  const std::map<std::string, std::string> usual = {
      {"[CLS]", "cls_token"},         {"[SEP]", "sep_token"},
      {"[MASK]", "mask_token"},       {"<mask>", "mask_token"},
      {"<s>", "bos_token"},           {"</s>", "eos_token"},
      {"<|endoftext|>", "eos_token"}, {"<|end_of_text|>", "eos_token"}};
  for (const AddedToken& token : config.added_tokens) {
    if (!token.special) continue;
    config.extra_tokens.push_back(token.content);
    if (usual.contains(token.content)) config.special_tokens.emplace(usual.at(token.content), token.content);
  }
}

std::vector<TokenId> list_special_ids(const Pipeline& pipeline) {
  std::set<TokenId> ids;
  const auto add = [&](const std::string& content) {
    if (const auto id = pipeline.added_tokens.ids.find(content)) ids.insert(*id);
  };
  for (const auto& [role, content] : pipeline.config.special_tokens) add(content);
  for (const std::string& content : pipeline.config.extra_tokens) add(content);
  return {ids.begin(), ids.end()};
}

/// Cuts before each run of SentencePiece's signs.
void split_before_signs(std::string_view text, const WordSink& emit) {
  while (!text.empty()) {
    std::size_t letters = 0;
    while (text.substr(letters).starts_with(metaspace)) letters += metaspace.size();
    const std::string_view word = text.substr(0, text.find(metaspace, letters));
    if (!emit(word)) return;
    text.remove_prefix(word.size());
  }
}

std::int64_t id_limit(const Pipeline& pipeline, const Vocabulary& vocabulary) {
  std::int64_t limit = std::max(vocabulary.id_limit(), pipeline.added_tokens.ids.id_limit());
  for (const Template* slots : {&pipeline.post_processor.single, &pipeline.post_processor.pair}) {
    for (const Slot& slot : *slots) limit = std::max(limit, std::int64_t{slot.id} + 1);
  }
  return limit;
}

}  // namespace

std::optional<TokenId> Pipeline::special_id(const std::string& role) const {
  const auto token = config.special_tokens.find(role);
  return token == config.special_tokens.end() ? std::nullopt : added_tokens.ids.find(token->second);
}

Pipeline read_pipeline(const SourceFiles& source) {
  const JsonNode description = source.json("tokenizer.json");
  ModelSpec model = description.is_missing()
                        ? read_legacy_model(source)
                        : read_model(description["model"], source.label("tokenizer.json"));
  // Also read where the class replaces them, so that an unknown component is never passed over in silence.
  Pipeline pipeline;
  pipeline.normalize = read_normalizer(description["normalizer"]);
  limit_growth(description["normalizer"], "normalizers");
  pipeline.pre_tokenizer = read_pre_tokenizer(description["pre_tokenizer"]);
  pipeline.post_processor = read_post_processor(description["post_processor"]);
  pipeline.decode = read_decoder(description["decoder"]);

  TokenizerConfig& config = pipeline.config;
  config = read_tokenizer_config(source, description, model);
  if (config.special_tokens.empty()) guess_roles(config);
  warn_of_changed_case(source, description, config);
  apply_class(pipeline, model.options);
  if (!pipeline.pre_tokenizer.byte_level && never_merges_before(model, metaspace)) {
    pipeline.pre_tokenizer.then(splitting_by(split_before_signs));
  }
  pipeline.added_tokens = number_added_tokens(config.added_tokens, model.vocabulary, pipeline.normalize);
  if (auto replaced = class_post_processor(source, pipeline)) {
    pipeline.post_processor = std::move(*replaced);
  }
  pipeline.special_ids = list_special_ids(pipeline);
  pipeline.pad_id = find_pad_id(pipeline, model.vocabulary);
  pipeline.vocab_size = id_limit(pipeline, model.vocabulary);
  if (pipeline.vocab_size > most_tokens) {
    throw InputError("{}: the tokenizer has the id {}, but ids must be below {}", source.origin,
                     pipeline.vocab_size - 1, most_tokens);
  }
  pipeline.model = make_model(std::move(model));
  return pipeline;
}

}  // namespace lockstep::tokenization
