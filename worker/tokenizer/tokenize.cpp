#include "worker/tokenizer/tokenize.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

/// A view of a part of an AlignedText.
struct Piece {
  std::string_view bytes;
  std::span<const std::size_t> origins;
  bool starts_text;

  Piece part(std::string_view inner) const {
    const std::size_t offset = inner.data() - bytes.data();
    return {inner, origins.empty() ? origins : origins.subspan(offset, inner.size()),
            starts_text && offset == 0};
  }
  AlignedText copy() const { return {std::string(bytes), {origins.begin(), origins.end()}}; }
  Piece rewritten_as(const AlignedText& text) const {
    return {text.bytes, text.origins, starts_text && !text.lost_start};
  }
};

/// Takes one text through the stages, depth first, so that it can stop early.
class Walk {
 public:
  Walk(const Pipeline& pipeline, std::size_t wanted) : pipeline_(pipeline), wanted_(wanted) {}

  void run(const Piece& text) {
    ids.reserve(std::min(text.bytes.size() / 3, wanted_) + 8);
    if (is_valid_utf8(text.bytes)) return find_added<true>(text);
    AlignedText repaired = text.copy();
    by_character([](std::string& bytes) { bytes = to_utf8(to_utf32(bytes)); })(repaired);
    find_added<true>(text.rewritten_as(repaired));
  }

  TokenIds ids;
  // If the text has origins:
  std::vector<std::size_t> begins;
  std::vector<std::size_t> word_begins;

 private:
  template <bool Raw>
  void find_added(const Piece& text) {
    const auto found = [&](TokenId id, std::size_t offset) {
      ids.push_back(id);
      if (!text.origins.empty()) word_begins.push_back(begins.emplace_back(text.origins[offset]));
    };
    const TokenMatcher& matcher = Raw ? pipeline_.added_tokens.raw : pipeline_.added_tokens.normalized;
    const auto go_on = [&](std::string_view between) {
      if (ids.size() > wanted_) return;
      const Piece piece = text.part(between);
      if constexpr (Raw) {
        AlignedText normalized = piece.copy();
        pipeline_.normalize(normalized);
        find_added<false>(piece.rewritten_as(normalized));
      } else {
        split(pipeline_.pre_tokenizer.steps, piece);
      }
    };
    if (!matcher.empty()) return matcher.split(text.bytes, found, go_on);
    if (!text.bytes.empty()) go_on(text.bytes);
  }

  void split(std::span<const PreTokenizer::Step> steps, Piece piece) {
    if (steps.empty()) return piece.origins.empty() ? encode(piece.bytes) : encode_and_locate(piece.copy());
    const PreTokenizer::Step& step = steps.front();
    AlignedText rewritten;
    if (step.rewrite && (piece.starts_text || !step.rewrites_only_start)) {
      step.rewrite(rewritten = piece.copy());
      piece = piece.rewritten_as(rewritten);
      if (piece.bytes.empty()) return;
    }
    if (steps.size() == 1 && piece.origins.empty()) {
      step.split(piece.bytes, [this](std::string_view word) {
        encode(word);
        return ids.size() <= wanted_;
      });
      return;
    }
    step.split(piece.bytes, [&](std::string_view word) {
      split(steps.subspan(1), piece.part(word));
      return ids.size() <= wanted_;
    });
  }

  [[gnu::always_inline]] void encode(std::string_view word) {
    cache_.append(pipeline_.cache_owner, word, ids, [&] {
      if (pipeline_.pre_tokenizer.byte_level) spell_bytes(word, spelled_);
      pipeline_.model->encode(pipeline_.pre_tokenizer.byte_level ? spelled_ : word, ids);
    });
  }

  void encode_and_locate(AlignedText word) {
    if (!word.origins.empty()) word_begins.push_back(word.origins.front());
    encode(word.bytes);
    const auto tokens = std::span(ids).subspan(begins.size());
    if (tokens.size() == 1) return begins.push_back(word.origins.front());
    if (pipeline_.pre_tokenizer.byte_level) spell_bytes(word);
    for (const std::size_t start : pipeline_.model->locate(word.bytes, tokens)) {
      begins.push_back(word.origins[start]);
    }
  }

  const Pipeline& pipeline_;
  std::size_t wanted_;
  WordCache& cache_ = WordCache::of_this_thread();
  std::string spelled_;
};

/// For each byte, the offset of its character.
std::vector<std::size_t> origins_of(std::string_view text) {
  std::vector<std::size_t> origins;
  origins.reserve(text.size());
  for (std::size_t end = 0; end < text.size();) {
    const std::size_t start = end;
    next_character(text, end);
    origins.resize(end, start);
  }
  return origins;
}

}  // namespace

TokenIds tokenize(const Pipeline& pipeline, std::string_view text, std::size_t wanted) {
  Walk walk(pipeline, wanted);
  walk.run({text, {}, true});
  return std::move(walk.ids);
}

TokenIds tokenize_with_offsets(const Pipeline& pipeline, std::string_view text,
                               std::vector<std::size_t>& begins) {
  Walk walk(pipeline, all_tokens);
  walk.run({text, origins_of(text), true});
  begins = std::move(walk.begins);
  // Bytes can overtake an unknown token.
  for (std::size_t i = 1; i < begins.size(); ++i) begins[i] = std::max(begins[i], begins[i - 1]);
  return std::move(walk.ids);
}

std::vector<std::size_t> find_word_begins(const Pipeline& pipeline, std::string_view text) {
  Walk walk(pipeline, all_tokens);
  walk.run({text, origins_of(text), true});
  std::ranges::sort(walk.word_begins);
  return std::move(walk.word_begins);
}

}  // namespace lockstep::tokenization
