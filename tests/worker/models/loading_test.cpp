#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/support/scratch.hpp"
#include "tests/worker/models/tiny_models.hpp"
#include "worker/checkpoint/pretrained.hpp"
#include "worker/checkpoint/safetensors.hpp"
#include "worker/models/language_model.hpp"
#include "worker/parameters/flat_parameters.hpp"
#include "worker/tasks/model_source.hpp"

namespace lockstep {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

/// A language model with its first weights.
struct Loaded {
  explicit Loaded(const Config& config, Opening opening = Opening::fresh)
      : source(open_model_source(config, {})),
        opened(open_model(config, source.files, opening)),
        model(opened.architecture),
        flat(model.parameters(), at::kCPU) {
    load_first_weights(config, source, opened, model.parameters(),
                       {.needs_all = opening == Opening::trained});
    for (const Parameter& it : model.parameters()) {
      for (const NamedTensor& part : split_by_name(it, it.value)) weights[part.name] = part.tensor;
    }
  }

  std::string config_json() const { return opened.description.language_model_json(opened.architecture); }

  ModelSource source;
  OpenedModel opened;
  LanguageModel model;
  FlatParameters flat;
  std::map<std::string, at::Tensor> weights;
};

class Loading : public ::testing::Test {
 protected:
  /// For the model in a folder of the scratch one.
  Config config_for(const std::string& folder, TaskKind task = TaskKind::mlm) {
    Config config;
    config.task = task;
    config.seed = ++seed;
    config.tokenizer_name = "bytes";
    config.model.name = ModelName::automatic;
    config.model.pretrained_model_name = scratch / folder;
    config.model.use_pretrained = true;
    return config;
  }

  void write_weights(const std::string& file, const std::map<std::string, at::Tensor>& weights,
                     const std::string& prefix = "") const {
    std::vector<NamedTensor> tensors;
    tensors.reserve(weights.size());
    for (const auto& [name, tensor] : weights) tensors.push_back({prefix + name, tensor});
    std::string bytes;
    write_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
    scratch.write(file, bytes);
  }

  void save(const Loaded& loaded, const std::string& folder) const {
    scratch.write(folder + "/config.json", loaded.config_json());
    write_weights(folder + "/model.safetensors", loaded.weights);
  }

  /// Saves a model of that type in a folder of that name, and returns its weights.
  std::map<std::string, at::Tensor> pretrain(const std::string& type, const std::string& more = "") {
    scratch.write(type + "/config.json", test::tiny_config(type, more));
    Config config = config_for(type, test::tiny(type, more).is_decoder ? TaskKind::causal_lm : TaskKind::mlm);
    config.model.use_pretrained = false;
    const Loaded loaded(config);
    for (const auto& [name, tensor] : loaded.weights) initialise({name, tensor}, {Init::Kind::normal, 1}, 1);
    save(loaded, type);
    return loaded.weights;
  }

  static void expect_same(const std::map<std::string, at::Tensor>& actual,
                          const std::map<std::string, at::Tensor>& expected) {
    ASSERT_FALSE(actual.empty());
    for (const auto& [name, tensor] : actual) EXPECT_TRUE(tensor.equal(expected.at(name))) << name;
  }

  static std::string error_of(const Config& config) {
    return test::input_error([&] { return Loaded(config); });
  }

