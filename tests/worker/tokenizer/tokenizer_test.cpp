#include "worker/tokenizer/tokenizer.hpp"

#include <random>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

template <typename Number = std::int32_t>
std::vector<Number> numbers(const JsonNode& list) {
  std::vector<Number> result;
  for (const JsonNode& item : list.items()) result.push_back(item.index());
  return result;
}

std::optional<std::int32_t> optional_id(const JsonNode& id) {
  return id.is_null() ? std::nullopt : std::optional(id.index());
}

void expect_recorded_encodings(const Tokenizer& tokenizer, const std::string& folder) {
  const auto cases = fixture_json("cases.json")["cases"].items();
  const auto encodings = fixture_json(folder + "/expected.json")["encodings"].items();
  ASSERT_FALSE(cases.empty());
  ASSERT_EQ(cases.size(), encodings.size());
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto input = cases[i].items();
    const auto expected = encodings[i].items();
    SCOPED_TRACE(folder + ", case " + std::to_string(i) + ": " + input[0].string());
    const auto second = input[1].is_null() ? std::nullopt : std::optional(input[1].string());
    const Encoding encoding = tokenizer.encode(input[0].string(), second, input[2].index());

    const Ids ids = numbers(expected[0]);
    std::string segments;
    for (const int segment : encoding.token_types) segments += std::to_string(segment);
    EXPECT_EQ(encoding.ids, ids);
    EXPECT_EQ(segments, expected[1].string_or(std::string(ids.size(), '0')));
    EXPECT_EQ(encoding.truncated, expected[2].boolean_or(false));
  }
}

class RecordedTokenizer : public testing::TestWithParam<std::string> {};

TEST_P(RecordedTokenizer, AgreesWithPython) {
  const Tokenizer tokenizer(fixture(GetParam()), GetParam());
  expect_recorded_encodings(tokenizer, GetParam());

  const JsonNode expected = fixture_json(GetParam() + "/expected.json");
  EXPECT_EQ(tokenizer.vocab_size(), expected["vocab_size"].index());
  EXPECT_EQ(tokenizer.pad_id(), optional_id(expected["pad_id"]));
  EXPECT_EQ(tokenizer.special_token_count(false), expected["special_tokens"].items().at(0).index());
  EXPECT_EQ(tokenizer.special_token_count(true), expected["special_tokens"].items().at(1).index());
}

TEST_P(RecordedTokenizer, IsMadePortableOnceAndKeepsItsIds) {
  FileSet files = fixture(GetParam());
  const Tokenizer before(files, GetParam());
  Tokenizer::make_portable(files, GetParam());
  const Tokenizer after(files, GetParam());
  expect_recorded_encodings(after, GetParam());
  EXPECT_EQ(after.vocab_size(), before.vocab_size());
  EXPECT_EQ(after.special_tokens(), before.special_tokens());
  EXPECT_EQ(after.special_ids(), before.special_ids());
  EXPECT_EQ(after.pad_id(), before.pad_id());
  EXPECT_EQ(after.chat_template(), before.chat_template());

  FileSet again = files;
  Tokenizer::make_portable(again, GetParam());
  EXPECT_TRUE(again == files);
}

TEST_P(RecordedTokenizer, LocatesAndDecodesAsPythonDoes) {
  const Tokenizer tokenizer(fixture(GetParam()), GetParam());
  const JsonNode expected = fixture_json(GetParam() + "/expected.json");
  ASSERT_FALSE(expected["plain"].items().empty() || expected["decodings"].items().empty());
  for (const JsonNode& row : expected["plain"].items()) {
    const std::string text = row.items()[0].string();
    std::vector<std::size_t> begins;
    EXPECT_EQ(tokenizer.encode_plain(text, begins), numbers(row.items()[1])) << text;
    EXPECT_EQ(begins, numbers<std::size_t>(row.items()[2])) << text;
  }
  for (const JsonNode& row : expected["decodings"].items()) {
    EXPECT_EQ(tokenizer.decode(numbers(row.items()[0]), false), row.items()[1].string());
    EXPECT_EQ(tokenizer.decode(numbers(row.items()[0]), true), row.items()[2].string());
  }
}

TEST_P(RecordedTokenizer, GivesTheSameIdsEveryWayAndOffsetsThatNeverFall) {
  const Tokenizer tokenizer(fixture(GetParam()), GetParam());
  std::string pool;
  for (const JsonNode& row : fixture_json("cases.json")["cases"].items())
    pool += row.items()[0].string().substr(0, 60);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text;  // cut anywhere, so not always UTF-8
    while (random() % 5 != 0) text += pool.substr(random() % pool.size(), 7);
    SCOPED_TRACE(text);
    std::vector<std::size_t> begins = {99};
    const Ids ids = tokenizer.encode_plain(text, begins);
    ASSERT_EQ(tokenizer.encode_plain(text), ids);
    ASSERT_EQ(tokenizer.wrap(ids).ids, ids_of(tokenizer, text));
    ASSERT_EQ(begins.size(), ids.size());
    ASSERT_TRUE(std::ranges::is_sorted(begins) && (begins.empty() || begins.back() < text.size()));
  }
}

