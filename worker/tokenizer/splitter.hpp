#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "worker/tokenizer/pattern.hpp"

namespace lockstep::tokenization {

/// Takes one word, which is not empty and lasts only for the call. Returns whether it wants more.
using WordSink = std::function<bool(std::string_view word)>;

/// Cuts a text, which is not empty, into words that are views of it.
using Splitter = std::function<void(std::string_view text, const WordSink& emit)>;

void keep_whole(std::string_view text, const WordSink& emit);

/// Splits at white space, and makes each punctuation mark a word.
void split_like_bert(std::string_view text, const WordSink& emit);

void split_at_white_space(std::string_view text, const WordSink& emit);

/// Cuts before each `sign`, which is one character.
Splitter split_before(std::string sign);

/// By GPT-2's pattern.
Splitter gpt2_splitter();

/// What becomes of a delimiter.
enum class Delimiter { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// The delimiters are the matches of `pattern`, or with `invert` what lies between them.
Splitter split_at(Pattern pattern, Delimiter delimiter, bool invert = false);

}  // namespace lockstep::tokenization
