#include "worker/engine/memory_plan.hpp"

#include <cmath>
#include <map>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/pretrained.hpp"
#include "worker/optim/state_buffers.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t steps_sampled = 1000;
constexpr std::int64_t usual_lora_rank = 16;

/// The settings that save memory, from the one that costs the least. The first three change no result.
enum Saver : unsigned {
  shard_optimizer = 1,
  checkpointing = 2,
  shard_model = 4,
  adamw_8bit = 8,
  lora = 16,
  nf4 = 32,
  all_savers = 63
};
constexpr std::array saver_settings{"optimizer.shard=true", "model.gradient_checkpointing=true",
                                    "model.shard=true",     "optimizer.name=adamw_8bit",
                                    "model.lora.rank=16",   "model.quantization=nf4"};

/// Whether this run could have them, and lacks them now.
bool can_add(const RunPlan& plan, const MemoryTarget& target, unsigned savers) {
  const Config& config = plan.config;
  const CostModel& cost = plan.workload.cost;
  const bool is_fresh = plan.start.state.keys.empty();
  const bool has_lora = config.model.lora.enabled;
  const int workers = plan.training.partitioner.world_size;
  const bool shards_blocks = config.model.shard != ShardScope::none;
  const std::array possible{
      !shards_blocks && target.shards < workers,
      !config.model.gradient_checkpointing && cost.activation_bytes,
      workers > 1 && (!shards_blocks || target.shards < workers) && cost.activation_bytes,
      is_fresh && config.optimizer.name == OptimizerName::adamw,
      is_fresh && !has_lora && cost.pretrained_type,
      is_fresh && (has_lora || (savers & lora) != 0) && config.model.quantization == Quantization::none};
  for (std::size_t bit = 0; bit < possible.size(); ++bit) {
    if ((savers >> bit & 1) != 0 && !possible[bit]) return false;
  }
  return true;
}

/// What `model.lora` would make of a model, but for its output layer.
ModelTensors with_lora(const ModelTensors& tensors) {
  ModelTensors changed;
  for (Parameter parameter : tensors.trained) {
    parameter.frozen = true;
    changed.frozen.push_back(parameter);
    for (std::size_t part = 0; parameter.is_block_matrix() && part < parameter.names.size(); ++part) {
      const std::int64_t width = parameter.compact->inputs() + parameter.compact->part_outputs();
      changed.trained.push_back({placeholder({usual_lora_rank, width}), {"adapter"}, {}});
    }
  }
  return changed;
}

/// The form that the savers would give a frozen parameter.
MatrixForm planned_form(const Parameter& parameter, const CostModel& cost, unsigned savers) {
  if (!parameter.compact) return {};
  MatrixForm form = parameter.compact->form;
  if ((savers & lora) != 0) form.type = cost.pretrained_type.value();
  return (savers & (lora | nf4)) != 0 ? form_for(parameter, form, (savers & nf4) != 0, {}) : form;
}

/// Adds up the sharded matrices, block by block.
class ShardedBlocks {
 public:
  void add(const Parameter& parameter, std::int64_t gathered_bytes) {
    if (!blocks_.empty() && parameter.block < blocks_.rbegin()->first) blocks_.clear();  // a twin's begin
    largest_ = std::max(largest_, blocks_[parameter.block] += gathered_bytes);
  }
  std::int64_t gathered_bytes() const { return 2 * largest_; }

 private:
  std::map<std::int64_t, std::int64_t> blocks_;
  std::int64_t largest_ = 0;
};

/// All but what depends on the batches.
MemoryPlan plan_state(const RunPlan& plan, const MemoryTarget& target, unsigned savers) {
  const ModelTensors tensors =
      (savers & lora) != 0 ? with_lora(plan.workload.tensors) : plan.workload.tensors;
  const int workers = plan.training.partitioner.world_size;
  const int shards = (savers & (shard_optimizer | shard_model)) != 0 ? workers : target.shards;
  const bool shards_blocks =
      shards > 1 && (plan.config.model.shard != ShardScope::none || (savers & shard_model) != 0);
  MemoryPlan memory;
  ShardedBlocks blocks;
  for (const Parameter& parameter : tensors.frozen) {
    const MatrixForm form = planned_form(parameter, plan.workload.cost, savers);
    const std::int64_t values = parameter.value.numel();
    const std::int64_t bytes =
        form.is_compact() ? parameter.compact->bytes(form) : values * parameter.value.element_size();
    const bool has_copy = target.keeps_narrow_weights && !form.is_compact() && parameter.narrow &&
                          (!parameter.is_table || parameter.is_tied);
    const bool is_sharded = shards_blocks && parameter.is_block_matrix();
    memory.frozen += is_sharded ? bytes / shards : bytes + (has_copy ? 2 * values : 0);
    if (is_sharded) blocks.add(parameter, bytes);
  }
  for (const NamedTensor& buffer : tensors.buffers)
    memory.frozen += 2 * static_cast<std::int64_t>(buffer.tensor.nbytes());

  OptimizerConfig optimizer = plan.config.optimizer;
  if ((savers & adamw_8bit) != 0) optimizer.name = OptimizerName::adamw_8bit;
  const int sent = plan.config.gradient_dtype == GradientDtype::bf16 && workers > 1 ? 2 : 0;
  const auto operand = static_cast<int>(c10::elementSize(target.execution.product_type));
  for (const Parameter& parameter : tensors.trained) {
    const std::int64_t values = parameter.value.numel();
    const bool is_sharded = shards_blocks && tensors.frozen.empty() && parameter.is_block_matrix();
    memory.trained +=
        is_sharded ? values * 8 / shards : values * (8 + (target.keeps_narrow_weights ? 2 : 0) + sent);
    if (is_sharded) blocks.add(parameter, values * (operand + 4 + sent));
    const std::int64_t state =
        std::llround(static_cast<double>(values) * StateBuffers::bytes_per_value(optimizer, parameter));
    memory.optimizer += state / shards;
    memory.save += (values * 4 + state) / (shards_blocks ? shards : 1);
  }
  memory.gathered = blocks.gathered_bytes();
  return memory;
}

