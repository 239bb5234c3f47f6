#include "worker/tokenizer/tokenizer.hpp"

#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/scratch.hpp"
#include "worker/tokenizer/json_node.hpp"

namespace lockstep {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using tokenization::JsonNode;
using Ids = std::vector<std::int32_t>;

constexpr std::int64_t unlimited = 100'000'000;

/// tests/parity/record_tokenizers.py writes these.
fs::path fixture_path(const fs::path& name) { return test::source_path("tests/fixtures/tokenizers" / name); }

JsonNode fixture_json(const fs::path& name) { return JsonNode::parse(read_file(fixture_path(name)), name); }

FileSet fixture(const std::string& folder) {
  FileSet files;
  for (const auto& entry : fs::directory_iterator(fixture_path(folder))) {
    files[entry.path().filename()] = read_file(entry.path());
  }
  return files;
}

/// A fixture with the first `from` in one of its files replaced.
FileSet edited(const std::string& folder, const std::string& file, const std::string& from,
               const std::string& to) {
  FileSet files = fixture(folder);
  std::string& content = files.at(file);
  content.replace(content.find(from), from.size(), to);
  return files;
}

std::string load_error(const FileSet& files) {
  return test::input_error([&] { const Tokenizer tokenizer(files, "org/model"); });
}

std::string description_error(const std::string& folder, const std::string& from, const std::string& to) {
  return load_error(edited(folder, "tokenizer.json", from, to));
}

Ids ids_of(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, std::nullopt, unlimited).ids;
}

std::string repeated(std::string_view unit, std::size_t count) {
  std::string text;
  while (count-- > 0) text += unit;
  return text;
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

    Ids ids;
    for (const JsonNode& id : expected[0].items()) ids.push_back(id.index());
    std::string segments;
    for (const int segment : encoding.segments) segments += std::to_string(segment);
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
  const JsonNode pad = expected["pad_id"];
  EXPECT_EQ(tokenizer.vocab_size(), expected["vocab_size"].index());
  EXPECT_EQ(tokenizer.pad_id(), pad.is_null() ? std::nullopt : std::optional(pad.index()));
  EXPECT_EQ(tokenizer.special_token_count(false), expected["special_tokens"].items().at(0).index());
  EXPECT_EQ(tokenizer.special_token_count(true), expected["special_tokens"].items().at(1).index());
}

INSTANTIATE_TEST_SUITE_P(Fixtures, RecordedTokenizer,
                         testing::Values("bert_overridden", "bert_vocab", "bpe_characters",
                                         "bpe_prefix_space", "bpe_roberta", "bpe_sequences", "generic_class",
                                         "gpt2_vocab", "roberta_overridden", "roberta_vocab",
                                         "wordpiece_template", "wordpiece_uncased"),
                         [](const auto& test) { return test.param; });

TEST(Tokenizer, NeedsOnlyTheFilesThatItNames) {
  for (const char* folder : {"bert_overridden", "bert_vocab", "gpt2_vocab", "roberta_vocab"}) {
    const FileSet all = fixture(folder);
    FileSet named;
    for (const std::string& name : Tokenizer::file_names()) {
      if (all.contains(name)) named[name] = all.at(name);
    }
    expect_recorded_encodings(Tokenizer(named, folder), folder);
  }
}

TEST(Tokenizer, WarnsWhenTheOptionsChangeTheCaseOfTokenizerJson) {
  testing::internal::CaptureStderr();
  const Tokenizer tokenizer(fixture("bert_overridden"), "org/model");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("org/model/tokenizer.json has lowercase: false, but"));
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
  EXPECT_THAT(encoding.segments, Each(0));
  EXPECT_EQ(tokenizer.vocab_size(), 260);
  EXPECT_EQ(tokenizer.pad_id(), 0);
}

TEST(TokenizerFiles, AnUnknownComponentIsRefusedByName) {
  EXPECT_THAT(description_error("bpe_characters", "StripAccents", "Precompiled"),
              StartsWith("org/model/tokenizer.json: 'normalizer.normalizers[1].type' is 'Precompiled', which "
                         "is not supported (supported: BertNormalizer, "));
  EXPECT_THAT(description_error("bert_overridden", "BertPreTokenizer", "Whitespace"),
              HasSubstr("'pre_tokenizer.type' is 'Whitespace'"));
  EXPECT_THAT(description_error("bpe_roberta", "RobertaProcessing", "Other"),
              HasSubstr("'post_processor.type' is 'Other'"));
  EXPECT_THAT(description_error("bpe_sequences", R"("BPE")", R"("Unigram")"),
              HasSubstr("'model.type' is 'Unigram'"));
  EXPECT_THAT(load_error({{"tokenizer.json", R"({"model": {"unk_id": 0, "vocab": [["a", 0.0]]}})"}}),
              HasSubstr("'model' is a Unigram model"));
  EXPECT_THAT(load_error(edited("roberta_overridden", "tokenizer_config.json", "Roberta", "Herbert")),
              StartsWith("org/model/tokenizer_config.json: 'tokenizer_class' is 'HerbertTokenizer'"));
}

