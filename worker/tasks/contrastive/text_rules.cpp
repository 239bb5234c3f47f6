#include "worker/tasks/contrastive/text_rules.hpp"

#include "common/errors.hpp"
#include "common/random.hpp"
#include "worker/data/row_schema.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep {

TextRules::TextRules(const Tokenizer& tokenizer, const EmbeddingModules& modules, std::string prompt)
    : tokenizer_(&tokenizer),
      prompt_(std::move(prompt)),
      lowercases_(modules.lowercases),
      room_(modules.max_length.value() - tokenizer.special_token_count(/*pair=*/false)) {
  require_room_beside(tokenizer.special_token_count(/*pair=*/false), *modules.max_length);
  if (prompt_.empty()) return;
  prompt_ids_ = tokens_of(prompt_);
  if (std::ssize(prompt_ids_) >= room_) {
    throw InputError("max_seq_len is {}, which leaves no room beside the prompt '{}'", *modules.max_length,
                     excerpt(prompt_));
  }
  const std::vector<std::int32_t> alone = tokenizer.wrap(prompt_ids_).ids;
  if (!modules.pools_prompt && !alone.empty())
    skipped_ =
        std::ssize(alone) - (std::ranges::binary_search(tokenizer.special_ids(), alone.back()) ? 1 : 0);
}

std::string TextRules::description() const {
  return fmt::format("{} {} {}:{}", room_, lowercases_, prompt_.size(), prompt_);
}

std::vector<std::int32_t> TextRules::tokens_of(const std::string& text) const {
  return tokenizer_->encode_plain(lowercases_ ? to_utf8(tokenization::to_lower_case(to_utf32(text))) : text);
}

Encoding TextRules::encode(std::string_view text) const {
  std::vector<std::int32_t> ids = tokens_of(prompt_ + std::string(text));
  const std::int64_t excess = std::max<std::int64_t>(0, std::ssize(ids) - room_);
  const auto first = tokenizer_->truncates_left() ? ids.begin() : ids.end() - excess;
  ids.erase(first, first + excess);
  return {std::move(ids), {}, excess > 0};
}

// A prompt's last space may have become part of the text's first token.
std::uint64_t TextRules::identity(std::span<const std::int32_t> ids) const {
  std::uint64_t identity = 0;
  for (auto id = std::ranges::mismatch(ids, prompt_ids_).in1; id != ids.end(); ++id)
    identity = derive_key(identity, *id);
  return identity;
}

}  // namespace lockstep
