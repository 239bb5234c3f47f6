#include "launcher/verdict.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <tuple>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

/// Ways to end, the likeliest cause of a job's end first.
enum class Fate { bad_input, unexplained, explained, killed_by_launcher, stopped };

Fate fate_of(const WorkerEnding& worker, bool has_error_file) {
  if (worker.ending.status == exit_bad_input) return Fate::bad_input;
  if (worker.ending.status == exit_stopped) return Fate::stopped;
  if (has_error_file) return Fate::explained;
  return worker.killed_by_launcher ? Fate::killed_by_launcher : Fate::unexplained;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string describe(const Ending& ending) {
  if (ending.signal == 0) return fmt::format("exited with status {}", ending.status);
  return fmt::format("was killed by signal {} ({}){}", ending.signal, ::strsignal(ending.signal),
                     ending.signal == SIGKILL ? ", which often means that memory ran out" : "");
}

}  // namespace

fs::path log_file(const fs::path& attempt, int rank) { return attempt / fmt::format("rank-{}.log", rank); }

fs::path error_file(const fs::path& attempt, int rank) {
  return attempt / fmt::format("rank-{}.error", rank);
}

int judge(const JobEnding& job, const fs::path& attempt) {
  if (job.failed_ranks.empty()) return exit_done;
  // A worker writes its error file before it closes its connections, so the oldest file has the cause.
  const auto precedence = [&](int rank) {
    std::error_code missing;
    const auto written = fs::last_write_time(error_file(attempt, rank), missing);
    return std::tuple(fate_of(job.workers[rank], !missing), written);
  };
  const int rank = std::ranges::min(job.failed_ranks, {}, precedence);
  const WorkerEnding& worker = job.workers[rank];
  const Fate fate = std::get<Fate>(precedence(rank));
  if (fate == Fate::stopped) return exit_stopped;

  const bool explained = fs::exists(error_file(attempt, rank));
  const std::string cause = explained ? std::string(trim(read_file(error_file(attempt, rank)))) : "";
  if (fate == Fate::bad_input && explained) throw InputError("{}", cause);
  if (job.stop_signal != 0 && (fate == Fate::killed_by_launcher || worker.ending.signal == SIGTERM)) {
    throw Failure(
        "stopped {}; to go on from the newest checkpoint, run the command without --resume or save_overwrite",
        fate == Fate::killed_by_launcher ? "without saving" : "while not training");
  }
  const std::string report =
      fmt::format("rank {} ({}, pid {}) {}\n       log: {}", rank, host_name(), worker.pid,
                  explained ? "failed: " + cause : describe(worker.ending), log_file(attempt, rank).string());
  if (fate == Fate::bad_input) throw InputError("{}", report);
  throw Failure("{}", report);
}

}  // namespace lockstep