/// Sets `tokens` and `global_batch`.
void add_batches(MemoryPlan& memory, const RunPlan& plan, std::int64_t micro_batch_tokens) {
  const BatchSource& source = plan.training;
  for (std::int64_t step = 1; step <= std::min(steps_sampled, plan.timeline.total_steps()); ++step) {
    std::vector<std::int64_t> lengths = source.plan.rows_of(step);
    if (const auto& bytes = plan.workload.cost.global_batch_bytes)
      memory.global_batch = std::max(memory.global_batch, bytes(lengths));
    for (std::int64_t& row : lengths) row = source.data.length(row);
    for (const MicroBatchIndices& places : source.partitioner.partition(lengths, 0, micro_batch_tokens)) {
      std::int64_t tokens = 0;
      for (const std::int64_t place : places) tokens += lengths[place];
      memory.tokens = std::max(memory.tokens, tokens);
    }
  }
}

void add_activations(MemoryPlan& memory, const RunPlan& plan, const MemoryTarget& target, unsigned savers) {
  Execution execution = target.execution;
  execution.recomputes_blocks |= (savers & checkpointing) != 0;
  if (const auto& bytes = plan.workload.cost.activation_bytes)
    memory.activations = bytes(memory.tokens, execution, target.on_gpu);
}

}  // namespace

// A CPU's products are at full speed from about a thousand tokens, so for a large model more only take
// memory.
std::int64_t first_micro_batch_tokens(const CostModel& cost, const Execution& execution, bool on_gpu) {
  constexpr std::int64_t least_tokens = 1024;
  constexpr std::int64_t cpu_activation_bytes = std::int64_t{2} << 30;
  std::int64_t tokens = BatchPartitioner::most_auto_tokens(on_gpu);
  if (on_gpu || !cost.activation_bytes) return tokens;
  while (tokens > least_tokens && cost.activation_bytes(tokens, execution, on_gpu) > cpu_activation_bytes)
    tokens /= 2;
  return tokens;
}

std::optional<MemorySavers> find_savers(const RunPlan& plan, const MemoryTarget& target, std::int64_t limit) {
  MemoryPlan batches;
  add_batches(batches, plan, 1);
  for (unsigned savers = 0; savers <= all_savers; ++savers) {
    if (!can_add(plan, target, savers)) continue;
    MemoryPlan memory = plan_state(plan, target, savers);
    memory.tokens = batches.tokens;
    memory.global_batch = batches.global_batch;
    add_activations(memory, plan, target, savers);
    if (memory.peak() > limit) continue;
    MemorySavers found{{}, memory.peak()};
    for (std::size_t bit = 0; bit < saver_settings.size(); ++bit) {
      if ((savers >> bit & 1) != 0) found.settings.emplace_back(saver_settings[bit]);
    }
    return found;
  }
  return std::nullopt;
}

MemoryPlan plan_memory(const RunPlan& plan, const MemoryTarget& target, std::int64_t micro_batch_tokens) {
  MemoryPlan memory = plan_state(plan, target, 0);
  add_batches(memory, plan, micro_batch_tokens);
  add_activations(memory, plan, target, 0);
  return memory;
}

void require_memory(const RunPlan& plan, const MemoryTarget& target, std::int64_t limit,
                    const std::string& limit_name) {
  const std::int64_t resting = plan_state(plan, target, 0).resting();
  if (resting < limit) return;
  const std::optional<MemorySavers> savers = find_savers(plan, target, limit);
  throw InputError("{} {}, but the weights, gradients and optimizer state alone take {}.\n       {}",
                   limit_name, format_bytes(limit), format_bytes(resting),
                   savers ? fmt::format("With {} the run would need about {}", join(savers->settings, " "),
                                        format_bytes(savers->peak))
                          : "No setting saves enough; it needs more memory, more workers with model.shard, "
                            "or a smaller model");
}

}  // namespace lockstep
