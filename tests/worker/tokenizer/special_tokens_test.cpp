#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/worker/tokenizer/fixtures.hpp"

namespace lockstep::tokenizer_test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

TEST(SpecialTokens, BytesHasThoseOfEveryTask) {
  const Tokenizer tokenizer(Tokenizer::bytes_files(), "bytes");
  EXPECT_EQ(tokenizer.id_of(tokenizer.special_tokens().at("cls_token")), 1);
  EXPECT_EQ(tokenizer.sep_id(), 2);
  EXPECT_EQ(tokenizer.eos_id(), 2);
  EXPECT_EQ(tokenizer.mask_id(), 3);
  EXPECT_EQ(tokenizer.bos_id(), std::nullopt);
  EXPECT_THAT(tokenizer.special_ids(), ElementsAre(0, 1, 2, 3));
}

TEST(SpecialTokens, ATokenizerJsonAloneHasTheUsualRoles) {
  const Tokenizer tokenizer(fixture("wordpiece_uncased"), "folder");
  EXPECT_EQ(tokenizer.mask_id(), 4);
  EXPECT_THAT(tokenizer.special_ids(), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(Tokenizer(fixture("bpe_prefix_space"), "folder").eos_id(), 0);
}

TEST(SpecialTokens, NewOnesTakeTheNextIdsAndChangeNoOther) {
  for (const char* folder :
       {"bert_vocab", "bpe_roberta", "gpt2_vocab", "llama2", "mistral", "wordpiece_template"}) {
    SCOPED_TRACE(folder);
    FileSet files = fixture(folder);
    const Tokenizer before(files, folder);
    const auto size = static_cast<std::int32_t>(before.vocab_size());
    const std::map<std::string, std::string> tokens = {
        {"additional_special_tokens", R"(["<Tool>"])"},
        {"mask_token", R"({"content": "<Gap>", "lstrip": true})"},
        {"pad_token", R"("a")"}};
    Tokenizer::set_special_tokens(files, tokens);

    const Tokenizer after(files, folder);
    EXPECT_EQ(after.vocab_size(), size + 2);
    EXPECT_EQ(after.mask_id(), size);
    EXPECT_EQ(after.pad_id(), before.id_of("a"));
    EXPECT_THAT(after.special_ids(), IsSupersetOf({size, size + 1}));
    EXPECT_THAT(after.encode_plain("<Tool>  <Gap>"), ElementsAre(size + 1, size));
    EXPECT_EQ(after.decode(Ids{size, size + 1}, true), "");
    for (std::int32_t id = 0; id < size; ++id) ASSERT_EQ(after.token(id), before.token(id));
    EXPECT_EQ(ids_of(after, "The tide <x> 12 </s>[SEP]"), ids_of(before, "The tide <x> 12 </s>[SEP]"));

    FileSet again = files;
    Tokenizer::set_special_tokens(again, tokens);
    EXPECT_TRUE(again == files);
  }
}

TEST(SpecialTokens, AnAddedTokenThatGetsARoleKeepsItsOptions) {
  FileSet files = fixture("llama2");
  const Ids before = Tokenizer(files, "folder").encode_plain("a <r>  a");
  Tokenizer::set_special_tokens(files, {{"eos_token", R"("<r>")"}});
  const Tokenizer tokenizer(files, "folder");
  EXPECT_EQ(tokenizer.eos_id(), tokenizer.id_of("<r>"));
  EXPECT_EQ(tokenizer.encode_plain("a <r>  a"), before);
}

TEST(SpecialTokens, AListAddsToThatOfTheFiles) {
  FileSet files = fixture("smollm2");
  Tokenizer::set_special_tokens(files, {{"additional_special_tokens", R"(["<Tool>"])"}});
  const Tokenizer tokenizer(files, "folder");
  EXPECT_THAT(tokenizer.special_ids(), Contains(tokenizer.id_of("<|im_start|>")));
}

TEST(SpecialTokens, ABadOneIsNamedAndChangesNoFile) {
  FileSet files = fixture("llama2");
  const auto error = [&](const std::string& name, const std::string& json) {
    return test::input_error([&] { Tokenizer::set_special_tokens(files, {{name, json}}); });
  };
  EXPECT_THAT(error("pad_tokn", R"("<pad>")"),
              HasSubstr("unknown key 'pad_tokn' (did you mean 'pad_token'?)"));
  EXPECT_THAT(error("pad_token", R"(["PAD"])"), HasSubstr(R"(put one such as "[PAD]" in quotes)"));
  EXPECT_EQ(error("pad_token", R"("")"), "tokenizer.special_tokens: 'pad_token' must not be empty");
  EXPECT_THAT(error("additional_special_tokens", R"("<a>")"), HasSubstr("must be a list"));
  EXPECT_TRUE(files == fixture("llama2"));
}

}  // namespace
}  // namespace lockstep::tokenizer_test
