#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/tokenizer/pattern.hpp"

namespace lockstep::tokenization {

/// A UTF-8 text on its way to the model, which can remember where its bytes came from.
struct AlignedText {
  std::string bytes;
  /// For each byte, the offset of its character in the caller's text. Empty if the caller has no use for it.
  std::vector<std::size_t> origins;
  bool lost_start = false;  ///< by keep()

  /// Puts `prefix` before a text that is not empty, as a part of its first character.
  void prepend(std::string_view prefix);
  /// Drops all but `part`, which is a view of `bytes`.
  void keep(std::string_view part);
  /// As in `tokenizers`, `content` counts as a part of the last character of each match.
  void replace(const Pattern& pattern, std::string_view content);
};

/// Changes a text in place.
using Rewrite = std::function<void(AlignedText& text)>;

/// Keeps the origins through a `change` under which each character, or each short group such as a letter with
/// its marks, becomes the same wherever it stands.
Rewrite by_character(std::function<void(std::string& text)> change);

}  // namespace lockstep::tokenization
