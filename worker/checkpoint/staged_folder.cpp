#include "worker/checkpoint/staged_folder.hpp"

#include "common/checksum.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "worker/checkpoint/card_file.hpp"

namespace lockstep {
namespace {

constexpr const char* being_written = ".partial";
constexpr const char* being_removed = ".removed";

fs::path hidden(const fs::path& folder, const char* suffix) {
  return folder.parent_path() / ("." + folder.filename().string() + suffix);
}

/// Removes the files that the record lists and that are still as written, then the record.
void remove_recorded_files(const fs::path& record) {
  if (!fs::is_regular_file(record)) return;
  std::optional<RunState> state;
  try {
    state = parse_run_state(read_file(record), record);
  } catch (const InputError& newer_format) {
    log::warning("{}", newer_format.what());
  }
  if (!state) return;
  for (const auto& [name, component] : state->components) {
    // Never outside the record's folder, whatever the record says.
    const fs::path top = fs::canonical(record.parent_path());
    const fs::path file = (top / name).lexically_normal();
    if (!lies_in(file, top) || fs::weakly_canonical(file.parent_path()) != file.parent_path()) continue;
    if (!fs::is_regular_file(file) || File::open(file).size() != component.bytes) continue;
    // Pruning holds up the next save, so it does not read a checkpoint's tensors again.
    const bool trusted = record.filename() == file_names::checkpoint_state && name.ends_with(".safetensors");
    if (trusted || Checksum().add_file(file).hex() == component.checksum) fs::remove(file);
    for (fs::path folder = file.parent_path(); folder != top && fs::is_empty(folder);
         folder = folder.parent_path())
      fs::remove(folder);
  }
  fs::remove(record);
}

void finish_removal(const RunFolder& run, const fs::path& removed) {
  if (fs::is_symlink(removed)) {  // what a link points to is somebody else's
    fs::remove(removed);
    return;
  }
  if (has_unedited_card(removed)) fs::remove(removed / model_card_file);
  remove_recorded_files(removed / file_names::checkpoint_state);
  remove_recorded_files(removed / file_names::final_state);
  if (fs::is_empty(removed)) {
    fs::remove(removed);
    return;
  }
  const fs::path kept = run.create_set_aside() / removed.stem().string().substr(1);
  rename_durably(removed, kept);
  log::warning("files that are not as Lockstep wrote them were moved to {}", kept.string());
}

}  // namespace

Staging::Staging(const fs::path& target) : path_(hidden(target, being_written)) {}

StagedFolder::StagedFolder(fs::path target) : Staging(target), target_(std::move(target)) {
  fs::remove_all(path());
  std::error_code error;
  fs::create_directories(path(), error);
  if (error) throw Failure("cannot write {}: {}", path().string(), error.message());
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(path(), ignored);
}

Component Staging::write(const std::string& name, const std::function<void(const Sink&)>& produce) const {
  const fs::path inner = fs::path(name).parent_path();
  if (!inner.empty()) fs::create_directories(path() / inner);
  File file = File::create(path() / name);
  Checksum checksum;
  produce([&](std::string_view bytes) {
    checksum.add(bytes);
    file.write(bytes);
  });
  file.sync();
  for (fs::path folder = inner; !folder.empty(); folder = folder.parent_path()) sync_folder(path() / folder);
  return {file.size(), checksum.hex()};
}

Component Staging::write(const std::string& name, std::string_view content) const {
  return write(name, [&](const Sink& sink) { sink(content); });
}

void StagedFolder::commit() {
  sync_folder(path());
  rename_durably(path(), target_);
}

void discard(const RunFolder& run, const fs::path& folder) {
  if (!fs::exists(folder)) return;
  rename_durably(folder, hidden(folder, being_removed));
  finish_removal(run, hidden(folder, being_removed));
}

void sweep_leftovers(const RunFolder& run) {
  std::vector<fs::path> candidates{hidden(run.final_model(), being_written),
                                   hidden(run.final_model(), being_removed),
                                   hidden(run.final_model() / model_card_file, being_written)};
  if (fs::is_directory(run.checkpoints())) {
    for (const fs::directory_entry& entry : fs::directory_iterator(run.checkpoints())) {
      if (entry.path().filename().string().starts_with(".step-")) candidates.push_back(entry.path());
    }
  }
  for (const fs::path& path : candidates) {
    if (path.extension() == being_written) fs::remove_all(path);
    if (path.extension() == being_removed && fs::exists(path)) finish_removal(run, path);
  }
}

}  // namespace lockstep
