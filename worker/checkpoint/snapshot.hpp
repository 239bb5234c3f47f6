#pragma once

#include "common/run_folder.hpp"
#include "worker/checkpoint/run_state.hpp"
#include "worker/checkpoint/safetensors.hpp"

namespace lockstep {

struct OptimizerState {
  std::vector<NamedTensor> tensors{};
  bool is_copy = false;  ///< gathered from the shards, and so safe from the next update
};

/// Everything that a run saves. The tensors are views of the live ones.
struct Snapshot {
  FileSet files;  ///< config.json and the tokenizer's
  std::vector<NamedTensor> weights;
  OptimizerState optimizer_state;
  RunState state;
  std::vector<NamedTensor> auxiliary{};  ///< trained beside the model; final/ lacks them
  std::string weights_file = file_names::weights;
  RowSources computed{};  ///< of those of final/'s weights that are only placeholders
};

/// Of all its tensors.
std::int64_t bytes_of(const Snapshot& snapshot);

/// Commits the checkpoint of the snapshot's step, and only then removes all but the best and the newest
/// `keep` (-1: all).
void save_checkpoint(const RunFolder& run, const Snapshot& snapshot, std::int64_t keep);

/// Removes all but the newest `keep` and the best; none if `keep` is not above 0.
void prune_checkpoints(const RunFolder& run, const RunState& state, std::int64_t keep);

/// Writes final/, or replaces it. Weights of more than `shard_bytes` go into shards with an index.
void save_final(const RunFolder& run, Snapshot snapshot, SaveDtype dtype,
                std::int64_t shard_bytes = 5'000'000'000);

/// Fills the tensors from the model.safetensors of a checkpoint or of final/, or from its shards.
void load_weights(const fs::path& folder, std::span<const NamedTensor> tensors);

/// Fills the snapshot's tensors from a checkpoint, or all but the optimizer's.
void load_trained(const fs::path& checkpoint, const Snapshot& snapshot);
void load_checkpoint(const fs::path& checkpoint, const Snapshot& snapshot);

/// Refuses to start a run that the disk has no room for, and warns if the checkpoints to keep will not fit.
/// final/ has `left_out` bytes that the snapshot lacks.
void check_space(const RunFolder& run, const Snapshot& snapshot, std::int64_t checkpoints,
                 std::int64_t left_out = 0);

}  // namespace lockstep
