#include "worker/tokenizer/tokenizer.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "common/errors.hpp"
#include "worker/tokenizer/pipeline.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep {
namespace {

using tokenization::TokenId;
using tokenization::TokenIds;

constexpr std::size_t all_tokens = std::numeric_limits<std::size_t>::max();

/// The tokens of one text, with nothing put around them. Of a text with more than `wanted`, there are more
/// than `wanted`, but only that many are right.
TokenIds tokenize(const tokenization::Pipeline& pipeline, std::string_view text, std::size_t wanted) {
  std::string repaired;
  if (!tokenization::is_valid_utf8(text)) {
    repaired = tokenization::to_utf8(tokenization::to_utf32(text));
    text = repaired;
  }
  TokenIds ids;
  ids.reserve(std::min(text.size() / 3, wanted) + 8);
  auto& cache = tokenization::WordCache::of_this_thread();
  std::string spelled;
  const tokenization::WordSink encode_word = [&](std::string_view word) {
    cache.append(pipeline.cache_owner, word, ids, [&] {
      if (pipeline.pre_tokenizer.byte_level) tokenization::spell_bytes(word, spelled);
      pipeline.model->encode(pipeline.pre_tokenizer.byte_level ? spelled : word, ids);
    });
    return ids.size() <= wanted;
  };
  pipeline.added_tokens.raw.split(text, ids, [&](std::string_view raw) {
    if (ids.size() > wanted) return;
    std::string normalized(raw);
    pipeline.normalize(normalized);
    pipeline.added_tokens.normalized.split(
        normalized, ids, [&](std::string_view rest) { pipeline.pre_tokenizer.split(rest, encode_word); });
  });
  return ids;
}

}  // namespace

std::pair<std::size_t, std::size_t> fit_pair(std::size_t first_length, std::size_t second_length,
                                             std::size_t room) {
  const std::size_t shorter = std::min({first_length, second_length, room / 2});
  const std::size_t longer = std::min(std::max(first_length, second_length), room - shorter);
  return first_length <= second_length ? std::pair(shorter, longer) : std::pair(longer, shorter);
}

struct Tokenizer::Pipeline : tokenization::Pipeline {};

std::span<const std::string> Tokenizer::file_names() {
  static const std::array<std::string, 7> names = {"tokenizer.json",
                                                   "tokenizer_config.json",
                                                   "special_tokens_map.json",
                                                   "added_tokens.json",
                                                   "vocab.txt",
                                                   "vocab.json",
                                                   "merges.txt"};
  return names;
}

Tokenizer::Tokenizer(const FileSet& files, const std::string& origin)
    : pipeline_(std::make_unique<Pipeline>(Pipeline{tokenization::read_pipeline({files, origin})})) {}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Encoding Tokenizer::encode(std::string_view first, std::optional<std::string_view> second,
                           std::int64_t max_length) const {
  const std::int64_t special = special_token_count(second.has_value());
  if (max_length <= special) {
    throw InputError("a length of {} tokens leaves no room for text beside the tokenizer's {} special tokens",
                     max_length, special);
  }
  const std::size_t room = max_length - special;
  // Of two long texts, the longer gets an odd token, and only their ends tell which that is.
  const bool needs_ends = pipeline_->truncate_left || (second && room % 2 == 1);
  const std::size_t wanted = needs_ends ? all_tokens : room;
  const TokenIds first_ids = tokenize(*pipeline_, first, wanted);
  const TokenIds second_ids = second ? tokenize(*pipeline_, *second, wanted) : TokenIds();
  const auto [first_kept, second_kept] = fit_pair(first_ids.size(), second_ids.size(), room);
  const auto cut = [&](std::span<const TokenId> ids, std::size_t kept) {
    return pipeline_->truncate_left ? ids.last(kept) : ids.first(kept);
  };
  const auto& templates = pipeline_->post_processor;
  Encoding encoding = tokenization::fill_template(second ? templates.pair : templates.single,
                                                  cut(first_ids, first_kept), cut(second_ids, second_kept));
  encoding.truncated = first_kept < first_ids.size() || second_kept < second_ids.size();
  return encoding;
}

std::string Tokenizer::token(std::int32_t id) const {
  if (auto added = pipeline_->added_tokens.ids.token(id)) return std::move(*added);
  return pipeline_->model->vocabulary().token(id).value_or("");
}

std::int64_t Tokenizer::special_token_count(bool pair) const {
  const auto& templates = pipeline_->post_processor;
  return tokenization::count_special_tokens(pair ? templates.pair : templates.single);
}

std::int64_t Tokenizer::vocab_size() const { return pipeline_->vocab_size; }

std::optional<std::int32_t> Tokenizer::pad_id() const { return pipeline_->pad_id; }

}  // namespace lockstep
