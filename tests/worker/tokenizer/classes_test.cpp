#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

constexpr const char* options = "tokenizer_config.json";
constexpr const char* generic = "PreTrainedTokenizerFast";
constexpr std::string_view awkward_text = "The  tide\n\nof 2024, \u6e2f\u53e3 cafe\u0301</s> (van)";

/// `files` with a JSON merge patch applied to one of them; null removes a key.
FileSet patched(FileSet files, const std::string& name, const std::string& patch) {
  json content = files.contains(name) ? json::parse(files.at(name)) : json::object();
  content.merge_patch(json::parse(patch));
  files[name] = content.dump();
  return files;
}

FileSet beside(const std::string& model_type, FileSet files) {
  files["config.json"] = json{{"model_type", model_type}}.dump();
  return files;
}

FileSet portable(FileSet files) {
  Tokenizer::make_portable(files, "folder");
  return files;
}

json key_of(const FileSet& files, const std::string& name, const std::string& key) {
  return json::parse(files.at(name))[key];
}

Ids encode(const FileSet& files, std::string_view sample = awkward_text) {
  return ids_of(Tokenizer(files, "folder"), sample);
}

FileSet description_of(const FileSet& files) { return {{"tokenizer.json", files.at("tokenizer.json")}}; }

/// As on the hub, where the model's type tells the class.
FileSet published_bert() {
  return beside("bert", patched(fixture("wordpiece_uncased"), "tokenizer.json",
                                R"({"decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true}})"));
}

FileSet published_roberta() {
  return beside("roberta",
                patched(fixture("bpe_roberta"), "tokenizer.json", R"({"decoder": {"type": "ByteLevel"}})"));
}

TEST(TokenizerClass, OfMpnetBuildsBertsStagesAndRobertasTemplates) {
  const FileSet files = beside("mpnet", {{"vocab.txt", "<s>\n<pad>\n</s>\n[UNK]\ntea\n##s\n<mask>\n"}});
  for (const FileSet& each : {files, portable(files)}) {
    const Tokenizer tokenizer(each, "folder");
    EXPECT_THAT(tokenizer.encode("Teas", "x", unlimited).ids, ElementsAre(0, 4, 5, 2, 2, 3, 2));
    EXPECT_EQ(tokenizer.mask_id(), 6);
    EXPECT_EQ(tokenizer.vocab_size(), 7);
  }
  EXPECT_THAT(encode(patched(files, options, R"({"do_lower_case": false})"), "Tea"), ElementsAre(0, 3, 2));
}

TEST(TokenizerClass, OfXlmRobertaIsKnownByItsVocabularyBesideAnotherModel) {
  EXPECT_EQ(Tokenizer(beside("bert", fixture("xlm_roberta")), "folder").special_tokens(),
            Tokenizer(fixture("xlm_roberta"), "folder").special_tokens());
}

TEST(TokenizerClass, OfGemmaObeysItsOptionsAndIsSavedWithItsPaddingSide) {
  const FileSet files = patched(fixture("gemma3"), options, R"({"add_eos_token": true})");
  EXPECT_THAT(encode(portable(files), ""), ElementsAre(2, 1));
  EXPECT_EQ(key_of(portable(files), options, "padding_side"), "left");
}

TEST(TokenizerClass, NeverReplacesTheStagesOfTokenizerJson) {
  const FileSet files =
      patched(fixture("smollm2"), options, R"({"bos_token": "<|im_start|>", "unk_token": "<|endoftext|>"})");
  const Ids written = encode(description_of(files));
  for (const char* name : {"GPT2Tokenizer", "LlamaTokenizerFast", "Qwen2Tokenizer"}) {
    for (const char* type : {"llama", "qwen2"}) {
      SCOPED_TRACE(std::string(name) + " beside " + type);
      const Tokenizer tokenizer(beside(type, patched(files, options, json{{"tokenizer_class", name}}.dump())),
                                "folder");
      EXPECT_EQ(ids_of(tokenizer, awkward_text), written);
      EXPECT_EQ(tokenizer.decode(written, false), awkward_text);
    }
  }
}

TEST(TokenizerClass, KeepsTheDigitsStep) {
  EXPECT_EQ(encode(fixture("smollm2"), "2024").size(), 4) << "the vocabulary has 2024 as one token";
}

