#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// `tokens` get the ids from 1 on, after "?".
FileSet unigram_files(const std::string& tokens, const std::string& settings = R"("unk_id": 0)",
                      const std::string& stages = "") {
  return {{"tokenizer.json", "{" + stages + R"("model": {"type": "Unigram", "vocab": [["?", -1], )" + tokens +
                                 "], " + settings + "}}"}};
}

Tokenizer unigram(const std::string& tokens, const std::string& settings = R"("unk_id": 0)",
                  const std::string& stages = "") {
  return {unigram_files(tokens, settings, stages), "org/model"};
}

TEST(Unigram, TakesTheHighestSumAndNotTheLongestToken) {
  const Tokenizer tokenizer = unigram(R"(["t", -2], ["te", -2], ["tea", -9], ["ea", -1], ["a", -2])");
  EXPECT_THAT(tokenizer.encode_plain("tea"), ElementsAre(1, 4));
  EXPECT_THAT(tokenizer.encode_plain("tet"), ElementsAre(2, 1));
  EXPECT_EQ(tokenizer.encode_plain(repeated("tea", 20'000)).size(), 40'000);
}

TEST(Unigram, EndsInTheLongerTokenWhenSumsAreEqual) {
  EXPECT_THAT(unigram(R"(["a", -2], ["aa", -3])").encode_plain("aaa"), ElementsAre(1, 2));
}

TEST(Unigram, FusesUnknownCharactersAndLocatesThem) {
  const Tokenizer tokenizer = unigram(R"(["é", -2], ["🍵港", -2])");
  std::vector<std::size_t> begins;
  EXPECT_THAT(tokenizer.encode_plain("éx港?é🍵港🍵", begins), ElementsAre(1, 0, 1, 2, 0));
  EXPECT_THAT(begins, ElementsAre(0, 2, 7, 9, 16));
}

TEST(Unigram, FallsBackToBytesIfItHasAllOfAnUnknownRun) {
  const Tokenizer tokenizer =
      unigram(R"(["a", -2], ["<0xC3>", 0], ["<0xA9>", 0])", R"("unk_id": 0, "byte_fallback": true)");
  std::vector<std::size_t> begins;
  EXPECT_THAT(tokenizer.encode_plain("aééaéx", begins), ElementsAre(1, 2, 3, 2, 3, 1, 0));
  EXPECT_THAT(begins, ElementsAre(0, 1, 1, 3, 3, 5, 6));
}

TEST(Unigram, GivesATokenThatComesTwiceItsLastIdAndCountsBoth) {
  const Tokenizer tokenizer = unigram(R"(["a", -1], ["", -1], ["a", -2])", R"("unk_id": 0)",
                                      R"("added_tokens": [{"id": 4, "content": "<x>"}], )");
  EXPECT_THAT(tokenizer.encode_plain("a<x>"), ElementsAre(3, 4));
  EXPECT_EQ(tokenizer.token(1), "a");
}

TEST(Unigram, WithoutAnUnknownTokenRefusesOnlyATextThatNeedsOne) {
  const Tokenizer tokenizer = unigram(R"(["a", -1])", R"("unk_id": null)");
  EXPECT_THAT(tokenizer.encode_plain("aa"), ElementsAre(1, 1));
  EXPECT_EQ(test::input_error([&] { tokenizer.encode_plain("axya"); }),
            "org/model/tokenizer.json: no token covers 'xy', and 'model.unk_id' is not set");
}

TEST(Unigram, ADamagedModelIsNamedWithThePlace) {
  for (const char* item : {R"(["a"])", R"(["a", "b"])", R"([1, 1])", R"("a")", "null"}) {
    EXPECT_EQ(load_error(unigram_files(item)),
              "org/model/tokenizer.json: 'model.vocab[1]' must be a token and its score");
  }
  EXPECT_THAT(load_error(unigram_files(R"(["a", 0])", R"("unk_id": 2)")),
              HasSubstr("'model.unk_id' is 2, but the vocabulary has 2 tokens"));
  EXPECT_THAT(load_error({{"tokenizer.json", R"({"model": {"vocab": []}})"}}),
              HasSubstr("the vocabulary is empty"));
  EXPECT_THAT(load_error({{"tokenizer.json", R"({"model": {"type": "Unigram", "vocab": {"a": 0}}})"}}),
              HasSubstr("'model.vocab' must be a list"));
}

TEST(Unigram, IsSavedWithTheDigitsOfItsScores) {
  // The JSON library would write this number with a 3 at its end.
  FileSet files = unigram_files(R"(["a", -9.499771118164062])");
  Tokenizer::set_special_tokens(files, {{"pad_token", R"("<pad>")"}});
  EXPECT_THAT(files.at("tokenizer.json"), HasSubstr(R"(["a",-9.499771118164062])"));
  EXPECT_THAT(Tokenizer(files, "saved").encode_plain("a<pad>"), ElementsAre(1, 2));
}

std::string cut_by_metaspace(const std::string& settings, std::string_view text,
                             const std::string& before = "") {
  const Tokenizer tokenizer =
      unigram(R"(["▁", -2], ["a", -2], ["▁a", -2], ["a▁a", -1])", R"("unk_id": 0)",
              before + R"("added_tokens": [{"id": 5, "content": "|", "special": true}], )" +
                  R"("pre_tokenizer": {"type": "Metaspace", "replacement": "▁", )" + settings + "}, ");
  std::string tokens;
  for (const std::int32_t id : tokenizer.encode_plain(text)) tokens += "[" + tokenizer.token(id) + "]";
  return tokens;
}

TEST(Metaspace, PrependsAndSplitsAsItsOptionsSay) {
  EXPECT_EQ(cut_by_metaspace(R"("prepend_scheme": "always")", "a  a|a"), "[▁a][▁][▁a][|][▁a]");
  EXPECT_EQ(cut_by_metaspace(R"("prepend_scheme": "first")", "a a|a"), "[▁a][▁a][|][a]");
  EXPECT_EQ(cut_by_metaspace(R"("prepend_scheme": "never")", "a a|a"), "[a][▁a][|][a]");
  EXPECT_EQ(cut_by_metaspace(R"("prepend_scheme": "never", "split": false)", "a a"), "[a▁a]");
}

TEST(Metaspace, FirstPassesOverATextWhoseStartWasStripped) {
  const std::string strip = R"("normalizer": {"type": "Strip", "strip_left": true, "strip_right": true}, )";
  EXPECT_EQ(cut_by_metaspace(R"("prepend_scheme": "first")", "a\u3000", strip), "[▁a]");
  EXPECT_EQ(cut_by_metaspace(R"("prepend_scheme": "first")", " a | ", strip), "[a][|]");
}

}  // namespace
}  // namespace lockstep::tokenizer_test
