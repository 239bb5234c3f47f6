#include "worker/tokenizer/bpe.hpp"

#include <algorithm>
#include <bitset>
#include <functional>
#include <limits>
#include <memory_resource>
#include <queue>
#include <string>
#include <utility>

#include "common/errors.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

constexpr std::size_t none = std::numeric_limits<std::size_t>::max();

std::uint64_t pair_key(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
}

/// A token in a word's linked list. One that was merged into its left neighbour has no `next`.
struct Symbol {
  TokenId id;
  std::size_t previous;
  std::size_t next;
};

/// A merge of the symbol at `left` with its next, which applied when it was queued.
struct Candidate {
  std::size_t rank;
  std::size_t left;
  TokenId result;

  auto operator<=>(const Candidate&) const = default;
};

}  // namespace

Bpe::Bpe(ModelSpec spec)
    : unknown_(unknown_id(spec)),
      vocabulary_(std::move(spec.vocabulary)),
      fuse_unknown_(spec.options.fuse_unknown),
      ignore_merges_(spec.options.ignore_merges),
      merges_to_itself_(vocabulary_.size()) {
  rules_.reserve(spec.merges.size());
  for (std::size_t rank = 0; rank < spec.merges.size(); ++rank) {
    const Merge& pair = spec.merges[rank];
    const auto id_of = [&](const std::string& token) {
      if (const auto id = vocabulary_.find(token)) return *id;
      throw InputError("{}: the merge '{} {}' needs the token '{}', which the vocabulary lacks", spec.source,
                       pair.first, pair.second, token);
    };
    const TokenId left = id_of(pair.first);
    const TokenId right = id_of(pair.second);
    rules_.insert_or_assign(pair_key(left, right), Rule{rank, id_of(pair.first + pair.second)});
  }
  for (char32_t character = 0; character < character_ids_.size(); ++character) {
    character_ids_[character] = vocabulary_.find(to_utf8({&character, 1}));
  }
  if (spec.options.byte_fallback) byte_ids_ = find_byte_ids(vocabulary_);
}

template <typename Take>
void Bpe::for_each_symbol(std::string_view word, const Take& take) const {
  const auto byte_id = [&](char byte) { return byte_ids_[static_cast<unsigned char>(byte)]; };
  // As in `tokenizers`, an unknown token waits for the next known character, so that bytes overtake it.
  std::size_t unknown_start = none;
  const auto take_unknown = [&] {
    if (unknown_start != none && unknown_) take(*unknown_, std::exchange(unknown_start, none));
  };
  for (std::size_t position = 0; position < word.size();) {
    const std::size_t start = position;
    const char32_t character = next_valid_character(word, position);
    const std::string_view bytes(word.data() + start, position - start);
    if (const auto id =
            character < character_ids_.size() ? character_ids_[character] : vocabulary_.find(bytes)) {
      take_unknown();
      take(*id, start);
    } else if (std::ranges::all_of(bytes, [&](char byte) { return byte_id(byte).has_value(); })) {
      for (const char byte : bytes) take(byte_id(byte).value(), start);
    } else {
      if (!fuse_unknown_) take_unknown();
      unknown_start = std::min(unknown_start, start);
    }
  }
  take_unknown();
}

void Bpe::encode(std::string_view word, TokenIds& ids) const {
  const auto whole = vocabulary_.find(word);
  const bool cacheable = whole && std::cmp_less(*whole, merges_to_itself_.size());
  if ((whole && ignore_merges_) || (cacheable && merges_to_itself_[*whole].load(std::memory_order_relaxed))) {
    ids.push_back(*whole);
    return;
  }
  const std::size_t start = ids.size();
  for_each_symbol(word, [&](TokenId id, std::size_t) { ids.push_back(id); });
  merge(ids, start);
  if (cacheable && ids.size() == start + 1 && ids.back() == *whole) {
    merges_to_itself_[*whole].store(true, std::memory_order_relaxed);
  }
}

