#pragma once

#include <algorithm>

#include "tests/end_to_end/language.hpp"
#include "tests/support/gpu.hpp"

namespace lockstep::test {

/// Adds jobs on GPUs to the fixture `Jobs`, whose own stay on the CPU. See require_gpu() for which GPUs.
template <typename Jobs>
class OnGpu : public Jobs {
 protected:
  void SetUp() override { require_gpu(); }

  /// The build's program of that name, for GPUs.
  static std::string gpu_worker(const std::string& name = "lockstep-worker") {
    if (!is_cuda_build()) return build_path("tests/bin") / (name + "-simulated");
    return build_path(name == "lockstep-worker" ? "bin" : "tests/bin") / name;
  }

  /// A worker under which NCCL takes each rank for a host of its own, so that ranks can share a GPU.
  std::string worker_on_own_host() const {
    const fs::path script = this->scratch.write(
        "own-host", "#!/bin/sh\nNCCL_HOSTID=host-$RANK exec " + shell_word(gpu_worker()) + " \"$@\"\n");
    fs::permissions(script, fs::perms::owner_all);
    return script;
  }

  /// Flags for two ranks or more over NCCL, however few GPUs there are.
  Words several_ranks() const {
    return gpus > 1 ? Words{} : Words{"--worker", worker_on_own_host()} + Jobs::workers(2);
  }

  /// The launcher, seeing the GPUs that the tests see.
  Words launcher() const {
    const auto visible = environment_variable("CUDA_VISIBLE_DEVICES");
    return Words{"env", visible ? "CUDA_VISIBLE_DEVICES=" + *visible : "--unset=CUDA_VISIBLE_DEVICES",
                 "LOCKSTEP_SIMULATED_DEVICES=" + std::to_string(gpus)} +
           variables + Words{lockstep_program()};
  }

  /// Adds what a command needs to run on every GPU, unless it says otherwise. The CUDA build needs no flag.
  Words on_gpus(Words command) const {
    const auto lacks = [&](const char* flag) { return std::ranges::count(command, flag) == 0; };
    if (command.front() != "doctor") command.emplace_back("device=gpu");
    if (is_cuda_build()) return command;
    if (lacks("--worker")) command = command + Words{"--worker", gpu_worker()};
    return command.front() != "predict" && lacks("--nproc-per-node") ? command + Jobs::workers(gpus)
                                                                     : command;
  }

  Outcome run_on_gpu(const Words& command) const {
    return Job(this->scratch.path(), on_gpus(command), launcher()).wait();
  }
  std::string train_on_gpu(const Words& arguments) const {
    const Outcome outcome = run_on_gpu(Jobs::command(arguments));
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output;
  }

  /// BERT with fresh weights, and heads of a size that the packed attention kernels take.
  static Words model(const std::string& dropout = "0") {
    return {"model.use_pretrained=false", "optimizer={name: sgd, lr: 0.01, momentum: 0.9}",
            "model.model_config={hidden_size: 64, initializer_range: 0.1, hidden_dropout_prob: " + dropout +
                ", attention_probs_dropout_prob: " + dropout + "}"};
  }

  /// For products of fewer bits. The norms show a wrong gradient before it has moved the loss.
  void expect_close_run(const std::string& run, const std::string& expected, double tolerance = 2e-2) const {
    SCOPED_TRACE(run);
    const std::vector<Row> ours = this->steps(run);
    const std::vector<Row> theirs = this->steps(expected);
    ASSERT_FALSE(theirs.empty());
    ASSERT_EQ(ours.size(), theirs.size());
    for (std::size_t step = 0; step < ours.size(); ++step) {
      const double norm = theirs[step].at("train/grad_norm");
      EXPECT_NEAR(ours[step].at("train/loss"), theirs[step].at("train/loss"), tolerance)
          << "step " << step + 1;
      EXPECT_NEAR(ours[step].at("train/grad_norm"), norm, 2.5 * tolerance * norm) << "step " << step + 1;
    }
  }

  /// Whether a job was refused a precision that this GPU lacks.
  static bool lacks_precision(const Outcome& outcome) {
    return outcome.output.find("needs a GPU of compute capability") != std::string::npos;
  }

  const int gpus = is_cuda_build()
                       ? count_gpus()
                       : std::stoi(environment_variable("LOCKSTEP_SIMULATED_DEVICES").value_or("2"));
  const Words fp32{"precision=fp32"};
  Words variables;  ///< NAME=VALUE, for the jobs on GPUs
};

}  // namespace lockstep::test
