#pragma once

#include "common/run_folder.hpp"
#include "worker/checkpoint/run_state.hpp"
#include "worker/checkpoint/safetensors.hpp"
#include "worker/checkpoint/staged_folder.hpp"
#include "worker/parameters/sharded_tensors.hpp"

namespace lockstep {

/// Everything that a run saves. The tensors are views of the live ones, or placeholders.
struct Snapshot {
  FileSet files;  ///< config.json and the tokenizer's
  std::vector<NamedTensor> weights;
  std::vector<NamedTensor> optimizer_state;
  RunState state;
  std::vector<NamedTensor> auxiliary{};  ///< trained beside the model; final/ lacks them
  std::string weights_file = file_names::weights;
  RowSources computed{};              ///< the placeholders' values
  ShardedTensors* sharded = nullptr;  ///< through which those of them that are sharded are read and written
  std::string card{};                 ///< the model card, which only final/ has

  /// Sets `computed` and `sharded`. What then reads or writes the tensors must be within
  /// ShardedTensors::serve_during().
  void take_shards_from(ShardedTensors& tensors);
  /// This rank's piece of a tensor, or null if it has the whole.
  const Piece* piece_of(const std::string& name) const {
    return sharded != nullptr ? sharded->find(name) : nullptr;
  }
};

std::int64_t bytes_of(std::span<const NamedTensor> tensors);

struct TensorFile {
  std::string name;
  std::vector<NamedTensor> tensors;
};
using Components = std::map<std::string, Component>;

/// The files of a checkpoint's tensors. With several writers, the sharded state is divided among them by
/// whole tensors, as in any Hugging Face folder with an index.
struct CheckpointFiles {
  CheckpointFiles(const Snapshot& snapshot, int writers);

  std::vector<std::vector<TensorFile>> by_writer;
  FileSet indexes;
};

Components write_tensor_files(const Staging& folder, std::span<const TensorFile> files,
                              const RowSources& sources);

/// Adds the `other_files` and the record to those of the tensors, which `state` lists, and commits the
/// folder. Only then does it remove all but the best and the newest `keep` checkpoints (-1: all).
void commit_checkpoint(const RunFolder& run, StagedFolder& folder, const RunState& state,
                       const FileSet& other_files, std::int64_t keep);

/// Writes and commits the checkpoint of the snapshot's step, as its only writer.
void save_checkpoint(const RunFolder& run, const Snapshot& snapshot, std::int64_t keep);

/// Removes all but the newest `keep` and the best; none if `keep` is not above 0.
void prune_checkpoints(const RunFolder& run, const RunState& state, std::int64_t keep);

/// Writes final/, or replaces it. Weights of more than `shard_bytes` go into shards with an index.
void save_final(const RunFolder& run, Snapshot snapshot, SaveDtype dtype,
                std::int64_t shard_bytes = 5'000'000'000);

/// Fills the tensors from the model.safetensors of a checkpoint or of final/, or from its shards.
void load_weights(const fs::path& folder, std::span<const NamedTensor> tensors);

/// Fills parameters, which may be sharded, from a checkpoint or final/.
void load_weights(const fs::path& folder, std::span<const Parameter> parameters);

/// Which of a snapshot's tensors a rank loads.
enum class Loaded {
  all,         ///< it sends the other ranks their pieces
  whole_ones,  ///< those that are not sharded
  own_pieces,
};

/// Fills the snapshot's tensors from a checkpoint, or all but the optimizer's.
void load_trained(const fs::path& checkpoint, const Snapshot& snapshot, Loaded which = Loaded::all);
void load_checkpoint(const fs::path& checkpoint, const Snapshot& snapshot, Loaded which = Loaded::all);

/// Refuses to start a run that the disk has no room for, and warns if the checkpoints to keep will not fit.
/// final/ has `left_out` bytes that the snapshot lacks.
void check_space(const RunFolder& run, const Snapshot& snapshot, std::int64_t checkpoints,
                 std::int64_t left_out = 0);

}  // namespace lockstep
