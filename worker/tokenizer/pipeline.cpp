#include "worker/tokenizer/pipeline.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "common/errors.hpp"
#include "worker/tokenizer/bpe.hpp"
#include "worker/tokenizer/legacy_files.hpp"
#include "worker/tokenizer/stages.hpp"

namespace lockstep::tokenization {
namespace {

/// Each id up to the largest takes a row of the embedding table.
constexpr std::int64_t most_tokens = 10'000'000;

/// Puts BOS and EOS around each text, or takes them away, where the options say so.
PostProcessor with_bos_and_eos(const PostProcessor& written, const JsonNode& options,
                               const Pipeline& pipeline) {
  const auto token_at = [](const Slot& slot) {
    return slot.kind == Slot::Kind::special ? std::optional(slot.id) : std::nullopt;
  };
  const auto chosen = [&](const std::string& role, std::optional<TokenId> present) -> std::optional<TokenId> {
    if (!options["add_" + role].boolean_or(present.has_value())) return std::nullopt;
    return present ? present : pipeline.special_id(role);
  };
  const auto first = token_at(written.single.front());
  const auto last = token_at(written.single.back());
  const auto bos = chosen("bos_token", first);
  const auto eos = chosen("eos_token", last);
  return bos == first && eos == last ? written : plain_post_processor(bos, eos);
}

PostProcessor choose_post_processor(const SourceFiles& source, const JsonNode& description,
                                    const Pipeline& pipeline) {
  const TokenizerConfig& config = pipeline.config;
  const JsonNode options = source.json("tokenizer_config.json");
  if (!description.is_missing()) {
    const PostProcessor written = read_post_processor(description["post_processor"]);
    // Models that name these classes were trained with the options, which `transformers` 5 ignores.
    const bool has_options =
        config.named_class == TokenizerClass::llama || config.named_class == TokenizerClass::gemma;
    return has_options ? with_bos_and_eos(written, options, pipeline) : written;
  }
  if (!is_wordpiece(config.tokenizer_class) && config.tokenizer_class != TokenizerClass::roberta)
    return with_bos_and_eos(plain_post_processor(), options, pipeline);
  const auto cls = pipeline.special_id("cls_token");
  const auto sep = pipeline.special_id("sep_token");
  if (!cls || !sep) {
    throw InputError("{}: the tokenizer's class needs a {}, which its files set to nothing", source.origin,
                     cls ? "sep_token" : "cls_token");
  }
  return config.tokenizer_class == TokenizerClass::bert ? bert_post_processor(*cls, *sep)
                                                        : roberta_post_processor(*cls, *sep);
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
      {"[PAD]", "pad_token"},         {"<pad>", "pad_token"},
      {"<s>", "bos_token"},           {"</s>", "eos_token"},
      {"<|endoftext|>", "eos_token"}, {"<|end_of_text|>", "eos_token"}};
  for (const AddedToken& token : config.added_tokens) {
    if (!token.special) continue;
    config.has_guessed_roles = true;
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
  Pipeline pipeline;
  pipeline.description = description;
  TokenizerConfig& config = pipeline.config;
  config = read_tokenizer_config(source, description, model);
  if (config.special_tokens.empty()) guess_roles(config);
  if (description.is_missing() && model.kind == ModelKind::wordpiece) {
    const auto unknown = config.special_tokens.find("unk_token");
    model.options.unknown_token = unknown == config.special_tokens.end() ? "[UNK]" : unknown->second;
  }
  pipeline.model_options = model.options;

  pipeline.stages = read_stages(source, description, config);
  pipeline.normalize = read_normalizer(pipeline.stages["normalizer"]);
  limit_growth(pipeline.stages["normalizer"], "normalizers");
  pipeline.pre_tokenizer = read_pre_tokenizer(pipeline.stages["pre_tokenizer"]);
  pipeline.decode = read_decoder(pipeline.stages["decoder"]);
  if (!pipeline.pre_tokenizer.byte_level) {
    if (const auto split = splitter_before_signs(model, metaspace))
      pipeline.pre_tokenizer.then(splitting_by(*split));
  }
  pipeline.added_tokens = number_added_tokens(config.added_tokens, model.vocabulary, pipeline.normalize);
  pipeline.post_processor = choose_post_processor(source, description, pipeline);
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
