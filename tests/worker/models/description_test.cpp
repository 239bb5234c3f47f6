#include <gmock/gmock.h>

#include "tests/support/scratch.hpp"
#include "tests/worker/models/tiny_models.hpp"

namespace lockstep {
namespace {

using test::tiny;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;

std::vector<std::int64_t> windows(const Architecture& architecture) {
  std::vector<std::int64_t> result(architecture.blocks.size());
  std::ranges::transform(architecture.blocks, result.begin(), &BlockOptions::window);
  return result;
}

TEST(Descriptions, ModernBertReadsTheSameInBothSpellings) {
  const Architecture older = tiny("modernbert", R"("local_attention": 8, "global_attn_every_n_layers": 2,
      "global_rope_theta": 400, "local_rope_theta": 100)");
  const Architecture newer = tiny("modernbert", R"("local_attention": 8,
      "layer_types": ["full_attention", "sliding_attention", "full_attention"],
      "rope_parameters": {"full_attention": {"rope_theta": 400}, "sliding_attention": {"rope_theta": 100}})");
  for (const Architecture& a : {older, newer}) {
    EXPECT_THAT(windows(a), ElementsAre(-1, 4, -1));
    EXPECT_THAT(a.rotaries.at(a.blocks[0].rotary.value()).frequencies, ElementsAre(1, FloatEq(0.05F)));
    EXPECT_THAT(a.rotaries.at(a.blocks[1].rotary.value()).frequencies, ElementsAre(1, FloatEq(0.1F)));
  }
}

TEST(Descriptions, EachFamilyCountsItsWindowInItsOwnWay) {
  EXPECT_THAT(windows(tiny("flex_bert", R"("sliding_window": 7)")), ElementsAre(3, 3, 3));
  EXPECT_THAT(windows(tiny("flex_bert", R"("sliding_window": 8, "global_attn_every_n_layers": 2)")),
              ElementsAre(-1, 4, -1));
  const std::string heads = R"("num_key_value_heads": 2, )";
  EXPECT_THAT(windows(tiny("mistral", heads + R"("sliding_window": 5)")), ElementsAre(4, 4, 4));
  EXPECT_THAT(windows(tiny("mistral", heads + R"("sliding_window": null)")), ElementsAre(-1, -1, -1));
  const std::string qwen = heads + R"("sliding_window": 5, "max_window_layers": 1)";
  EXPECT_THAT(windows(tiny("qwen2", qwen)), ElementsAre(-1, -1, -1));
  EXPECT_THAT(windows(tiny("qwen2", qwen + R"(, "use_sliding_window": true)")), ElementsAre(-1, 4, 4));
}

TEST(Descriptions, RopeScalingSlowsTheWaves) {
  EXPECT_THAT(tiny("llama", R"("rope_theta": 100, "rope_scaling": {"type": "linear", "factor": 4})")
                  .rotaries.at(0)
                  .frequencies,
              ElementsAre(FloatEq(0.25F), FloatEq(0.025F)));
  // Wavelengths of 2 pi, 20 pi, 200 pi and 2000 pi, around bounds of 50 and 200.
  const double kept = (200 / (20 * 3.14159265358979) - 1) / 3;
  EXPECT_THAT(tiny("llama", R"("head_dim": 8, "rope_parameters": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 200})")
                  .rotaries.at(0)
                  .frequencies,
              ElementsAre(1, FloatEq(static_cast<float>(0.1 * kept + 0.1 / 8 * (1 - kept))),
                          FloatEq(0.01F / 8), FloatEq(0.001F / 8)));
}

TEST(Descriptions, RopeScalingThatIsAddedKeepsTheModelsBase) {
  ModelDescription description(test::tiny_config("llama", R"("rope_parameters": {"rope_theta": 100})"),
                               {{"rope_scaling", R"({"rope_type": "linear", "factor": 4})"}}, "config.json");
  const Architecture a = description.architecture();
  EXPECT_THAT(a.rotaries.at(0).frequencies, ElementsAre(FloatEq(0.25F), FloatEq(0.025F)));
  EXPECT_THAT(description.language_model_json(a), HasSubstr("\n  \"rope_theta\": 100"));
}

TEST(Descriptions, AnUpstreamMosaicBertIsNotTakenForBert) {
  const Architecture a = tiny("bert", R"("alibi_starting_size": 512)");
  EXPECT_EQ(a.family, "MosaicBert");
  EXPECT_TRUE(a.alibi);
}

TEST(Descriptions, WhatLockstepDoesNotComputeIsRefusedByName) {
  const std::vector<std::array<std::string, 3>> cases{
      {"llama", R"("rope_scaling": {"rope_type": "dynamic"})", R"(rope_scaling.rope_type is "dynamic")"},
      {"gemma3_text", R"("num_key_value_heads": 1, "final_logit_softcapping": 30)", "does not cap logits"},
      {"gemma3_text", R"("use_bidirectional_attention": true)", "use_bidirectional_attention is true"},
      {"gemma3", R"("text_config": {})", "also reads images"},
      {"mpnet", R"("relative_attention_num_buckets": 8)", "relative_attention_num_buckets is 8"},
      {"phi3", R"("rope_scaling": {"type": "su", "short_factor": [1, 1]})", "long_factor is not set"},
      {"llama", R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is not set"},
      {"llama", R"("rope_scaling": "linear")", "must be an object"},
      {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
      {"llama", R"("num_key_value_heads": 3)", "a divisor of the 4 attention heads"},
      {"llama", R"("head_dim": 5)", "need an even one"},
      {"llama", R"("quantization_config": {})", "quantization_config"},
      {"gpt2", R"("add_cross_attention": true)", "add_cross_attention is true"},
      {"modernbert", R"("layer_types": ["full_attention"])", "a list of 3"},
      {"flex_bert", R"("attention_layer": "parallel")", "all or none must be parallel"},
      {"flex_bert", R"("initial_mlp_layer": "parallel_glu")", "initial_mlp_layer"},
      {"flex_bert", R"("norm_kwargs": {"epsilon": 1})", "no keys but eps, bias"}};
  for (const auto& it : cases) EXPECT_THAT(test::input_error([&] { tiny(it[0], it[1]); }), HasSubstr(it[2]));
}

TEST(Descriptions, ASavedModelForgetsItsEarlierTask) {
  const auto reopened = [](const std::string& text) { return ModelDescription(text, {}, "config.json"); };
  const Architecture a = tiny("bert");
  ModelDescription embedder = reopened(reopened(test::tiny_config("bert")).embedder_json(a, {true, false}));
  ASSERT_TRUE(embedder.embedder());
  EXPECT_TRUE(embedder.embedder()->projection);
  EXPECT_FALSE(embedder.is_language_model());

  ModelDescription classifier = reopened(embedder.classifier_json(a, {"no", "yes"}, true));
  EXPECT_FALSE(classifier.embedder());
  const ModelDescription masked = reopened(classifier.language_model_json(a));
  EXPECT_TRUE(masked.is_language_model());
  EXPECT_FALSE(masked.classes() || masked.is_multi_label());
}

}  // namespace
}  // namespace lockstep
