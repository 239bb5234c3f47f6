#include "launcher/commands/train_command.hpp"

#include <algorithm>
#include <cstdio>

#include "common/config/config.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "launcher/commands/worker_job.hpp"
#include "launcher/sweep/sweep_file.hpp"

namespace lockstep::launcher {
namespace {

/// Tells a user who gave their data in place of a config what to do.
LoadedConfig load_or_advise(const fs::path& file, std::span<const std::string> overrides, ConfigUse use) {
  try {
    return load_config(file, overrides, use);
  } catch (const InputError&) {
    if (!is_one_of(lowercase(file.extension().string()),
                   {".csv", ".tsv", ".jsonl", ".parquet", ".arrow", ".gz", ".zst"}))
      throw;
    throw InputError(
        "{} is named like data, not like a config; lockstep init writes a config for a data file",
        file.string());
  }
}

/// A run folder's own config is for that folder, also after it was copied or moved.
void follow_run_folder(const fs::path& file, Config& config) {
  const RunFolder folder(file.has_parent_path() ? file.parent_path() : ".");
  std::error_code absent;
  if (file.filename() != folder.config().filename() ||
      (!fs::exists(folder.checkpoints(), absent) && !fs::exists(folder.final_model(), absent)))
    return;
  const std::string text = read_file(file);
  if (!is_signed_config(text) || fs::equivalent(folder.root(), config.save_folder, absent)) return;
  if (is_edited_config(text)) {
    throw InputError(
        "{} is the config of the run beside it, but was edited and has the save_folder {}; say which is "
        "meant with save_folder=FOLDER",
        file.string(), config.save_folder);
  }
  config.save_folder = folder.root();
}

/// The config that the words name, checked as far as a launcher can. `rank` is this process's, if it has one.
Config read_config(const Flags& flags, ConfigUse use, std::optional<int> rank) {
  const std::span words(flags.positional());
  if (words.empty())
    throw InputError("lockstep {} needs a config file; see its --help", name_of(flags.command()));
  const fs::path file =
      fs::is_directory(words.front()) ? RunFolder(words.front()).config() : fs::path(words.front());
  auto [config, notices] =
      load_or_advise(file, words.subspan(1), flags.has("worker") ? ConfigUse::own_worker : use);
  if (std::ranges::none_of(words, [](const std::string& word) { return word.starts_with("save_folder="); }))
    follow_run_folder(file, config);
  log::set_level(rank > 0 ? log::Level::error : config.log_level);
  for (const std::string& notice : notices) log::warning("{}", notice);
  return std::move(config);
}

NodeOptions options_for(const Flags& flags, const Config& config) {
  NodeOptions options = read_node_options(flags, config.device == DeviceChoice::cpu);
  options.rules.settings = shared_keys(config);
  options.rules.settings["the worker"] =
      fs::path(flags.text("worker").value_or("lockstep-worker")).filename();
  return options;
}

/// For work that needs no supervision, and so leaves no logs.
[[noreturn]] void become_lone_worker(const WorkerTask& task) {
  Variables alone = RankEnvironment{}.variables();
  alone[heartbeat_variable] = "";
  become_worker(task, alone);
}

[[noreturn]] void become_lone_trainer(const Flags& flags, int world_size, int per_node, WorkerTask task) {
  if (flags.has("debug")) task.flags.emplace_back("--debug");
  if (flags.has("dry-run")) {
    if (flags.has("debug")) world_size = 1;
    task.flags.insert(task.flags.end(),
                      {"--dry-run", "--world-size", std::to_string(world_size), "--local-world-size",
                       std::to_string(std::min(per_node, world_size))});
  } else if (world_size > 1) {
    log::warning("--debug runs one worker, not {}; the result is the same", world_size);
  }
  become_lone_worker(task);
}

}  // namespace

int train(const Flags& flags) {
  if (flags.text("resume") == "") throw InputError("--resume needs a checkpoint");
  const std::optional<int> rank = rank_to_become(flags);
  const Config config = read_config(flags, ConfigUse::train, rank);
  const NodeOptions options = options_for(flags, config);
  const int world_size = expected_world_size(flags, options);
  WorkerTask task{find_worker(flags), {}, to_yaml(config), RunFolder(config.save_folder)};
  if (const auto resume = flags.text("resume")) task.flags = {"--resume", *resume};
  if (flags.has("dry-run")) {
    if (rank > 0) return exit_done;
    std::fputs(task.yaml.c_str(), stdout);
    if (!rank) become_lone_trainer(flags, world_size, options.workers, task);
    const RankEnvironment place = RankEnvironment::read();
    become_lone_trainer(flags, place.world_size, place.local_world_size, task);
  }
  log::debug("the config:\n{}", task.yaml);
  if (flags.has("debug") && !rank) become_lone_trainer(flags, world_size, options.workers, task);
  if (flags.has("debug")) task.flags.emplace_back("--debug");
  return run_workers(flags, options, task);
}

int prepare(const Flags& flags) {
  become_lone_worker(
      {find_worker(flags), {"--prepare"}, to_yaml(read_config(flags, ConfigUse::train, std::nullopt))});
}

int inspect(const Flags& flags) {
  const std::optional<int> step = flags.integer("step", 1, INT32_MAX);
  if (flags.positional().empty() || !step)
    throw InputError("lockstep inspect needs a run's folder and --step N; see its --help");
  if (const RunFolder folder(flags.positional().front()); !fs::is_regular_file(folder.config()))
    throw InputError("{} is no run's folder, as it has no config.yaml", folder.root().string());
  Config config = read_config(flags, ConfigUse::train, std::nullopt);
  config.save_folder = flags.positional().front();
  WorkerTask task{find_worker(flags), {fmt::format("--inspect={}", *step)}, to_yaml(config)};
  for (const std::string flag : {"replay", "json"}) {
    if (flags.has(flag)) task.flags.push_back("--" + flag);
  }
  become_lone_worker(task);
}

int evaluate(const Flags& flags) {
  const Config config = read_config(flags, ConfigUse::evaluate, rank_to_become(flags));
  return run_workers(flags, options_for(flags, config), {find_worker(flags), {"--eval"}, to_yaml(config)});
}

int predict(const Flags& flags) {
  const std::string output = flags.text("output").value_or("");
  if (flags.positional().size() < 2 || output.empty())
    throw InputError("lockstep predict needs a model, an input and --output FILE; see its --help");
  WorkerTask task{find_worker(flags), flags.positional()};
  task.flags.push_back("--predict=" + output);
  if (flags.has("overwrite")) task.flags.emplace_back("--overwrite");
  become_lone_worker(task);
}

int init(const Flags& flags) {
  if (flags.positional().empty()) throw InputError("lockstep init needs a data file; see its --help");
  const std::string name = sweep::id_of(flags.positional().front());
  const bool is_glob = name.find_first_of("*?[") != std::string::npos;
  const std::string output = flags.text("output").value_or((is_glob ? "job" : name) + ".yaml");
  if (output.empty()) throw InputError("--output needs a path");
  WorkerTask task{find_worker(flags), flags.positional()};
  task.flags.push_back("--init=" + output);
  become_lone_worker(task);
}

int doctor(const Flags& flags) {
  if (!flags.positional().empty())
    throw InputError("lockstep doctor takes only flags, not '{}'", flags.positional().front());
  return run_workers(flags, read_node_options(flags), {find_worker(flags), {"--doctor"}});
}

}  // namespace lockstep::launcher