  test::Scratch scratch;
  std::int64_t seed = 0;
};

TEST_F(Loading, ABertVariantTakesOnlyItsSizesFromBertAndLoadsAgainUnderItsOwnType) {
  pretrain("bert", R"("attention_probs_dropout_prob": 0.3, "layer_norm_eps": 1e-12, "auto_map": {"A": "b"})");
  for (const std::string name : {"mosaic_bert", "flex_bert"}) {
    Config config = config_for("bert");
    config.model.name = parse_choice<ModelName>(name).value();
    if (name == "mosaic_bert") config.model.model_config["alibi_starting_size"] = "64";
    const Loaded first(config);
    const Architecture& a = first.opened.architecture;
    EXPECT_TRUE(first.opened.has_fresh_weights);
    EXPECT_EQ(std::tuple(a.vocab_size, a.hidden_size, a.attention_dropout, a.norm_eps),
              std::tuple(264, 16, 0, 1e-5));
    const json saved = json::parse(first.config_json());
    EXPECT_EQ(saved.at("model_type"), name);
    EXPECT_FALSE(saved.contains("auto_map"));

    save(first, name);
    Config again = config_for(name);
    expect_same(Loaded(again, Opening::trained).weights, first.weights);
    again.model.name = config.model.name;
    expect_same(Loaded(again).weights, first.weights);

    write_weights("bare/model.safetensors", first.weights, "model.");
    for (const char* path : {"bare", "bare/model.safetensors"}) {
      config.load_path = scratch / path;
      expect_same(Loaded(with_load_path(config)).weights, first.weights);
    }
    config.load_path = scratch.write("composer.pt", "PK");
    EXPECT_THAT(error_of(with_load_path(config)), HasSubstr("composer.pt is a pickle"));
  }
}

TEST_F(Loading, AlgorithmsKeepTheOtherWeightsAndChangeNothingTheSecondTime) {
  const auto pretrained = pretrain("bert");
  Config config = config_for("bert");
  config.alibi = {.enabled = true, .max_sequence_length = 100};
  config.gated_linear_units = {.enabled = true, .gated_layer_bias = true};
  const Loaded first(config);
  EXPECT_EQ(first.opened.max_length, 100);
  EXPECT_EQ(json::parse(first.config_json()).at("model_type"), "lockstep_bert");
  EXPECT_FALSE(first.weights.contains("bert.embeddings.position_embeddings.weight"));
  auto kept = first.weights;
  EXPECT_EQ(std::erase_if(kept, [&](const auto& it) { return !pretrained.contains(it.first); }), 3 * 5U);
  expect_same(kept, pretrained);

  save(first, "changed");
  config.model.pretrained_model_name = scratch / "changed";
  ++config.seed;
  for (const Config& again : {config, config_for("changed")}) {
    const Loaded second(again);
    EXPECT_EQ(second.config_json(), first.config_json());
    expect_same(second.weights, first.weights);
  }
}

TEST_F(Loading, ALargerTableKeepsItsRowsInTheDecoderToo) {
  const auto pretrained = pretrain("roberta", R"("tie_word_embeddings": false)");
  Config config = config_for("roberta");
  config.model.resize_embeddings = 64;
  const Loaded loaded(config);
  for (const char* name :
       {"roberta.embeddings.word_embeddings.weight", "lm_head.decoder.weight", "lm_head.decoder.bias"}) {
    const at::Tensor& grown = loaded.weights.at(name);
    ASSERT_EQ(grown.size(0), 320) << name;
    EXPECT_TRUE(grown.narrow(0, 0, 260).equal(pretrained.at(name))) << name;
    EXPECT_TRUE(grown.narrow(0, 260, 60).allclose(pretrained.at(name).mean(0), 1e-5, 1e-7)) << name;
  }
}

TEST_F(Loading, ATiedTableMayBeStoredUnderTheDecodersName) {
  const auto pretrained = pretrain("llama", R"("tie_word_embeddings": true)");
  auto stored = pretrained;
  stored["lm_head.weight"] = stored.extract("model.embed_tokens.weight").mapped();
  write_weights("llama/model.safetensors", stored);
  expect_same(Loaded(config_for("llama", TaskKind::causal_lm)).weights, pretrained);
}

TEST_F(Loading, AnAdapterFolderIsItsBaseWithTheAdapterMerged) {
  for (const std::string type : {"gpt2", "llama"}) {
    pretrain(type);
    Config config = config_for(type, TaskKind::causal_lm);
    config.model.lora = {true, 2, 3, 0, {}};
    config.model.resize_embeddings = 64;
    const Loaded tuned(config);
    auto adapters = tuned.weights;
    std::erase_if(adapters, [](const auto& it) { return it.first.find(".lora_") == std::string::npos; });
    for (const auto& [name, tensor] : adapters) {
      EXPECT_EQ(tensor.any().item<bool>(), name.ends_with("lora_A.weight")) << name;
      initialise({name, tensor}, {Init::Kind::normal, 1}, 1);
    }
    const at::Tensor before = tuned.flat.values().clone();
    for (const Adapter& it : tuned.model.adapters())
      it.weight.part_of(it.weight.parameter().detach()).copy_(merged(it.weight, tuned.model.adapters()));
    write_weights("tuned/adapter_model.safetensors", adapters);
    json peft = json::parse(tuned.model.lora().config_json(tuned.model.adapters(), {}, scratch / type, ""));
    scratch.write("tuned/adapter_config.json", peft.dump());

    const Config reading = config_for("tuned", TaskKind::causal_lm);
    fs::remove(scratch / "tuned/config.json");
    EXPECT_EQ(Loaded(reading, Opening::trained).opened.architecture.vocab_size, 260);
    scratch.write("tuned/config.json", tuned.config_json());
    for (const auto& [name, tensor] : Loaded(reading, Opening::trained).weights)
      EXPECT_TRUE(tensor.allclose(tuned.weights.at(name), 1e-5, 1e-5)) << name;

    load_pretrained(*tuned.source.repository, tuned.model.parameters(),
                    {.origin = type, .prefix = tuned.opened.architecture.names.prefix, .only_frozen = true});
    EXPECT_TRUE(tuned.flat.values().equal(before));

    const std::vector<std::tuple<std::string, json, std::string>> faults{
        {"use_dora", true, "use_dora is true"},
        {"init_lora_weights", "pissa", "init_lora_weights"},
        {"rank_pattern", {{"q_proj", 4}}, "rank_pattern"},
        {"r", 3, "has the shape"},
        {"base_model_name_or_path", (scratch / "moved").string(), "needs the model that its"},
        {"base_model_name_or_path", (scratch / "tuned").string(), "leads only to more adapters"}};
    for (const auto& [key, value, message] : faults) {
      json faulty = peft;
      faulty[key] = value;
      scratch.write("tuned/adapter_config.json", faulty.dump());
      EXPECT_THAT(error_of(reading), HasSubstr(message));
    }
  }
}

TEST_F(Loading, AModelThatIsDescribedInPlaceKeepsItsTokenizerOnceSaved) {
  // Qwen2's class would compose the accent; the tokenizer's own file does not.
  Config config = config_for("", TaskKind::causal_lm);
  config.model.pretrained_model_name.clear();
  config.tokenizer_name = test::source_path("tests/fixtures/language/gpt2");
  config.model.model_config = {{"model_type", R"("qwen2")"}};
  FileSet files = open_model_source(config, {}).files;
  const OpenedModel fresh = open_model(config, files, Opening::fresh);
  EXPECT_EQ(fresh.architecture.vocab_size, fresh.tokenizer.vocab_size());
  files["config.json"] = fresh.description.language_model_json(fresh.architecture);
  const OpenedModel resumed = open_model(config, files, Opening::resuming);
  EXPECT_EQ(fresh.tokenizer.encode_plain("cafe\u0301"), resumed.tokenizer.encode_plain("cafe\u0301"));
  EXPECT_NE(fresh.tokenizer.encode_plain("cafe\u0301"), resumed.tokenizer.encode_plain("caf\u00e9"));
}

TEST_F(Loading, AModelThatDoesNotFitTheConfigIsRefused) {
  pretrain("llama");
  pretrain("bert");
  EXPECT_THAT(error_of(config_for("llama")), HasSubstr("task: mlm needs an encoder"));
  EXPECT_THAT(error_of(config_for("bert", TaskKind::causal_lm)),
              HasSubstr("task: causal_lm needs a decoder"));
  const auto error_with = [&](const std::function<void(Config&)>& change) {
    Config config = config_for("llama", TaskKind::causal_lm);
    change(config);
    return error_of(config);
  };
  EXPECT_THAT(error_with([](Config& c) { c.model.name = ModelName::hf_bert; }),
              HasSubstr("Llama is a decoder"));
  EXPECT_THAT(error_with([](Config& c) { c.model.name = ModelName::flex_bert; }),
              HasSubstr("sizes from a BERT"));
  EXPECT_THAT(error_with([](Config& c) { c.alibi.enabled = true; }), HasSubstr("algorithms.alibi is for"));
  EXPECT_THAT(error_with([](Config& c) { c.max_seq_len = 33; }), HasSubstr("at most 32 tokens"));
  EXPECT_THAT(error_with([](Config& c) {
                c.model.lora.enabled = true;
                c.model.use_pretrained = false;
              }),
              HasSubstr("model.lora needs pretrained weights"));
}

}  // namespace
}  // namespace lockstep
