#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

// The kernel's view of processes.
namespace lockstep {

std::vector<pid_t> all_processes();
std::vector<pid_t> own_children();

/// What follows the name in /proc/PID/stat: the state, the parent, and more. Two empty words if it is gone.
std::vector<std::string> process_status(pid_t pid);

/// When it began, which tells it from a later process with its id. Empty if it has ended.
std::string process_start(pid_t pid);

/// Whether a signal or a debugger has stopped it.
bool is_frozen(pid_t pid);

/// Polls for two seconds at most: for a killed process to go, which one that is stuck in the kernel never
/// does.
bool soon(const std::function<bool()>& condition);

/// fork(), after which the child has every signal blocked, so that it never runs one of the launcher's
/// handlers.
pid_t fork_with_signals_blocked();

}  // namespace lockstep
