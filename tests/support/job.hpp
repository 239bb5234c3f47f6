#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <vector>

#include "common/text.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {

/// Every Job's LOCKSTEP_SECRET.
inline constexpr const char* test_secret = "the secret of the tests";

using Words = std::vector<std::string>;
Words operator+(Words first, const Words& second);

struct Outcome {
  int status = 0;  ///< 128 + the signal, for a kill
  std::string output;

  /// The lines of the output that start with "error: ".
  Words errors() const;
};

/// The programs of this build, and the mpirun that goes with them.
std::string lockstep_program();
std::string worker_program();
std::string mpirun_program();

/// An `env` command under which a job's writes to a checkpoint or to a download, each take that long.
Words with_slow_io(int milliseconds);

/// A real program, running in `folder`.
class Job {
 public:
  Job(const fs::path& folder, const Words& arguments, const Words& program = {lockstep_program()});
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  pid_t pid() const { return pid_; }
  /// Its children, without the launcher's reaper.
  std::vector<pid_t> children() const;
  /// The running process of this job that has RANK, or Open MPI's variable for it, set to `rank`.
  std::optional<pid_t> worker(int rank) const;
  /// What it has left behind: the running processes that it started, and the files in its TMPDIR.
  Words leftovers() const;
  /// Waits for `text` to appear in the output. False if the job ends without it.
  bool prints(const std::string& text) const;
  std::string output() const;
  void send(int signal) const;
  Outcome wait();

 private:
  std::vector<pid_t> processes_with(const std::string& variable) const;

  Scratch scratch_;
  pid_t pid_ = -1;
};

/// Polls for at most `seconds`. Returns whether the condition came true.
bool eventually(const std::function<bool()>& condition, double seconds = 120);

/// False for a zombie too.
bool is_running(pid_t pid);

using Row = std::map<std::string, double>;

/// The complete rows of a run's metrics.jsonl that have `key`.
std::vector<Row> metrics_rows(const fs::path& run, const std::string& key);

/// The content of every file below `folder`, except logs.
FileSet contents(const fs::path& folder);

}  // namespace lockstep::test
