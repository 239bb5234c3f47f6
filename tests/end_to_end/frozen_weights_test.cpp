#include "tests/gpu/on_gpu.hpp"

namespace lockstep::test {
namespace {

class FrozenWeights : public Language {
 protected:
  /// Saves a task's model as `narrow` in 16 bits, and as `wide` with the same values in fp32. Returns the
  /// arguments without the model.
  Words save_narrow(const Words& task, const std::string& type) const {
    const Words still =
        task + Words{"optimizer={name: sgd, lr: 0}", "max_duration=1ba", "save_overwrite=true"};
    train(still + Words{"save_folder=narrow", "save_dtype=" + type});
    train(still + Words{"save_folder=wide", "load_path=narrow/final"});
    for (const std::string name : {"narrow", "wide"}) {
      fs::remove(scratch / name / "final/lockstep.json");
      fs::remove_all(scratch / (name + "-model"));
      fs::rename(scratch / name / "final", scratch / (name + "-model"));
      fs::remove_all(scratch / name);
    }
    return task + Words{"model.lora={rank: 2, target_modules: all-linear}", "save_overwrite=true",
                        "log_level=debug"};
  }

  static Words from(const std::string& name) {
    return {"model.pretrained_model_name=" + name + "-model", "save_folder=" + name};
  }

  static double bytes_of_weights(const std::string& output) {
    return std::stod(output.substr(output.find("tensors: ") + 9));
  }

