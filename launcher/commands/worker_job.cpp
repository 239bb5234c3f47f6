#include "launcher/commands/worker_job.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/cores.hpp"
#include "common/job_history.hpp"
#include "common/run_status.hpp"
#include "common/text.hpp"
#include "launcher/commands/log_flags.hpp"
#include "launcher/commands/mpi_hosts.hpp"
#include "launcher/node/forked_workers.hpp"
#include "launcher/node/process.hpp"

namespace lockstep::launcher {
namespace {

constexpr const char* ucx_hooks_variable = "UCX_MEM_MMAP_HOOK_MODE";

constexpr const char* config_variable = "LOCKSTEP_CONFIG";

std::vector<std::string> worker_command(const WorkerTask& task, const fs::path& config) {
  std::vector<std::string> command{task.program};
  if (!task.yaml.empty()) command.push_back(config);
  command.insert(command.end(), task.flags.begin(), task.flags.end());
  return command;
}

class WorkerJob final : public Workload {
 public:
  WorkerJob(const Flags& flags, const NodeOptions& options, const WorkerTask& task)
      : flags_(flags),
        options_(options),
        task_(task),
        logs_(flags),
        hosts_(read_mpi_hosts(flags, options.workers)) {
    if (hosts_.empty()) return;
    find_mpirun();
    launcher_address_ = address_for_hosts(flags, hosts_);
  }

  StorePort store_port() const override { return hosts_.empty() ? StorePort::listening : StorePort::none; }

  int number_attempt() override {
    return task_.folder ? task_.folder->create_attempt() : Workload::number_attempt();
  }

  std::unique_ptr<WorkerGroup> start(const Site& site, const Attempt& attempt) override {
    const fs::path logs = task_.folder ? task_.folder->open_attempt(attempt.number) : fs::path();
    if (task_.folder && attempt.node_rank == 0 && !claim_) {
      claim_ = task_.folder->claim(attempt.launch);
      status_.emplace(*task_.folder, StatusFile::Writer::launcher);
      if (checks_newcomers()) briefing_file_ = site.reaper.temporary_folder() / "briefing";
    }
    Variables history = JobHistory::variables(attempt.launch, started_at_, attempt.saved_step);
    history[briefing_variable] = briefing_file_;
    return hosts_.empty() ? fork(site, attempt, logs, history) : spawn(site, logs, history);
  }

  bool checks_newcomers() const override { return task_.folder && options_.rules.max_nodes > 1; }

  std::optional<std::string> briefing() const override {
    std::error_code absent;
    return fs::exists(briefing_file_, absent) ? std::optional(read_file(briefing_file_)) : std::nullopt;
  }

  std::unique_ptr<WorkerGroup> check(const Site& site, const std::string& briefing) override {
    const fs::path folder = site.reaper.temporary_folder();
    File::create(folder / "config.yaml").write(task_.yaml);
    File::create(folder / "to-check").write(briefing);
    WorkerSpec worker{
        .process = {.command = {task_.program, folder / "config.yaml", "--check", folder / "to-check"},
                    .variables = RankEnvironment{}.variables()}};
    worker.routes = {Route{.console = STDERR_FILENO}};
    return fork_workers(site, 0, {worker});
  }

  void observe(const std::vector<WorkerStatus>& ranks) override {
    if (!status_) return;
    std::vector<RankStatus> shown;
    for (const WorkerStatus& rank : ranks) {
      const Activity activity = rank.activity.value_or(Activity{.phase = "start-up"});
      shown.push_back(
          {rank.name.rank, rank.name.host, activity.phase, activity.step, activity.waiting, rank.frozen});
    }
    std::ranges::sort(shown, {}, &RankStatus::rank);
    status_->change([&](RunStatus& status) { status.ranks = std::move(shown); });
  }

  void finish(const Finish& order) override {
    if (status_) status_->end(order.status, order.error);
  }

 private:
  /// The console shows a node's first rank, unless --tee or --local-ranks-filter chooses others.
  Route route(int rank, int local_rank, bool first, const fs::path& logs) const {
    const bool chosen = flags_.text("tee").value_or("0") != "0" || logs_.has_filter();
    const bool teed =
        logs_.is_teed(local_rank, LogFlags::output) || logs_.is_teed(local_rank, LogFlags::error);
    const bool shown = logs_.has_filter() ? logs_.passes_filter(local_rank) : chosen ? teed : first;
    Route route{.prefix = chosen ? logs_.prefix(rank, local_rank) : "", .exclusive = !chosen};
    if (shown) route.console = task_.yaml.empty() ? STDOUT_FILENO : STDERR_FILENO;
    if (!logs.empty()) route.file = logs / fmt::format("rank-{}.log", rank);
    return route;
  }

  /// A task with a config and no run folder has a result, on rank 0's standard output.
  std::optional<Route> result_route() const {
    return task_.folder || task_.yaml.empty() ? std::nullopt : std::optional(Route{.console = STDOUT_FILENO});
  }

  std::unique_ptr<WorkerGroup> fork(const Site& site, const Attempt& attempt, const fs::path& logs,
                                    const Variables& history) const {
    // Nodes may share the folder, and must still be told apart if their configs differ.
    const fs::path config =
        (logs.empty() && !task_.yaml.empty() ? site.reaper.temporary_folder() : logs) /
        (attempt.node_rank == 0 ? "config.yaml" : fmt::format("config-node-{}.yaml", attempt.node_rank));
    if (!task_.yaml.empty()) write_file_atomically(config, task_.yaml);
    const Descriptor terminal(::isatty(STDERR_FILENO) == 1 ? ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3) : -1);
    const Cores cores = Cores::detect();

