#include <nlohmann/json.hpp>

#include "tests/gpu/on_gpu.hpp"

namespace lockstep::test {
namespace {

/// A task, on a model without dropout whose heads are 8 wide or more, as the packed attention kernels need.
struct PackedTask {
  std::string name;
  Words arguments;

  friend std::ostream& operator<<(std::ostream& out, const PackedTask& task) { return out << task.name; }
};

class GpuTasks : public OnGpu<Language> {
 public:
  static std::vector<PackedTask> packed_tasks() {
    const Words bert{
        "model.model_config={num_attention_heads: 3, hidden_dropout_prob: 0, attention_probs_dropout_prob: "
        "0}"};
    const Words gpt2{"model.model_config={n_head: 3, attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0}"};
    // RoPE, with a window on both sides in one block of three.
    const Words modernbert{
        "model.model_config={num_attention_heads: 3, attention_dropout: 0, embedding_dropout: 0, "
        "mlp_dropout: 0}"};
    // RoPE and grouped heads.
    const auto fresh = [](const std::string& keys) {
      return causal("") + Words{"tokenizer_name=llama",
                                "model.model_config={hidden_size: 64, intermediate_size: 32, "
                                "num_hidden_layers: 2, num_attention_heads: 4, "
                                "max_position_embeddings: 64, initializer_range: 0.1, " +
                                    keys + "}"};
    };
    return {{"classification", classified("bert") + bert},
            {"decoder_classifier", classified("gpt2") + gpt2},
            {"token_classification", tagged("bert") + bert},
            {"lora_classifier", classified("bert") + bert +
                                    Words{"model.lora={rank: 2, dropout: 0, target_modules: all-linear}"}},
            {"mlm", masked("modernbert") + modernbert},
            {"pairs", pairs() + bert + Words{"contrastive.scale=2"}},
            {"causal_lm", fresh("model_type: qwen2, num_key_value_heads: 2, use_sliding_window: true, "
                                "sliding_window: 6, max_window_layers: 1")},
            {"lisa", fresh("model_type: llama, num_key_value_heads: 1") +
                         Words{"model.lisa={layers: 1, interval: 2}"}},
            {"lora", causal("gpt2") + gpt2 + Words{"model.lora={rank: 2, dropout: 0}"}},
            {"reweight", reweighted() + gpt2}};
  }

 protected:
  /// The ops of the step that `profiled` records.
  std::string trace(const std::string& run) const { return read_file(scratch / run / "logs/trace.json"); }

