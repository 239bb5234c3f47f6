#include <nlohmann/json.hpp>

#include "tests/gpu/on_gpu.hpp"

namespace lockstep::test {
namespace {

/// What only the simulated device can count, or can be made to do.
class Simulated : public OnGpu<Language> {
 protected:
  void SetUp() override {
    if (is_cuda_build()) GTEST_SKIP() << "only the build for CPUs has the simulated device";
  }

  /// One of tests/simulated/counts.hpp's numbers, summed over a step's phases, for each step from 1.
  std::vector<int> count_by_step(const std::string& name, int device) const {
    std::vector<int> sums;
    for (const std::string& line :
         split(trim(read_file(scratch / fmt::format("counts/device-{}.jsonl", device))), '\n')) {
      const auto phase = nlohmann::json::parse(line);
      const std::size_t step = phase.at("step");
      if (step == 0 || phase.at("phase") == "evaluation" || phase.at("phase") == "saving") continue;
      sums.resize(std::max(sums.size(), step));
      sums[step - 1] += phase.at(name).get<int>();
    }
    return sums;
  }

  /// Rank 0 must have saved the step before the fault, as the CPU computes it.
  void expect_rescue(const std::string& fault, const Words& task, const std::string& message) {
    const Words arguments = task + fp32 + Words{"fused_kernels=false"};
    variables = {"LOCKSTEP_SIMULATED_FAULT=" + fault};
    const Outcome outcome = run_on_gpu(command(arguments));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr(message)));
    ASSERT_THAT(checkpoints(), ElementsAre(2)) << outcome.output;
    train(arguments);
    train(arguments + Words{"save_folder=expected"});
    expect_same_run("run", "expected");
  }
};

class SimulatedStep : public Simulated, public ::testing::WithParamInterface<std::string> {};

TEST_P(SimulatedStep, ReadsBackOnceAndUploadsWithoutWaiting) {
  variables = {"LOCKSTEP_SIMULATED_COUNTS=counts"};
  const Words classification = task("classification", "bert", "train.tsv", "dev.tsv") +
                               Words{"train_loader={text_columns: [first], label_column: kind}"};
  const Words arguments = GetParam() == "classification" ? classification : tasks().at(GetParam());
  train_on_gpu(arguments + Words{"max_duration=4ba", "device_train_microbatch_size=2"});
  for (const int device : {0, 1}) {
    EXPECT_THAT(count_by_step("read_backs", device), ElementsAre(1, 1, 1, 1));
    EXPECT_THAT(count_by_step("blocking_uploads", device), ElementsAre(0, 0, 0, 0));
    EXPECT_THAT(count_by_step("bytes_moved", device), ::testing::Each(::testing::Gt(0)));
  }
}

INSTANTIATE_TEST_SUITE_P(, SimulatedStep,
                         ::testing::Values("classification", "mlm", "views", "causal_lm", "lora", "reweight"),
                         [](const auto& it) { return it.param; });

TEST_F(Simulated, APeerThatDiesBeforeTheEmbeddingsAreGatheredLosesNoStep) {
  expect_rescue("killed", pairs(), "rank 1");
}

TEST_F(Simulated, AnAllReduceThatEndsWithStaleDataMakesNoUpdate) {
  expect_rescue("stale_sums", causal("llama"), "the all-reduce of step 3 lacks a rank's part");
}

TEST_F(Simulated, AKernelThatCannotBeLoadedCountsAsOutOfMemory) {
  const Words arguments = causal("llama") + fp32 + Words{"fused_kernels=false"};
  train(arguments + Words{"save_folder=expected"});
  variables = {"LOCKSTEP_SIMULATED_FAULT=kernel_load"};
  EXPECT_THAT(train_on_gpu(arguments), HasSubstr("out of memory in step 3; redoing it"));
  expect_same_run("run", "expected");
}

TEST_F(Simulated, TheDoctorNamesAWrongKernel) {
  variables = {"LOCKSTEP_SIMULATED_FAULT=wrong_gradient"};
  const Outcome outcome = run_on_gpu(Words{"doctor"} + workers(1));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output,
              AllOf(HasSubstr("encoder in fp32: ok"), HasSubstr("decoder in amp_bf16: FAILED")));
  EXPECT_THAT(outcome.errors(),
              ElementsAre(AllOf(HasSubstr("GPU 0"), HasSubstr("encoder in amp_fp16, encoder in amp_bf16"))));
}

TEST_F(Simulated, AWrongKernelStopsAJobBeforeItsFirstStep) {
  for (const auto& [fault, kernel] :
       {std::pair{"no_barriers", "residual_norm"}, {"wrong_gradient", "attention"}}) {
    variables = {std::string("LOCKSTEP_SIMULATED_FAULT=") + fault};
    const Outcome outcome = run_on_gpu(command(causal("llama") + workers(1)));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.errors(), ElementsAre(AllOf(HasSubstr(fmt::format("the kernel {} is off", kernel)),
                                                    HasSubstr("fused_kernels: false"))));
    EXPECT_FALSE(fs::exists(scratch / "run/metrics.jsonl"));
  }
  train_on_gpu(causal("llama") + Words{"fused_kernels=false", "max_duration=1ba"});
}

TEST_F(Simulated, NoCountGrowsWithTheSamplesAndNoWeightIsCast) {
  for (const std::string model : {"mosaic-bert-base", "modernbert-base"}) {
    const auto count = [&](const std::string& samples) {
      const Outcome outcome =
          Job(scratch.path(), {model, "16", samples}, {build_path("tests/bin/count-ops")}).wait();
      return nlohmann::json::parse(outcome.output);
    };
    const nlohmann::json few = count("2");
    EXPECT_LE(count("8").at("ops"), few.at("ops")) << model;
    EXPECT_LT(few.at("by_op").at("aten::copy_").at("bytes"), 10'000'000) << model;
  }
}

TEST_F(Simulated, TheDoctorNamesAWrongSum) {
  variables = {"LOCKSTEP_SIMULATED_FAULT=stale_sums"};
  const Outcome outcome = run_on_gpu({"doctor"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr("over NCCL gave a wrong sum")));
}

TEST_F(Simulated, AutoIsFp32BeforeAmpereAndARunKeepsWhatItBeganWith) {
  const Words brief = causal("llama") + Words{"max_duration=2ba"};
  variables = {"LOCKSTEP_SIMULATED_CAPABILITY=75"};
  EXPECT_THAT(train_on_gpu(brief), HasSubstr("Precision: fp32"));
  variables.clear();
  EXPECT_THAT(train_on_gpu(brief + Words{"max_duration=3ba"}),
              HasSubstr("Precision: fp32, as at the run's start"));
  EXPECT_THAT(train_on_gpu(brief + Words{"save_overwrite=true"}), HasSubstr("Precision: amp_bf16"));
  EXPECT_THAT(train(brief + Words{"max_duration=3ba"}),
              HasSubstr("Precision: amp_bf16, as at the run's start"));
  expect_refusal(brief + fp32, "precision was amp_bf16 and is now fp32");
}

}  // namespace
}  // namespace lockstep::test
