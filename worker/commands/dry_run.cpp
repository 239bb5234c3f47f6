#include "worker/commands/dry_run.hpp"

#include <algorithm>
#include <cstdio>

#include "common/build_info.hpp"
#include "common/gpus.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/engine/best.hpp"
#include "worker/engine/evaluation.hpp"
#include "worker/optim/optimizer.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t float_bytes = 4;
constexpr std::size_t examples_shown = 3;
constexpr int most_ranks_shown = 8;
constexpr std::int64_t steps_sampled = 1000;

void print(const std::string& line) { std::puts(("# " + line).c_str()); }

struct Load {
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  std::int64_t micro_batches = 0;
  std::int64_t largest_micro_batch = 0;  ///< in tokens
};

Load load_of(const BatchSource& source, std::int64_t step, int rank, std::int64_t micro_batch_tokens) {
  std::vector<std::int64_t> lengths = source.plan.rows_of(step);
  for (std::int64_t& row : lengths) row = source.data.length(row);
  Load load;
  for (const MicroBatchIndices& places : source.partitioner.partition(lengths, rank, micro_batch_tokens)) {
    std::int64_t tokens = 0;
    for (const std::int64_t place : places) tokens += lengths[place];
    load = {load.samples + std::ssize(places), load.tokens + tokens, load.micro_batches + 1,
            std::max(load.largest_micro_batch, tokens)};
  }
  return load;
}

/// The first rows that training will see.
std::vector<std::int64_t> first_rows(const BatchPlan& plan) {
  std::vector<std::int64_t> rows;
  for (std::int64_t step = 1; step <= plan.steps_per_epoch() && rows.size() < examples_shown; ++step)
    std::ranges::copy(plan.rows_of(step), std::back_inserter(rows));
  rows.resize(std::min(rows.size(), examples_shown));
  return rows;
}

/// `has_narrow_weights` is whether the weights have a copy in 16 bits.
void print_memory(const RunPlan& plan, std::int64_t parameters, std::int64_t micro_batch_tokens,
                  bool has_narrow_weights) {
  const OptimizerConfig& optimizer = plan.config.optimizer;
  std::int64_t tokens = 0;
  std::int64_t whole_batch = 0;
  for (std::int64_t step = 1; step <= std::min(steps_sampled, plan.timeline.total_steps()); ++step) {
    tokens = std::max(tokens, load_of(plan.training, step, 0, micro_batch_tokens).largest_micro_batch);
    if (const auto& bytes = plan.workload.cost.global_batch_bytes)
      whole_batch = std::max(whole_batch, bytes(plan.training.plan.rows_of(step)));
  }
  std::int64_t frozen = 0;
  for (const NamedTensor& weight : plan.workload.tensors.frozen)
    frozen += static_cast<std::int64_t>(weight.tensor.nbytes());
  const bool sends_copy =
      plan.config.gradient_dtype == GradientDtype::bf16 && plan.training.partitioner.world_size > 1;
  const std::int64_t copies =
      (has_narrow_weights ? frozen / 2 + parameters * 2 : 0) + (sends_copy ? parameters * 2 : 0);
  const std::int64_t state = copies + frozen + parameters * float_bytes * 2 +
                             parameters * float_bytes * std::ssize(Optimizer::state_names(optimizer)) /
                                 (optimizer.shard ? plan.training.partitioner.world_size : 1);
  std::optional<std::int64_t> activations = plan.workload.cost.activation_bytes_per_token;
  if (activations) *activations *= tokens;
  print(fmt::format("Memory estimate per worker: {} of tensors",
                    format_bytes(state + activations.value_or(0) + whole_batch)));
  print(fmt::format("  {} weights, gradients and optimizer state; {} activations for {} tokens",
                    format_bytes(state), activations ? format_bytes(*activations) : "unknown", tokens));
  if (whole_batch > 0)
    print(fmt::format("  {} for the loss over the global batch", format_bytes(whole_batch)));
}

/// It takes no GPU, so that a login node will do.
Process alone() { return {Device(), join_group({})}; }

}  // namespace

void dry_run(const Config& config, const RunOptions& options, const MakeWorkload& make, int world_size) {
  Process process = alone();
  const RunPlan plan(config, options, process, make, world_size);
  if (!config.save_best.metric.empty() || config.callbacks.early_stopping.enabled)
    check_watched_metrics(config, Evaluator(plan.config, process, plan.workload, "eval").metric_names());
  const Timeline& timeline = plan.timeline;
  std::int64_t parameters = 0;
  for (const Parameter& parameter : plan.workload.tensors.trained) parameters += parameter.value.numel();
  std::int64_t frozen = 0;
  for (const NamedTensor& weight : plan.workload.tensors.frozen) frozen += weight.tensor.numel();
  print(fmt::format("Model: {}, {} parameters{}", plan.workload.title, parameters,
                    frozen > 0 ? fmt::format(" and {} frozen ones", frozen) : ""));
  print(fmt::format("Steps: {} in all, {} per epoch, {} of warm-up; {}", timeline.total_steps(),
                    timeline.steps_per_epoch(), timeline.steps_for(config.scheduler.t_warmup),
                    plan.finished
                        ? "the run is finished"
                        : fmt::format("starting with step {}", plan.start.state.progress.step + 1)));
  if (const auto& show = plan.workload.data.show)
    std::ranges::for_each(show(first_rows(plan.training.plan)), print);

  const bool on_gpu = config.device == DeviceChoice::gpu ||
                      (config.device == DeviceChoice::automatic && is_cuda_build() && count_gpus() > 0);
  const std::int64_t micro_batch_tokens = BatchPartitioner::most_auto_tokens(on_gpu);
  print(fmt::format("Batch split of step 1, by cost, over {} worker(s):", world_size));
  for (int rank = 0; rank < std::min(world_size, most_ranks_shown); ++rank) {
    const Load load = load_of(plan.training, 1, rank, micro_batch_tokens);
    print(fmt::format("  rank {}: {} samples, {} tokens, {} micro-batch(es)", rank, load.samples, load.tokens,
                      load.micro_batches));
  }
  print_memory(plan, parameters, micro_batch_tokens,
               on_gpu && config.fused_kernels && config.precision != Precision::fp32 &&
                   config.precision != Precision::tf32);
}

void prepare(Config config, const MakeWorkload& make) {
  Process process = alone();
  // Whatever run the folder holds, a fresh one must find all that it needs.
  config.save_folder = fs::temp_directory_path() / unique_token();
  config.load_weights_only = true;
  if (config.global_train_batch_size) config.gradient_accumulation_steps.reset();
  const RunPlan plan(config, {}, process, make, 1);
  plan.workload.storage->download();
  log::info("Prepared. This config now trains without the network, on any node that sees these caches");
}

}  // namespace lockstep
