#include "worker/tokenizer/precompiled.hpp"

#include <map>
#include <numeric>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/evp.h>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using tokenization::AlignedText;

/// A map's bytes. Each node has a block of 256 units for its children, the first of which is its value.
std::string character_map(const std::map<std::string, std::string>& entries) {
  std::vector<std::uint32_t> units(512);
  units[0] = 256U << 10U;
  std::string replacements;
  for (const auto& [key, replacement] : entries) {
    std::size_t index = 0;
    for (const unsigned char byte : key) {
      index ^= units[index] >> 10U ^ byte;
      if (units[index] != 0) continue;
      units[index] = static_cast<std::uint32_t>(index ^ units.size()) << 10U | byte;
      units.resize(units.size() + 256);
    }
    units[index] |= 0x100U;
    units[index ^ units[index] >> 10U] = 0x80000000U | static_cast<std::uint32_t>(replacements.size());
    replacements += replacement + '\0';
  }
  units.insert(units.begin(), static_cast<std::uint32_t>(units.size() * 4));
  return std::string(reinterpret_cast<const char*>(units.data()), units.size() * 4) + replacements;
}

std::string precompiled_step(const std::string& map) {
  std::string text(map.size() * 2 + 5, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(map.data()),
                              static_cast<int>(map.size())));
  return R"({"type": "Precompiled", "precompiled_charsmap": ")" + text + R"("})";
}

AlignedText mapped(const std::string& map, const std::string& bytes) {
  AlignedText text{bytes, std::vector<std::size_t>(bytes.size())};
  std::iota(text.origins.begin(), text.origins.end(), 0);
  tokenization::read_precompiled(JsonNode::parse(precompiled_step(map), "file"))(text);
  return text;
}

std::string normalizer_error(const std::string& normalizer) {
  return load_error(
      {{"tokenizer.json", R"({"model": {"vocab": [["a", 0]]}, "normalizer": )" + normalizer + "}"}});
}

TEST(Precompiled, ReplacesCharactersAndKeepsTheirOrigins) {
  const std::string map = character_map({{"\uFB01", "fi"}, {"\x01", ""}, {"\uFF21", "A"}});
  const AlignedText text = mapped(map, "\x01x\uFB01y\uFF21");
  EXPECT_EQ(text.bytes, "xfiyA");
  EXPECT_THAT(text.origins, ElementsAre(1, 2, 2, 5, 6));
  EXPECT_EQ(mapped(map, std::string("a\0b", 3)).bytes, std::string("a\0b", 3));
  EXPECT_EQ(mapped(map, "\x01").bytes, "");
}

TEST(Precompiled, ReplacesAShortClusterWholeByItsShortestKey) {
  const std::string map = character_map(
      {{"e\u0301", "1"}, {"e\u0301\u0323", "2"}, {"\u00AA", "3"}, {"\u0323", "4"}, {"ab", "5"}, {"\r", "6"}});
  EXPECT_EQ(mapped(map, "e e\u0301 e\u0301\u0323 \u00AA\u0301 ab \r\n").bytes, "e 1 1 3 ab 6");
  // These have six bytes or more.
  EXPECT_EQ(mapped(map, "e\u0301\u0323\u0323 \u00AA\u0301\u0301").bytes,
            "e\u0301"
            "44 3\u0301\u0301");
  // The second mark's cluster starts before it.
  EXPECT_EQ(mapped(map, "x\u0323\u0301").bytes, "x4\u0301");
}

TEST(Precompiled, ADamagedMapIsRefusedWithTheReason) {
  const std::string map = character_map({{"a", "\u00E9"}});
  const auto error = [](const std::string& bytes) { return normalizer_error(precompiled_step(bytes)); };
  const auto changed = [&](std::size_t unit, std::size_t byte, char value) {
    return std::string(map).replace(4 + unit * 4 + byte, 1, 1, value);
  };
  EXPECT_EQ(
      normalizer_error(R"({"type": "Precompiled", "precompiled_charsmap": "a*=="})"),
      "org/model/tokenizer.json: 'normalizer.precompiled_charsmap' is damaged: it is not Base64. Get the "
      "file again");
  EXPECT_THAT(error(""), HasSubstr("does not start with the size of a trie"));
  EXPECT_THAT(error(map.substr(0, 99)), HasSubstr("ends inside its trie"));
  EXPECT_THAT(error(map + "\xC3"), HasSubstr("replacements are not UTF-8"));
  EXPECT_THAT(error(map + std::string(65, 'a')), HasSubstr("a replacement has over 64 bytes"));
  EXPECT_THAT(error(changed(256 + 'a', 3, 0x7F)), HasSubstr("points past its own end"));
  EXPECT_THAT(error(changed(512, 0, 99)), HasSubstr("points to no replacement"));
  EXPECT_THAT(error(changed(512, 0, 1)), HasSubstr("points to no replacement"));
  const std::string step = precompiled_step(map);
  EXPECT_THAT(normalizer_error(R"({"type": "Sequence", "normalizers": [)" + step + "," + step + "]}"),
              HasSubstr("can make a text more than 1000 times longer"));
}

}  // namespace
}  // namespace lockstep::tokenizer_test
