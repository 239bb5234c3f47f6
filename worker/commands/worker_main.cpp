// The entry points of lockstep/worker.hpp: a worker's flags, its commands and its exit.
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "common/build_info.hpp"
#include "common/error_file.hpp"
#include "common/errors.hpp"
#include "common/heartbeat.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/commands/doctor.hpp"
#include "worker/commands/dry_run.hpp"
#include "worker/commands/init/init.hpp"
#include "worker/commands/inspect.hpp"
#include "worker/commands/predict.hpp"
#include "worker/commands/run.hpp"
#include "worker/engine/briefing.hpp"
#include "worker/tasks/user_module/workload.hpp"
#include "worker/tasks/workload.hpp"
#include "worker/trackers/trial_row.hpp"

namespace lockstep {
namespace {

constexpr const char* usage = R"(Usage: lockstep-worker CONFIG [key=value ...] [--resume CHECKPOINT] [--debug]
       lockstep-worker CONFIG [key=value ...] --dry-run [--world-size N] [--local-world-size N]
       lockstep-worker CONFIG [key=value ...] --prepare | --eval | --track ROW | --check FILE
       lockstep-worker CONFIG [key=value ...] --inspect STEP [--replay] [--json]
       lockstep-worker MODEL INPUT [key=value ...] --predict FILE [--overwrite]
       lockstep-worker DATA [key=value ...] --init FILE
       lockstep-worker --doctor

One rank of a training job. `lockstep train` starts these, and so can mpirun, srun and
torchrun --no-python. Alone, it is a job of one worker.
)";

struct WorkerArguments {
  std::vector<std::string> positional;
  RunOptions options;
  enum class Mode {
    train,
    dry_run,
    prepare,
    evaluate,
    predict,
    track,
    init,
    check,
    inspect
  } mode = Mode::train;
  std::string file;         ///< of --predict, --track, --init or --check
  bool overwrites = false;  ///< that of --predict, whatever it holds
  JobSize size;
  InspectOptions inspection;
};

using Mode = WorkerArguments::Mode;

WorkerArguments parse(const std::vector<std::string>& words) {
  WorkerArguments arguments;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::size_t equals = word->find('=');
    const std::string flag = word->substr(0, equals);
    const auto value = [&] {
      if (equals != std::string::npos) return word->substr(equals + 1);
      if (++word == words.end()) throw InputError("{} needs a value", flag);
      return *word;
    };
    if (!flag.starts_with("--")) {
      arguments.positional.push_back(*word);
    } else if (*word == "--debug") {
      arguments.options.debug = true;
    } else if (*word == "--overwrite") {
      arguments.overwrites = true;
    } else if (*word == "--dry-run") {
      arguments.mode = Mode::dry_run;
    } else if (*word == "--prepare") {
      arguments.mode = Mode::prepare;
    } else if (*word == "--eval") {
      arguments.mode = Mode::evaluate;
    } else if (flag == "--predict" || flag == "--track" || flag == "--init") {
      arguments.mode = flag == "--track" ? Mode::track : flag == "--init" ? Mode::init : Mode::predict;
      arguments.file = value();
    } else if (flag == "--check") {
      arguments.mode = Mode::check;
      arguments.file = value();
    } else if (flag == "--inspect") {
      arguments.mode = Mode::inspect;
      arguments.inspection.step = parse_integer(value()).value_or(0);
      if (arguments.inspection.step < 1) throw InputError("--inspect needs a step, from 1");
    } else if (*word == "--replay") {
      arguments.inspection.replays = true;
    } else if (*word == "--json") {
      arguments.inspection.prints_json = true;
    } else if (flag == "--resume") {
      arguments.options.resume = value();
      if (arguments.options.resume.empty()) throw InputError("--resume needs a checkpoint");
    } else if (flag == "--world-size" || flag == "--local-world-size") {
      const auto size = parse_integer(value());
      if (!size || *size < 1 || *size > 1 << 20) throw InputError("{} must be a positive number", flag);
      (flag == "--world-size" ? arguments.size.workers : arguments.size.per_node) = static_cast<int>(*size);
    } else {
      throw InputError("unknown flag '{}'; see lockstep-worker --help", *word);
    }
  }
  if (arguments.positional.empty()) throw InputError("lockstep-worker needs a config file; see its --help");
  return arguments;
}

LoadedConfig load(const WorkerArguments& arguments, bool is_own) {
  const std::span words(arguments.positional);
  if (arguments.mode != Mode::predict) {
    const ConfigUse built_in = arguments.mode == Mode::evaluate ? ConfigUse::evaluate : ConfigUse::train;
    return load_config(words[0], words.subspan(1), is_own ? ConfigUse::own_worker : built_in);
  }
  if (words.size() < 2) throw InputError("lockstep predict needs a model and an input; see its --help");
  return load_prediction_config(words[0], words[1], words.subspan(2));
}

