#include "tests/gpu/on_gpu.hpp"

namespace lockstep::test {
namespace {

using GpuRuns = OnGpu<Training>;

TEST_F(GpuRuns, TheMemorySaversChangeNothing) {
  train(model() + Words{"save_folder=expected"});
  train_on_gpu(
      model() + fp32 +
      Words{"optimizer.shard=true", "model.gradient_checkpointing=true", "device_train_microbatch_size=3"});
  expect_same_run("run", "expected");
}

TEST_F(GpuRuns, EachOptimizerUpdatesAsOnTheCpu) {
  for (const std::string name : {"adam", "adagrad"}) {
    const Words arguments =
        model() + fp32 + Words{"optimizer={name: " + name + ", lr: 1e-3, eps: 1e-4}", "max_duration=1ep"};
    train(arguments + Words{"save_folder=expected-" + name});
    train_on_gpu(arguments + Words{"save_folder=" + name});
    expect_same_run(name, "expected-" + name);
  }
}

TEST_F(GpuRuns, ARunMovesBetweenTheCpuAndAGpuAndKeepsItsPrecision) {
  const Words saves{"save_interval=10ba", "save_num_checkpoints_to_keep=-1"};
  train(saves + Words{"save_folder=expected"});
  EXPECT_THAT(
      train_on_gpu(saves + Words{"fused_kernels=false", "--resume", "expected/checkpoints/step-00000010"}),
      HasSubstr("Precision: fp32, as at the run's start"));
  expect_same_run("run", "expected");
  train({"--resume", "run/checkpoints/step-00000020", "save_folder=back"});
  expect_same_run("back", "expected");
}

TEST_F(GpuRuns, LowerPrecisionsFollowFp32) {
  train(model() + Words{"save_folder=expected"});
  for (const std::string precision : {"amp_fp16", "tf32"}) {
    const Outcome outcome = run_on_gpu(command(
        model() + Words{"precision=" + precision, "loss_scale.initial=128", "save_folder=" + precision}));
    if (lacks_precision(outcome)) GTEST_SKIP() << outcome.output;
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    expect_close_run(precision, "expected");
  }
}

TEST_F(GpuRuns, ADeterministicRunResumesBitForBitWithDropout) {
  for (const std::string precision : {"fp32", "amp_fp16"}) {
    const Words arguments =
        model("0.1") + Words{"deterministic=true", "precision=" + precision, "save_interval=10ba"};
    train_on_gpu(arguments + Words{"save_folder=" + precision});
    train_on_gpu(arguments + Words{"--resume", precision + "/checkpoints/step-00000010",
                                   "save_folder=again-" + precision});
    EXPECT_TRUE(weights("again-" + precision) == weights(precision)) << precision;
  }
}

// With a stale copy of the weights in 16 bits, the loss would stay behind by far more.
TEST_F(GpuRuns, ProductsSeeEveryUpdateHoweverItIsMade) {
  for (const std::string name : {"adamw", "adagrad"}) {
    const Words arguments =
        model() +
        Words{"precision=amp_fp16", "loss_scale.initial=128", "max_duration=6ba",
              "optimizer={name: " + name + ", lr: 3e-3, eps: 1e-4}", "distributed.backend=gloo"} +
        workers(2);
    train_on_gpu(arguments + Words{"fused_kernels=false", "save_folder=" + name});
    for (const std::string shard : {"false", "true"}) {
      train_on_gpu(arguments + Words{"optimizer.shard=" + shard, "save_folder=" + name + shard});
      expect_close_run(name + shard, name, 5e-3);
    }
  }
}

TEST_F(GpuRuns, GradientsMayTravelInBf16) {
  const Words arguments = model() + fp32 + several_ranks();
  train_on_gpu(arguments + Words{"save_folder=expected"});
  train_on_gpu(arguments + Words{"distributed.gradient_dtype=bf16"});
  expect_close_run("run", "expected", 5e-3);
  EXPECT_NE(steps().front().at("train/grad_norm"), steps("expected").front().at("train/grad_norm"));
}

TEST_F(GpuRuns, EvalGivesTheScoresOfTheRun) {
  train_on_gpu(model() + Words{"max_duration=1ep"});
  const Outcome outcome = run_on_gpu({"eval", "job.yaml"});
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  const std::string key = "\"eval/loss\":";
  EXPECT_NEAR(std::stod(outcome.output.substr(outcome.output.rfind(key) + key.size())),
              metrics_rows(scratch / "run", "eval/loss").back().at("eval/loss"), 1e-4);
}

TEST_F(GpuRuns, TheMonitorsMeasureWhatTheyDoOnTheCpu) {
  const Words watched = model() + fp32 +
                        Words{"callbacks={lr_monitor: , memory_monitor: , optimizer_monitor: }",
                              "max_duration=10ba", "loggers={tensorboard: , wandb: {log_gradients: on}}"};
  train(watched + Words{"save_folder=expected"});
  train_on_gpu(watched + Words{"optimizer.shard=true",
                               "callbacks.speed_monitor={window_size: 2, gpu_flops_available: 1e12}"});
  const Row ours = steps().back();
  Row expected = steps("expected").back();
  std::erase_if(expected, [](const auto& it) { return !it.first.starts_with("l2_norm/"); });
  EXPECT_GT(expected.size(), 150U);
  expect_same(ours, expected);
  EXPECT_GT(ours.at("memory/peak_allocated_mem"), 0);
  EXPECT_GE(ours.at("memory/peak_reserved_mem"), ours.at("memory/peak_allocated_mem"));
  EXPECT_GT(ours.at("throughput/device/mfu"), 0);
}

class GpuRunsOfAUsersModule : public GpuRuns {
 protected:
  GpuRunsOfAUsersModule() {
    scratch.write("job.yaml",
                  "global_train_batch_size: 24\nmax_duration: 12ba\nsave_interval: 6ba\nsave_folder: run\n"
                  "optimizer: {name: sgd, lr: 0.1}\nuser: {normalises: true, rows: 48}\n");
  }

  // Batch norm depends on the layout, so both sides have the same.
  const Words on_cpu = Words{"--worker", build_path("tests/bin/awkward_worker"), "device=cpu"} + workers(1);
  const Words on_gpu = Words{"--worker", gpu_worker("awkward_worker")} + workers(1);
};

TEST_F(GpuRunsOfAUsersModule, WithBuffersAndItsOwnPassesTrainAsOnTheCpu) {
  const Words arguments = fp32 + Words{"user.validates=true", "distributed.backend=gloo"};
  const Words two{"--worker", gpu_worker("awkward_worker"), "--nproc-per-node", "2"};
  train(arguments + Words{"--worker", build_path("tests/bin/awkward_worker"), "save_folder=expected"} +
        workers(2));
  train_on_gpu(arguments + two);
  expect_same_run("run", "expected");
}

TEST_F(GpuRunsOfAUsersModule, FollowTheCpuUnderAutocast) {
  train(on_cpu + Words{"save_folder=expected"});
  train_on_gpu(on_gpu);
  expect_close_run("run", "expected");
}

TEST_F(GpuRunsOfAUsersModule, ResumeWithTheirBuffersAndDropoutMasks) {
  const Words arguments = on_gpu + fp32 + Words{"user.dropout=0.3"};
  train_on_gpu(arguments + Words{"save_folder=expected"});
  train_on_gpu(arguments + Words{"--resume", "expected/checkpoints/step-00000006"});
  expect_same_run("run", "expected");
}

}  // namespace
}  // namespace lockstep::test