TEST(TokenizerFiles, AnUnsupportedOptionIsRefusedByName) {
  EXPECT_THAT(description_error("bpe_roberta", R"("dropout":null)", R"("dropout":0.1)"),
              HasSubstr("'model.dropout' is set"));
  EXPECT_THAT(description_error("bpe_roberta", R"(suffix":null)", R"(suffix":"</w>")"),
              HasSubstr("'model.end_of_word_suffix' is set"));
  EXPECT_THAT(description_error("wordpiece_uncased", "clean_text", "fold_width"),
              HasSubstr("'normalizer.fold_width' is an option that is not supported"));
  EXPECT_THAT(
      load_error(edited("gpt2_vocab", "tokenizer_config.json", "add_bos_token", "split_special_tokens")),
      HasSubstr("'split_special_tokens' is set"));
}

TEST(TokenizerFiles, ATruncatedFileIsNamed) {
  const std::vector<std::pair<std::string, std::string>> places = {{"bpe_roberta", "tokenizer.json"},
                                                                   {"bert_vocab", "tokenizer_config.json"},
                                                                   {"bert_vocab", "special_tokens_map.json"},
                                                                   {"bert_vocab", "added_tokens.json"},
                                                                   {"roberta_vocab", "vocab.json"}};
  for (const auto& [folder, name] : places) {
    FileSet files = fixture(folder);
    files.at(name).resize(files.at(name).size() / 2);
    EXPECT_THAT(load_error(files), StartsWith("org/model/" + name + " is truncated"));
  }
}

TEST(TokenizerFiles, AMalformedFileIsNamedWithThePlace) {
  EXPECT_EQ(load_error({{"tokenizer.json", "<html>"}}),
            "org/model/tokenizer.json is not valid JSON at byte 1");
  EXPECT_EQ(load_error({{"tokenizer.json", "[]"}}), "org/model/tokenizer.json must hold a JSON object");
  EXPECT_EQ(load_error({{"tokenizer.json", "{}"}}), "org/model/tokenizer.json: 'model' is missing");
  EXPECT_THAT(description_error("wordpiece_uncased", R"("[UNK]":1)", R"("[UNK]":-1)"),
              HasSubstr("'model.vocab.[UNK]' must be a whole number"));
  EXPECT_THAT(description_error("wordpiece_uncased", R"("lowercase":true)", R"("lowercase":"yes")"),
              HasSubstr("'normalizer.lowercase' must be true or false"));
  EXPECT_THAT(description_error("bpe_roberta", R"("merges":[)", R"("merges":["a b c",)"),
              HasSubstr("'model.merges[0]' must be two tokens"));
  EXPECT_THAT(description_error("wordpiece_template", R"("id":"B")", R"("id":"A")"),
              HasSubstr("'post_processor.pair' must hold the texts A and B once each"));
  EXPECT_THAT(description_error("wordpiece_template", R"("id":"both")", R"("id":"neither")"),
              HasSubstr("'post_processor.special_tokens.neither.ids' is missing"));
  EXPECT_THAT(load_error(edited("roberta_vocab", "merges.txt", "\n", "\nalone\n")),
              StartsWith("org/model/merges.txt:2: a merge must be two tokens"));
  EXPECT_EQ(load_error({{"vocab.txt", "[UNK]\ncaf\xE9\n"}}), "org/model/vocab.txt:2: this is not UTF-8");
}

TEST(TokenizerFiles, AFilePastALimitIsRefused) {
  const auto error = [](const std::string& parts, const std::string& id = "0") {
    return load_error(
        {{"tokenizer.json", "{" + parts + R"("model": {"merges": [], "vocab": {"a": )" + id + "}}}"}});
  };
  const std::string sequence = R"({"type": "Sequence", "normalizers": [)";
  EXPECT_THAT(error(R"("normalizer": )" + repeated(sequence, 50'000) + repeated("]}", 50'000) + ","),
              HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(error(R"("pre_tokenizer": {"type": "Sequence", "pretokenizers": [)" +
                    repeated(R"({"type": "ByteLevel"},)", 40) + "null]},"),
              HasSubstr("'pre_tokenizer' has more than 8 steps"));
  EXPECT_THAT(error("", "2147483647"), HasSubstr("ids must be below 10000000"));
}

TEST(TokenizerFiles, FilesThatDoNotFitTogetherAreRefused) {
  EXPECT_THAT(load_error({{"vocab.json", "{}"}}), StartsWith("org/model has no tokenizer"));
  EXPECT_EQ(load_error({{"vocab.txt", ""}}), "org/model/vocab.txt: the vocabulary is empty");
  EXPECT_THAT(load_error({{"vocab.txt", "tea\n"}}), HasSubstr("lacks the unknown token '[UNK]'"));
  EXPECT_THAT(load_error(edited("roberta_vocab", "merges.txt", "\n", "\nq z\n")),
              HasSubstr("the merge 'q z' needs the token 'qz'"));
  EXPECT_THAT(
      load_error(edited("roberta_vocab", "config.json", "roberta", "bert")),
      HasSubstr("the model is BPE, but the folder's tokenizer_class or model_type asks for WordPiece"));
  EXPECT_THAT(load_error(edited("bert_vocab", "tokenizer_config.json", "{", R"({"cls_token":null,)")),
              HasSubstr("needs a cls_token"));
}

}  // namespace
}  // namespace lockstep
