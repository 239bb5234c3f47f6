#include "worker/tokenizer/pre_tokenizer.hpp"

#include <array>
#include <optional>
#include <utility>

#include "common/errors.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

constexpr std::size_t most_steps = 8;

/// Printable Latin-1 stands for itself; the other bytes take the characters from U+0100 on.
constexpr std::array<char32_t, 256> byte_characters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = printable ? byte : spare++;
  }
  return characters;
}();

Rewrite start_with(std::string prefix) {
  return [prefix = std::move(prefix)](AlignedText& text) {
    if (!text.bytes.starts_with(prefix)) text.prepend(prefix);
  };
}

/// Drops all white space, and starts each word with `sign`.
Rewrite mark_words(std::string sign) {
  return [sign = std::move(sign)](AlignedText& text) {
    AlignedText marked;
    marked.bytes.reserve(text.bytes.size() * 3 / 2 + sign.size());
    split_at_white_space(text.bytes, [&](std::string_view word) {
      if (!word.starts_with(sign)) marked.bytes += sign;
      marked.bytes += word;
      if (text.origins.empty()) return true;
      const auto origins = text.origins.begin() + (word.data() - text.bytes.data());
      marked.origins.resize(marked.bytes.size() - word.size(), *origins);
      marked.origins.insert(marked.origins.end(), origins, origins + std::ssize(word));
      return true;
    });
    text = std::move(marked);
  };
}

/// XLM-RoBERTa's two steps, WhitespaceSplit and Metaspace, as one that copies the text once, and not each
/// word. Nothing for any other steps.
std::optional<PreTokenizer> as_one_step(const std::vector<JsonNode>& steps) {
  if (steps.size() != 2 || steps[0]["type"].string_or("") != "WhitespaceSplit" ||
      steps[1]["type"].string_or("") != "Metaspace")
    return std::nullopt;
  const MetaspaceOptions options = read_metaspace_options(steps[1]);
  if (options.prepend != PrependScheme::always || !options.split_words) return std::nullopt;
  return PreTokenizer{.steps = {{.rewrite = mark_words(options.sign), .split = split_before(options.sign)}}};
}

std::size_t count_steps(const JsonNode& node) {
  std::size_t steps = 0;
  for (const JsonNode& item : node["pretokenizers"].items()) steps += 1 + count_steps(item);
  return steps;
}

PreTokenizer read_sequence(const JsonNode& node) {
  node.allow_only({"type", "pretokenizers"});
  // Each byte-level step can double a text's length, and each step takes a frame of the stack.
  if (count_steps(node) > most_steps) node.fail(fmt::format("has more than {} steps, the limit", most_steps));
  PreTokenizer chain;
  for (const JsonNode& item : node["pretokenizers"].items()) chain.then(read_pre_tokenizer(item));
  return as_one_step(node["pretokenizers"].items()).value_or(chain);
}

Delimiter read_delimiter(const JsonNode& node) {
  const std::string& name = node.string();
  if (name == "Contiguous") return Delimiter::contiguous;
  if (name == "Isolated") return Delimiter::isolated;
  if (name == "MergedWithNext") return Delimiter::merged_with_next;
  if (name == "MergedWithPrevious") return Delimiter::merged_with_previous;
  if (name == "Removed") return Delimiter::removed;
  node.refuse("Contiguous, Isolated, MergedWithNext, MergedWithPrevious, Removed");
}

PrependScheme read_prepend_scheme(const JsonNode& node) {
  const std::string name = node.string_or("always");
  if (name == "always") return PrependScheme::always;
  if (name == "first") return PrependScheme::first;
  if (name == "never") return PrependScheme::never;
  node.refuse("always, first, never");
}

}  // namespace

PreTokenizer& PreTokenizer::then(const PreTokenizer& next) {
  if (byte_level) steps.push_back({.rewrite = [](AlignedText& word) { spell_bytes(word); }});
  steps.insert(steps.end(), next.steps.begin(), next.steps.end());
  byte_level = next.byte_level;
  return *this;
}

