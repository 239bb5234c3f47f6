
#include "common/build_info.hpp"
#include "common/gpus.hpp"
#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

class BadInput : public Training {
 protected:
  /// On two workers, over an earlier run that a good start would overwrite.
  void expect_harmless(const std::vector<std::pair<Words, std::string>>& cases) const {
    train({"max_duration=1ba"});
    const FileSet before = contents(scratch / "run");
    for (const auto& [arguments, message] : cases) {
      expect_refusal(arguments + workers(2) + Words{"save_overwrite=true"}, message);
      EXPECT_TRUE(contents(scratch / "run") == before) << message;
    }
  }

  void copy_model(const std::string& name) const { fs::copy(scratch / "bert", scratch / name); }
};

TEST_F(BadInput, InTheConfigOrTheDataIsNamedOnceAndOverwritesNothing) {
  scratch.write("range.tsv", "first\tsecond\tkind\na\tb\t0\nc\td\t2\n");
  scratch.write("unseen.tsv", "first\tsecond\tkind\na\tb\tbird\nc\td\tfish\n");
  expect_harmless({
      {{"optimizer.rl=1"}, "unknown key 'optimizer.rl' (did you mean 'optimizer.lr'?)"},
      {{"seed=abc"}, "'seed' must be a whole number"},
      {{"train_loader.path=absent.tsv"}, "absent.tsv"},
      {{"train_loader.label_column=knid"}, "knid"},
      {{"train_loader.path=range.tsv", "model.num_labels=2"}, "range.tsv:3: the label '2' is out of range"},
      {{"eval_loader.path=unseen.tsv"}, "unseen.tsv:3: the label 'fish' is not among the 3 classes"},
      {{"train_loader.path=unseen.tsv"},
       "model.use_pretrained_labels=false takes them from the training data"},
      {{"max_seq_len=51"}, "max_seq_len is 51, but the model takes at most 50 tokens"},
      {{"max_seq_len=49", "model.pretrained_model_name=roberta"}, "takes at most 48 tokens"},
      {{"max_seq_len=3"}, "leaves no room"},
      {{"train_loader.drop_last=true", "global_train_batch_size=42"}, "leaves no batch"},
      {{"save_folder=/proc/lockstep"}, "cannot write to save_folder '/proc/lockstep'"},
      {{"device=gpu"}, is_cuda_build() ? "no NVIDIA GPU is visible" : "no GPU support"},
      {{"distributed.backend=nccl"}, "nccl needs a GPU"},

      {{"save_best.metric=eval/pearson"}, "but this task reports eval/loss, eval/accuracy"},
      {{"train_loader.path=/dev/stdin"}, "is a pipe or a device"},
  });
  expect_refusal({"--nproc-per-node=gpu"}, is_cuda_build() ? "no NVIDIA GPU is visible" : "no GPU support");
}

TEST_F(BadInput, InTheModelIsNamedOnceAndOverwritesNothing) {
  for (const char* name : {"truncated", "unknown", "pickled"}) copy_model(name);
  fs::resize_file(scratch / "truncated/model.safetensors", 20000);
  scratch.write("unknown/config.json", R"({"model_type": "t5"})");
  fs::rename(scratch / "pickled/model.safetensors", scratch / "pickled/pytorch_model.bin");
  expect_harmless({
      {{"model.pretrained_model_name=truncated"}, "truncated/model.safetensors is truncated"},
      {{"model.pretrained_model_name=unknown"},
       "model_type is \"t5\", but must be one that Lockstep supports"},
      {{"model.pretrained_model_name=pickled"}, "a pickle, which Lockstep never opens"},
      {{"model.pretrained_model_name=./absent"}, "absent"},
      {{"model.model_config.hiden_size=8"}, "(did you mean 'hidden_size'?)"},
      {{"model.model_config.num_hidden_layers=3"},
       "has no weight 'bert.encoder.layer.2.attention.self.query.weight'"},
      {{"model.model_config.intermediate_size=8"},
       "has the shape [40, 24], but the model's config asks for [8, 24]"},
  });
}

TEST_F(BadInput, AFolderWithSomebodyElsesFilesIsNotTakenOver) {
  scratch.write("run/config.yaml", "# mine\n");
  expect_refusal({"save_overwrite=true"}, "run/config.yaml was not written by Lockstep");
  EXPECT_EQ(read_file(scratch / "run/config.yaml"), "# mine\n");
}

TEST_F(BadInput, AModelThatDivergesInItsLastUpdateIsNotSaved) {
  const Outcome outcome = attempt({"optimizer.lr=1e30", "scheduler.t_warmup=0ba", "max_duration=1ba"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr("gives NaN in the evaluation after step 1")));
  EXPECT_FALSE(fs::exists(scratch / "run/final"));
}

TEST_F(BadInput, ANonFiniteLossStopsBeforeTheUpdateAndKeepsTheLastCheckpoint) {
  // The square of the third row's label overflows fp32.
  scratch.write("huge.tsv", "first\tsecond\tkind\na\tb\t0.5\nc\td\t1.5\ne\tf\t1e30\n");
  const Outcome outcome = attempt(Words{"train_loader.path=huge.tsv", "train_loader.shuffle=false",
                                        "eval_loader=", "model.problem_type=regression",
                                        "global_train_batch_size=1", "save_interval=1ba"} +
                                  workers(2));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr("non-finite values in step 3: the loss is inf")));
  EXPECT_THAT(checkpoints(), ElementsAre(1, 2));
  EXPECT_EQ(steps().size(), 2U);
  EXPECT_FALSE(fs::exists(scratch / "run/final"));
}

}  // namespace
}  // namespace lockstep::test
