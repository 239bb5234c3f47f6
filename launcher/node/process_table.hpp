#pragma once

#include <sys/types.h>

#include <vector>

// The kernel's view of processes.
namespace lockstep {

std::vector<pid_t> all_processes();
std::vector<pid_t> own_children();

/// Whether a signal or a debugger has stopped it.
bool is_frozen(pid_t pid);

/// fork(), after which the child has every signal blocked, so that it never runs one of the launcher's
/// handlers.
pid_t fork_with_signals_blocked();

}  // namespace lockstep
