#include "worker/checkpoint/snapshot.hpp"

#include <nlohmann/json.hpp>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/card_file.hpp"

namespace lockstep {
namespace {

using Shards = std::vector<std::vector<NamedTensor>>;

/// In order, with at most `limit` bytes in each that has more than one tensor.
Shards split_by_limit(std::span<const NamedTensor> tensors, std::int64_t limit) {
  Shards shards(1);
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

/// In order, into at most `count` of about one size.
Shards split_evenly(std::span<const NamedTensor> tensors, int count) {
  Shards shards(count);
  const std::int64_t all = bytes_of(tensors) + 1;
  for (std::int64_t taken = 0; const NamedTensor& named : tensors) {
    const auto bytes = static_cast<std::int64_t>(named.tensor.nbytes());
    shards[(taken + bytes / 2) * count / all].push_back(named);
    taken += bytes;
  }
  if (!tensors.empty()) std::erase_if(shards, [](const auto& shard) { return shard.empty(); });
  return shards;
}

/// Names the shards of `file` as `transformers` does. If there are several, it adds their index to `indexes`.
std::vector<TensorFile> name_shards(const std::string& file, const Shards& shards, FileSet& indexes) {
  if (shards.size() == 1) return {{file, shards.front()}};
  std::vector<TensorFile> files;
  nlohmann::json index;
  std::int64_t bytes = 0;
  for (const std::vector<NamedTensor>& shard : shards) {
    const std::string name = fmt::format("{}-{:05}-of-{:05}.safetensors", fs::path(file).stem().string(),
                                         files.size() + 1, shards.size());
    files.push_back({name, shard});
    for (const NamedTensor& named : shard) index["weight_map"][named.name] = name;
    bytes += bytes_of(shard);
  }
  index["metadata"]["total_size"] = bytes;
  indexes[index_of(file)] = index.dump(2) + "\n";
  return files;
}

/// `state` lists the files that are there already.
void finish_files(const Staging& folder, RunState state, const FileSet& files, const std::string& record) {
  for (const auto& [name, content] : files) state.components[name] = folder.write(name, content);
  folder.write(record, format_run_state(state));
}

void send_to_shards(const SafetensorsFile& file, const NamedTensor& named, ShardedTensors& sharded) {
  constexpr std::int64_t most_values = 1 << 22;
  const at::Tensor& whole = named.tensor;
  for (std::int64_t first = 0; first < whole.numel(); first += most_values) {
    const at::Tensor values =
        host_tensor({std::min(most_values, whole.numel() - first)}, whole.scalar_type());
    file.read_into({named.name, whole.sizes().vec(), values, first});
    sharded.write(named.name, first, values);
  }
}

void read_tensors(const fs::path& path, std::span<const NamedTensor> tensors, const Snapshot& snapshot,
                  Loaded which) {
  const ShardedFile files(path);
  for (const NamedTensor& named : tensors) {
    activity::tick();
    const SafetensorsFile& file = files.file_of(named.name);
    const Piece* const piece = snapshot.piece_of(named.name);
    if (piece == nullptr && which != Loaded::own_pieces) file.read_into(named.name, named.tensor);
    if (piece != nullptr && which == Loaded::own_pieces) file.read_into(*piece);
    if (piece != nullptr && which == Loaded::all) send_to_shards(file, named, *snapshot.sharded);
  }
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

void Snapshot::take_shards_from(ShardedTensors& tensors) {
  sharded = &tensors;
  for (const auto* all : {&weights, &optimizer_state, &auxiliary}) {
    for (const NamedTensor& named : *all) {
      if (piece_of(named.name) == nullptr) continue;
      computed[named.name] = [&tensors, named](std::int64_t first, std::int64_t count) {
        std::vector<std::int64_t> shape = named.tensor.sizes().vec();
        if (!shape.empty()) shape.front() = count;
        at::Tensor rows = host_tensor(shape, named.tensor.scalar_type());
        tensors.read(named.name, first * (rows.numel() / count), rows);
        return rows;
      };
    }
  }
}

std::int64_t bytes_of(std::span<const NamedTensor> tensors) {
  std::size_t bytes = 0;
  for (const NamedTensor& named : tensors) bytes += named.tensor.nbytes();
  return static_cast<std::int64_t>(bytes);
}

CheckpointFiles::CheckpointFiles(const Snapshot& snapshot, int writers) : by_writer(writers) {
  const auto add = [&](const std::string& file, std::span<const NamedTensor> tensors) {
    const bool is_sharded = std::ranges::any_of(
        tensors, [&](const NamedTensor& it) { return snapshot.piece_of(it.name) != nullptr; });
    const Shards shards = split_evenly(tensors, is_sharded ? writers : 1);
    for (std::size_t writer = 0; TensorFile& shard : name_shards(file, shards, indexes))
      by_writer[writer++].push_back(std::move(shard));
  };
  add(snapshot.weights_file, snapshot.weights);
  add(file_names::optimizer, snapshot.optimizer_state);
  if (!snapshot.auxiliary.empty()) add(file_names::auxiliary, snapshot.auxiliary);
}

Components write_tensor_files(const Staging& folder, std::span<const TensorFile> files,
                              const RowSources& sources) {
  Components written;
  for (const TensorFile& file : files) {
    written[file.name] = folder.write(
        file.name, [&](const Staging::Sink& sink) { write_safetensors(file.tensors, sink, sources); });
  }
  return written;
}

void commit_checkpoint(const RunFolder& run, StagedFolder& folder, const RunState& state,
                       const FileSet& other_files, std::int64_t keep) {
  finish_files(folder, state, other_files, file_names::checkpoint_state);
  folder.commit();
  sync_folder(run.root());
  prune_checkpoints(run, state, keep);
}

void save_checkpoint(const RunFolder& run, const Snapshot& snapshot, std::int64_t keep) {
  StagedFolder folder(run.checkpoint(snapshot.state.progress.step));
  RunState state = snapshot.state;
  state.components =
      write_tensor_files(folder, CheckpointFiles(snapshot, 1).by_writer.front(), snapshot.computed);
  commit_checkpoint(run, folder, state, snapshot.files, keep);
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
  const std::vector<TensorFile> shards =
      name_shards(snapshot.weights_file, split_by_limit(snapshot.weights, shard_bytes), snapshot.files);
  snapshot.state.components = write_tensor_files(folder, shards, snapshot.computed);
  if (!snapshot.card.empty()) folder.write(model_card_file, signed_card(snapshot.card));
  finish_files(folder, snapshot.state, snapshot.files, file_names::final_state);
  discard(run, run.final_model());
  folder.commit();
}

void load_weights(const fs::path& folder, std::span<const NamedTensor> tensors) {
  read_tensors(folder / file_names::weights, tensors, {}, Loaded::all);
}

void load_weights(const fs::path& folder, std::span<const Parameter> parameters) {
  const ShardedFile files(folder / file_names::weights);
  for (const Parameter& parameter : parameters) {
    parameter.fill([&] {
      for (const auto& [name, part] : split_by_name(parameter, parameter.value))
        files.file_of(name).read_into(name, part);
    });
  }
}

void load_trained(const fs::path& checkpoint, const Snapshot& snapshot, Loaded which) {
  read_tensors(checkpoint / snapshot.weights_file, snapshot.weights, snapshot, which);
  if (!snapshot.auxiliary.empty())
    read_tensors(checkpoint / file_names::auxiliary, snapshot.auxiliary, snapshot, which);
}

void load_checkpoint(const fs::path& checkpoint, const Snapshot& snapshot, Loaded which) {
  load_trained(checkpoint, snapshot, which);
  read_tensors(checkpoint / file_names::optimizer, snapshot.optimizer_state, snapshot, which);
}

void check_space(const RunFolder& run, const Snapshot& snapshot, std::int64_t checkpoints,
                 std::int64_t left_out) {
  std::int64_t model = bytes_of(snapshot.weights);
  for (const auto& [name, content] : snapshot.files) model += std::ssize(content);
  const std::int64_t checkpoint = model + bytes_of(snapshot.optimizer_state) + bytes_of(snapshot.auxiliary);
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
