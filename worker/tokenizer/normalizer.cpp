#include "worker/tokenizer/normalizer.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "common/text.hpp"
#include "worker/tokenizer/precompiled.hpp"

namespace lockstep::tokenization {
namespace {

void clean(std::u32string& text) {
  std::erase_if(
      text, [](char32_t character) { return character == replacement_character || is_control(character); });
  for (auto& character : text) {
    if (is_white_space(character)) character = ' ';
  }
}

std::u32string space_ideographs(std::u32string_view text) {
  std::u32string result;
  result.reserve(text.size());
  for (const char32_t character : text) {
    if (is_ideograph(character)) {
      result += {U' ', character, U' '};
    } else {
      result += character;
    }
  }
  return result;
}

std::string normalize_like_bert(std::string_view text, const BertNormalizerOptions& options) {
  std::u32string characters = to_utf32(text);
  if (options.clean_text) clean(characters);
  if (options.space_ideographs) characters = space_ideographs(characters);
  if (options.strip_accents.value_or(options.lowercase)) {
    characters = to_normal_form(characters, NormalForm::nfd);
    std::erase_if(characters, is_nonspacing_mark);
  }
  if (options.lowercase) characters = to_lower_case(characters);
  return to_utf8(characters);
}

void lower(std::string& text) {
  text = is_ascii(text) ? lowercase(text) : to_utf8(to_lower_case(to_utf32(text)));
}

void strip_marks(std::string& text) {
  if (is_ascii(text)) return;
  std::u32string characters = to_utf32(text);
  std::erase_if(characters, is_mark);
  text = to_utf8(characters);
}

Normalizer read_bert(const JsonNode& node) {
  node.allow_only({"type", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  const bool lowers = node["lowercase"].boolean_or(true);
  return bert_normalizer({.clean_text = node["clean_text"].boolean_or(true),
                          .space_ideographs = node["handle_chinese_chars"].boolean_or(true),
                          .strip_accents = node["strip_accents"].boolean_or(lowers),
                          .lowercase = lowers});
}

Normalizer read_strip(const JsonNode& node) {
  node.allow_only({"type", "strip_left", "strip_right"});
  return [left = node["strip_left"].boolean_or(true),
          right = node["strip_right"].boolean_or(true)](AlignedText& text) {
    const std::string_view rest = left ? without_leading_space(text.bytes) : text.bytes;
    text.keep(right ? without_trailing_space(rest) : rest);
  };
}

Normalizer read_normalizer_sequence(const JsonNode& node) {
  node.allow_only({"type", "normalizers"});
  std::vector<Normalizer> steps;
  for (const JsonNode& item : node["normalizers"].items()) steps.push_back(read_normalizer(item));
  return [steps = std::move(steps)](AlignedText& text) {
    for (const Normalizer& step : steps) step(text);
  };
}

Normalizer without_options(const JsonNode& node, Normalizer normalizer) {
  node.allow_only({"type"});
  return normalizer;
}

}  // namespace

Normalizer bert_normalizer(const BertNormalizerOptions& options) {
  // What each ASCII character becomes, or 0 if it does not stay. One that stays is changed by no neighbour,
  // and parts the marks on its two sides, so the runs between such characters can be normalized alone.
  std::array<char, 256> images{};
  for (int byte = 1; byte < 0x80; ++byte) {
    const std::string image = normalize_like_bert(std::string(1, static_cast<char>(byte)), options);
    images[byte] = image.empty() ? '\0' : image.front();
  }
  return by_character([options, images](std::string& text) {
    const auto image_of = [&](char byte) { return images[static_cast<unsigned char>(byte)]; };
    std::string result;
    auto copied = text.begin();
    for (auto next = text.begin(), end = text.end();;) {
      for (; next != end && image_of(*next) != 0; ++next) *next = image_of(*next);
      if (next == end) break;
      result.append(copied, next);
      copied = std::find_if(next, end, image_of);
      result += normalize_like_bert({next, copied}, options);
      next = copied;
    }
    if (copied != text.begin()) text = std::move(result.append(copied, text.end()));
  });
}

Normalizer normal_form(NormalForm form) {
  return by_character([form](std::string& text) {
    if (!is_ascii(text)) text = to_utf8(to_normal_form(to_utf32(text), form));
  });
}

Rewrite read_replace(const JsonNode& node) {
  node.allow_only({"type", "pattern", "content"});
  return [pattern = read_pattern(node["pattern"]), content = node["content"].string()](AlignedText& text) {
    text.replace(pattern, content);
  };
}

Normalizer read_normalizer(const JsonNode& node) {
  if (node.is_null()) return [](AlignedText&) {};
  const std::string type = node["type"].string();
  if (type == "BertNormalizer") return read_bert(node);
  if (type == "Lowercase") return without_options(node, by_character(lower));
  if (type == "NFC") return without_options(node, normal_form(NormalForm::nfc));
  if (type == "NFD") return without_options(node, normal_form(NormalForm::nfd));
  if (type == "NFKC") return without_options(node, normal_form(NormalForm::nfkc));
  if (type == "NFKD") return without_options(node, normal_form(NormalForm::nfkd));
  if (type == "Precompiled") return read_precompiled(node);
  if (type == "Prepend") {
    node.allow_only({"type", "prepend"});
    return [prefix = node["prepend"].string()](AlignedText& text) { text.prepend(prefix); };
  }
  if (type == "Replace") return read_replace(node);
  if (type == "Sequence") return read_normalizer_sequence(node);
  if (type == "Strip") return read_strip(node);
  if (type == "StripAccents") return without_options(node, by_character(strip_marks));
  node["type"].refuse(
      "BertNormalizer, Lowercase, NFC, NFD, NFKC, NFKD, Precompiled, Prepend, Replace, Sequence, Strip, "
      "StripAccents");
}

}  // namespace lockstep::tokenization
