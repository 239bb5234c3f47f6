#include <csignal>

#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

class MemorySavers : public Training {
 protected:
  const Words sharded{"optimizer.shard=true"};
  const Words recomputed{"model.gradient_checkpointing=true"};
  /// Weights, gradients and AdamW take 0.2 MB, and each of a batch's up to 320 tokens about 2 kB more.
  const Words tight{"max_memory=400kB"};
};

TEST_F(MemorySavers, LeaveTheRunUnchangedAloneAndTogether) {
  train({"save_folder=expected"});
  const std::map<std::string, Words> runs{
      {"recomputed", recomputed + workers(2)},
      {"reference", recomputed + Words{"fused_kernels=false", "device_train_microbatch_size=3"} + workers(2)},
      {"sharded", sharded + workers(3)},
      {"all", recomputed + sharded + Words{"max_memory=300kB"} + workers(2)}};
  for (const auto& [name, arguments] : runs) {
    train(arguments + Words{"save_folder=" + name});
    expect_same_run(name, "expected");
  }
}

TEST_F(MemorySavers, AShardedRunResumesUnshardedOrOnOtherShards) {
  const Words saves{"save_interval=10ba", "save_best={metric: eval/loss}", "save_num_checkpoints_to_keep=-1"};
  train(saves + workers(2) + Words{"save_folder=expected"});
  train(saves + sharded + workers(2));
  const std::string checkpoint = "checkpoints/step-00000010";
  EXPECT_TRUE(contents(scratch / "run" / checkpoint) == contents(scratch / "expected" / checkpoint));
  EXPECT_TRUE(weights() == weights("expected"));

  const Words resume{"--resume", "run/" + checkpoint};
  train(resume + Words{"save_folder=whole"});
  expect_same_run("whole", "expected");
  train(resume + sharded + workers(3) + Words{"save_folder=three"});
  expect_same_run("three", "expected");
}

TEST_F(MemorySavers, EightBitStateIsTheSameFileShardedOrNotAndMovesBetweenLayouts) {
  const Words arguments{"optimizer.name=adamw_8bit", "model.use_pretrained=false", "save_interval=10ba",
                        "model.model_config.intermediate_size=300", "callbacks.optimizer_monitor={}"};
  train(arguments + workers(2) + Words{"save_folder=expected"});
  train(arguments + sharded + workers(2));
  const std::string checkpoint = "checkpoints/step-00000010";
  EXPECT_THAT(read_file(scratch / "run" / checkpoint / "optimizer.safetensors"), HasSubstr(".exp_avg.codes"));
  EXPECT_TRUE(contents(scratch / "run" / checkpoint) == contents(scratch / "expected" / checkpoint));
  const Words resume = arguments + sharded + Words{"--resume", "run/" + checkpoint};
  train(resume + workers(2) + Words{"save_folder=two"});
  EXPECT_TRUE(weights("two") == weights("expected"));
  train(resume + workers(4) + Words{"save_folder=four"});
  expect_same_run("four", "expected");
}

TEST_F(MemorySavers, AShardedRunSavesForASignalButNotWithoutAPeer) {
  const Words endless = sharded + workers(2) + Words{"max_duration=100000ep", "save_interval=never"};
  Job stopped(scratch.path(), command(endless));
  ASSERT_TRUE(reaches(2));
  stopped.send(SIGTERM);
  EXPECT_EQ(stopped.wait().status, 75);
  const std::size_t saved = last_step();

  Job broken(scratch.path(), command(endless));
  ASSERT_TRUE(reaches(saved + 2));
  ::kill(broken.worker(1).value(), SIGKILL);
  EXPECT_EQ(broken.wait().status, 1);
  EXPECT_THAT(checkpoints(), ElementsAre(saved));
}

TEST_F(MemorySavers, AllRanksRedoAStepForWhichOneLacksMemoryAndTheSizeIsKept) {
  train({"save_folder=expected"});
  fs::permissions(scratch.write("unequal", "#!/bin/bash\nexec " + shell_word(worker_program()) +
                                               " \"$@\" $( ((RANK)) && echo " + tight[0] + ")\n"),
                  fs::perms::owner_all);
  const Words arguments =
      workers(2) + Words{"--worker=unequal", "save_interval=1ba", "save_num_checkpoints_to_keep=-1"};
  EXPECT_THAT(train(arguments), HasSubstr("out of memory in step 1; redoing it"));
  expect_same_run("run", "expected");
  EXPECT_EQ(checkpoints().size(), 30U);

  EXPECT_THAT(train(arguments + Words{"--resume", "run/checkpoints/step-00000020", "save_folder=resumed"}),
              Not(HasSubstr("out of memory")));
  EXPECT_TRUE(weights("resumed") == weights());
}

TEST_F(MemorySavers, TooLittleMemoryIsNamedWithWhatToDo) {
  expect_refusal({"max_memory=100kB"}, "max_memory is 100 kB, but the weights");
  expect_refusal({"max_memory=much"}, "'max_memory' must be a size such as");
  EXPECT_FALSE(fs::exists(scratch / "run/config.yaml"));
  const Outcome fixed = attempt(tight + Words{"device_train_microbatch_size=8"});
  EXPECT_EQ(fixed.status, 1);
  EXPECT_THAT(fixed.errors(),
              ElementsAre(HasSubstr("out of memory in step 1; lower device_train_microbatch_size")));
  EXPECT_THAT(attempt(workers(2) + Words{"max_memory=240kB"}).errors(),
              ElementsAre(HasSubstr("one sample is too much")));
}

}  // namespace
}  // namespace lockstep::test