const std::vector<std::string> lone_descriptions = {
    "bpe_characters", "bpe_delimiters", "bpe_metaspace",      "bpe_prefix_space", "bpe_roberta",
    "bpe_sequences",  "unigram_first",  "wordpiece_template", "wordpiece_uncased"};
const std::vector<std::string> model_folders = {"bert_overridden",
                                                "bert_vocab",
                                                "gemma3",
                                                "generic_class",
                                                "gpt2_vocab",
                                                "llama2",
                                                "llama2_legacy",
                                                "llama2_no_prefix",
                                                "llama3",
                                                "mistral",
                                                "modernbert",
                                                "phi3",
                                                "phi4",
                                                "qwen2",
                                                "qwen2_vocab",
                                                "qwen3",
                                                "roberta_overridden",
                                                "roberta_vocab",
                                                "smollm2",
                                                "xlm_roberta"};
const auto folder_name = [](const auto& test) { return test.param; };
INSTANTIATE_TEST_SUITE_P(Alone, RecordedTokenizer, testing::ValuesIn(lone_descriptions), folder_name);
INSTANTIATE_TEST_SUITE_P(WithOptions, RecordedTokenizer, testing::ValuesIn(model_folders), folder_name);

TEST(Tokenizer, HasTheSpecialTokensAndChatTemplateOfAutoTokenizer) {
  for (const std::string& folder : model_folders) {
    SCOPED_TRACE(folder);
    const Tokenizer tokenizer(fixture(folder), folder);
    const JsonNode expected = fixture_json(folder + "/expected.json");
    const JsonNode roles = expected["roles"];
    EXPECT_EQ(tokenizer.bos_id(), optional_id(roles["bos"]));
    EXPECT_EQ(tokenizer.eos_id(), optional_id(roles["eos"].is_null() ? roles["sep"] : roles["eos"]));
    EXPECT_EQ(tokenizer.mask_id(), optional_id(roles["mask"]));
    const auto cls = tokenizer.special_tokens().find("cls_token");
    EXPECT_EQ(cls == tokenizer.special_tokens().end() ? std::nullopt : tokenizer.id_of(cls->second),
              optional_id(roles["cls"]));
    EXPECT_EQ(tokenizer.sep_id(), optional_id(roles["sep"]));
    EXPECT_EQ(tokenizer.special_ids(), numbers(expected["special_ids"]));
    EXPECT_EQ(tokenizer.chat_template(), expected["chat_template"].string_or(""));
  }
}

TEST(Tokenizer, LocatesTokensAfterCharactersThatItRepairsOrDrops) {
  std::vector<std::size_t> begins;
  Tokenizer(Tokenizer::bytes_files(), "bytes").encode_plain("a\xFFz", begins);
  EXPECT_THAT(begins, ElementsAre(0, 1, 1, 1, 2));
  Tokenizer({{"tokenizer.json", R"({"model": {"vocab": {"a": 0, "aa": 1}, "merges": ["a a"]}})"}}, "folder")
      .encode_plain("?a?a?a", begins);
  EXPECT_THAT(begins, ElementsAre(1, 5));
}

TEST(FitPair, GivesTheLongerTextWhatTheShorterLeaves) {
  EXPECT_THAT(fit_pair(2, 3, 9), Pair(2, 3));
  EXPECT_THAT(fit_pair(20, 2, 9), Pair(7, 2));
  EXPECT_THAT(fit_pair(20, 20, 9), Pair(4, 5));
  EXPECT_THAT(fit_pair(21, 20, 9), Pair(5, 4));
}

TEST(Tokenizer, NeedsOnlyTheFilesThatItNames) {
  for (const char* folder : {"bert_overridden", "bert_vocab", "gpt2_vocab", "llama3", "roberta_vocab"}) {
    const FileSet all = fixture(folder);
    FileSet named;
    for (const std::string& name : Tokenizer::file_names()) {
      if (all.contains(name)) named[name] = all.at(name);
    }
    expect_recorded_encodings(Tokenizer(named, folder), folder);
  }
}

TEST(Tokenizer, ReadsAVocabularyWithWindowsLineEnds) {
  const Tokenizer tokenizer({{"vocab.txt", "[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\ntea\r\n##s"}}, "folder");
  EXPECT_THAT(ids_of(tokenizer, "Teas tide"), ElementsAre(2, 4, 5, 1, 3));
}

TEST(Tokenizer, SplitsAWordOfTheVocabularyThatNoMergeReaches) {
  const Tokenizer tokenizer({{"tokenizer.json", R"({"model": {"merges": ["b c", "a b", "ab c"],
      "vocab": {"a": 0, "b": 1, "c": 2, "bc": 3, "ab": 4, "abc": 5}}})"}},
                            "folder");
  EXPECT_THAT(ids_of(tokenizer, "abc"), ElementsAre(0, 3));
  EXPECT_THAT(ids_of(tokenizer, "abc"), ElementsAre(0, 3)) << "the second time, from the cache";
}

