#include "worker/tokenizer/tokenizer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/tokenizer/pipeline.hpp"
#include "worker/tokenizer/tokenize.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep {

using tokenization::all_tokens;
using tokenization::TokenId;
using tokenization::TokenIds;

std::pair<std::size_t, std::size_t> fit_pair(std::size_t first_length, std::size_t second_length,
                                             std::size_t room) {
  const std::size_t shorter = std::min({first_length, second_length, room / 2});
  const std::size_t longer = std::min(std::max(first_length, second_length), room - shorter);
  return first_length <= second_length ? std::pair(shorter, longer) : std::pair(longer, shorter);
}

struct Tokenizer::Pipeline : tokenization::Pipeline {};

std::span<const std::string> Tokenizer::file_names() {
  static const std::array<std::string, 8> names = {"tokenizer.json",
                                                   "tokenizer_config.json",
                                                   "special_tokens_map.json",
                                                   "added_tokens.json",
                                                   "vocab.txt",
                                                   "vocab.json",
                                                   "merges.txt",
                                                   "chat_template.jinja"};
  return names;
}

Tokenizer::Tokenizer(const FileSet& files, const std::string& origin) {
  Pipeline pipeline{tokenization::read_pipeline({files, origin})};
  pipeline.description = {};
  pipeline_ = std::make_unique<Pipeline>(std::move(pipeline));
}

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
  const bool needs_ends = truncates_left() || (second && room % 2 == 1);
  const std::size_t wanted = needs_ends ? all_tokens : room;
  const TokenIds first_ids = tokenize(*pipeline_, first, wanted);
  const TokenIds second_ids = second ? tokenize(*pipeline_, *second, wanted) : TokenIds();
  const auto [first_kept, second_kept] = fit_pair(first_ids.size(), second_ids.size(), room);
  const auto cut = [&](std::span<const TokenId> ids, std::size_t kept) {
    return truncates_left() ? ids.last(kept) : ids.first(kept);
  };
  Encoding encoding =
      wrap(cut(first_ids, first_kept), second ? std::optional(cut(second_ids, second_kept)) : std::nullopt);
  encoding.truncated = first_kept < first_ids.size() || second_kept < second_ids.size();
  return encoding;
}

TokenIds Tokenizer::encode_plain(std::string_view text) const {
  return tokenize(*pipeline_, text, all_tokens);
}

TokenIds Tokenizer::encode_plain(std::string_view text, std::vector<std::size_t>& begins) const {
  return tokenize_with_offsets(*pipeline_, text, begins);
}

WordEncoding Tokenizer::encode_words(std::span<const std::string> words, std::int64_t max_length) const {
  const std::size_t room = std::max<std::int64_t>(max_length - special_token_count(/*pair=*/false), 0);
  TokenIds ids;
  std::vector<std::int32_t> word_ids;
  for (std::size_t word = 0; word < words.size() && ids.size() <= room; ++word) {
    std::ranges::copy(tokenize(*pipeline_, words[word], room), std::back_inserter(ids));
    word_ids.resize(ids.size(), static_cast<std::int32_t>(word));
  }
  const bool truncated = ids.size() > room;
  ids.resize(std::min(ids.size(), room));
  word_ids.resize(ids.size());

  WordEncoding encoding{wrap(ids), {}};
  encoding.truncated = truncated;
  for (const tokenization::Slot& slot : pipeline_->post_processor.single) {
    if (slot.kind == tokenization::Slot::Kind::special) {
      encoding.word_ids.push_back(WordEncoding::no_word);
    } else {
      std::ranges::copy(word_ids, std::back_inserter(encoding.word_ids));
    }
  }
  return encoding;
}

std::vector<TextSpan> Tokenizer::find_words(std::string_view text) const {
  const std::vector<std::size_t> cuts = find_word_begins(*pipeline_, text);
  std::vector<TextSpan> words;
  for (std::size_t end = 0; end < text.size();) {
    const std::size_t begin = end;
    if (tokenization::is_white_space(next_character(text, end))) continue;
    if (words.empty() || words.back().end != begin || std::ranges::binary_search(cuts, begin))
      words.push_back({begin});
    words.back().end = end;
  }
  return words;
}

bool Tokenizer::needs_prefix_space() const {
  using tokenization::TokenizerClass;
  const TokenizerClass tokenizer_class = pipeline_->config.tokenizer_class;
  return !pipeline_->stages["pre_tokenizer"]["add_prefix_space"].boolean_or(true) &&
         (tokenizer_class == TokenizerClass::roberta || tokenizer_class == TokenizerClass::gpt2);
}

Encoding Tokenizer::wrap(std::span<const TokenId> first,
                         std::optional<std::span<const TokenId>> second) const {
  const auto& templates = pipeline_->post_processor;
  return second ? tokenization::fill_template(templates.pair, first, *second)
                : tokenization::fill_template(templates.single, first, {});
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special) const {
  const auto& added = pipeline_->added_tokens.by_id;
  std::vector<std::string> tokens;
  for (const TokenId id : ids) {
    if (skip_special && added.contains(id) && added.at(id).special) continue;
    if (std::string spelling = token(id); !spelling.empty()) tokens.push_back(std::move(spelling));
  }
  pipeline_->decode(tokens);
  const std::string text = join(tokens, "");
  return pipeline_->config.cleans_up_spaces ? tokenization::clean_up_spaces(text) : text;
}

std::string Tokenizer::token(TokenId id) const {
  const auto added = pipeline_->added_tokens.ids.token(id);
  return std::string(added ? *added : pipeline_->model->vocabulary().token(id).value_or(""));
}

std::optional<TokenId> Tokenizer::id_of(std::string_view token) const {
  const auto added = pipeline_->added_tokens.ids.find(token);
  return added ? added : pipeline_->model->vocabulary().find(token);
}

std::int64_t Tokenizer::special_token_count(bool pair) const {
  const auto& templates = pipeline_->post_processor;
  return tokenization::count_special_tokens(pair ? templates.pair : templates.single);
}

std::int64_t Tokenizer::vocab_size() const { return pipeline_->vocab_size; }

std::optional<std::int32_t> Tokenizer::pad_id() const { return pipeline_->pad_id; }

std::optional<TokenId> Tokenizer::bos_id() const { return pipeline_->special_id("bos_token"); }

std::optional<TokenId> Tokenizer::eos_id() const {
  const auto named = pipeline_->special_id("eos_token");
  return named ? named : sep_id();
}

std::optional<TokenId> Tokenizer::mask_id() const { return pipeline_->special_id("mask_token"); }

std::optional<TokenId> Tokenizer::sep_id() const { return pipeline_->special_id("sep_token"); }

const std::map<std::string, std::string>& Tokenizer::special_tokens() const {
  return pipeline_->config.special_tokens;
}

const TokenIds& Tokenizer::special_ids() const { return pipeline_->special_ids; }

const std::string& Tokenizer::chat_template() const { return pipeline_->config.chat_template; }

bool Tokenizer::truncates_left() const { return pipeline_->config.truncate_left; }

}  // namespace lockstep
