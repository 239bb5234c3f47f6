#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

TEST(TokenizerFiles, AnUnknownComponentIsRefusedByName) {
  EXPECT_THAT(description_error("bpe_characters", "StripAccents", "Nmt"),
              StartsWith("org/model/tokenizer.json: 'normalizer.normalizers[1].type' is 'Nmt', which "
                         "is not supported (supported: BertNormalizer, "));
  EXPECT_THAT(description_error("bert_overridden", "BertPreTokenizer", "Whitespace"),
              HasSubstr("'pre_tokenizer.type' is 'Whitespace'"));
  EXPECT_THAT(description_error("bpe_roberta", "RobertaProcessing", "Other"),
              HasSubstr("'post_processor.type' is 'Other'"));
  EXPECT_THAT(description_error("bpe_sequences", R"("BPE")", R"("WordLevel")"),
              HasSubstr("'model.type' is 'WordLevel'"));
  EXPECT_THAT(load_error({{"tokenizer.json", R"({"model": {"unk_token": "a", "vocab": {"a": 0}}})"}}),
              HasSubstr("'model' is a WordLevel model"));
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
  EXPECT_THAT(load_error(edited("gpt2_vocab", "tokenizer_config.json", "{",
                                R"({"tokenizer_class":"LlamaTokenizer",)")),
              HasSubstr("needs a tokenizer.json"));
  EXPECT_THAT(load_error(edited("bert_vocab", "tokenizer_config.json", "{", R"({"cls_token":null,)")),
              HasSubstr("needs a cls_token"));
}

TEST(TokenizerFiles, ASentencePieceModelAloneIsRefusedWithAWayToConvertIt) {
  EXPECT_THAT(load_error({{"tokenizer.model", "\n\x0E"},
                          {"tokenizer_config.json", R"({"tokenizer_class": "LlamaTokenizer"})"}}),
              HasSubstr("tokenizer.model alone cannot be read: convert it"));
}

TEST(TokenizerFiles, APatternThatWouldRunOtherwiseThanInPythonIsRefused) {
  const auto error = [](const std::string& pattern) {
    return description_error("bpe_delimiters", "[rn]", pattern);
  };
  EXPECT_THAT(error("[r"),
              HasSubstr("'pre_tokenizer.pretokenizers[2].pattern.Regex' cannot be run: missing"));
  EXPECT_THAT(error("r*"), HasSubstr("it can match an empty text"));
  EXPECT_THAT(error("[a-z&&r]"), HasSubstr("'&&' is not supported"));
  EXPECT_THAT(error(R"(\\h)"), HasSubstr(R"('\h' is not supported)"));
  EXPECT_THAT(error("r{1,2}+"), HasSubstr("'}+' is not supported"));
  EXPECT_EQ(error(R"(\\p{L}+|[\\[\\s]{2}|\\\\h)"), "no error");
}

TEST(TokenizerFiles, ReplacementsThatCouldFillTheMemoryAreRefused) {
  const std::string doubling = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},)";
  EXPECT_THAT(
      description_error("mistral", R"("normalizers":[)", R"("normalizers":[)" + repeated(doubling, 40)),
      HasSubstr("'normalizer' can make a text more than 1000 times longer"));
}

TEST(TokenizerFiles, AChatTemplateSavedOnWindowsReadsLikeAnother) {
  FileSet files = fixture("llama3");
  files.at("chat_template.jinja") = "\uFEFFone\r\ntwo";
  EXPECT_EQ(Tokenizer(files, "folder").chat_template(), "one\ntwo");
}

}  // namespace
}  // namespace lockstep::tokenizer_test
