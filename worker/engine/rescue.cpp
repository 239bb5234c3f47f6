#include "worker/engine/rescue.hpp"

#include <algorithm>
#include <set>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/telemetry/metrics_file.hpp"

namespace lockstep {
namespace {

/// It is laid out as a run folder.
RunFolder rescue_folder(const RunFolder& run) { return RunFolder(run.root() / ".rescued"); }
fs::path lineage_file(const RunFolder& folder) { return folder.root() / "logs/.lineage"; }

fs::path launcher_file(const RunFolder& kept) { return kept.root() / "logs/.launcher"; }

std::string text_or_nothing(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent) ? read_file(path) : "";
}

std::string lineage_of(const RunFolder& folder) { return text_or_nothing(lineage_file(folder)); }

void write_lineage(const RunFolder& folder, const std::string& lineage) {
  fs::create_directories(lineage_file(folder).parent_path());
  write_file_atomically(lineage_file(folder), lineage);
}

struct Rescue {
  std::int64_t step = 0;  ///< 0 if there is none that is intact
  std::string lineage{};
  std::string host{};
  bool is_this_jobs = false;
};

Rescue find_rescue(const RunFolder& run) {
  const RunFolder kept = rescue_folder(run);
  if (std::error_code absent; !fs::exists(kept.metrics(), absent)) return {};
  const std::vector<std::int64_t> steps = kept.checkpoint_steps();
  if (steps.empty() || !inspect(kept.checkpoint(steps.back()) / file_names::checkpoint_state).state)
    return {};
  return {steps.back(), lineage_of(kept), host_name(),
          text_or_nothing(launcher_file(kept)) == JobHistory().launcher()};
}

bool has_reached(const RunFolder& run, std::int64_t step) {
  const std::vector<std::int64_t> steps = run.checkpoint_steps();
  return !steps.empty() && steps.back() >= step;
}

bool continues(const RunFolder& run, const Rescue& rescue) {
  if (rescue.step == 0) return false;
  if (lineage_of(run) == rescue.lineage) return !has_reached(run, rescue.step);
  return std::ranges::none_of(std::array{run.config(), run.metrics(), run.checkpoints(), run.final_model()},
                              [](const fs::path& path) { return fs::exists(path); });
}

/// Needs the folder's lock. After a kill it can be done again.
void adopt_rescue(const RunFolder& run, std::int64_t step) {
  const RunFolder kept = rescue_folder(run);
  write_lineage(run, lineage_of(kept));
  append_missing_rows(run.metrics(), read_file(kept.metrics()));
  fs::create_directories(run.checkpoints());
  rename_durably(kept.checkpoint(step), run.checkpoint(step));
  sync_folder(run.root());
  fs::remove_all(kept.root());
  activity::note_checkpoint(step);
}

/// A collective: copies the files of the `sender`'s rescue folder into rank 0's, piece by piece.
void send_rescue(Group& group, int sender, const RunFolder& kept) {
  constexpr std::size_t piece_bytes = 32 << 20;
  const bool sends = group.rank() == sender;
  // In falling order the checkpoint comes last, and it counts only once it is whole.
  std::set<std::string, std::greater<>> names;
  if (sends) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(kept.root())) {
      if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(kept.root()));
    }
  }
  if (group.is_rank_zero()) {
    fs::remove_all(kept.root());
    fs::create_directory(kept.root());
    fs::permissions(kept.root(), fs::perms::owner_all);
  }
  for (const std::string& name :
       split(group.broadcast_text(join(std::vector(names.begin(), names.end()), "\n"), sender), '\n')) {
    const fs::path path = kept.root() / name;
    const std::string own_mode =
        sends ? std::to_string(static_cast<int>(fs::status(path).permissions())) : "";
    const auto mode = static_cast<fs::perms>(std::stoi(group.broadcast_text(own_mode, sender)));
    std::optional<File> file;
    if (sends) file = File::open(path);
    if (group.is_rank_zero()) {
      fs::create_directories(path.parent_path());
      file = File::create(path);
      fs::permissions(path, mode & ~withheld_permissions());
    }
    for (std::string piece = "none yet"; !piece.empty(); activity::tick()) {
      if (sends) {
        piece.resize(std::min<std::size_t>(piece_bytes, file->size()));
        piece.resize(file->read(piece));
      }
      piece = group.broadcast_text(piece, sender);
      if (group.is_rank_zero()) file->write(piece);
    }
    if (!group.is_rank_zero()) continue;
    file->sync();
    sync_folder(path.parent_path());
  }
}

