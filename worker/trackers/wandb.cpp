#include "worker/trackers/wandb.hpp"

#include <fcntl.h>

#include <algorithm>

#include <spdlog/fmt/chrono.h>
#include <nlohmann/json.hpp>

#include "common/checksum.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/trackers/wandb_file.hpp"
#include "worker/trackers/wandb_upload.hpp"

namespace lockstep::trackers {
namespace {

fs::path identity_file(const fs::path& run_folder) { return run_folder / "wandb" / "run.json"; }

struct Identity {
  std::string id;
  std::int64_t start_time = 0;

  fs::path file(const fs::path& run_folder) const {
    const std::string folder = fmt::format("offline-run-{:%Y%m%d_%H%M%S}-{}", fmt::gmtime(start_time), id);
    return run_folder / "wandb" / folder / ("run-" + id + ".wandb");
  }
};

/// Without a checkpoint, only the same config makes the same run: a restart, and not another experiment.
std::optional<Identity> earlier_identity(const TrackedRun& run, const std::string& config_checksum) {
  if (!fs::exists(identity_file(run.folder))) return std::nullopt;
  try {
    const auto saved = nlohmann::json::parse(read_file(identity_file(run.folder)));
    if (run.last_step == 0 && saved.at("config") != config_checksum) return std::nullopt;
    Identity identity{saved.at("id"), saved.at("start_time")};
    if (fs::exists(identity.file(run.folder))) return identity;
    log::warning("W&B: {} is gone, so this is a new run", identity.file(run.folder).string());
  } catch (const nlohmann::json::exception&) {
    log::warning("W&B: {} is damaged, so this is a new run", identity_file(run.folder).string());
  }
  return std::nullopt;
}

Identity settle_identity(const TrackedRun& run) {
  const std::string config_checksum = Checksum().add(run.config).hex();
  if (const auto earlier = earlier_identity(run, config_checksum)) return *earlier;
  Identity identity{unique_token(), static_cast<std::int64_t>(wall_clock())};
  fs::create_directories(identity.file(run.folder).parent_path());
  File::create(identity.file(run.folder));
  const nlohmann::json saved{
      {"id", identity.id}, {"start_time", identity.start_time}, {"config", config_checksum}};
  write_file_atomically(identity_file(run.folder), saved.dump() + "\n");
  return identity;
}

/// What earlier attempts left in the file. A step's history row is written when the next step begins. Until
/// then its values are in summary records, so a kill right after a checkpoint does not lose them.
struct Earlier {
  std::int64_t kept_bytes = 0;  ///< up to the history record of `open`, or where that will go
  std::int64_t rows = 0;
  /// The last step, which may still get an evaluation. It must not get a second row instead, as `wandb sync`
  /// would renumber that one and all after it.
  WandbRow open;
  bool was_written = false;  ///< whether `open` is one of the rows
};

Earlier read_earlier(const fs::path& path, std::int64_t last_step) {
  Earlier earlier;
  WandbReader reader(path);
  const std::int64_t size = reader.file().size();
  for (std::int64_t start = 0; const auto bytes = reader.next(size); start = reader.offset()) {
    auto [kind, row] = parse_record(*bytes);
    if (kind == WandbRecord::Kind::history) {
      earlier = {.kept_bytes = start, .rows = earlier.rows + 1, .open = std::move(row), .was_written = true};
    } else if (kind == WandbRecord::Kind::summary && row.step <= last_step) {
      if (row.step == earlier.open.step) row.fields.merge(earlier.open.fields);
      earlier = {.kept_bytes = reader.offset(), .rows = earlier.rows, .open = std::move(row)};
    }
  }
  return earlier;
}

class Wandb : public Tracker {
 public:
  Wandb(const WandbRun& run, const WandbSettings& settings, const fs::path& path, Earlier earlier)
      : file_(path, earlier.kept_bytes),
        earlier_(earlier.open),
        open_(earlier.open),
        earlier_runtime_(parse_number(earlier.open.fields["_runtime"]).value_or(0)) {
    fs::remove(synced_mark());
    add_wandb_record(file_, file_.size() == 0 ? run_record(run) : config_record(run.config));
    try {
      if (!settings.problem.empty()) throw InputError("{}", settings.problem);
      const EarlierRows rows{.count = earlier.rows,
                             .last = earlier.was_written ? earlier_.fields : JsonFields(),
                             .were_synced = fs::exists(path.string() + ".syncstate")};
      if (settings.account) upload_ = start_wandb_upload(*settings.account, run, path, rows);
    } catch (const InputError& error) {
      log::warning("W&B: the run stays offline: {}", error.what());
    }
  }

