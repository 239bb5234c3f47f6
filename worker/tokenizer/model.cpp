#include "worker/tokenizer/model.hpp"

#include <charconv>
#include <cmath>
#include <cstdint>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "worker/tokenizer/bpe.hpp"
#include "worker/tokenizer/unigram.hpp"
#include "worker/tokenizer/wordpiece.hpp"

namespace lockstep::tokenization {
namespace {

/// Old files have no `type`; their keys tell it.
ModelKind read_kind(const JsonNode& node) {
  const JsonNode type = node["type"];
  if (type.is_missing()) {
    if (!node["merges"].is_missing()) return ModelKind::bpe;
    if (!node["max_input_chars_per_word"].is_missing()) return ModelKind::wordpiece;
    if (!node["vocab"].is_object()) return ModelKind::unigram;
    node.fail("is a WordLevel model, which is not supported (supported: BPE, Unigram, WordPiece)");
  }
  if (type.string() == "BPE") return ModelKind::bpe;
  if (type.string() == "Unigram") return ModelKind::unigram;
  if (type.string() == "WordPiece") return ModelKind::wordpiece;
  type.refuse("BPE, Unigram, WordPiece");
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

/// The value of a list, which must be there.
const nlohmann::json& list_of(const JsonNode& node) {
  if (!node.is_list()) node.fail(node.is_null() ? "is missing" : "must be a list");
  return node.value();
}

bool is_token_and_value(const nlohmann::json& item) {
  return item.is_array() && item.size() == 2 && item[0].is_string();
}

std::vector<Merge> read_merges(const JsonNode& node) {
  std::vector<Merge> merges;
  merges.reserve(list_of(node).size());
  for (const nlohmann::json& item : node.value()) {
    std::optional<Merge> merge;
    if (item.is_string()) merge = parse_merge(item.get_ref<const std::string&>());
    if (is_token_and_value(item) && item[1].is_string())
      merge.emplace(item[0].get<std::string>(), item[1].get<std::string>());
    if (!merge) node.item(merges.size()).fail("must be two tokens");
    merges.push_back(std::move(*merge));
  }
  return merges;
}

/// `tokenizers` reads a score as its digits over a power of ten, which rounds twice. The last bit decides
/// between two cuts into the same tokens, as of "www", so this makes the same error.
double as_tokenizers_reads(double score) {
  std::array<char, 24> text{};
  const auto [end, error] =
      std::to_chars(text.data(), text.data() + text.size(), std::abs(score), std::chars_format::fixed);
  if (error != std::errc() || std::abs(score) > 1e15) return score;
  std::uint64_t digits = 0;
  double divisor = 1;
  bool in_fraction = false;
  for (const char character : std::string_view(text.data(), end)) {
    if (in_fraction) divisor *= 10;
    in_fraction = in_fraction || character == '.';
    if (character != '.') digits = digits * 10 + (character - '0');
  }
  return std::copysign(static_cast<double>(digits) / divisor, score);
}

void read_unigram(const JsonNode& node, ModelSpec& spec) {
  node.allow_only({"type", "vocab", "unk_id", "byte_fallback"});
  const JsonNode tokens = node["vocab"];
  spec.vocabulary.reserve(list_of(tokens).size());
  for (const nlohmann::json& item : tokens.value()) {
    if (!is_token_and_value(item) || !item[1].is_number())
      tokens.item(spec.scores.size()).fail("must be a token and its score");
    spec.vocabulary.append(item[0].get<std::string>());
    spec.scores.push_back(as_tokenizers_reads(item[1].get<double>()));
  }
  spec.options.byte_fallback = node["byte_fallback"].boolean_or(false);
  const JsonNode unknown = node["unk_id"];
  if (unknown.is_null()) return;
  if (unknown.index() >= std::ssize(spec.scores))
    unknown.fail(fmt::format("is {}, but the vocabulary has {} tokens", unknown.index(), spec.scores.size()));
  spec.options.unknown_index = unknown.index();
}

}  // namespace

ModelSpec read_model(const JsonNode& node, std::string source) {
  if (node.is_null()) node.fail("is missing");
  ModelSpec spec;
  spec.kind = read_kind(node);
  spec.source = std::move(source);
  if (spec.kind == ModelKind::unigram) {
    read_unigram(node, spec);
    return spec;
  }
  spec.options = spec.kind == ModelKind::bpe ? read_bpe_options(node) : read_wordpiece_options(node);
  spec.vocabulary = read_vocabulary(node["vocab"]);
  if (spec.kind == ModelKind::bpe) spec.merges = read_merges(node["merges"]);
  return spec;
}

Vocabulary read_vocabulary(const JsonNode& node) {
  Vocabulary vocabulary;
  if (node.is_null()) return vocabulary;
  if (!node.is_object()) node.fail("must be an object");
  vocabulary.reserve(node.value().size());
  for (const auto& [token, id] : node.value().get_ref<const nlohmann::json::object_t&>()) {
    const bool fits = id.is_number_unsigned() && std::in_range<TokenId>(id.get<std::uint64_t>());
    vocabulary.add(token, fits ? id.get<TokenId>() : node[token].index());
  }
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

ByteIds find_byte_ids(const Vocabulary& vocabulary) {
  ByteIds ids;
  for (std::size_t byte = 0; byte < ids.size(); ++byte)
    ids[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte));
  return ids;
}

std::optional<char> byte_of(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  std::uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::unique_ptr<const Model> make_model(ModelSpec spec) {
  if (spec.vocabulary.size() == 0) throw InputError("{}: the vocabulary is empty", spec.source);
  if (spec.kind == ModelKind::bpe) return std::make_unique<Bpe>(std::move(spec));
  if (spec.kind == ModelKind::unigram) return std::make_unique<Unigram>(std::move(spec));
  return std::make_unique<WordPiece>(std::move(spec));
}

}  // namespace lockstep::tokenization
