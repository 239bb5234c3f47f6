#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>

#include "tests/support/scratch.hpp"
#include "tests/worker/models/tiny_models.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/models/classifier.hpp"
#include "worker/models/embedder.hpp"
#include "worker/models/language_model.hpp"
#include "worker/ops/upload.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {
namespace {

using test::tiny;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

at::Tensor indices(const std::vector<std::int64_t>& values) { return upload(values, at::kCPU); }

/// Samples of 7, 1 and 9 tokens.
PackedTokens three_samples(bool dropout = true) {
  const at::Tensor all = at::arange(17, at::kLong);
  return {.ids = all.mul(7).add(3),
          .token_types = all.remainder(2),
          .positions = at::cat({all.narrow(0, 0, 7), all.narrow(0, 0, 1), all.narrow(0, 0, 9)}),
          .first_tokens = indices({0, 7, 8}),
          .offsets = {0, 7, 8, 17},
          .dropout_keys = dropout ? all.mul(99991) : at::Tensor()};
}

/// Storage for the parameters, none of them zero.
FlatParameters randomised(const std::vector<Parameter>& parameters) {
  FlatParameters flat(parameters, at::kCPU);
  for (const Parameter& it : parameters) {
    for (const NamedTensor& part : split_by_name(it, it.value))
      initialise(part, {Init::Kind::normal, 0.4}, 1);
  }
  return flat;
}

/// The result, and after it the gradients of a sum that weighs its elements unequally.
at::Tensor with_gradients(const FlatParameters& flat, const at::Tensor& result) {
  flat.gradients().zero_();
  result.flatten().mul(at::arange(result.numel(), at::kFloat).cos()).sum().backward();
  EXPECT_GT(flat.gradients().abs().max().item<float>(), 0);
  return at::cat({result.detach().flatten(), flat.gradients()});
}

void expect_close(const at::Tensor& actual, const at::Tensor& expected) {
  EXPECT_LT(actual.sub(expected).abs().max().item<float>(), 2e-5F * expected.abs().max().item<float>());
}

Architecture with_lora(Architecture architecture, std::vector<std::string> targets = {},
                       std::vector<std::string> saved = {}) {
  architecture.lora = {true, 2, 6, 0.2, std::move(targets), std::move(saved)};
  return architecture;
}

/// Between them, every kind of block, with dropout at each site.
std::vector<Architecture> architectures() {
  const std::string flex = R"("attention_probs_dropout_prob": 0.1, "attn_out_dropout_prob": 0.1,
      "mlp_dropout_prob": 0.1, "embed_dropout_prob": 0.1, "head_pred_dropout": 0.1, )";
  return {tiny("roberta"),
          tiny("mosaic_bert"),
          tiny("lockstep_bert", R"("alibi": {}, "gated_linear_units": {"gated_layer_bias": true})"),
          tiny("flex_bert", flex + R"("attention_layer": "rope_parallel", "bert_layer": "parallel_prenorm",
              "mlp_layer": "parallel_glu", "normalization": "rmsnorm")"),
          tiny("flex_bert", flex + R"("bert_layer": "postnorm", "sliding_window": 4)"),
          tiny("modernbert", R"("local_attention": 4, "global_attn_every_n_layers": 2, "mlp_dropout": 0.1)"),
          tiny("gpt2", R"("scale_attn_by_inverse_layer_idx": true)"),
          tiny("mistral", R"("num_key_value_heads": 2, "head_dim": 6, "sliding_window": 3)"),
          with_lora(tiny("bert")),
          with_lora(tiny("gpt2")),
          with_lora(tiny("llama", R"("num_key_value_heads": 1)"), {"v_proj", "mlp.up_proj"})};
}

TEST(Transformers, TheRowsThatAreReadComeOutAsIfAllWereComputed) {
  const PackedTokens tokens = three_samples();
  for (const Architecture& architecture : architectures()) {
    SCOPED_TRACE(architecture.family);
    LayerFactory factory(architecture);
    const Transformer body(factory);
    const FlatParameters flat = randomised(factory.parameters());
    for (const ReadRows& read : {ReadRows{indices({3, 7, 16}), true}, ReadRows{indices({9, 2, 2, 12})}}) {
      const at::Tensor expected = with_gradients(flat, read.of(body.forward(tokens, {}, {})));
      expect_close(with_gradients(flat, body.forward(tokens, read, {})), expected);
    }
  }
}

