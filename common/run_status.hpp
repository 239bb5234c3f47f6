#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/choice.hpp"
#include "common/run_folder.hpp"

// What a job says of itself in its run folder, for `lockstep status`.
namespace lockstep {

enum class JobState { running, stopped, failed, finished };
constexpr auto choice_names(JobState /*any*/) {
  return name_list("running", "stopped", "failed", "finished");
}

struct RankStatus {
  int rank = 0;
  std::string host;
  std::string phase{};  ///< empty if it is not known
  std::int64_t step = 0;
  bool waiting = false;  ///< for other ranks
  bool frozen = false;   ///< by SIGSTOP or a debugger
};

struct RunStatus {
  JobState state = JobState::running;
  std::string error{};
  std::int64_t total_steps = 0;  ///< 0 if it is not known
  double seconds_left = -1;      ///< negative if it is not known
  std::vector<RankStatus> ranks{};
};

/// Rewrites a file in logs/ every second, on a thread of its own. No run depends on it, so it never throws.
class StatusFile {
 public:
  /// Rank 0 knows the steps, and node 0's launcher all ranks and the cause of a failure.
  enum class Writer { rank_zero, launcher };

  StatusFile(const RunFolder& folder, Writer writer);
  StatusFile(const StatusFile&) = delete;
  StatusFile& operator=(const StatusFile&) = delete;
  /// A run that has not ended by then has failed.
  ~StatusFile();

  void change(const std::function<void(RunStatus&)>& edit);
  void end(int exit_status, const std::string& error = "");

 private:
  void write();

  fs::path path_;
  Writer writer_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  RunStatus status_;
  std::jthread thread_;
};

/// From both files. A writer that has gone without a word has failed, and a folder without them is finished
/// or stopped.
RunStatus read_status(const RunFolder& folder);

}  // namespace lockstep
