#include "worker/tokenizer/decoder.hpp"

#include <algorithm>
#include <exception>
#include <unordered_map>
#include <utility>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/tokenizer/model.hpp"
#include "worker/tokenizer/normalizer.hpp"
#include "worker/tokenizer/pre_tokenizer.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

using Tokens = std::vector<std::string>;

std::string replaced(std::string bytes, std::string from, std::string_view to) {
  AlignedText text{std::move(bytes), {}};
  text.replace(literal_pattern(std::move(from)), to);
  return std::move(text.bytes);
}

/// Whether `bytes` are a character that lacks its end.
bool is_cut_character(std::string bytes) {
  for (int missing = 1; missing <= 2; ++missing) {
    bytes += '\x80';
    if (is_valid_utf8(bytes)) return true;
  }
  return false;
}

/// As in Rust and Python, what there is of a cut character becomes one U+FFFD, and so does any other bad
/// byte.
std::string repaired(std::string_view bytes) {
  std::string text;
  for (std::size_t end = 0; end < bytes.size();) {
    const std::size_t start = end;
    const char32_t character = next_character(bytes, end);
    append_utf8(text, character);
    if (character != replacement_character || end - start > 1) continue;
    while (end < bytes.size() && is_cut_character(std::string(bytes.substr(start, end + 1 - start)))) ++end;
  }
  return text;
}

void fuse(Tokens& tokens) { tokens = {join(tokens, "")}; }

/// A run of byte tokens that is not UTF-8 as a whole becomes one U+FFFD for each.
void join_bytes(Tokens& tokens) {
  Tokens result;
  std::string run;
  const auto end_run = [&] {
    if (!is_valid_utf8(run)) {
      result.insert(result.end(), run.size(), "\uFFFD");
    } else if (!run.empty()) {
      result.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (const auto byte = byte_of(token)) {
      run += *byte;
    } else {
      end_run();
      result.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(result);
}

Decoder on_each_token(Rewrite rewrite) {
  return [rewrite = std::move(rewrite)](Tokens& tokens) {
    for (std::string& token : tokens) {
      AlignedText text{std::move(token), {}};
      rewrite(text);
      token = std::move(text.bytes);
    }
  };
}

/// Takes up to `from_start` and `from_end` times `sign` off each token.
Decoder strip(std::string sign, int from_start, int from_end) {
  return on_each_token([sign = std::move(sign), from_start, from_end](AlignedText& token) {
    std::string_view rest = token.bytes;
    for (int i = 0; i < from_start && rest.starts_with(sign); ++i) rest.remove_prefix(sign.size());
    for (int i = 0; i < from_end && rest.ends_with(sign); ++i) rest.remove_suffix(sign.size());
    token.bytes = std::string(rest);
  });
}

Decoder metaspace_decoder(const MetaspaceOptions& options) {
  return [options](Tokens& tokens) {
    bool drops_signs = options.prepend != PrependScheme::never;
    for (std::string& token : tokens) {
      token = replaced(std::move(token), options.sign, std::exchange(drops_signs, false) ? "" : " ");
    }
  };
}

Decoder sequence(std::vector<Decoder> steps) {
  return [steps = std::move(steps)](Tokens& tokens) {
    for (const Decoder& step : steps) step(tokens);
  };
}

Decoder read_step(const JsonNode& node) {
  const std::string type = node["type"].string();
  if (type == "ByteFallback") return join_bytes;
  if (type == "ByteLevel") return byte_level_decoder();
  if (type == "Fuse") return fuse;
  if (type == "Metaspace") return metaspace_decoder(read_metaspace_options(node));
  if (type == "Replace") return on_each_token(read_replace(node));
  if (type == "Sequence") {
    std::vector<Decoder> steps;
    for (const JsonNode& item : node["decoders"].items()) steps.push_back(read_step(item));
    return sequence(std::move(steps));
  }
  if (type == "Strip") {
    return strip(node["content"].character(), node["start"].index(), node["stop"].index());
  }
  if (type == "WordPiece")
    return wordpiece_decoder(node["prefix"].string(), node["cleanup"].boolean_or(true));
  node["type"].refuse("ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Sequence, Strip, WordPiece");
}

}  // namespace

Decoder byte_level_decoder() {
  std::unordered_map<char32_t, char> bytes_of;
  for (int byte = 0; byte < 256; ++byte) {
    bytes_of[byte_level_character(static_cast<unsigned char>(byte))] = static_cast<char>(byte);
  }
  return [bytes_of = std::move(bytes_of)](Tokens& tokens) {
    std::string bytes;
    for (const std::string& token : tokens) {
      const std::u32string characters = to_utf32(token);
      if (std::ranges::all_of(characters, [&](char32_t character) { return bytes_of.contains(character); })) {
        for (const char32_t character : characters) bytes += bytes_of.at(character);
      } else {
        bytes += token;  // an added token
      }
    }
    tokens = {repaired(bytes)};
  };
}

Decoder wordpiece_decoder(std::string prefix, bool clean_up) {
  return [prefix = std::move(prefix), clean_up](Tokens& tokens) {
    bool first = true;
    for (std::string& token : tokens) {
      if (!std::exchange(first, false))
        token = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
      if (clean_up) token = replaced(clean_up_spaces(std::move(token)), " do not", " don't");
    }
  };
}

std::string clean_up_spaces(std::string text) {
  for (const char* spaced : {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    text = replaced(std::move(text), spaced, trim(spaced));
  }
  return text;
}

Decoder read_decoder(const JsonNode& node) {
  if (node.is_null()) return [](Tokens& tokens) { tokens = {join(tokens, " ")}; };
  try {
    Decoder decoder = read_step(node);
    limit_growth(node, "decoders");
    return decoder;
  } catch (const InputError&) {
    return [error = std::current_exception()](Tokens&) { std::rethrow_exception(error); };
  }
}

}  // namespace lockstep::tokenization
