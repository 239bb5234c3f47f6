#include "worker/checkpoint/snapshot.hpp"

#include <nlohmann/json.hpp>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/staged_folder.hpp"

namespace lockstep {
namespace {

std::int64_t bytes_of(std::span<const NamedTensor> tensors) {
  std::size_t bytes = 0;
  for (const NamedTensor& named : tensors) bytes += named.tensor.nbytes();
  return static_cast<std::int64_t>(bytes);
}

Component write_tensors(StagedFolder& folder, const std::string& name, std::span<const NamedTensor> tensors,
                        const RowSources& sources = {}) {
  return folder.write(name,
                      [&](const StagedFolder::Sink& sink) { write_safetensors(tensors, sink, sources); });
}

/// In order, with at most `limit` bytes in each that has more than one tensor.
std::vector<std::vector<NamedTensor>> split_into_shards(std::span<const NamedTensor> tensors,
                                                        std::int64_t limit) {
  std::vector<std::vector<NamedTensor>> shards(1);
  for (std::int64_t taken = 0; const NamedTensor& named : tensors) {
    const auto bytes = static_cast<std::int64_t>(named.tensor.nbytes());
    if (taken > 0 && bytes > limit - taken) {
      shards.emplace_back();
      taken = 0;
    }
    shards.back().push_back(named);
    taken += bytes;
  }
  return shards;
}

/// Writes what `from_pretrained()` reads, and returns the state that lists it.
RunState write_model(StagedFolder& folder, const Snapshot& snapshot,
                     std::int64_t shard_bytes = std::numeric_limits<std::int64_t>::max()) {
  RunState state = snapshot.state;
  state.components.clear();
  for (const auto& [name, content] : snapshot.files) state.components[name] = folder.write(name, content);
  const auto shards = split_into_shards(snapshot.weights, shard_bytes);
  nlohmann::json index{{"metadata", {{"total_size", bytes_of(snapshot.weights)}}}};
  for (std::size_t number = 1; const std::vector<NamedTensor>& shard : shards) {
    const std::string name = shards.size() == 1
                                 ? snapshot.weights_file
                                 : fmt::format("model-{:05}-of-{:05}.safetensors", number++, shards.size());
    state.components[name] = write_tensors(folder, name, shard, snapshot.computed);
    for (const NamedTensor& named : shard) index["weight_map"][named.name] = name;
  }
  if (shards.size() > 1)
    state.components[file_names::weights_index] =
        folder.write(file_names::weights_index, index.dump(2) + "\n");
  return state;
}

void read_tensors(const fs::path& path, std::span<const NamedTensor> tensors) {
  const SafetensorsFile file(path);
  for (const auto& [name, tensor] : tensors) file.read_into(name, tensor);
}

void narrow(Snapshot& snapshot, at::ScalarType type) {
  for (NamedTensor& named : snapshot.weights) {
    if (named.tensor.scalar_type() != at::kFloat) continue;
    bool fits = true;
    for_each_piece(named, snapshot.computed, [&](const at::Tensor& piece) {
      activity::tick();
      fits = fits && piece.to(type).isinf().equal(piece.isinf());
    });
    if (!fits) {
      log::warning("'{}' has values too large for save_dtype, and stays fp32", named.name);
      continue;
    }
    snapshot.computed.try_emplace(named.name, [whole = named.tensor](std::int64_t first, std::int64_t count) {
      return whole.dim() > 0 ? whole.narrow(0, first, count) : whole;
    });
    named.tensor = placeholder(named.tensor.sizes(), type);
  }
  const auto config = snapshot.files.find(file_names::model_config);
  if (config == snapshot.files.end()) return;
  nlohmann::json description = nlohmann::json::parse(config->second);
  description["dtype"] = type == at::kHalf ? "float16" : "bfloat16";
  config->second = description.dump(2) + "\n";
}

}  // namespace

std::int64_t bytes_of(const Snapshot& snapshot) {
  return bytes_of(snapshot.weights) + bytes_of(snapshot.optimizer_state.tensors) +
         bytes_of(snapshot.auxiliary);
}

void save_checkpoint(const RunFolder& run, const Snapshot& snapshot, std::int64_t keep) {
  StagedFolder folder(run.checkpoint(snapshot.state.progress.step));
  RunState state = write_model(folder, snapshot);
  state.components[file_names::optimizer] =
      write_tensors(folder, file_names::optimizer, snapshot.optimizer_state.tensors);
  if (!snapshot.auxiliary.empty())
    state.components[file_names::auxiliary] =
        write_tensors(folder, file_names::auxiliary, snapshot.auxiliary);
  folder.write(file_names::checkpoint_state, format_run_state(state));
  folder.commit();
  sync_folder(run.root());
  prune_checkpoints(run, state, keep);
}

void prune_checkpoints(const RunFolder& run, const RunState& state, std::int64_t keep) {
  if (keep <= 0) return;
  const std::vector<std::int64_t> steps = run.checkpoint_steps();
  for (std::int64_t i = 0; i < std::ssize(steps) - keep; ++i) {
    if (!state.best || steps[i] != state.best->step) discard(run, run.checkpoint(steps[i]));
  }
}

void save_final(const RunFolder& run, Snapshot snapshot, SaveDtype dtype, std::int64_t shard_bytes) {
  if (dtype != SaveDtype::fp32) narrow(snapshot, dtype == SaveDtype::bf16 ? at::kBFloat16 : at::kHalf);
  StagedFolder folder(run.final_model());
  folder.write(file_names::final_state, format_run_state(write_model(folder, snapshot, shard_bytes)));
  discard(run, run.final_model());
  folder.commit();
}

void load_weights(const fs::path& folder, std::span<const NamedTensor> tensors) {
  const fs::path index = folder / file_names::weights_index;
  if (std::error_code absent; !fs::exists(index, absent))
    return read_tensors(folder / file_names::weights, tensors);
  std::vector<NamedTensor> unread(tensors.begin(), tensors.end());
  for (const std::string& shard : shard_names(index)) {
    const SafetensorsFile file(folder / shard);
    std::erase_if(unread, [&](const NamedTensor& named) {
      const bool has_it = file.entries().contains(named.name);
      if (has_it) file.read_into(named.name, named.tensor);
      return has_it;
    });
  }
  if (!unread.empty()) throw InputError("{} has no tensor '{}'", folder.string(), unread.front().name);
}

void load_trained(const fs::path& checkpoint, const Snapshot& snapshot) {
  read_tensors(checkpoint / snapshot.weights_file, snapshot.weights);
  if (!snapshot.auxiliary.empty()) read_tensors(checkpoint / file_names::auxiliary, snapshot.auxiliary);
}

void load_checkpoint(const fs::path& checkpoint, const Snapshot& snapshot) {
  load_trained(checkpoint, snapshot);
  read_tensors(checkpoint / file_names::optimizer, snapshot.optimizer_state.tensors);
}

void check_space(const RunFolder& run, const Snapshot& snapshot, std::int64_t checkpoints,
                 std::int64_t left_out) {
  std::int64_t model = bytes_of(snapshot.weights);
  for (const auto& [name, content] : snapshot.files) model += std::ssize(content);
  const std::int64_t checkpoint =
      model + bytes_of(snapshot.optimizer_state.tensors) + bytes_of(snapshot.auxiliary);
  model += left_out;
  const auto available = static_cast<std::int64_t>(fs::space(run.root()).available);
  const std::int64_t least = checkpoints > 0 ? std::max(checkpoint, model) : model;
  if (available < least) {
    throw InputError("save_folder '{}' has {} free, but one save takes {}", run.root().string(),
                     format_bytes(available), format_bytes(least));
  }
  const std::int64_t most = model + (checkpoints - std::ssize(run.checkpoint_steps())) * checkpoint;
  if (available < most) {
    log::warning("save_folder '{}' has {} free, but the checkpoints and final/ may take {}",
                 run.root().string(), format_bytes(available), format_bytes(most));
  }
}

}  // namespace lockstep
