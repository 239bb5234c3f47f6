#include "common/process_table.hpp"

#include <unistd.h>

#include <csignal>
#include <fstream>

#include "common/errors.hpp"
#include "common/files.hpp"
#include "common/text.hpp"

namespace lockstep {

std::vector<std::string> process_status(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  std::vector<std::string> fields = split(trim(std::string_view(line).substr(line.rfind(')') + 1)), ' ');
  if (fields.size() < 2) fields.resize(2);
  return fields;
}

std::vector<pid_t> all_processes() {
  std::vector<pid_t> pids;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (const auto pid = parse_integer(entry->path().filename().string()))
      pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

std::vector<pid_t> own_children() {
  std::vector<pid_t> pids;
  if (std::ifstream list("/proc/thread-self/children"); list) {  // not every kernel has it
    for (pid_t pid = 0; list >> pid;) pids.push_back(pid);
    return pids;
  }
  pids = all_processes();
  std::erase_if(pids,
                [own = std::to_string(::getpid())](pid_t pid) { return process_status(pid)[1] != own; });
  return pids;
}

std::string process_start(pid_t pid) {
  constexpr std::size_t start_time = 19;
  const std::vector<std::string> status = process_status(pid);
  return status.size() > start_time && status.front() != "Z" ? status[start_time] : "";
}

bool is_frozen(pid_t pid) { return lowercase(process_status(pid)[0]) == "t"; }

bool soon(const std::function<bool()>& condition) {
  for (int poll = 0; poll < 2000; ++poll) {
    if (condition()) return true;
    ::usleep(1000);
  }
  return false;
}

pid_t fork_with_signals_blocked() {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &before);
  const pid_t pid = ::fork();
  if (pid != 0) ::sigprocmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) throw Failure("cannot start a process: {}", errno_text());
  return pid;
}

}  // namespace lockstep
