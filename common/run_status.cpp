#include "common/run_status.hpp"

#include <unistd.h>

#include <fstream>

#include <nlohmann/json.hpp>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/job_history.hpp"
#include "common/json_line.hpp"
#include "common/log.hpp"
#include "common/process_table.hpp"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankStatus, rank, host, phase, step, waiting, frozen)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunStatus, state, error, total_steps, seconds_left, ranks)

namespace {

/// A writer on another host counts as gone after this long, which also covers NFS's cache.
constexpr double longest_silence = 90;

fs::path status_path(const RunFolder& folder, StatusFile::Writer writer) {
  return folder.root() / "logs" /
         (writer == StatusFile::Writer::launcher ? "job-status.json" : "training-status.json");
}

/// The same for two processes that can see each other by their ids.
std::string process_space() {
  std::error_code unknown;
  return host_name() + " " + fs::read_symlink("/proc/self/ns/pid", unknown).string();
}

struct StatusRecord {
  RunStatus status;
  double time = 0;
};

std::optional<StatusRecord> read_status_record(const fs::path& path) {
  try {
    const nlohmann::json json = nlohmann::json::parse(std::ifstream(path));
    StatusRecord record{json.at("status"), json.at("time")};
    const bool is_alive = json.at("space").get<std::string>() == process_space()
                              ? process_start(json.at("pid")) == json.at("start").get<std::string>()
                              : wall_clock() - record.time < longest_silence;
    if (record.status.state == JobState::running && !is_alive) {
      record.status.state = JobState::failed;
      record.status.error = "the job was killed, or its host has gone";
    }
    return record;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

StatusFile::StatusFile(const RunFolder& folder, Writer writer)
    : path_(status_path(folder, writer)), writer_(writer), thread_([this](const std::stop_token& stop) {
        for (std::mutex unused; !stop.stop_requested();) {
          write();
          std::unique_lock lock(unused);
          wake_.wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
        }
      }) {}

StatusFile::~StatusFile() {
  thread_.request_stop();
  thread_.join();
  if (status_.state == JobState::running) status_.state = JobState::failed;
  write();
}

void StatusFile::change(const std::function<void(RunStatus&)>& edit) {
  const std::scoped_lock lock(mutex_);
  edit(status_);
}

void StatusFile::end(int exit_status, const std::string& error) {
  change([&](RunStatus& status) {
    status.state = exit_status == exit_done      ? JobState::finished
                   : exit_status == exit_stopped ? JobState::stopped
                                                 : JobState::failed;
    status.error = error;
  });
}

// Not through File, whose writes count as progress and would hide a hang. It is not synced, and a reader
// takes a damaged file for none.
void StatusFile::write() {
  nlohmann::json record{{"space", process_space()},
                        {"pid", ::getpid()},
                        {"start", process_start(::getpid())},
                        {"time", wall_clock()}};
  change([&](RunStatus& status) {
    if (writer_ == Writer::rank_zero && !status.ranks.empty()) {
      const Activity own = activity::current();
      status.ranks.front() = {0, host_name(), own.phase, own.step, own.waiting};
    }
    record["status"] = status;
  });
  try {
    const fs::path draft = path_.parent_path() / ("." + path_.filename().string());
    if (std::ofstream(draft) << json_line(record) << std::flush) fs::rename(draft, path_);
  } catch (const std::runtime_error& error) {
    log::debug("{}", error.what());
  }
}

RunStatus read_status(const RunFolder& folder) {
  const auto job = read_status_record(status_path(folder, StatusFile::Writer::launcher));
  const auto training = read_status_record(status_path(folder, StatusFile::Writer::rank_zero));
  if (!job && !training)
    return {.state = fs::exists(folder.final_model()) ? JobState::finished : JobState::stopped};
  const auto is_running = [](const std::optional<StatusRecord>& it) {
    return it && it->status.state == JobState::running;
  };
  // A launcher ends after its workers, or if it is killed with them; a record from before that is another
  // job's.
  const bool asks_launcher =
      job && (is_running(job) || !training || (!is_running(training) && job->time + 2 > training->time));
  RunStatus status = asks_launcher ? job->status : training->status;
  if (training) status.total_steps = training->status.total_steps;
  status.seconds_left = is_running(training) ? training->status.seconds_left : -1;
  if (status.state != JobState::running) status.ranks.clear();
  return status;
}

}  // namespace lockstep
