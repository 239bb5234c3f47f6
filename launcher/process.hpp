#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"

namespace lockstep {

struct ProcessSpec {
  std::vector<std::string> command;              ///< the program's path, then its arguments
  std::map<std::string, std::string> variables;  ///< over ours; an empty value unsets
  std::vector<int> inherited_fds;                ///< kept open under the same numbers
  std::vector<int> cpus;                         ///< to pin it to; empty for all
};

/// How a process ended: by exit() with `status`, or else by `signal`.
struct Ending {
  int status = 0;
  int signal = 0;

  bool succeeded() const { return status == 0 && signal == 0; }
};

/// A child in a session of its own. It cannot outlive this object, nor the launcher even under SIGKILL,
/// and what it started is killed when it ends.
class Process {
 public:
  explicit Process(const ProcessSpec& spec);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  /// The read end of the pipe that takes its standard output and error.
  Descriptor take_output() { return std::move(output_); }
  /// Does nothing once it has ended.
  void send(int signal) const;
  /// Collects it if it has ended. True the one time that it does.
  bool reap();
  const std::optional<Ending>& ending() const { return ending_; }

 private:
  bool collect(int wait_options);

  pid_t pid_ = -1;
  Descriptor output_;
  std::optional<Ending> ending_;
};

/// Replaces this process with the program.
[[noreturn]] void become(const ProcessSpec& spec);

}  // namespace lockstep