TEST(TokenizerClass, DoesNotLowerTheCaseByDefault) {
  const FileSet cased =
      patched(published_bert(), "tokenizer.json", R"({"normalizer": {"lowercase": false}})");
  EXPECT_NE(encode(cased, "The"), encode(cased, "the"));
  EXPECT_EQ(key_of(portable(cased), options, "tokenizer_class"), generic);
}

TEST(TokenizerClass, OfAnotherKindOfVocabularyGivesNoTokens) {
  const FileSet files = fixture("bpe_prefix_space");
  EXPECT_EQ(Tokenizer(beside("bert", files), "folder").vocab_size(), Tokenizer(files, "folder").vocab_size());
}

TEST(TokenizerClass, DoesNotHideAnAddedTokenThatOnlyTokenizerJsonLists) {
  const FileSet files = patched(published_bert(), options, R"({"added_tokens_decoder": {}})");
  EXPECT_EQ(encode(files, "Tidetable"), encode(published_bert(), "Tidetable"));
}

TEST(TokenizerOptions, ThatAreWrittenOutOverruleTokenizerJsonAndAreSavedInIt) {
  const FileSet cased = patched(published_bert(), options, R"({"do_lower_case": false})");
  const FileSet spaced = patched(published_roberta(), options, R"({"add_prefix_space": true})");
  EXPECT_NE(encode(cased, "The"), encode(cased, "the"));
  EXPECT_EQ(encode(spaced, "the"), encode(spaced, " the"));
  for (const FileSet& files : {cased, spaced, fixture("llama2_no_prefix")})
    EXPECT_EQ(encode(description_of(portable(files))), encode(files));
}

TEST(TokenizerOptions, OfLlamasClassAddOrRemoveBosAndEos) {
  const FileSet files = patched(fixture("smollm2"), options, R"({"tokenizer_class": "LlamaTokenizerFast",
      "bos_token": "<|im_start|>", "add_bos_token": true})");
  const auto letter = Tokenizer(files, "folder").id_of("a").value();
  EXPECT_THAT(encode(files, "a"), ElementsAre(1, letter));
  EXPECT_THAT(encode(beside("qwen2", files), "a"), ElementsAre(1, letter));
  EXPECT_THAT(encode(description_of(portable(files)), "a"), ElementsAre(1, letter));
  EXPECT_THAT(encode(patched(files, options, R"({"tokenizer_class": "GPT2Tokenizer"})"), "a"),
              ElementsAre(letter));
  EXPECT_THAT(encode(fixture("llama2"), ""), ElementsAre(0, 1));
  EXPECT_THAT(encode(patched(fixture("llama2"), options, R"({"add_bos_token": false})"), ""), ElementsAre(1));
}

TEST(TokenizerOptions, KeepTheirListBesideTheEmptyObjectThatTransformers4Writes) {
  const Tokenizer tokenizer(patched(fixture("smollm2"), options, R"({"extra_special_tokens": {}})"),
                            "folder");
  EXPECT_THAT(tokenizer.special_ids(), Contains(tokenizer.id_of("<|im_start|>")));
}

TEST(TokenizerOptions, TakeTheSideToCutFromTokenizerJson) {
  const FileSet files =
      patched(published_bert(), "tokenizer.json", R"({"truncation": {"direction": "Left"}})");
  EXPECT_TRUE(Tokenizer(files, "folder").truncates_left());
  EXPECT_FALSE(
      Tokenizer(patched(files, options, R"({"truncation_side": "right"})"), "folder").truncates_left());
}

TEST(PortableTokenizer, IsThePublishedOneWhereItsClassAgrees) {
  for (const FileSet& files : {published_bert(), published_roberta(), fixture("bert_vocab"),
                               fixture("roberta_vocab"), beside("llama", Tokenizer::bytes_files())})
    EXPECT_TRUE(portable(files) == files) << files.at("config.json");
}

TEST(PortableTokenizer, NamesTheGenericClassAndItsTokensWhereAnotherWouldDepart) {
  for (const char* folder :
       {"smollm2", "llama2_legacy", "mistral", "qwen2", "gpt2_vocab", "qwen2_vocab", "bpe_roberta"}) {
    SCOPED_TRACE(folder);
    const FileSet files = portable(fixture(folder));
    EXPECT_EQ(key_of(files, options, "tokenizer_class"), generic);
    EXPECT_TRUE(key_of(files, options, "eos_token").is_string());
    EXPECT_EQ(key_of(files, options, "model_input_names"), json::array({"input_ids", "attention_mask"}));
    EXPECT_EQ(encode(description_of(files)), encode(fixture(folder)));
  }
  EXPECT_EQ(key_of(portable(fixture("llama2")), options, "padding_side"), "left");
  EXPECT_EQ(key_of(portable(fixture("bpe_prefix_space")), options, "add_prefix_space"), true);
}

