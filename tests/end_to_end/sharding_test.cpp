#include <list>

#include "common/sockets.hpp"
#include "tests/gpu/on_gpu.hpp"

// tasks_test.cpp shards each task, and the drill kills sharded jobs.
namespace lockstep::test {
namespace {

class ShardedRuns : public Language {
 protected:
  /// Fresh weights in five blocks, so that each of the two buffers serves several.
  static Words deep() {
    return causal("llama") + Words{"model.use_pretrained=false", "model.model_config.num_hidden_layers=5"};
  }
  static Words sharded(int count) { return Words{"model.shard=true"} + workers(count); }

  Words files(const std::string& folder) const {
    Words names;
    for (const auto& [name, content] : contents(scratch / folder)) {
      if (name.find(".safetensors") != std::string::npos) names.push_back(name);
    }
    return names;
  }

  /// A launcher for each of the `counts` of workers. Only node 0 has the run folder `run`.
  std::list<Job> start_nodes(const std::vector<int>& counts, const Words& arguments,
                             const std::function<Words(Words)>& adapt = std::identity{},
                             const Words& program = {lockstep_program()}) const {
    std::list<Job> nodes;
    for (const int count : counts) {
      const std::size_t node = nodes.size();
      const Words place{fmt::format("--nnodes={}", counts.size()), fmt::format("--node-rank={}", node),
                        "--master-addr=127.0.0.1", fmt::format("--master-port={}", port.port),
                        node == 0 ? "save_folder=run" : fmt::format("save_folder=node{}", node)};
      nodes.emplace_back(scratch.path(), adapt(command(arguments + place + workers(count))), program);
    }
    return nodes;
  }
  /// Returns node 0's output.
  static std::string expect_status(std::list<Job> nodes, int status) {
    std::string first;
    for (Job& node : nodes) {
      const Outcome outcome = node.wait();
      EXPECT_EQ(outcome.status, status) << outcome.output;
      if (first.empty()) first = outcome.output;
    }
    return first;
  }

