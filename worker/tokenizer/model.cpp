#include "worker/tokenizer/model.hpp"

#include "common/errors.hpp"
#include "worker/tokenizer/bpe.hpp"
#include "worker/tokenizer/wordpiece.hpp"

namespace lockstep::tokenization {
namespace {

/// Old files have no `type`; their keys tell it.
ModelKind read_kind(const JsonNode& node) {
  const JsonNode type = node["type"];
  if (type.is_missing()) {
    if (!node["merges"].is_missing()) return ModelKind::bpe;
    if (!node["max_input_chars_per_word"].is_missing()) return ModelKind::wordpiece;
    node.fail(fmt::format("is a {} model, which is not supported (supported: BPE, WordPiece)",
                          node["vocab"].is_object() ? "WordLevel" : "Unigram"));
  }
  if (type.string() == "BPE") return ModelKind::bpe;
  if (type.string() == "WordPiece") return ModelKind::wordpiece;
  type.refuse("BPE, WordPiece");
}

ModelOptions read_wordpiece_options(const JsonNode& node) {
  node.allow_only({"type", "vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  ModelOptions options;
  options.unknown_token = node["unk_token"].string();
  options.continuation_prefix = node["continuing_subword_prefix"].string();
  options.max_word_length = node["max_input_chars_per_word"].index();
  return options;
}

ModelOptions read_bpe_options(const JsonNode& node) {
  node.allow_only({"type", "vocab", "merges", "dropout", "unk_token", "continuing_subword_prefix",
                   "end_of_word_suffix", "fuse_unk", "byte_fallback", "ignore_merges"});
  constexpr std::string_view unsupported = "is set, which is not supported for BPE";
  if (!node["dropout"].is_null() && node["dropout"].number() != 0) node["dropout"].fail(unsupported);
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!node[affix].string_or("").empty()) node[affix].fail(unsupported);
  }
  ModelOptions options;
  if (!node["unk_token"].is_null()) options.unknown_token = node["unk_token"].string();
  options.fuse_unknown = node["fuse_unk"].boolean_or(false);
  options.byte_fallback = node["byte_fallback"].boolean_or(false);
  options.ignore_merges = node["ignore_merges"].boolean_or(false);
  return options;
}

Merge read_merge(const JsonNode& node) {
  if (node.is_string()) {
    if (auto merge = parse_merge(node.string())) return std::move(*merge);
  } else if (const auto parts = node.items(); parts.size() == 2) {
    return {parts[0].string(), parts[1].string()};
  }
  node.fail("must be two tokens");
}

}  // namespace

ModelSpec read_model(const JsonNode& node, std::string source) {
  if (node.is_null()) node.fail("is missing");
  ModelSpec spec;
  spec.kind = read_kind(node);
  spec.source = std::move(source);
  spec.options = spec.kind == ModelKind::bpe ? read_bpe_options(node) : read_wordpiece_options(node);
  spec.vocabulary = read_vocabulary(node["vocab"]);
  if (spec.kind == ModelKind::bpe) {
    if (node["merges"].is_null()) node["merges"].fail("is missing");
    for (const JsonNode& item : node["merges"].items()) spec.merges.push_back(read_merge(item));
  }
  return spec;
}

Vocabulary read_vocabulary(const JsonNode& node) {
  Vocabulary vocabulary;
  for (auto& [token, id] : node.members()) vocabulary.add(std::move(token), id.index());
  return vocabulary;
}

std::optional<Merge> parse_merge(std::string_view text) {
  const std::size_t blank = text.find(' ');
  if (blank == std::string_view::npos || blank != text.rfind(' ')) return std::nullopt;
  return Merge(text.substr(0, blank), text.substr(blank + 1));
}

std::optional<TokenId> unknown_id(const ModelSpec& spec) {
  if (!spec.options.unknown_token) return std::nullopt;
  if (const auto id = spec.vocabulary.find(*spec.options.unknown_token)) return id;
  throw InputError("{}: the vocabulary lacks the unknown token '{}'", spec.source,
                   *spec.options.unknown_token);
}

std::unique_ptr<const Model> make_model(ModelSpec spec) {
  if (spec.vocabulary.size() == 0) throw InputError("{}: the vocabulary is empty", spec.source);
  if (spec.kind == ModelKind::bpe) return std::make_unique<Bpe>(std::move(spec));
  return std::make_unique<WordPiece>(std::move(spec));
}

}  // namespace lockstep::tokenization
