#pragma once

#include "common/run_folder.hpp"
#include "launcher/commands/node_options.hpp"

namespace lockstep::launcher {

/// What lockstep-worker is to do.
struct WorkerTask {
  std::string program;
  std::vector<std::string> flags{};
  /// The resolved config, if it takes one. Workers do not read the user's file, which may be a pipe, may
  /// change, and need not be on their host.
  std::string yaml{};
  std::optional<RunFolder> folder{};  ///< for the logs
};

/// With as many workers on every node as on this one.
int expected_world_size(const Flags& flags, const NodeOptions& options);

/// --worker, or the lockstep-worker beside this program.
std::string find_worker(const Flags& flags);

/// Replaces this process with one worker, in this environment with `changes`.
[[noreturn]] void become_worker(const WorkerTask& task, const Variables& changes = {});

/// The hidden command by which mpirun starts a rank, with the config in the environment.
inline constexpr std::string_view mpi_rank_command = "mpi-rank";
[[noreturn]] void become_mpi_rank(std::span<const std::string> words);

/// Runs the task on the workers that the flags ask for, and returns the exit status. As one of several ranks
/// that mpirun, srun, torchrun or a scheduler started, this process becomes that worker instead.
int run_workers(const Flags& flags, const NodeOptions& options, const WorkerTask& task);

/// This process's rank, if it is to become a worker and not to launch any.
std::optional<int> rank_to_become(const Flags& flags);

}  // namespace lockstep::launcher
