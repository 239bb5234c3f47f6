#include "launcher/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "common/errors.hpp"

namespace lockstep {
namespace {

constexpr int exit_not_started = 127;

/// Returns only on failure, with errno set.
void execute(const ProcessSpec& spec) {
  for (const auto& [name, value] : spec.variables) {
    value.empty() ? ::unsetenv(name.c_str()) : ::setenv(name.c_str(), value.c_str(), 1);
  }
  for (const int fd : spec.inherited_fds) ::fcntl(fd, F_SETFD, 0);
  if (!spec.cpus.empty()) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (const int cpu : spec.cpus) CPU_SET(cpu, &cpus);
    ::sched_setaffinity(0, sizeof cpus, &cpus);
  }
  std::vector<std::string> words = spec.command;
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execv(arguments[0], arguments.data());
}

/// The child's side of fork(). The launcher has one thread, so it may allocate here.
[[noreturn]] void run_child(const ProcessSpec& spec, pid_t launcher, int output, const sigset_t& mask) {
  ::setsid();  // a terminal's Ctrl-C then reaches the launcher alone, which passes it on once
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != launcher) ::_exit(exit_not_started);
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  std::signal(SIGUSR1, SIG_IGN);  // "save and go on" must not kill a worker that is still starting
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);

  const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  ::dup2(nothing.get(), STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  execute(spec);
  std::perror(spec.command[0].c_str());
  ::_exit(exit_not_started);
}

}  // namespace

Process::Process(const ProcessSpec& spec) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw Failure("cannot start a worker: {}", errno_text());
  output_ = Descriptor(ends[0]);
  const Descriptor input(ends[1]);

  // Blocked across fork(), so that the child never runs one of the launcher's handlers.
  sigset_t all;
  sigset_t mask;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &mask);
  const pid_t launcher = ::getpid();
  pid_ = ::fork();
  if (pid_ == 0) run_child(spec, launcher, input.get(), mask);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  if (pid_ < 0) throw Failure("cannot start a worker: {}", errno_text());
}

Process::~Process() {
  send(SIGKILL);
  collect(0);
}

void Process::send(int signal) const {
  if (!ending_) ::kill(pid_, signal);
}

bool Process::reap() { return collect(WNOHANG); }

bool Process::collect(int wait_options) {
  if (ending_) return false;
  siginfo_t info{};
  TEMP_FAILURE_RETRY(::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT | wait_options));
  if (info.si_pid == 0) return false;
  // Until it is collected, no other process can get its id, so the group is surely its own.
  ::kill(-pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
  ending_ = info.si_code == CLD_EXITED ? Ending{.status = info.si_status} : Ending{.signal = info.si_status};
  return true;
}

void become(const ProcessSpec& spec) {
  std::fflush(nullptr);
  execute(spec);
  throw Failure("cannot run {}: {}", spec.command[0], errno_text());
}

}  // namespace lockstep
