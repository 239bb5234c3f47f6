#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <vector>

#include "tests/support/scratch.hpp"

namespace lockstep::test {

using Words = std::vector<std::string>;
Words operator+(Words first, const Words& second);

struct Outcome {
  int status = 0;  ///< 128 + the signal, for a kill
  std::string output;

  /// The lines of the output that start with "error: ".
  Words errors() const;
};

/// The real `lockstep` binary, running in `folder`.
class Job {
 public:
  Job(const fs::path& folder, const Words& arguments);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  pid_t pid() const { return pid_; }
  std::vector<pid_t> children() const;
  std::string output() const;
  void send(int signal) const;
  Outcome wait();

 private:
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