  const Words qlora =
      causal("llama") + Words{"model.lora.rank=2", "model.quantization=nf4", "optimizer.lr=0.01"};
};

TEST_F(FrozenWeights, StayInTheirSixteenBitsAndChangeNoResult) {
  for (const auto& [task, type] : {std::pair{causal("llama"), "bf16"},
                                   {causal("gpt2"), "fp16"},
                                   {classified("bert"), "bf16"},
                                   {masked("modernbert"), "fp16"},
                                   {reweighted() + chatml(), "bf16"}}) {
    SCOPED_TRACE(join(task));
    const Words arguments = save_narrow(task, type) + workers(2);
    EXPECT_LT(bytes_of_weights(train(arguments + from("narrow"))),
              0.85 * bytes_of_weights(train(arguments + from("wide"))));
    expect_same_rows(scratch / "narrow", scratch / "wide", 1e-6);
    EXPECT_NEAR(evaluated(task + Words{"load_path=narrow/final"}), last("eval/loss", "wide"), 1e-5);
    EXPECT_NEAR(evaluated(task + Words{"load_path=narrow-model"}),
                evaluated(task + Words{"load_path=wide-model"}), 1e-6);
    EXPECT_NEAR(evaluated(task + Words{"load_path=narrow/final/adapter"}), last("eval/loss", "wide"), 1e-5);
  }
}

TEST_F(FrozenWeights, ResumeBitForBitAndTheTestScoresFinalAsItIsSaved) {
  const Words arguments = save_narrow(causal("llama"), "bf16") + from("narrow");
  train(arguments + Words{"test_loader.path=dev.jsonl"});
  EXPECT_NEAR(last("test/loss", "narrow"), last("eval/loss", "narrow"), 1e-6);
  const Words resumed = arguments + Words{"save_folder=run", "save_overwrite=false"};
  train(resumed + Words{"--resume", "narrow/checkpoints/step-00000005"});
  EXPECT_TRUE(weights() == weights("narrow"));
  train(resumed + Words{"test_loader.path=dev.jsonl"});  // which is finished, and reads only final/
  EXPECT_NEAR(last("test/loss"), last("eval/loss"), 1e-5);

  train(arguments + Words{"test_loader.path=dev.jsonl", "save_dtype=bf16"});
  EXPECT_NEAR(last("test/loss", "narrow"), evaluated(arguments), 1e-6);
  EXPECT_GT(std::abs(last("test/loss", "narrow") - last("eval/loss", "narrow")), 1e-5);
}

TEST_F(FrozenWeights, EveryFormOfAQloraRunsModelIsTheOneThatItTrained) {
  train(qlora + Words{"test_loader.path=dev.jsonl", "eval_on_start=true"});
  const double expected = last("eval/loss");
  const double at_start = metrics_rows(scratch / "run", "eval/loss").front().at("eval/loss");
  EXPECT_NEAR(last("test/loss"), expected, 1e-5);
  EXPECT_NEAR(evaluated(causal("llama") + Words{"load_path=llama", "model.quantization=nf4"}), at_start,
              1e-5);
  EXPECT_GT(std::abs(evaluated(causal("llama") + Words{"load_path=llama"}) - at_start), 1e-3);
  const Words first_row{"save_folder=next", "save_overwrite=true", "eval_on_start=true", "max_duration=1ba"};
  for (const std::string folder : {"final", "final/adapter", "checkpoints/step-00000012"}) {
    for (const Words& config : {causal("llama"), qlora}) {
      SCOPED_TRACE(folder + " " + join(config));
      const Words arguments = config + Words{"load_path=run/" + folder};
      EXPECT_NEAR(evaluated(arguments), expected, 1e-5);
      train(arguments + first_row);
      EXPECT_NEAR(metrics_rows(scratch / "next", "eval/loss").front().at("eval/loss"), expected, 1e-5);
      EXPECT_NEAR(evaluated(config + Words{"save_folder=next"}), last("eval/loss", "next"), 1e-5);
    }
  }
  expect_refusal(causal("llama") + Words{"model.quantization=nf4"}, "training with it needs model.lora");
}

TEST_F(FrozenWeights, ARunOnAQloraAdapterIsQloraWithoutTheKey) {
  train(qlora + Words{"save_folder=first", "model.model_config.num_hidden_layers=1"});
  EXPECT_NEAR(evaluated(qlora + Words{"save_folder=first"}), last("eval/loss", "first"), 1e-5);
  train(causal("llama") + Words{"model.lora.rank=2", "optimizer.lr=0.01", "load_path=first/final/adapter"});
  EXPECT_NEAR(evaluated(qlora), last("eval/loss"), 1e-5);
}

TEST_F(FrozenWeights, AFinishedRunWithoutCheckpointsIsStillTestedAndInspected) {
  const Words arguments = qlora + Words{"save_interval=never"};
  train(arguments);
  ASSERT_TRUE(checkpoints().empty());
  train(arguments + Words{"test_loader.path=dev.jsonl"});
  EXPECT_NEAR(last("test/loss"), last("eval/loss"), 1e-5);
  EXPECT_THAT(Job(scratch.path(), {"inspect", "run", "--step=3"}).wait().output,
              HasSubstr("With the weights after step 12"));
}

TEST_F(FrozenWeights, APlanThatCannotFitIsRefusedFromItsConfigAloneWithWhatWouldFit) {
  scratch.write("large/config.json",
                R"({"model_type": "llama", "torch_dtype": "bfloat16", "vocab_size": 128256,
    "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
    "num_key_value_heads": 8, "tie_word_embeddings": false})");
  const Words large = causal("large") + Words{"tokenizer_name=llama"};
  const auto dry_run = [&](const Words& more) { return attempt(large + more + Words{"--dry-run"}); };
  EXPECT_THAT(dry_run({"model.lora.rank=16"}).output, HasSubstr("16.1 GB frozen weights"));
  EXPECT_THAT(dry_run({"model.lora.rank=16", "model.quantization=nf4"}).output,
              HasSubstr("6.0 GB frozen weights"));
  for (const auto& [more, advice] :
       std::map<Words, std::string>{{{"max_memory=100GB", "--nproc-per-node=2"}, "optimizer.shard=true the"},
                                    {{"max_memory=100GB"}, "optimizer.name=adamw_8bit the"},
                                    {{"max_memory=24GB"}, "model.lora.rank=16 the"},
                                    {{"max_memory=12GB"}, "model.lora.rank=16 model.quantization=nf4 the"}}) {
    const Outcome outcome = dry_run(more);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.output, AllOf(HasSubstr("alone take"), HasSubstr("With " + advice)));
  }
  const Outcome outcome = attempt(large + Words{"model.lora.rank=16", "max_memory=5GB"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("alone take 16.7 GB"), HasSubstr("No setting saves enough")));
}

class GpuTasksFrozen : public OnGpu<FrozenWeights> {};

TEST_F(GpuTasksFrozen, InSixteenBitsGiveWhatTheirFp32ValuesDo) {
  const Words task = causal("llama");
  const Words arguments =
      save_narrow(task, "bf16") + Words{"optimizer={name: sgd, lr: 0.01}", "max_duration=4ba"};
  for (const std::string precision : {"precision=fp32", "precision=amp_fp16", "precision=auto"}) {
    for (const char* name : {"narrow", "wide"}) train_on_gpu(arguments + from(name) + Words{precision});
    expect_same_run("narrow", "wide");
  }
  for (const std::string model : {"narrow/final", "narrow/final/adapter"}) {
    const Outcome outcome = run_on_gpu(Words{"eval", "job.yaml", "load_path=" + model} + task);
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_NEAR(std::stod(outcome.output.substr(outcome.output.rfind("\"eval/loss\"") + 12)),
                last("eval/loss", "wide"), 2e-2);
  }
}

}  // namespace
}  // namespace lockstep::test