std::vector<std::size_t> Bpe::locate(std::string_view word, std::span<const TokenId> ids) const {
  const auto length = [&](TokenId id) { return std::ssize(vocabulary_.token(id).value_or("")); };
  // A merged token is spelled as its symbols are, one after the other.
  std::vector<std::size_t> starts;
  std::ptrdiff_t unspelled = 0;
  for_each_symbol(word, [&](TokenId symbol, std::size_t start) {
    if (unspelled <= 0 && starts.size() < ids.size()) {
      unspelled = length(ids[starts.size()]);
      starts.push_back(start);
    }
    unspelled -= length(symbol);
  });
  starts.resize(ids.size());
  return starts;
}

const Bpe::Rule* Bpe::find_rule(TokenId left, TokenId right) const {
  const auto found = rules_.find(pair_key(left, right));
  return found == rules_.end() ? nullptr : &found->second;
}

void Bpe::merge(TokenIds& ids, std::size_t start) const {
  const std::size_t count = ids.size() - start;
  if (count < 2 || rules_.empty()) return;
  // Short words, which are nearly all, take no memory from the heap.
  std::array<std::byte, 4096> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  std::pmr::vector<Symbol> symbols(count, &memory);
  for (std::size_t i = 0; i < count; ++i) {
    symbols[i] = {ids[start + i], i > 0 ? i - 1 : none, i + 1 < count ? i + 1 : none};
  }
  const auto rule_at = [&](std::size_t left) -> const Rule* {
    if (left == none || symbols[left].next == none) return nullptr;
    return find_rule(symbols[left].id, symbols[symbols[left].next].id);
  };
  std::priority_queue<Candidate, std::pmr::vector<Candidate>, std::greater<>> queue(&memory);
  const auto consider = [&](std::size_t left) {
    if (const Rule* rule = rule_at(left)) queue.push({rule->rank, left, rule->result});
  };
  for (std::size_t i = 0; i < count; ++i) consider(i);

  while (!queue.empty()) {
    const Candidate best = queue.top();
    queue.pop();
    const Rule* rule = rule_at(best.left);
    if (rule == nullptr || rule->result != best.result) continue;
    Symbol& symbol = symbols[best.left];
    symbol.id = best.result;
    symbol.next = std::exchange(symbols[symbol.next].next, none);
    if (symbol.next != none) symbols[symbol.next].previous = best.left;
    consider(symbol.previous);
    consider(best.left);
  }

  ids.resize(start);
  for (std::size_t i = 0; i != none; i = symbols[i].next) ids.push_back(symbols[i].id);
}

std::optional<Splitter> splitter_before_signs(const ModelSpec& spec, std::string_view sign) {
  if (spec.kind != ModelKind::bpe || !spec.options.byte_fallback || spec.options.ignore_merges ||
      !spec.vocabulary.find(sign))
    return std::nullopt;
  // A character that is dropped would make neighbours of two signs.
  if (std::ranges::count(find_byte_ids(spec.vocabulary), std::optional<TokenId>()) > 0) return std::nullopt;
  // The bytes after which a sign may be merged leftwards, as in Gemma's ">\u2581</".
  std::bitset<256> joining;
  for (const auto& [left, right] : spec.merges) {
    if (left.empty() || !right.starts_with(sign) || left.ends_with(sign)) continue;
    joining.set(static_cast<unsigned char>(left.back()));
    const std::string_view end = std::string_view(left).substr(std::max<std::size_t>(left.size(), 6) - 6);
    if (const auto byte = byte_of(end)) joining.set(static_cast<unsigned char>(*byte));
  }
  return [joining, sign = std::string(sign)](std::string_view text, const WordSink& emit) {
    for (std::size_t next = 1; (next = text.find(sign, next)) != std::string_view::npos; ++next) {
      const std::string_view word = text.substr(0, next);
      if (word.ends_with(sign) || joining[static_cast<unsigned char>(word.back())]) continue;
      if (!emit(word)) return;
      text.remove_prefix(std::exchange(next, 0));
    }
    emit(text);
  };
}

}  // namespace lockstep::tokenization
