#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using testing::HasSubstr;

std::string decode_bytes(std::string_view bytes) {
  Ids ids;
  for (const char byte : bytes) ids.push_back(static_cast<unsigned char>(byte) + 4);
  return Tokenizer(Tokenizer::bytes_files(), "bytes").decode(ids, true);
}

// The expected texts are those of Python's bytes.decode(errors="replace").
TEST(Decoder, ReplacesWhatIsNotUtf8) {
  EXPECT_EQ(decode_bytes("caf\u00e9 \U0001F375"), "caf\u00e9 \U0001F375");
  EXPECT_EQ(decode_bytes("\xF0\x9F\x8D!\xE6\xB8"), "\uFFFD!\uFFFD");
  EXPECT_EQ(decode_bytes("\x80\xC0\x80\xED\xA0\x80"), repeated("\uFFFD", 6));
  EXPECT_EQ(decode_bytes("\xF0\x9F\xC3\xA9\xEF\xBF\xBD\xBD"), "\uFFFD\u00e9\uFFFD\uFFFD");
}

TEST(Decoder, LeavesOutIdsThatHaveNoToken) {
  const Tokenizer tokenizer(Tokenizer::bytes_files(), "bytes");
  EXPECT_EQ(tokenizer.decode(Ids{-1, 1, 'a' + 4, 260, 2}, false), "[CLS]a[SEP]");
  EXPECT_EQ(tokenizer.decode({}, false), "");
}

TEST(Decoder, AnUnknownOneFailsOnlyWhenItIsUsed) {
  const Tokenizer tokenizer(edited("mistral", "tokenizer.json", "Fuse", "CTC"), "org/model");
  const Ids ids = tokenizer.encode_plain("tea");
  EXPECT_EQ(ids, Tokenizer(fixture("mistral"), "folder").encode_plain("tea"));
  EXPECT_THAT(test::input_error([&] { tokenizer.decode(ids, true); }),
              HasSubstr("org/model/tokenizer.json: 'decoder.decoders[2].type' is 'CTC'"));
}

}  // namespace
}  // namespace lockstep::tokenizer_test
