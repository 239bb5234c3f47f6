#include "launcher/train_command.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "common/config/config.hpp"
#include "common/cores.hpp"
#include "common/errors.hpp"
#include "common/listener.hpp"
#include "common/log.hpp"
#include "common/rank_environment.hpp"
#include "common/run_folder.hpp"
#include "common/text.hpp"
#include "launcher/verdict.hpp"

namespace lockstep {
namespace {

std::string find_worker(const TrainArguments& arguments) {
  const fs::path worker = arguments.worker.empty()
                              ? fs::read_symlink("/proc/self/exe").parent_path() / "lockstep-worker"
                              : fs::path(arguments.worker);
  if (::access(worker.c_str(), X_OK) != 0) {
    throw InputError("cannot run the worker {}: {}", worker.string(), errno_text());
  }
  return worker;
}

/// Workers read the launcher's resolved config and not the user's file, which may be a pipe or change.
std::vector<std::string> worker_command(const TrainArguments& arguments, const fs::path& resolved) {
  std::vector<std::string> command{find_worker(arguments), resolved};
  if (!arguments.resume.empty()) command.insert(command.end(), {"--resume", arguments.resume});
  return command;
}

/// For --debug and --dry-run, which need no supervision and so leave no logs.
[[noreturn]] void become_worker(const TrainArguments& arguments, const std::string& yaml) {
  const Descriptor memory(::memfd_create("config", 0));
  const fs::path resolved = fmt::format("/proc/self/fd/{}", memory.get());
  File::create(resolved).write(yaml);
  ProcessSpec spec;
  spec.command = worker_command(arguments, resolved);
  spec.variables = RankEnvironment{}.variables();
  if (arguments.debug) spec.command.emplace_back("--debug");
  if (arguments.dry_run) {
    const int world_size = arguments.debug ? 1 : arguments.nproc_per_node;
    spec.command.insert(spec.command.end(), {"--dry-run", "--world-size", std::to_string(world_size)});
  } else if (arguments.nproc_per_node > 1) {
    log::warning("--debug runs one worker, not {}; the result is the same", arguments.nproc_per_node);
  }
  become(spec);
}

int run_workers(const TrainArguments& arguments, const RunFolder& folder, const std::string& yaml) {
  RankEnvironment place;
  place.world_size = place.local_world_size = arguments.nproc_per_node;
  const Listener store =
      place.world_size > 1 ? listen_on(place.master_addr, arguments.master_port) : Listener();
  place.master_port = store.port;
  const Descriptor terminal(::isatty(STDERR_FILENO) == 1 ? ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3) : -1);
  const Cores cores = Cores::detect();
  const bool threads_given = environment_variable("OMP_NUM_THREADS").has_value();

  const fs::path attempt = folder.create_attempt();
  write_file_atomically(attempt / "config.yaml", yaml);
  std::vector<WorkerSpec> workers(place.world_size);
  for (int rank = 0; rank < place.world_size; ++rank) {
    place.rank = place.local_rank = rank;
    place.store_fd = rank == 0 && store.port != 0 ? std::optional(store.socket.get()) : std::nullopt;
    place.error_file = error_file(attempt, rank);
    workers[rank].log = log_file(attempt, rank);
    ProcessSpec& process = workers[rank].process;
    process.command = worker_command(arguments, attempt / "config.yaml");
    process.variables = place.variables();
    if (place.store_fd) process.inherited_fds.push_back(*place.store_fd);

    const bool draws = rank == 0 && terminal.get() >= 0;
    process.variables["LOCKSTEP_TERMINAL_FD"] = draws ? std::to_string(terminal.get()) : "";
    if (draws) process.inherited_fds.push_back(terminal.get());
    if (!threads_given) {
      const CoreShare share = share_of_cores(cores, rank, place.local_world_size);
      process.variables["OMP_NUM_THREADS"] = std::to_string(share.threads);
      process.cpus = share.cpus;
    }
  }
  const std::chrono::milliseconds grace(static_cast<std::int64_t>(arguments.shutdown_timeout * 1000));
  return judge(supervise(workers, grace), attempt);
}

}  // namespace

int run_train_command(const TrainArguments& arguments) {
  const auto [config, notices] = load_config(arguments.config, arguments.overrides);
  log::set_level(config.log_level);
  for (const std::string& notice : notices) log::warning("{}", notice);
  find_worker(arguments);

  const std::string yaml = to_yaml(config);
  if (arguments.dry_run) {
    std::fputs(yaml.c_str(), stdout);
  } else {
    log::info("{}", yaml);
  }
  if (arguments.debug || arguments.dry_run) become_worker(arguments, yaml);
  return run_workers(arguments, RunFolder(config.save_folder), yaml);
}

}  // namespace lockstep
