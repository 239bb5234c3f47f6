#include "worker/tokenizer/precompiled.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <openssl/evp.h>
#include <boost/endian/conversion.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

/// In bytes: the longest grapheme cluster that is replaced whole.
constexpr std::size_t longest_cluster = 5;

/// An entry of a double-array trie. A node's child for a byte is at `index ^ offset() ^ byte`, and the
/// place of its replacement at `index ^ offset()`.
struct TrieUnit {
  std::uint32_t bits;

  bool is_value() const { return bits >> 31U != 0; }
  std::uint32_t value() const { return bits & 0x7FFFFFFFU; }
  bool has_label(unsigned char byte) const { return (bits & 0x800000FFU) == byte; }
  bool ends_key() const { return (bits & 0x100U) != 0; }
  std::uint32_t offset() const { return bits >> 10U << ((bits & 0x200U) != 0 ? 8U : 0U); }
};

[[noreturn]] void refuse_map(const JsonNode& node, std::string_view reason) {
  node.fail(fmt::format("is damaged: {}. Get the file again", reason));
}

/// Base64's padding becomes zero bytes.
std::string decode_map(const JsonNode& node) {
  const std::string& text = node.string();
  if (!std::in_range<int>(text.size())) refuse_map(node, "it is too long");
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (size < 0) refuse_map(node, "it is not Base64");
  bytes.resize(size);
  return bytes;
}

/// The file's layout is the trie's size in bytes, the trie, and the replacements, each ended by a zero.
class CharacterMap {
 public:
  struct Entry {
    std::size_t key_length;
    std::string_view replacement;
  };

  explicit CharacterMap(const JsonNode& node) {
    const std::string bytes = decode_map(node);
    const auto number_at = [&](std::size_t offset) {
      return boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(&bytes[offset]));
    };
    const std::size_t size = bytes.size() < 4 ? 0 : number_at(0);
    if (size == 0 || size % 4 != 0) refuse_map(node, "it does not start with the size of a trie");
    if (size > bytes.size() - 4) refuse_map(node, "it ends inside its trie");
    for (std::size_t offset = 4; offset <= size; offset += 4) units_.push_back({number_at(offset)});
    replacements_ = bytes.substr(4 + size);
    check(node);
  }

  /// That of the shortest key which starts `text`.
  std::optional<Entry> find(std::string_view text) const {
    std::size_t index = units_.front().offset();
    for (std::size_t length = 1; length <= text.size(); ++length) {
      const auto byte = static_cast<unsigned char>(text[length - 1]);
      index ^= byte;
      if (byte == 0 || index >= units_.size() || !units_[index].has_label(byte)) break;
      const TrieUnit unit = units_[index];
      index ^= unit.offset();
      if (unit.ends_key()) return Entry{length, &replacements_[units_[index].value()]};
    }
    return std::nullopt;
  }

 private:
  /// Afterwards, each key that find() can reach has a replacement of valid UTF-8.
  void check(const JsonNode& node) const {
    if (!is_valid_utf8(replacements_)) refuse_map(node, "its replacements are not UTF-8");
    for (const std::string& replacement : split(replacements_, '\0')) {
      if (replacement.size() > longest_precompiled_replacement)
        refuse_map(node, fmt::format("a replacement has over {} bytes", longest_precompiled_replacement));
    }
    for (std::size_t index = 0; index < units_.size(); ++index) {
      if (units_[index].is_value()) continue;
      const std::size_t children = index ^ units_[index].offset();
      if (children >= units_.size()) refuse_map(node, "its trie points past its own end");
      if (!units_[index].ends_key()) continue;
      const std::size_t place = units_[children].value();
      if (place >= replacements_.size() || is_continuation_byte(replacements_[place]))
        refuse_map(node, "its trie points to no replacement");
    }
  }

  std::vector<TrieUnit> units_;
  std::string replacements_;
};

/// Builds a text from the parts of `source`, some of them replaced, from left to right.
class Replacer {
 public:
  explicit Replacer(AlignedText& source) : source_(source) {}

  /// The n-th character of `replacement` comes from the n-th of the part, or else from its last.
  void replace(std::size_t start, std::size_t end, std::string_view replacement) {
    if (done_ == 0) result_.bytes.reserve(source_.bytes.size() + replacement.size());
    keep_until(start);
    result_.bytes += replacement;
    done_ = end;
    if (source_.origins.empty()) return;
    for (std::size_t position = 0; position < replacement.size();) {
      const std::size_t length = utf8_length(replacement[position]);
      result_.origins.insert(result_.origins.end(), length, source_.origins[start]);
      position += length;
      if (const std::size_t next = start + utf8_length(source_.bytes[start]); next < end) start = next;
    }
  }

  /// Puts the result in the place of the source.
  void finish() {
    if (done_ == 0) return;
    keep_until(source_.bytes.size());
    source_.bytes = std::move(result_.bytes);
    source_.origins = std::move(result_.origins);
  }

 private:
  void keep_until(std::size_t end) {
    result_.bytes.append(source_.bytes, done_, end - done_);
    const std::size_t* origins = source_.origins.data();
    if (!source_.origins.empty())
      result_.origins.insert(result_.origins.end(), origins + done_, origins + end);
  }

  AlignedText& source_;
  AlignedText result_;
  std::size_t done_ = 0;
};

// Clusters matter only where a key matches, so most characters cost one walk of the trie.
void apply_map(const CharacterMap& map, AlignedText& aligned) {
  const std::string_view text = aligned.bytes;
  std::size_t boundary = 0;
  const auto starts_cluster = [&](std::size_t position) {
    while (boundary < position) boundary += grapheme_length(text.substr(boundary));
    return boundary == position;
  };
  Replacer replacer(aligned);
  for (std::size_t start = 0, length = 0; start < text.size(); start += length) {
    length = utf8_length(text[start]);
    const auto entry = map.find(text.substr(start, longest_cluster));
    if (!entry) continue;
    const std::size_t cluster = grapheme_length(text.substr(start), longest_cluster);
    if (cluster > length && cluster <= longest_cluster && entry->key_length <= cluster &&
        starts_cluster(start))
      length = cluster;
    if (entry->key_length <= length) replacer.replace(start, start + length, entry->replacement);
  }
  replacer.finish();
}

}  // namespace

Rewrite read_precompiled(const JsonNode& node) {
  node.allow_only({"type", "precompiled_charsmap"});
  return [map = std::make_shared<const CharacterMap>(node["precompiled_charsmap"])](AlignedText& text) {
    apply_map(*map, text);
  };
}

}  // namespace lockstep::tokenization
