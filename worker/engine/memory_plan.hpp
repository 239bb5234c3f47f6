#pragma once

#include "worker/engine/plan.hpp"

// How much memory a run will take, known before any is taken. The forms of the workload's matrices must have
// been chosen.
namespace lockstep {

/// Where a plan is to run, which --dry-run knows without a GPU.
struct MemoryTarget {
  Execution execution;
  bool on_gpu = false;
  bool keeps_narrow_weights = false;
  int shards = 1;  ///< the ranks of a replica
};

/// The bytes of rank 0's tensors. No other rank has more.
struct MemoryPlan {
  std::int64_t frozen = 0;   ///< and a module's buffers
  std::int64_t trained = 0;  ///< weights, their gradients, and copies of either in 16 bits
  std::int64_t optimizer = 0;
  std::int64_t gathered = 0;                  ///< two sharded blocks, and their gradients
  std::optional<std::int64_t> activations{};  ///< of `tokens`; unknown for a user's module
  std::int64_t tokens = 0;
  std::int64_t global_batch = 0;  ///< for a loss that spans it
  std::int64_t save = 0;  ///< the copy on the host that a checkpoint is written from, with a shared disk

  std::int64_t resting() const { return frozen + trained + optimizer + gathered; }
  std::int64_t peak() const { return resting() + activations.value_or(0) + global_batch; }
};

/// What `auto` micro-batches aim at in training, until memory runs out. It does not depend on the host.
std::int64_t first_micro_batch_tokens(const CostModel& cost, const Execution& execution, bool on_gpu);

/// For the largest micro-batch among the first steps', when `auto` aims at `micro_batch_tokens`.
MemoryPlan plan_memory(const RunPlan& plan, const MemoryTarget& target, std::int64_t micro_batch_tokens);

/// The cheapest memory savers with which a run fits.
struct MemorySavers {
  std::vector<std::string> settings;  ///< as `key=value`; none if it fits as it is
  std::int64_t peak = 0;              ///< with micro-batches as small as they can get
};
/// Nothing if no settings bring the run within `limit`.
std::optional<MemorySavers> find_savers(const RunPlan& plan, const MemoryTarget& target, std::int64_t limit);

/// Refuses a run whose weights, gradients and optimizer state exceed `limit`, and names the cheapest settings
/// that would fit. `limit_name` says where that is from, as in "max_memory is".
void require_memory(const RunPlan& plan, const MemoryTarget& target, std::int64_t limit,
                    const std::string& limit_name);

}  // namespace lockstep