PreTokenizer splitting_by(Splitter split) { return {.steps = {{.split = std::move(split)}}}; }

PreTokenizer byte_level_pre_tokenizer(const ByteLevelOptions& options) {
  if (!options.add_prefix_space && !options.split_words) return {.steps = {}, .byte_level = true};
  return {.steps = {{.rewrite = options.add_prefix_space ? start_with(" ") : nullptr,
                     .split = options.split_words ? gpt2_splitter() : keep_whole}},
          .byte_level = true};
}

void spell_bytes(std::string_view word, std::string& spelled) {
  spelled.clear();
  for (const char byte : word) append_utf8(spelled, byte_characters[static_cast<unsigned char>(byte)]);
}

void spell_bytes(AlignedText& word) {
  AlignedText spelled;
  for (std::size_t i = 0; i < word.bytes.size(); ++i) {
    append_utf8(spelled.bytes, byte_characters[static_cast<unsigned char>(word.bytes[i])]);
    if (!word.origins.empty()) spelled.origins.resize(spelled.bytes.size(), word.origins[i]);
  }
  word = std::move(spelled);
}

char32_t byte_level_character(unsigned char byte) { return byte_characters[byte]; }

MetaspaceOptions read_metaspace_options(const JsonNode& node) {
  node.allow_only({"type", "replacement", "str_rep", "add_prefix_space", "prepend_scheme", "split"});
  return {.sign = node["replacement"].character(),
          .prepend = node["add_prefix_space"].boolean_or(true) ? read_prepend_scheme(node["prepend_scheme"])
                                                               : PrependScheme::never,
          .split_words = node["split"].boolean_or(true)};
}

PreTokenizer metaspace_pre_tokenizer(const MetaspaceOptions& options) {
  const auto mark_blanks = [blank = literal_pattern(" "), sign = options.sign](AlignedText& text) {
    text.replace(blank, sign);
  };
  return {.steps = {{.rewrite = mark_blanks},
                    {.rewrite = options.prepend == PrependScheme::never ? nullptr : start_with(options.sign),
                     .rewrites_only_start = options.prepend == PrependScheme::first,
                     .split = options.split_words ? split_before(options.sign) : keep_whole}}};
}

PreTokenizer read_pre_tokenizer(const JsonNode& node) {
  if (node.is_null()) return {};
  const std::string type = node["type"].string();
  if (type == "BertPreTokenizer") {
    node.allow_only({"type"});
    return splitting_by(split_like_bert);
  }
  if (type == "ByteLevel") {
    node.allow_only({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    return byte_level_pre_tokenizer({.add_prefix_space = node["add_prefix_space"].boolean_or(true),
                                     .split_words = node["use_regex"].boolean_or(true)});
  }
  if (type == "Digits") {
    node.allow_only({"type", "individual_digits"});
    const bool apart = node["individual_digits"].boolean_or(false);
    return splitting_by(
        split_at(regex_pattern(R"(\p{N})"), apart ? Delimiter::isolated : Delimiter::contiguous));
  }
  if (type == "Metaspace") return metaspace_pre_tokenizer(read_metaspace_options(node));
  if (type == "Sequence") return read_sequence(node);
  if (type == "Split") {
    node.allow_only({"type", "pattern", "behavior", "invert"});
    return splitting_by(split_at(read_pattern(node["pattern"]), read_delimiter(node["behavior"]),
                                 node["invert"].boolean_or(false)));
  }
  if (type == "WhitespaceSplit") {
    node.allow_only({"type"});
    return splitting_by(split_at_white_space);
  }
  node["type"].refuse("BertPreTokenizer, ByteLevel, Digits, Metaspace, Sequence, Split, WhitespaceSplit");
}

}  // namespace lockstep::tokenization