TEST(Transformers, CheckpointingAndTheReferencePathChangeNothing) {
  const PackedTokens tokens = three_samples();
  for (const Architecture& architecture : architectures()) {
    SCOPED_TRACE(architecture.family);
    const LanguageModel model(architecture);
    const FlatParameters flat = randomised(model.parameters());
    const auto run = [&](const Execution& execution) {
      return with_gradients(flat,
                            model.score(tokens, indices({1, 5, 15}), indices({4, 9, 200}), execution).losses);
    };
    expect_close(run({.recomputes_blocks = true}), run({}));
    expect_close(run({&reference_kernels()}), run({}));
  }
}

TEST(Transformers, ADecoderSeesNoLaterTokenAndNoOtherSample) {
  const LanguageModel model(tiny("llama"));
  const FlatParameters flat = randomised(model.parameters());
  const PackedTokens tokens = three_samples();
  const at::Tensor rows = indices({2, 3, 6, 7, 8});
  const at::Tensor before = model.logits(tokens, rows, {});
  tokens.ids[3] = 100;
  const at::Tensor changed = model.logits(tokens, rows, {}).ne(before).any(1);
  EXPECT_TRUE(changed.nonzero().flatten().equal(indices({1, 2})));
}

TEST(Transformers, FreshWeightsHaveMegatronsDeviationsAndCutoff) {
  const Classifier model(tiny("flex_bert", R"("init_method": "full_megatron", "init_std": 0.5)"), 100);
  const std::map<std::string, double> deviations{{"bert.encoder.layers.1.attn.Wqkv.weight", 0.5},
                                                 {"bert.encoder.layers.1.mlp.Wo.weight", 0.5 / std::sqrt(6)},
                                                 {"head.dense.weight", 0.5 / std::sqrt(6)},
                                                 {"classifier.weight", 0.25}};
  for (const auto& [name, deviation] : deviations) {
    const auto found = std::ranges::find(model.parameters(), std::vector{name}, &Parameter::names);
    ASSERT_NE(found, model.parameters().end()) << name;
    const at::Tensor drawn = at::zeros({40000});
    initialise({name, drawn}, found->init, 1);
    EXPECT_NEAR(drawn.std().item<double>() / deviation, 0.8796, 0.01) << name;  // of a normal cut at 2
    EXPECT_NEAR(drawn.abs().max().item<double>() / deviation, 2, 0.01) << name;
  }
}

TEST(Adapters, MergedIntoTheWeightsGiveTheSameLogits) {
  const PackedTokens tokens = three_samples(/*dropout=*/false);
  for (const Architecture& architecture : architectures()) {
    if (!architecture.lora.enabled) continue;
    const LanguageModel model(architecture);
    const FlatParameters flat = randomised(model.parameters());
    const at::Tensor expected = model.logits(tokens, indices({4, 16}), {});
    for (const Adapter& it : model.adapters())
      it.weight.part_of(it.weight.parameter().detach()).copy_(merged(it.weight, model.adapters()));
    for (const Adapter& adapter : model.adapters()) adapter.b.parameter().detach().zero_();
    expect_close(model.logits(tokens, indices({4, 16}), {}), expected);
  }
}

TEST(Adapters, AreAllThatIsTrainedAndHavePeftsNames) {
  const LanguageModel model(with_lora(tiny("llama"), {"layers.2.self_attn.k_proj"}));
  std::vector<std::string> trained;
  for (const Parameter& it : model.parameters()) {
    if (!it.frozen) trained.push_back(it.names.front() + " " + std::to_string(it.block));
  }
  EXPECT_THAT(trained, ElementsAre("base_model.model.model.layers.2.self_attn.k_proj.lora_A.weight 2",
                                   "base_model.model.model.layers.2.self_attn.k_proj.lora_B.weight 2"));
}

/// What is trained beside the blocks' adapters, by the names in the adapter's file.
std::vector<std::string> trained_outside_blocks(const Model& model) {
  model.check_lora_names();
  std::vector<std::string> names;
  for (const Parameter& it : model.parameters()) {
    if (it.frozen || it.block >= 0) continue;
    for (const std::string& name :
         it.role == Role::adapter ? it.names : model.lora().saved_names(it.names[0], it))
      names.push_back(name.substr(std::string_view("base_model.model.").size()));
  }
  return names;
}