    std::vector<WorkerSpec> workers(options_.workers);
    for (int local_rank = 0; local_rank < options_.workers; ++local_rank) {
      const int rank = attempt.first_rank + local_rank;
      workers[local_rank].routes = {route(rank, local_rank, local_rank == 0, logs)};
      if (rank == 0 && result_route()) workers[0].routes.insert(workers[0].routes.begin(), *result_route());
      ProcessSpec& process = workers[local_rank].process;
      process.command = worker_command(task_, config);
      process.saves_on_request = true;
      const bool hosts_store = rank == 0 && attempt.world_size > 1;
      process.variables = worker_variables(flags_, options_, attempt, local_rank,
                                           hosts_store ? std::optional(site.store_socket) : std::nullopt);
      process.variables.insert(history.begin(), history.end());
      if (hosts_store) process.inherited_fds.push_back(site.store_socket);
      // Open MPI's UCX spins for 0.4 s as it is loaded, to hook mmap(), and these workers never start MPI.
      process.variables[ucx_hooks_variable] = environment_variable(ucx_hooks_variable).value_or("none");

      const bool draws = rank == 0 && terminal.get() >= 0;
      process.variables["LOCKSTEP_TERMINAL_FD"] = draws ? std::to_string(terminal.get()) : "";
      process.variables["LOCKSTEP_LOG_FILE"] = workers[local_rank].routes.front().file;
      if (draws) process.inherited_fds.push_back(terminal.get());
      if (draws) site.console.share_terminal();
      if (!environment_variable("OMP_NUM_THREADS")) {
        const CoreShare share = share_of_cores(cores, local_rank, options_.workers);
        process.variables["OMP_NUM_THREADS"] = std::to_string(share.threads);
        if (!options_.uses_gpus) process.cpus = share.cpus;  // else each goes where its GPU is
      }
    }
    return fork_workers(site, attempt.first_rank, std::move(workers));
  }

  std::unique_ptr<WorkerGroup> spawn(const Site& site, const fs::path& logs, const Variables& history) const {
    MpiJob job{hosts_,
               {.variables = history},
               {},
               logs.empty() ? logs : logs / "mpirun.log",
               launcher_address_,
               result_route()};
    job.rank.command = {own_program(), std::string(mpi_rank_command), fs::absolute(task_.program)};
    job.rank.command.insert(job.rank.command.end(), task_.flags.begin(), task_.flags.end());
    job.rank.variables[config_variable] = task_.yaml;
    job.rank.variables["LOCKSTEP_TERMINAL_FD"] = "";
    for (const MpiHost& host : hosts_) {
      for (int local_rank = 0; local_rank < host.workers; ++local_rank) {
        job.routes.push_back(
            route(static_cast<int>(job.routes.size()), local_rank, job.routes.empty(), logs));
      }
    }
    return spawn_through_mpi(site, job);
  }

  const Flags& flags_;
  const NodeOptions& options_;
  const WorkerTask& task_;
  LogFlags logs_;
  std::vector<MpiHost> hosts_;
  std::string launcher_address_;
  std::optional<File> claim_;
  std::optional<StatusFile> status_;
  fs::path briefing_file_;
  double started_at_ = wall_clock();
};

}  // namespace

int expected_world_size(const Flags& flags, const NodeOptions& options) {
  int ranks = 0;
  for (const MpiHost& host : read_mpi_hosts(flags, options.workers)) ranks += host.workers;
  return ranks > 0 ? ranks : options.workers * options.rules.max_nodes;
}

std::string find_worker(const Flags& flags) {
  const std::string given = flags.text("worker").value_or(own_program().parent_path() / "lockstep-worker");
  return find_program(given.find('/') == std::string::npos && fs::exists(given) ? "./" + given : given,
                      "the worker");
}

void become_worker(const WorkerTask& task, const Variables& changes) {
  const Descriptor memory(::memfd_create("config", 0));
  const fs::path config = fmt::format("/proc/self/fd/{}", memory.get());
  File::create(config).write(task.yaml);
  become({.command = worker_command(task, config), .variables = changes});
}

void become_mpi_rank(std::span<const std::string> words) {
  if (words.empty()) throw InputError("this command is for lockstep train --spawn mpi");
  become_worker({find_program(words.front(), host_name() + "'s worker"),
                 {words.begin() + 1, words.end()},
                 environment_variable(config_variable).value_or("")},
                {{config_variable, ""}});
}

std::optional<int> rank_to_become(const Flags& flags) {
  const bool has_agent = environment_variable("TORCHELASTIC_RUN_ID").has_value();
  // Kubernetes operators set RANK for a node's launcher too, and then also PET_NNODES.
  if (environment_variable("RANK") && !has_agent &&
      (flags.has("nnodes") || !environment_variable("WORLD_SIZE")))
    return std::nullopt;
  const RankEnvironment place = RankEnvironment::read();
  if (place.world_size == 1) return std::nullopt;
  if (place.launch_method == LaunchMethod::torchrun && has_agent)
    return place.rank;                           // the PET_ variables were meant for it
  if (flags.has("nnodes")) return std::nullopt;  // one launcher on each node
  for (const char* flag : {"nproc-per-node", "spawn", "max-restarts", "hang-timeout", "standalone"}) {
    if (!flags.has(flag)) continue;
    throw InputError(
        "this process was started as rank {} of {}, so it becomes one worker and --{} cannot apply; for one "
        "launcher on each node, add --nnodes",
        place.rank, place.world_size, flag);
  }
  return place.rank;
}

int run_workers(const Flags& flags, const NodeOptions& options, const WorkerTask& task) {
  if (rank_to_become(flags)) become_worker(task);
  WorkerJob job(flags, options, task);
  return run_node(options, job);
}

}  // namespace lockstep::launcher
