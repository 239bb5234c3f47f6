#include "worker/commands/dry_run.hpp"

#include <algorithm>
#include <cstdio>

#include "common/build_info.hpp"
#include "common/gpus.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/engine/best.hpp"
#include "worker/engine/evaluation.hpp"
#include "worker/engine/memory_plan.hpp"
#include "worker/engine/plan_summary.hpp"

namespace lockstep {
namespace {

constexpr std::size_t examples_shown = 3;
constexpr int most_ranks_shown = 8;

void print(const std::string& line) { std::puts(("# " + line).c_str()); }

struct Load {
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  std::int64_t micro_batches = 0;
};

Load load_of(const BatchSource& source, std::int64_t step, int rank, std::int64_t micro_batch_tokens) {
  std::vector<std::int64_t> lengths = source.plan.rows_of(step);
  for (std::int64_t& row : lengths) row = source.data.length(row);
  Load load;
  for (const MicroBatchIndices& places : source.partitioner.partition(lengths, rank, micro_batch_tokens)) {
    std::int64_t tokens = 0;
    for (const std::int64_t place : places) tokens += lengths[place];
    load = {load.samples + std::ssize(places), load.tokens + tokens, load.micro_batches + 1};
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

void print_memory(const MemoryPlan& memory) {
  print(fmt::format("Memory estimate per worker: {} of tensors", format_bytes(memory.peak())));
  if (memory.frozen > 0) print(fmt::format("  {} frozen weights", format_bytes(memory.frozen)));
  print(fmt::format("  {} trained weights and their gradients", format_bytes(memory.trained)));
  print(fmt::format("  {} optimizer state", format_bytes(memory.optimizer)));
  if (memory.gathered > 0) print(fmt::format("  {} for two gathered blocks", format_bytes(memory.gathered)));
  print(fmt::format("  {} activations for {} tokens",
                    memory.activations ? format_bytes(*memory.activations) : "unknown", memory.tokens));
  if (memory.global_batch > 0)
    print(fmt::format("  {} for the loss over the global batch", format_bytes(memory.global_batch)));
  print(fmt::format("A save takes up to {} more of {} host memory", format_bytes(memory.save),
                    memory.gathered > 0 ? "each worker's" : "rank 0's"));
}

}  // namespace

Process planning_process() { return {Device(), join_group({})}; }

bool plans_for_gpu(const Config& config) {
  return config.device == DeviceChoice::gpu ||
         (config.device == DeviceChoice::automatic && is_cuda_build() && count_gpus() > 0);
}

MemoryTarget target_of(const Config& asked, const RunPlan& plan, const JobSize& size) {
  Config config = plan.config;
  const bool on_gpu = plans_for_gpu(config);
  if (on_gpu && asked.precision == Precision::automatic && plan.start.state.keys.empty())
    config.precision = Precision::amp_bf16;
  const Execution execution = choose_execution(config, cpu_kernels(), 0);
  const bool is_split = config.model.shard == ShardScope::all || config.optimizer.shard;
  return {execution, on_gpu, on_gpu && config.fused_kernels && execution.product_type != at::kFloat,
          config.model.shard == ShardScope::node ? size.per_node
          : is_split                             ? size.workers
                                                 : 1};
}

void dry_run(const Config& config, const RunOptions& options, const MakeWorkload& make, const JobSize& size) {
  const int world_size = size.workers;
  Process process = planning_process();
  const RunPlan plan(config, options, process, make, world_size);
  if (!config.save_best.metric.empty() || config.callbacks.early_stopping.enabled)
    check_watched_metrics(config, Evaluator(plan.config, process, plan.workload, "eval").metric_names());
  std::ranges::for_each(summarize_plan(plan), print);
  if (const auto& show = plan.workload.data.show)
    std::ranges::for_each(show(first_rows(plan.training.plan)), print);

  const MemoryTarget target = target_of(config, plan, size);
  const std::int64_t micro_batch_tokens =
      first_micro_batch_tokens(plan.workload.cost, target.execution, target.on_gpu);
  print(fmt::format("Batch split of step 1, by cost, over {} worker(s):", world_size));
  for (int rank = 0; rank < std::min(world_size, most_ranks_shown); ++rank) {
    const Load load = load_of(plan.training, 1, rank, micro_batch_tokens);
    print(fmt::format("  rank {}: {} samples, {} tokens, {} micro-batch(es)", rank, load.samples, load.tokens,
                      load.micro_batches));
  }
  if (plan.finished) return;
  plan.workload.storage->choose_forms(
      {plan.start, target.execution.product_type, {}, /*may_download=*/false});
  print_memory(plan_memory(plan, target, micro_batch_tokens));
  if (const auto limit = parse_bytes(config.max_memory))
    require_memory(plan, target, *limit, "max_memory is");
}

void prepare(Config config, const MakeWorkload& make) {
  Process process = planning_process();
  // Whatever run the folder holds, a fresh one must find all that it needs.
  config.save_folder = fs::temp_directory_path() / unique_token();
  config.load_weights_only = true;
  if (config.global_train_batch_size) config.gradient_accumulation_steps.reset();
  const RunPlan plan(config, {}, process, make, 1);
  plan.workload.storage->download();
  log::info("Prepared. This config now trains without the network, on any node that sees these caches");
}

}  // namespace lockstep
