#include <gmock/gmock.h>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> words_of(const std::string& folder, std::string_view text) {
  std::vector<std::string> words;
  for (const auto& [begin, end] : Tokenizer(fixture(folder), folder).find_words(text))
    words.emplace_back(text.substr(begin, end - begin));
  return words;
}

TEST(Words, KeepTheirIndicesThroughSpecialTokensEmptyWordsAndACut) {
  const Tokenizer bytes(Tokenizer::bytes_files(), "bytes");
  const std::vector<std::string> words{"ab", "", "é", "c"};
  const WordEncoding whole = bytes.encode_words(words, 7);
  EXPECT_THAT(whole.word_ids, ElementsAre(-1, 0, 0, 2, 2, 3, -1));
  EXPECT_EQ(whole.ids, ids_of(bytes, "abéc"));
  EXPECT_FALSE(whole.truncated);
  const WordEncoding cut = bytes.encode_words(words, 5);
  EXPECT_THAT(cut.word_ids, ElementsAre(-1, 0, 0, 2, -1));
  EXPECT_TRUE(cut.truncated);
}

TEST(Words, AreSpansOfTheTextAsWrittenWithoutWhiteSpace) {
  const std::string text = " Cafe\u0301  Zürich,\u00A0ok\n";
  EXPECT_THAT(words_of("wordpiece_uncased", text), ElementsAre("Cafe\u0301", "Zürich", ",", "ok"));
  EXPECT_THAT(words_of("bpe_roberta", " Café  Zürich, ok\n"), ElementsAre("Café", "Zürich", ",", "ok"));
  EXPECT_THAT(words_of("llama2", text), ElementsAre("Cafe\u0301", "Zürich,", "ok"));
  EXPECT_THAT(words_of("xlm_roberta", text), ElementsAre("Cafe\u0301", "Zürich,", "ok"));
  EXPECT_THAT(words_of("bpe_roberta", ""), ElementsAre());
}

TEST(Words, HaveTheirTokensOfATextOnceAByteLevelTokenizerAddsASpace) {
  for (const char* folder : {"bpe_roberta", "gpt2_vocab", "llama3", "qwen2", "smollm2"}) {
    FileSet files = fixture(folder);
    const Ids inside_a_text = ids_of(Tokenizer(files, folder), " the river 12");
    Tokenizer::add_prefix_space(files, folder);
    EXPECT_EQ(Tokenizer(files, folder).encode_words(std::vector<std::string>{"the", "river", "12"}, 99).ids,
              inside_a_text)
        << folder;
    FileSet again = files;
    Tokenizer::add_prefix_space(again, folder);
    EXPECT_TRUE(again == files) << folder;
  }
  for (const char* folder : {"wordpiece_uncased", "llama2", "bpe_prefix_space", "xlm_roberta"}) {
    FileSet files = fixture(folder);
    Tokenizer::add_prefix_space(files, folder);
    EXPECT_TRUE(files == fixture(folder)) << folder;
  }
}

}  // namespace
}  // namespace lockstep::tokenizer_test