/// What another run has left may be its only copy.
void clear_rescue(const RunFolder& run, const Rescue& own, const std::string& lineage) {
  const RunFolder kept = rescue_folder(run);
  std::error_code taken;  // by another node, on a shared disk
  if (own.step > 0 && own.lineage != lineage && fs::exists(kept.checkpoint(own.step), taken)) {
    const fs::path aside = run.create_set_aside() / kept.checkpoint(own.step).filename();
    fs::rename(kept.checkpoint(own.step), aside, taken);
    if (!taken)
      log::warning("{} on {} has a step that was rescued from another run than this", aside.string(),
                   own.host);
  }
  fs::remove_all(kept.root(), taken);
}

}  // namespace

std::string settle_lineage(const RunFolder& run, const ResumePoint& start) {
  if (start.kind != ResumePoint::Kind::automatic || lineage_of(run).empty())
    write_lineage(run, unique_token());
  return lineage_of(run);
}

void save_rescue(const Config& config, const Snapshot& snapshot, const std::string& lineage,
                 const std::string& rows) {
  const RunFolder run(config.save_folder);
  const RunFolder kept = rescue_folder(run);
  const std::int64_t step = snapshot.state.progress.step;
  fs::create_directories(run.root() / "logs");
  File turn = File::append(run.root() / "logs/.rescuing");
  const bool is_rank_zeros = lineage_of(run) == lineage;
  if (!turn.try_lock()) return;
  if (is_rank_zeros && has_reached(run, step)) return activity::note_checkpoint(step);
  fs::remove_all(kept.root());
  write_lineage(kept, lineage);
  write_file_atomically(launcher_file(kept), JobHistory().launcher());
  write_file_atomically(kept.metrics(), rows);
  save_checkpoint(kept, snapshot, -1);
  if (std::optional<File> lock = is_rank_zeros ? std::optional(File::append(run.lock_file())) : std::nullopt;
      lock && lock->try_lock() && continues(run, {step, lineage})) {
    adopt_rescue(run, step);
    prune_checkpoints(run, snapshot.state, config.save_num_checkpoints_to_keep);
    return log::info("Saved {} in rank 0's place", run.checkpoint(step).string());
  }
  log::info("Step {} is kept in {} on {}, and goes to rank 0 at the next start if that lacks it", step,
            kept.root().string(), host_name());
}

std::function<void()> collect_rescues(const Config& config, const Process& process) {
  Group& group = *process.group;
  const RunFolder run(config.save_folder);
  const bool looks = process.local_rank == 0 || group.is_rank_zero();
  const Rescue own = looks ? find_rescue(run) : Rescue{};
  std::vector<Rescue> offers;
  for (const std::string& offer :
       group.gather_texts(fmt::format("{} {} {} {}", own.step, own.lineage, own.host, own.is_this_jobs))) {
    const std::vector<std::string> words = split(offer, ' ');
    offers.push_back({std::stoll(words.at(0)), words.at(1), words.at(2), words.at(3) == "true"});
  }
  std::string lineage;
  if (std::ranges::max(offers, {}, &Rescue::step).step > 0) {
    activity::enter("fetching a rescued step");
    const auto worth = [&](const Rescue& offer) {
      return group.is_rank_zero() && continues(run, offer) ? offer.step : 0;
    };
    const auto latest = std::ranges::max_element(offers, {}, worth);
    if (worth(*latest) > 0 && latest != offers.begin() && latest->lineage != lineage_of(run) &&
        !latest->is_this_jobs && !config.save_overwrite) {
      throw InputError(
          "save_folder '{0}' holds no run, but {1} keeps step {2} of an earlier job in its save_folder, as "
          ".rescued; to continue from there, copy that folder to {3} on {4}, or start over with "
          "save_overwrite=true",
          run.root().string(), latest->host, latest->step, rescue_folder(run).root().string(), host_name());
    }
    const int sender =
        std::stoi(group.broadcast_text(std::to_string(worth(*latest) > 0 ? latest - offers.begin() : -1)));
    if (sender > 0) send_rescue(group, sender, rescue_folder(run));
    if (sender >= 0 && group.is_rank_zero()) {
      if (sender > 0 && find_rescue(run).step != latest->step)
        throw Failure("the step that {} has kept was damaged on its way to rank 0", latest->host);
      log::info("Taking step {}, which {} kept when rank 0 was lost", latest->step, latest->host);
      adopt_rescue(run, latest->step);  // and prunes nothing, as the config is not checked yet
    }
    lineage = group.broadcast_text(group.is_rank_zero() ? lineage_of(run) : "");
  }
  return [=] {
    if (looks) clear_rescue(run, own, lineage);
  };
}

}  // namespace lockstep