int work(const std::vector<std::string>& words, bool is_own, const MakeWorkload& make,
         const RankEnvironment& place, Process& process) {
  if (words.size() == 1 && (words[0] == "--help" || words[0] == "-h" || words[0] == "--version")) {
    std::fputs(words[0] == "--version" ? fmt::format("lockstep-worker {}\n", version()).c_str() : usage,
               stdout);
    return exit_done;
  }
  if (words.size() == 1 && words[0] == "--doctor") {
    log::set_level(log::Level::warning);
    run_doctor(process, place);
    return exit_done;
  }
  const WorkerArguments arguments = parse(words);
  if (const std::span given(arguments.positional); arguments.mode == Mode::init) {
    init_config(given.front(), given.subspan(1), arguments.file);
    return exit_done;
  }
  const auto [config, notices] = load(arguments, is_own);
  const Mode mode = arguments.mode;
  const bool is_lone = mode == Mode::check || mode == Mode::inspect;
  // Without our launcher, all ranks write to one console.
  const bool quiet = (is_lone || (place.rank > 0 && !environment_variable(heartbeat_variable))) &&
                     config.log_level == log::Level::info;
  log::set_level(arguments.options.debug ? log::Level::debug
                 : quiet                 ? log::Level::warning
                                         : config.log_level);
  if (place.rank == 0) {
    for (const std::string& notice : notices) log::warning("{}", notice);
  }
  if (mode != Mode::dry_run && mode != Mode::prepare && mode != Mode::track)
    process.set_up(config, is_lone ? RankEnvironment{} : place, arguments.options.debug);
  if (mode == Mode::train) return run_training(config, arguments.options, process, make);
  if (mode == Mode::dry_run) dry_run(config, arguments.options, make, arguments.size);
  if (mode == Mode::prepare) prepare(config, make);
  if (mode == Mode::evaluate) run_evaluation(config, process, make);
  if (mode == Mode::predict) predict(config, process.device, arguments.file, arguments.overwrites);
  if (mode == Mode::check) check_against_briefing(arguments.file, config, process, make);
  if (mode == Mode::inspect) inspect_step(config, arguments.inspection, process, make);
  if (mode == Mode::track) track_trial(config, arguments.file);
  return exit_done;
}

ExitReport describe(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  if (from_torch != nullptr) log::debug("{}", error.what());  // with its stack trace
  return {exit_status_of(error), dynamic_cast<const LostPeer*>(&error) != nullptr,
          from_torch != nullptr ? from_torch->what_without_backtrace() : error.what()};
}

/// Under mpirun, srun or torchrun, the first rank to exit gets the others killed and decides the job's
/// status. Victims hold back for the cause, and other ranks for rank 0, which may be saving or have the
/// same error.
void report_without_launcher(const ExitReport& report, const RankEnvironment& place) {
  const bool alone = place.world_size == 1;
  if (!alone && (place.rank > 0 || report.lost_peer)) {
    std::signal(SIGTERM, SIG_DFL);
    std::this_thread::sleep_for(std::chrono::seconds(report.lost_peer ? 3 : 1));
  }
  log::write(
      log::Level::error,
      alone ? report.message : fmt::format("rank {} ({}): {}", place.rank, host_name(), report.message));
  try {
    if (const auto file = environment_variable(error_file_variable)) write_error_file(*file, report.message);
  } catch (const Failure& unwritable) {
    log::warning("{}", unwritable.what());
  }
}

/// Runs one rank, and exits with its status. A worker that `is_own` brings its model and data, so its config
/// names none.
[[noreturn]] void worker_main(const std::vector<std::string>& arguments, bool is_own,
                              const MakeWorkload& make) {
  std::signal(SIGUSR1, SIG_IGN);  // until there is something to save
  std::signal(SIGPIPE, SIG_IGN);  // a closed console is no reason to lose the training
  RankEnvironment place;
  std::unique_ptr<Heartbeat> heartbeat;
  Process process;  // outlives the report, so that the cause is on record before peers fail
  ExitReport report;
  try {
    place = RankEnvironment::read();
    heartbeat = Heartbeat::connect(place.rank);
    report.status = work(arguments, is_own, make, place, process);
  } catch (const std::exception& error) {
    report = describe(error);
  }
  std::fflush(nullptr);
  const bool failed = report.status != exit_done && report.status != exit_stopped;
  const bool heard = heartbeat && heartbeat->say(report);
  if (failed && !heard) report_without_launcher(report, place);
  // The group's destructor would wait for collectives that can no longer finish.
  if (failed && process.group) std::_Exit(report.status);
  process.sharding.reset();
  process.group.reset();
  heartbeat.reset();
  std::exit(report.status);
}

}  // namespace

void run_worker(int argc, char** argv, const std::function<Experiment(UserKeys&)>& make) {
  worker_main({argv + 1, argv + argc}, /*is_own=*/true,
              [&](const WorkloadRequest& request) { return make_module_workload(make, request); });
}

void run_worker(int argc, char** argv, const Callbacks& callbacks) {
  worker_main({argv + 1, argv + argc}, /*is_own=*/false, [&](const WorkloadRequest& request) {
    Workload workload = make_task_workload(request);
    workload.callbacks = callbacks;
    return workload;
  });
}

}  // namespace lockstep