  const std::string fifth = "checkpoints/step-00000005";
  const BoundSocket port = reserve_port("127.0.0.1", 0);
};

TEST_F(ShardedRuns, WriteAPartEachAndMoveBetweenLayouts) {
  const Words arguments =
      deep() + Words{"optimizer.name=adamw_8bit", "model.model_config.intermediate_size=200",
                     "save_best={metric: eval/loss, mode: max}", "save_num_checkpoints_to_keep=-1"};
  train(arguments + Words{"save_folder=expected"});
  train(arguments + sharded(2));
  EXPECT_THAT(files("run/" + fifth),
              ElementsAre("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                          "model.safetensors.index.json", "optimizer-00001-of-00002.safetensors",
                          "optimizer-00002-of-00002.safetensors", "optimizer.safetensors.index.json"));
  EXPECT_THAT(files("run/final"), ElementsAre("model.safetensors"));
  const double best = metrics_rows(scratch / "expected", "eval/loss").front().at("eval/loss");
  EXPECT_NEAR(evaluated(causal("") + Words{"load_path=run/final"}), best, 1e-4);
  EXPECT_NEAR(evaluated(causal("") + sharded(3) + Words{"load_path=run/checkpoints/step-00000006"}), best,
              1e-4);

  const std::map<std::string, Words> moves{
      {"alone", {"--resume", "run/" + fifth}},
      {"three", Words{"--resume", "run/" + fifth} + sharded(3)},
      {"optimizer", Words{"--resume", "run/" + fifth, "optimizer.shard=true"} + workers(2)},
      {"from_whole", Words{"--resume", "expected/" + fifth} + sharded(4)},
      {"run", Words{"--resume", "run/" + fifth} + sharded(3)}};
  for (const auto& [name, more] : moves) {
    train(arguments + more + Words{"save_folder=" + name});
    expect_same_run(name, "expected");
  }
}

TEST_F(ShardedRuns, ServeRanksWithoutASampleOrATarget) {
  for (const Words& arguments : {pairs(), deep(), reweighted()}) {
    const Words tiny = arguments + Words{"global_train_batch_size=2", "max_duration=6ba",
                                         "train_loader.shuffle=false", "save_overwrite=true"};
    train(tiny + Words{"save_folder=expected"});
    train(tiny + sharded(3));
    expect_same_run("run", "expected");
  }
}

TEST_F(ShardedRuns, RedoAStepForWhichOneRankLacksMemory) {
  fs::permissions(scratch.write("unequal", "#!/bin/bash\nexec " + shell_word(worker_program()) +
                                               " \"$@\" $( ((RANK)) && echo max_memory=$LIMIT)\n"),
                  fs::perms::owner_all);
  for (const auto& [arguments, limit] : {std::pair{deep(), "900kB"}, {views(), "700kB"}}) {
    const ScopedVariable variable("LIMIT", limit);
    const Words brief = arguments + Words{"max_duration=3ba", "save_overwrite=true"};
    train(brief + Words{"save_folder=expected"});
    EXPECT_THAT(train(brief + sharded(2) + Words{"--worker=unequal"}), HasSubstr("redoing it"));
    expect_same_run("run", "expected");
  }
}

TEST_F(ShardedRuns, ClipMonitorAndMultiplyAsALoneWorkerDoes) {
  for (const Words& settings :
       {Words{"algorithms.gradient_clipping={clipping_type: adaptive, clipping_threshold: 0.01}",
              "callbacks.optimizer_monitor={log_optimizer_metrics: true}"},
        Words{"algorithms.gradient_clipping={clipping_type: value, clipping_threshold: 0.001}",
              "fused_kernels=false"}}) {
    const Words arguments =
        deep() + settings + Words{"optimizer={name: sgd, lr: 0.1}", "save_overwrite=true"};
    train(arguments + Words{"save_folder=expected"});
    train(arguments + sharded(3));
    expect_same_run("run", "expected");
  }
}

TEST_F(ShardedRuns, ScoreTheRowsOfAStepThatIsNotFinite) {
  const Outcome outcome = attempt(causal("llama") + sharded(2) + Words{"optimizer={name: sgd, lr: 1e38}"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("Each row's loss is finite, and instructions.jsonl:"));
}

TEST_F(ShardedRuns, RefuseAUsersModuleByName) {
  scratch.write("job.yaml", "{global_train_batch_size: 8, max_duration: 1ba, save_folder: run}");
  expect_refusal(sharded(2) + Words{"--worker", build_path("tests/bin/awkward_worker")},
                 "cannot shard the module");
}

TEST_F(ShardedRuns, StreamThroughRankZeroWithoutASharedDisk) {
  const ScopedVariable threads("OMP_NUM_THREADS", "1");
  const Words arguments = deep() + Words{"model.shard=true"};
  train(arguments + workers(2) + Words{"save_folder=expected"});
  expect_status(start_nodes({1, 1}, arguments), 0);
  EXPECT_THAT(files("run/" + fifth), ElementsAre("model.safetensors", "optimizer.safetensors"));
  expect_status(start_nodes({1, 1}, arguments + Words{"--resume", "run/" + fifth}), 0);
  EXPECT_TRUE(weights() == weights("expected"));
  EXPECT_FALSE(fs::exists(scratch / "node1/checkpoints"));
}

TEST_F(ShardedRuns, WithinNodesAreTheSameRunAndNeedEqualNodes) {
  for (const Words& task : {deep(), tasks().at("qlora"), tasks().at("negatives"), tasks().at("reweight")}) {
    const Words arguments = task + Words{"model.shard=node", "save_overwrite=true"};
    train(arguments + Words{"save_folder=expected"});
    expect_status(start_nodes({2, 2}, arguments), 0);
    expect_same_run("run", "expected");
  }
  EXPECT_THAT(expect_status(start_nodes({2, 1}, deep() + Words{"model.shard=node"}), 2),
              HasSubstr("rank 0's has 2 and rank 2's has 1"));
}

TEST_F(ShardedRuns, AreEstimatedAndAdvisedFromAConfigAlone) {
  scratch.write("large/config.json", R"({"model_type": "llama", "vocab_size": 128256, "hidden_size": 4096,
    "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8})");
  const Words large = causal("large") + workers(8) + Words{"tokenizer_name=llama", "--dry-run"};
  EXPECT_THAT(attempt(large + Words{"max_memory=40GB"}).output, HasSubstr("With model.shard=true the"));
  // 8.03 billion weights, with 8 bytes each.
  EXPECT_THAT(train(large + Words{"model.shard=node", "--nnodes=2", "--rdzv-endpoint=127.0.0.1"}),
              HasSubstr("8.0 GB optimizer state"));
  EXPECT_THAT(train(large + Words{"model.shard=true", "--nnodes=2", "--rdzv-endpoint=127.0.0.1"}),
              HasSubstr("4.0 GB optimizer state"));
}

using GpuNcclSharded = OnGpu<ShardedRuns>;

TEST_F(GpuNcclSharded, GatherInTheTypeOfTheProducts) {
  const Words sharing = Words{"--worker", worker_on_own_host()} + workers(2);
  for (const Words& task : {deep(), causal("gpt2") + Words{"model.lora.rank=2"}}) {
    const Words arguments = task + sharing + Words{"precision=amp_fp16", "save_overwrite=true"};
    train_on_gpu(arguments + Words{"save_folder=expected"});
    train_on_gpu(arguments + Words{"model.shard=true"});
    expect_same_run("run", "expected");
    train_on_gpu(arguments + Words{"model.shard=true", "--resume", "run/" + fifth});
    expect_same_run("run", "expected");
  }
}

TEST_F(GpuNcclSharded, WithinNodesSendGradientsInBf16) {
  const Words arguments = deep() + fp32 + Words{"optimizer={name: sgd, lr: 0.1}"};
  train(arguments + Words{"save_folder=expected"});
  const Words more{"model.shard=node", "distributed.gradient_dtype=bf16", "--worker", worker_on_own_host()};
  expect_status(
      start_nodes(
          {2, 2}, arguments + more, [this](Words it) { return on_gpus(std::move(it)); }, launcher()),
      0);
  expect_close_run("run", "expected", 2e-3);
}

}  // namespace
}  // namespace lockstep::test
