#include "worker/checkpoint/folder_setup.hpp"

#include <algorithm>
#include <ranges>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "worker/checkpoint/safetensors.hpp"
#include "worker/checkpoint/staged_folder.hpp"

namespace lockstep {
namespace {

/// Without taking more space, where the file system has hard links.
void duplicate(const fs::path& folder, const fs::path& copy) {
  std::error_code no_links;
  fs::copy(folder, copy, fs::copy_options::recursive | fs::copy_options::create_hard_links, no_links);
  if (no_links) fs::copy(folder, copy, fs::copy_options::recursive | fs::copy_options::skip_existing);
}

/// Moves away, and never deletes, what the run is about to write anew.
void set_newer_aside(const ResumePoint& start, const RunFolder& run) {
  std::error_code missing;
  const bool own = fs::equivalent(start.folder, run.checkpoint(start.state.progress.step), missing);
  std::vector<fs::path> newer;
  // final/ stays only while it is an intact, earlier stage of this same run.
  const bool keep_final = start.kind == ResumePoint::Kind::automatic &&
                          inspect(run.final_model() / file_names::final_state).state;
  if (!keep_final && fs::exists(run.final_model())) newer.push_back(run.final_model());
  for (const std::int64_t step : run.checkpoint_steps() | std::views::reverse) {
    if (!own || step > start.state.progress.step) newer.push_back(run.checkpoint(step));
  }
  // The history up to another folder's checkpoint is its own run's, if that is still beside it.
  const fs::path parent = fs::canonical(start.folder).parent_path();
  const RunFolder source(parent.filename() == "checkpoints" ? parent.parent_path() : parent);

  if (!newer.empty() || (!own && fs::exists(run.metrics()))) {
    const fs::path aside = run.create_set_aside();
    for (const fs::path& file : {run.config(), run.metrics()}) {
      if (fs::exists(file)) fs::copy_file(file, aside / file.filename());
    }
    // Pruning will take the chosen checkpoint, from which the user may want to branch again.
    if (own && start.kind == ResumePoint::Kind::chosen) {
      duplicate(start.folder, aside / run.checkpoint(start.state.progress.step).filename());
    }
    for (const fs::path& folder : newer) rename_durably(folder, aside / folder.filename());
    log::warning("what does not lead up to {} was set aside in {}", start.folder.string(), aside.string());
  }
  if (!own)
    write_file_atomically(run.metrics(), fs::exists(source.metrics()) ? read_file(source.metrics()) : "");
}

void write_config(const Config& config, const RunFolder& run) {
  if (fs::exists(run.config())) {
    const std::string old = read_file(run.config());
    if (is_edited_config(old)) {
      const fs::path copy = run.create_set_aside() / run.config().filename();
      write_file_atomically(copy, old);
      log::warning("{} was edited, so it is kept as {}", run.config().string(), copy.string());
    }
  }
  // Training from this file continues the run, and never starts it over.
  Config recorded = config;
  recorded.save_overwrite = false;
  recorded.autoresume = true;
  recorded.gradient_accumulation_steps.reset();  // the global batch size says it, for any number of workers
  write_file_atomically(run.config(), signed_config(to_yaml(recorded)));
}

}  // namespace

void refuse_foreign_files(const RunFolder& run) {
  const bool has_config = fs::is_regular_file(run.config());
  if (has_config && is_signed_config(read_file(run.config()))) return;
  const auto has_record = [&](std::int64_t step) {
    return fs::exists(run.checkpoint(step) / file_names::checkpoint_state);
  };
  const bool ours = fs::exists(run.final_model() / file_names::final_state) ||
                    std::ranges::any_of(run.checkpoint_steps(), has_record);
  if (ours && !has_config) return;
  for (const fs::path& path : {run.config(), run.metrics(), run.final_model(), run.checkpoints()}) {
    if (!fs::exists(path)) continue;
    throw InputError(
        "{} was not written by Lockstep, and would be overwritten; move it or choose another save_folder",
        path.string());
  }
}

void keep_copy(const fs::path& folder, const fs::path& copy) {
  if (fs::exists(copy)) return;
  const fs::path partial = copy.parent_path() / ("." + copy.filename().string());
  fs::remove_all(partial);
  duplicate(fs::canonical(folder), partial);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("optimizer") && is_tensor_file(name)) fs::remove(partial / name);
  }
  rename_durably(partial, copy);
}

void bring_best_along(const ResumePoint& start, const RunFolder& run) {
  if (start.kind != ResumePoint::Kind::chosen || !start.state.best) return;
  const fs::path own = run.checkpoint(start.state.best->step);
  std::error_code moved;
  const fs::path theirs = fs::canonical(start.folder, moved).parent_path() / own.filename();
  if (!moved && !fs::exists(own) && fs::exists(theirs)) duplicate(theirs, own);
}

void prepare_run_folder(const ResumePoint& start, const Config& config) {
  const RunFolder run(config.save_folder);
  sweep_leftovers(run);
  if (start.kind != ResumePoint::Kind::fresh) {
    set_newer_aside(start, run);
  } else if (start.overwrites && (fs::exists(run.final_model()) || !run.checkpoint_steps().empty())) {
    log::warning("save_overwrite: removing the earlier run in {}", run.root().string());
    discard(run, run.final_model());
    for (const std::int64_t step : run.checkpoint_steps()) discard(run, run.checkpoint(step));
  }
  write_config(config, run);
}

}  // namespace lockstep
