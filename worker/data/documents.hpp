#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "worker/table/rows.hpp"

// A document of any length in bounded memory: its text is tokenised in passages, and its tokens are cut into
// pieces.
namespace lockstep {

/// What is tokenised at once: a row, or a stretch of a long one's only text.
struct Passage {
  Row row;
  /// How many of the text's first bytes repeat the passage before, so that the tokenizer sees the rest as it
  /// would in the whole document. 0 for a first passage.
  std::size_t context = 0;
  bool is_last = true;
};

/// Joins the rows that are parts of one document, and ends each passage where a tokenizer ends a word.
class PassageSplitter {
 public:
  /// A passage that is not its document's last is longer than this.
  static constexpr std::size_t least_bytes = 48 << 10;

  explicit PassageSplitter(std::function<void(Passage&&)> take) : take_(std::move(take)) {}

  void add(Row&& row);
  /// At the end of a file.
  void finish();

 private:
  std::function<void(Passage&&)> take_;
  std::optional<Passage> open_;
};

/// Cuts each document's tokens into consecutive pieces.
class PieceCutter {
 public:
  using Take = std::function<void(std::span<const std::int32_t> piece, bool is_truncated)>;

  /// Without `keeps_all`, a document has only its first piece.
  PieceCutter(std::size_t length, bool keeps_all) : length_(length), keeps_all_(keeps_all) {}

  /// Takes a passage's tokens. A document's last piece may be short or empty.
  void add(std::span<const std::int32_t> ids, bool is_last, const Take& take);

 private:
  std::size_t length_;
  bool keeps_all_;
  std::vector<std::int32_t> waiting_;
  bool drops_rest_ = false;
};

}  // namespace lockstep
