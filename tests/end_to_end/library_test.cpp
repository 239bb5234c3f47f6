

#include "common/text.hpp"
#include "lockstep/event.hpp"
#include "tests/end_to_end/training.hpp"
#include "worker/checkpoint/safetensors_header.hpp"

namespace lockstep::test {
namespace {

class Library : public Training {
 protected:
  static Words worker(const std::string& name) { return {"--worker", build_path("tests/bin") / name}; }

  Library() {
    scratch.write("job.yaml", R"(
global_train_batch_size: 8
max_duration: 4ep
optimizer: {name: adamw, lr: 1e-2, weight_decay: 0}
save_interval: 1ep
save_num_checkpoints_to_keep: -1
save_folder: run
)");
  }

  std::vector<Event> events(int rank) const {
    std::vector<Event> all;
    for (const std::string& word : split(trim(read_file(scratch / ("events-" + std::to_string(rank)))), ' '))
      all.push_back(static_cast<Event>(std::stoi(word)));
    return all;
  }

  const Words awkward = worker("awkward_worker");
};

TEST_F(Library, ARankWhoseWeightsDifferByOneBitIsNamedBeforeTheNextSave) {
  const Outcome outcome = attempt(awkward + workers(3) + Words{"user.at.drift=6"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(::testing::ContainsRegex(
                                    "rank 2 \\([^)]*\\) has drifted: after step 6 its weights differ")));
  EXPECT_THAT(checkpoints(), ElementsAre(3));
  EXPECT_THAT(
      attempt(awkward + workers(2) + Words{"user.at.drift=5", "save_interval=never", "save_folder=unsaved"})
          .errors(),
      ElementsAre(HasSubstr("either may be the wrong one")));
  EXPECT_FALSE(fs::exists(scratch / "unsaved/final"));
}

TEST_F(Library, ASurvivorSavesBuffersAndCallbacksOnlyWhileTheyAreRankZeros) {
  const Words arguments =
      awkward + workers(2) + Words{"user.normalises=true", "user.at.crash=8", "--max-restarts=1"};
  train(arguments + Words{"save_folder=expected"});
  scratch.write("crash", "");
  EXPECT_THAT(train(arguments), HasSubstr("Resuming after step 8"));
  EXPECT_TRUE(weights() == weights("expected"));
  expect_same_run("run", "expected");
  scratch.write("crash", "");
  // The checkpoint of step 6 may still be on its way to the disk.
  EXPECT_THAT(train(arguments + Words{"user.at.forget=1", "save_folder=other"}),
              ::testing::ContainsRegex("doing (step|steps 4 to) 7 again"));
  expect_same_run("other", "expected");
}

TEST_F(Library, ALossThatIsNotFiniteNamesItsRow) {
  const Outcome outcome = attempt(awkward + workers(2) + Words{"user.broken_row=13"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("The loss of row 13 is"), Not(HasSubstr("Try a lower"))));
}

TEST_F(Library, TheExampleLearnsTheSameOnOneAndTwoWorkersAndResumesBitForBit) {
  fs::copy(source_path("examples/own_model/spirals.yaml"), scratch / "job.yaml",
           fs::copy_options::overwrite_existing);
  const Words brief = worker("spirals") + Words{"max_duration=30ba", "save_interval=10ba"};
  train(brief + Words{"save_folder=one"});
  train(brief + workers(2) + Words{"save_folder=two"});
  expect_same_run("two", "one");
  train(brief + workers(2) + Words{"--resume", "two/checkpoints/step-00000010", "save_folder=resumed"});
  EXPECT_TRUE(weights("resumed") == weights("two"));

  train(worker("spirals") + Words{"save_folder=whole"});
  EXPECT_GT(metrics_rows(scratch / "whole", "eval/accuracy").back().at("eval/accuracy"), 0.97);
  EXPECT_LT(std::ranges::count(read_file(source_path("examples/own_model/main.cpp")), '\n'), 80);
}

TEST_F(Library, TiedUnusedAndFrozenParametersTrainTheSameOnAnyLayout) {
  train(awkward + Words{"save_folder=expected"});
  train(awkward + workers(3) + Words{"optimizer.shard=true", "device_train_microbatch_size=2"});
  expect_same_run("run", "expected");
  EXPECT_LT(steps().back().at("train/loss"), steps().front().at("train/loss"));

  std::vector<std::string> names;
  for (const auto& [name, entry] :
       read_safetensors_header(File::open(scratch / "run/final/model.safetensors")))
    names.push_back(name);
  EXPECT_THAT(names, ElementsAre("bias", "frozen", "mean", "passes", "tied", "unused", "variance"));
}

TEST_F(Library, BuffersDropoutAndACallbacksStateResumeBitForBit) {
  const Words arguments =
      awkward + workers(2) + Words{"user={dropout: 0.3, normalises: true}", "precision=amp_bf16"};
  train(arguments + Words{"save_folder=expected"});
  train(arguments + Words{"--resume", "expected/checkpoints/step-00000006"});
  EXPECT_TRUE(weights() == weights("expected"));
  EXPECT_EQ(steps().back().at("steps \"seen\""), 12);
  EXPECT_EQ(metrics_rows(scratch / "run", "test/loss"), metrics_rows(scratch / "expected", "test/loss"));
}

TEST_F(Library, AnObjectiveThatRunsItsOwnPassesIsTheSameOnAnyLayout) {
  const Words arguments = awkward + Words{"user.validates=true"};
  train(arguments + Words{"save_folder=expected"});
  train(arguments + workers(3) + Words{"device_train_microbatch_size=2"});
  expect_same_run("run", "expected");
  EXPECT_NEAR(steps().front().at("spread"), 1, 0.4);  // of 32 standard normal values
}

TEST_F(Library, EventsComeInOrderOnEveryRank) {
  train(awkward + workers(2) + Words{"user.rows=4", "max_duration=1ep"});
  using enum Event;
  for (const int rank : {0, 1}) {
    EXPECT_THAT(events(rank),
                ElementsAre(before_load, after_load, training_start, epoch_start, step_start, before_loss,
                            after_loss, before_backward, after_backward, before_optimizer_step,
                            after_optimizer_step, step_end, epoch_end, before_eval, before_eval_step,
                            after_eval_step, after_eval, before_save, after_save, training_end));
  }
}

TEST_F(Library, OneRanksRequestsAreServedByAllAtThatStep) {
  const Words arguments =
      awkward + workers(2) +
      Words{"user.at={save: 2, evaluate: 4, stop: 7}", "eval_interval=100ba", "save_interval=100ba"};
  train(arguments);
  EXPECT_EQ(steps().size(), 7U);
  EXPECT_THAT(checkpoints(), ElementsAre(2, 7));
  std::vector<double> evaluated;
  for (const Row& row : metrics_rows(scratch / "run", "eval/near/loss")) evaluated.push_back(row.at("step"));
  EXPECT_THAT(evaluated, ElementsAre(4, 7));
  EXPECT_THAT(train(arguments), HasSubstr("This run is finished"));
}

TEST_F(Library, MistakesInItsKeysAreNamed) {
  expect_refusal(awkward + Words{"user.dropuot=0.1"},
                 "unknown key 'user.dropuot' (did you mean 'user.dropout'?)");
  expect_refusal(awkward + Words{"user.rows=many"}, "'user.rows' must be a whole number");
  expect_refusal(awkward + Words{"user.rows=0"}, "Experiment::train has no rows");
  train(awkward);
  expect_refusal(awkward + Words{"user.dropout=0.1"}, "belongs to a run with other settings");
}

}  // namespace
}  // namespace lockstep::test