TEST(Tokenizer, GivesTheSameIdsToSeveralThreadsAtOnce) {
  const Tokenizer tokenizer(fixture("bpe_roberta"), "folder");
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) {
    thread = std::jthread([&] { expect_recorded_encodings(tokenizer, "bpe_roberta"); });
  }
}

// Quadratic work on any of these would outlast the test's time limit.
TEST(Tokenizer, EncodesAWordOfAMillionCharacters) {
  constexpr std::size_t half = 500'000;
  const Tokenizer bpe({{"tokenizer.json", R"({"model": {"vocab": {"a": 0, "aa": 1}, "merges": ["a a"]},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}})"}},
                      "folder");
  EXPECT_TRUE(ids_of(bpe, repeated("aa", half) + repeated(" ", 2 * half)) == Ids(half, 1));

  const Tokenizer wordpiece({{"tokenizer.json", R"({"normalizer": {"type": "BertNormalizer"}, "model": {
      "vocab": {"?": 0, "aa": 1}, "unk_token": "?", "continuing_subword_prefix": "",
      "max_input_chars_per_word": 2000000}})"}},
                            "folder");
  EXPECT_TRUE(ids_of(wordpiece, repeated("aa", half)) == Ids(half, 1));
  EXPECT_THAT(ids_of(wordpiece, "aa" + repeated("\u0301\u0323", half)), ElementsAre(1));

  const Tokenizer qwen2(fixture("qwen2"), "folder");
  std::vector<std::size_t> begins;
  qwen2.encode_plain(repeated(" ", half) + "e" + repeated("\u0301\u0323", half / 10) + "!", begins);
  EXPECT_EQ(begins.back(), half + 1 + 4 * (half / 10));
}

TEST(Tokenizer, ReadsBytesThatAreNotUtf8AsReplacementCharacters) {
  const Tokenizer tokenizer(fixture("bpe_roberta"), "folder");
  EXPECT_EQ(ids_of(tokenizer, "the\xFF tide\xC3"), ids_of(tokenizer, "the\uFFFD tide\uFFFD"));
}

TEST(Tokenizer, RefusesALengthWithoutRoomForText) {
  const Tokenizer tokenizer(fixture("bpe_roberta"), "folder");
  EXPECT_THAT(test::input_error([&] { tokenizer.encode("a", "b", 4); }), HasSubstr("4 special tokens"));
}

TEST(Tokenizer, RemembersNoWordOfAnotherTokenizer) {
  for (const std::int32_t id : {1, 2, 1}) {
    const Tokenizer tokenizer({{"vocab.txt", id == 1 ? "[UNK]\ntea\npot\n" : "[UNK]\npot\ntea\n"}}, "folder");
    EXPECT_EQ(ids_of(tokenizer, "tea").at(1), id);
  }
}

TEST(Tokenizer, CutsAPairAsIfItHadReadBothTextsToTheEnd) {
  const Tokenizer tokenizer({{"vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\nb\n"}}, "folder");
  const auto cut = [&](std::size_t first, std::size_t second, std::int64_t length) {
    return tokenizer.encode(repeated("a ", first), repeated("b ", second), length).ids;
  };
  EXPECT_THAT(cut(50, 40, 6), ElementsAre(1, 3, 3, 2, 4, 2));
  EXPECT_THAT(cut(40, 50, 6), ElementsAre(1, 3, 2, 4, 4, 2));
  EXPECT_THAT(cut(1, 50, 7), ElementsAre(1, 3, 2, 4, 4, 4, 2));
  EXPECT_THAT(tokenizer.encode("a a a b [CLS] b", std::nullopt, 6).ids, ElementsAre(1, 3, 3, 3, 4, 2));
  EXPECT_TRUE(tokenizer.encode("a a a b b", std::nullopt, 6).truncated);
  EXPECT_FALSE(tokenizer.encode("a a a b ", std::nullopt, 6).truncated);
}

TEST(Tokenizer, SpellsAnIdAsItsVocabularyDoes) {
  const Tokenizer tokenizer({{"vocab.txt", "[UNK]\n[CLS]\ntea\n##pot\n"}}, "folder");
  std::vector<std::string> tokens;
  for (const std::int32_t id : ids_of(tokenizer, "Teapot")) tokens.push_back(tokenizer.token(id));
  EXPECT_THAT(tokens, ElementsAre("[CLS]", "tea", "##pot", "[SEP]"));
  EXPECT_EQ(tokenizer.token(99), "");
}

TEST(BytesTokenizer, HasOneTokenPerByteAndOneSegment) {
  const Tokenizer tokenizer(Tokenizer::bytes_files(), "bytes");
  const Encoding encoding = tokenizer.encode(std::string_view("A \0", 3), "\u00e9", unlimited);
  EXPECT_THAT(encoding.ids, ElementsAre(1, 'A' + 4, ' ' + 4, 4, 2, 0xC3 + 4, 0xA9 + 4, 2));
  EXPECT_THAT(encoding.token_types, Each(0));
  EXPECT_EQ(tokenizer.vocab_size(), 260);
  EXPECT_EQ(tokenizer.pad_id(), 0);
}

}  // namespace
}  // namespace lockstep::tokenizer_test
