#include "worker/train/start.hpp"

#include <algorithm>
#include <ranges>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/staged_folder.hpp"

namespace lockstep {
namespace {

/// The first line of config.yaml, by which a run folder is known as ours.
constexpr std::string_view signature = "# Resolved by Lockstep";
constexpr std::string_view ways_out = "choose another save_folder, or start over with save_overwrite=true";

bool is_inside(const fs::path& path, const fs::path& folder) {
  return !path.empty() && fs::exists(path) &&
         (fs::canonical(path) / "").string().starts_with((fs::weakly_canonical(folder) / "").string());
}

void refuse_foreign_files(const RunFolder& run) {
  const bool has_config = fs::is_regular_file(run.config());
  if (has_config && read_file(run.config()).starts_with(signature)) return;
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

bool is_schedule_key(const std::string& key) {
  return key == "optimizer.lr" || key.starts_with("scheduler.");
}

void compare_keys(const Start& start, const Config& config) {
  ResultKeys saved = start.state.keys;
  saved.merge(default_result_keys());
  std::vector<std::string> changes;
  bool only_schedule = true;
  for (const auto& [key, value] : result_keys(config)) {
    if (saved.at(key) == value) continue;
    changes.push_back(fmt::format("{} was {} and is now {}", key, saved.at(key), value));
    only_schedule = only_schedule && is_schedule_key(key);
  }
  if (changes.empty()) return;
  if (only_schedule && start.kind == Start::Kind::chosen) {
    return log::warning("continuing although {}", join(changes, "; "));
  }
  const bool could_choose = only_schedule && start.kind == Start::Kind::automatic;
  throw InputError("{} belongs to a run with other settings: {}\n       Restore them, {}{}",
                   start.folder.string(), join(changes, "; "),
                   could_choose ? "accept them with --resume " + start.folder.string() + ", " : "", ways_out);
}

Start chosen_start(const fs::path& checkpoint) {
  if (!fs::is_directory(checkpoint))
    throw InputError("--resume {}: there is no such folder", checkpoint.string());
  const auto [state, damage] = inspect(checkpoint / file_names::checkpoint_state);
  if (!state) {
    throw InputError(
        "--resume {}: this is not an intact checkpoint, as {}; they are called checkpoints/step-NNNNNNNN",
        checkpoint.string(), damage);
  }
  return {Start::Kind::chosen, checkpoint, *state};
}

Start newest_start(const RunFolder& run) {
  Start start;
  const std::vector<std::int64_t> steps = run.checkpoint_steps();
  for (const std::int64_t step : steps | std::views::reverse) {
    const auto [state, damage] = inspect(run.checkpoint(step) / file_names::checkpoint_state);
    if (state) {
      start = {Start::Kind::automatic, run.checkpoint(step), *state};
      break;
    }
    log::warning("the checkpoint {} is damaged, as {}; trying the one before", run.checkpoint(step).string(),
                 damage);
  }
  if (fs::exists(run.final_model())) {
    const auto [state, damage] = inspect(run.final_model() / file_names::final_state);
    if (!state) log::warning("{} is not as it was written, as {}", run.final_model().string(), damage);
    if (state && state->progress.step > start.state.progress.step) {
      start = {Start::Kind::final_only, run.final_model(), *state};
    }
    start.has_final = state && state->progress.step == start.state.progress.step;
  }
  if (start.kind == Start::Kind::fresh && (!steps.empty() || fs::exists(run.final_model()))) {
    throw InputError("{} holds a run, but no intact checkpoint to continue from; {}", run.root().string(),
                     ways_out);
  }
  return start;
}

/// Moves away, and never deletes, what the run is about to write anew.
void set_newer_aside(const Start& start, const RunFolder& run) {
  const bool own = is_inside(start.folder, run.checkpoints());
  std::vector<fs::path> newer;
  for (const std::int64_t step : run.checkpoint_steps() | std::views::reverse) {
    if (!own || step > start.state.progress.step) newer.push_back(run.checkpoint(step));
  }
  // final/ stays only while it is an intact, earlier stage of this same run.
  const auto final_state = inspect(run.final_model() / file_names::final_state).state;
  const bool keep_final = start.kind == Start::Kind::automatic && final_state.has_value();
  if (!keep_final && fs::exists(run.final_model())) newer.insert(newer.begin(), run.final_model());
  if (!newer.empty() || (!own && fs::exists(run.metrics()))) {
    const fs::path aside = run.create_set_aside();
    for (const fs::path& file : {run.config(), run.metrics()}) {
      if (fs::exists(file)) fs::copy_file(file, aside / file.filename());
    }
    for (const fs::path& folder : newer) rename_durably(folder, aside / folder.filename());
    log::warning("what does not lead up to {} was set aside in {}", start.folder.string(), aside.string());
  }
  if (own) return;
  // The history up to the checkpoint is its own run's, if that is still beside it.
  const fs::path parent = fs::canonical(start.folder).parent_path();
  const RunFolder source(parent.filename() == "checkpoints" ? parent.parent_path() : parent);
  write_file_atomically(run.metrics(), fs::exists(source.metrics()) ? read_file(source.metrics()) : "");
}

}  // namespace

Start choose_start(const Config& config, const std::string& resume) {
  const RunFolder run(config.save_folder);
  refuse_foreign_files(run);
  if (resume.empty() && config.save_overwrite) {
    for (const std::string& source : {config.model.pretrained_model_name, config.tokenizer_name}) {
      if (!is_inside(source, run.final_model()) && !is_inside(source, run.checkpoints())) continue;
      throw InputError(
          "save_overwrite would remove {}, which this run starts from; choose another save_folder", source);
    }
    return {};
  }
  Start start = resume.empty() ? newest_start(run) : chosen_start(resume);
  if (start.kind == Start::Kind::fresh) return start;
  if (resume.empty() && !config.autoresume) {
    throw InputError("{} holds a run, and autoresume is false; use --resume, {}", run.root().string(),
                     ways_out);
  }
  compare_keys(start, config);
  return start;
}

bool check_continuation(const Start& start, const Config& config, const std::string& data_fingerprint,
                        std::int64_t total_steps) {
  if (start.kind == Start::Kind::fresh) return false;
  const RunState& saved = start.state;
  const std::string folder = start.folder;
  if (saved.data_fingerprint != data_fingerprint) {
    throw InputError(
        "{} belongs to a run on other data than train_loader.path ({}) has now\n       Restore the data, {}",
        folder, config.train_loader.path, ways_out);
  }
  const std::string change =
      fmt::format("max_duration was {} ({} steps) and is now {} ({})", saved.max_duration, saved.total_steps,
                  to_string(config.max_duration), total_steps);
  if (total_steps < saved.progress.step)
    throw InputError("{} is past the end: {}; {}", folder, change, ways_out);
  if (total_steps < saved.total_steps && start.kind != Start::Kind::chosen) {
    throw InputError("{} belongs to a longer run: {}\n       Restore it, accept it with --resume {}, {}",
                     folder, change, folder, ways_out);
  }
  if (start.has_final && total_steps == saved.progress.step) return true;
  if (start.kind == Start::Kind::final_only) {
    throw InputError("{}, but the finished run has no checkpoint at its end; {}", change, ways_out);
  }
  if (total_steps != saved.total_steps) {
    log::warning("{}; the schedule {} to the new end", change,
                 total_steps > saved.total_steps ? "stretches" : "shrinks");
  }
  return false;
}

void prepare_run_folder(const Start& start, const Config& config) {
  const RunFolder run(config.save_folder);
  sweep_leftovers(run);
  if (start.kind != Start::Kind::fresh) {
    set_newer_aside(start, run);
  } else if (config.save_overwrite) {
    discard(run, run.final_model());
    for (const std::int64_t step : run.checkpoint_steps()) discard(run, run.checkpoint(step));
  }
  // Training from this file continues the run, and never starts it over.
  Config recorded = config;
  recorded.save_overwrite = false;
  write_file_atomically(run.config(),
                        fmt::format("{}. It can be trained from.\n{}", signature, to_yaml(recorded)));
}

}  // namespace lockstep