  void add(const Entry& entry) override {
    // W&B's history only grows, so a step that is trained again keeps its first values.
    if (entry.step < open_.step) return;
    JsonFields fields = entry_fields(entry);
    if (entry.step == earlier_.step) {
      std::erase_if(fields, [&](const auto& field) { return earlier_.fields.contains(field.first); });
      if (fields.empty()) return;
    }
    started_ = std::min(started_, entry.time);
    fields["_step"] = std::to_string(entry.step);
    fields["_timestamp"] = json_number(entry.time);
    fields["_runtime"] = json_number(runtime(entry.time));

    if (entry.step > open_.step) write_open_row();
    JsonFields update;
    update_summary(update, fields);
    add_wandb_record(file_, summary_record(update));
    fields.merge(open_.fields);
    open_ = {entry.step, std::move(fields)};
  }

  void flush() override {
    file_.flush();
    if (upload_) upload_->extend(file_.size());
  }

  void close(Outcome outcome, Deadline deadline) override {
    write_open_row();
    if (outcome == Outcome::stopped) add_wandb_record(file_, preempting_record());
    add_wandb_record(file_, exit_record(outcome, runtime(wall_clock())));
    try {
      flush();
      file_.sync();
    } catch (const std::exception&) {
      if (upload_) upload_->finish(outcome, deadline);
      throw;
    }
    fs::remove(synced_mark());  // from a `wandb sync` during training
    const std::string command = "wandb sync " + shell_word(fs::absolute(file_.path()).parent_path().string());
    if (!upload_) {
      log::info("W&B: the run is offline; to send it: {}", command);
    } else if (!upload_->finish(outcome, deadline)) {
      log::warning("W&B: the server lacks part of the run; to send it: {}", command);
    } else {
      const Descriptor mark(::creat(synced_mark().c_str(), 0666));  // without it the run is only sent twice
    }
  }

 private:
  /// `wandb sync` skips a run that has this file.
  fs::path synced_mark() const { return file_.path().string() + ".synced"; }

  /// Without the time between attempts.
  double runtime(double time) const { return earlier_runtime_ + (time - started_); }

  void write_open_row() {
    if (!open_.fields.empty()) add_wandb_record(file_, history_record(open_));
    open_ = {};
  }

  RecordFile file_;
  WandbRow earlier_;
  WandbRow open_;
  double earlier_runtime_;
  double started_ = wall_clock();
  std::unique_ptr<WandbUpload> upload_;
};

std::string or_else(const std::string& value, const std::string& fallback) {
  return value.empty() ? fallback : value;
}

}  // namespace

std::unique_ptr<Tracker> open_wandb(const WandbConfig& config, const WandbSettings& settings,
                                    const TrackedRun& run) {
  const Identity identity = settle_identity(run);
  const WandbRun description{.id = identity.id,
                             .start_time = identity.start_time,
                             .entity = or_else(config.entity, settings.entity),
                             .project = or_else(config.project, or_else(settings.project, "lockstep")),
                             .name = or_else(config.name, run.name),
                             .group = config.group,
                             .tags = config.tags,
                             .config = config_fields(run.config)};
  const fs::path path = identity.file(run.folder);
  return std::make_unique<Wandb>(description, settings, path, read_earlier(path, run.last_step));
}

void forget_wandb_run(const fs::path& run_folder) {
  std::error_code ignored;
  fs::remove(identity_file(run_folder), ignored);
}

}  // namespace lockstep::trackers