TEST(PortableTokenizer, HasNothingThatOnlyTransformers5Reads) {
  const FileSet files =
      portable(patched(Tokenizer::bytes_files(), options,
                       R"({"tokenizer_class": "TokenizersBackend", "extra_special_tokens": ["<x>"]})"));
  EXPECT_EQ(key_of(files, options, "tokenizer_class"), generic);
  EXPECT_EQ(key_of(files, options, "extra_special_tokens"), nullptr);
  EXPECT_EQ(key_of(files, options, "additional_special_tokens"), json::array({"<x>"}));
}

TEST(PortableTokenizer, ListsATokenThatHasAKeyOfItsOwn) {
  EXPECT_EQ(key_of(portable(fixture("generic_class")), options, "additional_special_tokens"),
            json::array({"<x>"}));
}

TEST(PortableTokenizer, GivesSegmentsOnlyToAModelThatTakesThem) {
  const auto names = [](FileSet files) {
    Tokenizer::set_special_tokens(files, {{"eos_token", R"("[SEP]")"}});
    return key_of(files, options, "model_input_names").get<std::vector<std::string>>();
  };
  EXPECT_THAT(names(fixture("generic_class")), Contains("token_type_ids"));
  EXPECT_THAT(names(beside("distilbert", published_bert())), Not(Contains("token_type_ids")));
  EXPECT_THAT(names(fixture("llama3")), Not(Contains("token_type_ids")));
}

TEST(PortableTokenizer, KeepsItsPostProcessorAfterANewClsToken) {
  FileSet files = published_bert();
  Tokenizer::set_special_tokens(files, {{"cls_token", R"("<new>")"}});
  EXPECT_EQ(encode(files), encode(published_bert()));
  EXPECT_EQ(key_of(files, options, "tokenizer_class"), generic);
}

TEST(PortableTokenizer, NamesItsClassForAFolderWithoutAModel) {
  FileSet files = published_bert();
  Tokenizer::make_portable(files, "folder", /*stands_alone=*/true);
  EXPECT_EQ(key_of(files, options, "tokenizer_class"), "BertTokenizer");
}

TEST(PortableTokenizer, HasTheNameThatLlamaCppExpectsOfAByteLevelOneBesidePhi) {
  FileSet files = beside("phi3", Tokenizer::bytes_files());
  Tokenizer::protect_generic_class(files);
  EXPECT_EQ(key_of(files, options, "tokenizer_class"), "GPT2Tokenizer");
  EXPECT_EQ(encode(files), encode(Tokenizer::bytes_files()));
}

TEST(PortableTokenizer, HasTheGenericClassInTheConfigOfAQwen2Model) {
  FileSet files = beside("qwen2", Tokenizer::bytes_files());
  Tokenizer::protect_generic_class(files);
  EXPECT_EQ(key_of(files, "config.json", "tokenizer_class"), generic);
  EXPECT_EQ(key_of(files, options, "tokenizer_class"), nullptr);
  EXPECT_EQ(encode(files), encode(Tokenizer::bytes_files()));

  const FileSet other = beside("llama", Tokenizer::bytes_files());
  Tokenizer::protect_generic_class(files = other);
  EXPECT_TRUE(files == other);
}

TEST(PortableTokenizer, LeavesAnUnreadableOneToTheConstructor) {
  const FileSet files{{"tokenizer.json", "<html>"}};
  EXPECT_TRUE(portable(files) == files);
}

TEST(PortableTokenizer, OfAStoredRunIsAsItWas) {
  int found = 0;
  for (const auto& entry : fs::recursive_directory_iterator(test::source_path("tests/fixtures/formats/1"))) {
    if (entry.path().filename() != "tokenizer.json") continue;
    FileSet files;
    for (const char* name : {"tokenizer.json", options, "config.json"})
      files[name] = read_file(entry.path().parent_path() / name);
    EXPECT_TRUE(portable(files) == files) << entry.path();
    ++found;
  }
  EXPECT_GT(found, 0);
}

}  // namespace
}  // namespace lockstep::tokenizer_test