  const Words profiled{"profile.steps=1"};
};

class GpuTasksPacked : public GpuTasks, public ::testing::WithParamInterface<PackedTask> {};

TEST_P(GpuTasksPacked, TrainAndEvaluateAsOnTheCpu) {
  // AdamW's first steps follow the sign of each gradient, and a last batch of one row has few tokens to
  // average over. Both would magnify bf16's rounding.
  const Words arguments = GetParam().arguments + Words{"optimizer={name: sgd, lr: 0.01, momentum: 0.9}",
                                                       "train_loader.drop_last=true"};
  train(arguments + Words{"save_folder=expected"});
  train_on_gpu(arguments + fp32 + profiled);
  expect_same_run("run", "expected");
  EXPECT_TRUE(trace("run").find("aten::_efficient_attention_backward") != std::string::npos);

  const Outcome outcome =
      run_on_gpu(command(arguments + profiled + Words{"precision=amp_bf16", "save_folder=bf16"}));
  if (lacks_precision(outcome)) GTEST_SKIP() << outcome.output;
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  expect_close_run("bf16", "expected");
  EXPECT_NEAR(last("eval/loss", "bf16"), last("eval/loss", "expected"), 2e-2);
  EXPECT_TRUE(trace("bf16").find("aten::_flash_attention_backward") != std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(, GpuTasksPacked, ::testing::ValuesIn(GpuTasks::packed_tasks()),
                         [](const auto& it) { return it.param.name; });

class GpuTasksWithDropout : public GpuTasks, public ::testing::WithParamInterface<std::string> {};

// The fixtures' own heads are 6 and 12 wide, which takes padded attention.
TEST_P(GpuTasksWithDropout, DrawTheCpusMasksAndScoreAsTheCpuDoes) {
  const Words arguments = tasks().at(GetParam());
  train(arguments + Words{"save_folder=expected"});
  train_on_gpu(arguments + fp32 + Words{"save_folder=fp32"});
  expect_same_run("fp32", "expected");
  for (const int count : shard_counts(GetParam())) {
    train_on_gpu(arguments + fp32 + Words{"model.shard=true", "save_folder=sharded", "save_overwrite=true"} +
                 Words{"--worker", worker_on_own_host()} + workers(count));
    expect_same_run("sharded", "expected");
  }
  train_on_gpu(arguments);
  EXPECT_NEAR(last("eval/loss"), evaluated(arguments), 2e-2 * last("eval/loss"));
}

INSTANTIATE_TEST_SUITE_P(, GpuTasksWithDropout, ::testing::ValuesIn(Language::task_names_for_turn(2)),
                         [](const auto& it) { return it.param; });

class GpuTasksLayouts : public GpuTasks, public ::testing::WithParamInterface<std::string> {
 protected:
  /// With heads that flash attention takes, and so much dropout that another mask shows in the loss.
  static Words with_dropout(const std::string& name) {
    const Words bert{
        "model.model_config={num_attention_heads: 3, hidden_dropout_prob: 0.1, attention_probs_dropout_prob: "
        "0.5}"};
    if (name == "classification") return classified("bert") + bert;
    if (name == "views") return views() + bert;
    if (name == "negatives") return with_negatives() + bert + Words{"contrastive.scale=2"};
    return causal("gpt2") + Words{"model.model_config={n_head: 3, attn_pdrop: 0.5}"};
  }

  /// Workers may share a GPU.
  void train_on(int count, const Words& arguments) const {
    train_on_gpu(with_dropout(GetParam()) + arguments + workers(count) +
                 Words{"distributed.backend=gloo", "optimizer={name: sgd, lr: 0.01}", "max_duration=6ba"});
  }
};

TEST_P(GpuTasksLayouts, AgreeWithAllDropoutOn) {
  for (const std::string precision : {"fp32", "amp_bf16"}) {
    if (lacks_precision(
            run_on_gpu(command(with_dropout(GetParam()) +
                               Words{"precision=" + precision, "max_duration=1ba", "save_overwrite=true"}))))
      GTEST_SKIP() << "this GPU has no bf16";
    train_on(1, {"precision=" + precision, "save_folder=" + precision});
    for (const auto& [count, size] : {std::pair{1, "1"}, {2, "auto"}, {3, "2"}}) {
      const std::string run = fmt::format("{}-{}", precision, count);
      train_on(count, {"precision=" + precision, "save_folder=" + run,
                       std::string("device_train_microbatch_size=") + size});
      precision == "fp32" ? expect_same_run(run, precision) : expect_close_run(run, precision, 2e-3);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuTasksLayouts,
                         ::testing::Values("classification", "views", "negatives", "causal_lm"),
                         [](const auto& it) { return it.param; });

class GpuTasksPredict : public GpuTasks {
 protected:
  /// Trains on the CPU, and returns a column of its predictions there and on a GPU. The run's fp32 holds for
  /// both.
  std::pair<nlohmann::json, nlohmann::json> predictions(const std::string& name, const Words& input,
                                                        const std::string& column) {
    const std::vector<PackedTask> all = packed_tasks();
    train(std::ranges::find(all, name, &PackedTask::name)->arguments);
    const auto column_after = [&](const Outcome& outcome) {
      EXPECT_EQ(outcome.status, 0) << outcome.output;
      nlohmann::json values;
      for (const std::string& line : split(trim(read_file(scratch / "out.jsonl")), '\n'))
        values.push_back(nlohmann::json::parse(line).at(column));
      fs::remove(scratch / "out.jsonl");
      return values;
    };
    const Words predict = Words{"predict", "run"} + input + Words{"--output", "out.jsonl"};
    return {column_after(Job(scratch.path(), predict).wait()), column_after(run_on_gpu(predict))};
  }

  static void expect_same_numbers(const std::pair<nlohmann::json, nlohmann::json>& both) {
    const nlohmann::json expected = both.first.flatten();
    const nlohmann::json ours = both.second.flatten();
    ASSERT_GT(expected.size(), 1U);
    ASSERT_EQ(ours.size(), expected.size());
    for (const auto& [place, value] : expected.items()) EXPECT_NEAR(ours.at(place), value, 1e-4) << place;
  }
};

TEST_F(GpuTasksPredict, ClassesAsOnTheCpu) {
  expect_same_numbers(predictions("classification", {"dev.tsv"}, "probability_bird"));
}

TEST_F(GpuTasksPredict, EmbeddingsAsOnTheCpu) {
  expect_same_numbers(predictions("pairs", {"dev.txt"}, "embedding"));
}

TEST_F(GpuTasksPredict, TagsAsOnTheCpu) {
  const auto [expected, ours] = predictions("token_classification", {"dev.conll"}, "predicted_tags");
  EXPECT_EQ(expected.size(), 11U);
  EXPECT_EQ(ours, expected);
}

TEST_F(GpuTasksPredict, TextAsOnTheCpu) {
  const auto [expected, ours] = predictions("causal_lm", {"dev.jsonl", "max_new_tokens=4"}, "prediction");
  EXPECT_EQ(expected.size(), 11U);
  EXPECT_EQ(ours, expected);
}

}  // namespace
}  // namespace lockstep::test
