#include "worker/data/documents.hpp"

#include <cctype>
#include <utility>

#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

constexpr std::size_t most_bytes = 64 << 10;
constexpr std::size_t context_bytes = 64;

bool is_in_word(unsigned char byte) { return byte >= 0x80 || std::isalpha(byte) != 0; }

/// Before a space between words, or else before a word that starts a line. `text` is longer than most_bytes.
std::size_t end_of_passage(std::string_view text) {
  for (std::size_t at = most_bytes - 1; at > PassageSplitter::least_bytes; --at) {
    if (text[at] == ' ' && is_in_word(text[at - 1]) && is_in_word(text[at + 1])) return at;
  }
  for (std::size_t at = most_bytes; at > PassageSplitter::least_bytes; --at) {
    if (text[at - 1] == '\n' && static_cast<unsigned char>(text[at - 2]) > ' ' && is_in_word(text[at]))
      return at;
  }
  return character_start(text, most_bytes);
}

}  // namespace

void PassageSplitter::add(Row&& row) {
  if (open_ && open_->row.place == row.place) {
    open_->row.texts[0] += row.texts[0];
  } else {
    finish();
    open_ = {std::move(row)};
  }
  std::string& text = open_->row.texts[0];
  std::string_view rest = text;
  while (rest.size() > most_bytes) {
    const std::size_t end = end_of_passage(rest);
    Passage passage{.row = {}, .context = open_->context, .is_last = false};
    passage.row.texts.emplace_back(rest.substr(0, end));
    passage.row.place = open_->row.place;
    take_(std::move(passage));
    const std::size_t next = character_start(rest, end - context_bytes);
    open_->context = end - next;
    rest.remove_prefix(next);
  }
  text.erase(0, text.size() - rest.size());
}

void PassageSplitter::finish() {
  if (std::optional<Passage> last = std::exchange(open_, std::nullopt)) take_(std::move(*last));
}

void PieceCutter::add(std::span<const std::int32_t> ids, bool is_last, const Take& take) {
  if (!drops_rest_) waiting_.insert(waiting_.end(), ids.begin(), ids.end());
  std::span<const std::int32_t> rest = waiting_;
  while (rest.size() > length_) {
    drops_rest_ = !keeps_all_;
    take(rest.first(length_), drops_rest_);
    rest = rest.subspan(drops_rest_ ? rest.size() : length_);
  }
  if (is_last) {
    take(std::exchange(rest, {}), /*is_truncated=*/false);
    drops_rest_ = false;
  }
  waiting_.erase(waiting_.begin(), waiting_.end() - std::ssize(rest));
}

}  // namespace lockstep