EmbeddingModules pooled_by(TokenPooling mode) {
  EmbeddingModules modules;
  modules.pooling = {mode};
  modules.normalises = true;
  return modules;
}

TEST(Adapters, LeaveTheOutputLayerToBeTrainedInFullAndReachTheHeadOnlyOnRequest) {
  EXPECT_THAT(trained_outside_blocks(Classifier(with_lora(tiny("bert")), 2)),
              ElementsAre("classifier.weight", "classifier.bias"));
  EXPECT_THAT(trained_outside_blocks(Classifier(with_lora(tiny("bert"), {"all-linear"}), 2)),
              ElementsAre("bert.pooler.dense.lora_A.weight", "bert.pooler.dense.lora_B.weight",
                          "classifier.weight", "classifier.bias"));
  EXPECT_THAT(trained_outside_blocks(Classifier(with_lora(tiny("llama"), {"all-linear"}), 2)),
              ElementsAre("score.weight"));
  EXPECT_THAT(trained_outside_blocks(
                  Embedder(with_lora(tiny("bert")), pooled_by(TokenPooling::mean), {.temperature = true})),
              ElementsAre("contrastive.temperature"));
}

TEST(Adapters, KeepTiedWeightsTiedWhenEitherIsSaved) {
  for (const char* module : {"wte", "lm_head"}) {
    EXPECT_THAT(trained_outside_blocks(LanguageModel(with_lora(tiny("gpt2"), {}, {module}))),
                ElementsAre("transformer.wte.weight", "lm_head.weight"));
  }
}

TEST(Adapters, RefuseNamesThatTheModelLacks) {
  const auto error_of = [](const Architecture& architecture) {
    return test::input_error([&] { LanguageModel(architecture).check_lora_names(); });
  };
  EXPECT_THAT(error_of(with_lora(tiny("gpt2"), {"proj"})),
              HasSubstr("has 'proj', but this model's frozen linear layers are c_attn, c_fc, c_proj"));
  EXPECT_THAT(error_of(with_lora(tiny("gpt2"), {}, {"embed_tokens"})),
              HasSubstr("has 'embed_tokens', but this model's modules are c_attn"));
  EXPECT_THAT(error_of(with_lora(tiny("bert"), {}, {"query"})), HasSubstr("must name all or none of"));
}

TEST(Embedders, GiveTheSameVectorsWithTheirHeadsAndWithNothingMasked) {
  for (const TokenPooling mode : {TokenPooling::separator, TokenPooling::mean}) {
    const Embedder model(tiny("bert"), pooled_by(mode), {.pretraining_heads = true});
    const FlatParameters flat = randomised(model.parameters());
    const PackedTokens tokens = three_samples();
    const std::vector<std::int64_t> separators{3, 0, 1};
    const at::Tensor alone = model.forward(tokens, {separators}, {}).embeddings;
    EXPECT_NEAR(alone.square().sum(1).max().item<double>(), 1, 1e-5);
    for (const at::Tensor& masked : {indices({3, 9}), at::zeros({0}, at::kLong)}) {
      const EmbedderOutput output = model.forward(tokens, {separators, {}, masked, masked}, {});
      expect_close(output.embeddings, alone);
      EXPECT_EQ(output.masked.losses.numel(), masked.numel());
      EXPECT_THAT(output.next_segment.sizes(), ElementsAre(3, 2));
    }
  }
}

TEST(Classifiers, OfADecoderReadTheLastTokenThatIsNoPadding) {
  const Classifier model(tiny("llama"), 2);
  const FlatParameters flat = randomised(model.parameters());
  const auto logits = [&](const std::vector<std::vector<std::int32_t>>& rows) {
    std::vector<Sample> samples;
    samples.reserve(rows.size());
    for (const auto& ids : rows) samples.push_back({ids});
    return model.forward(pack(samples, {}, at::kCPU), {});
  };
  const at::Tensor together = logits({{5, 0, 6, 0, 0}, {0, 0}, {5, 0, 7}, {9}});
  expect_close(together, at::cat({logits({{5, 0, 6}}), logits({{0}}), logits({{5, 0, 7}}), logits({{9}})}));
  EXPECT_FALSE(together[0].allclose(together[2]));
}

}  // namespace
}  // namespace lockstep
