#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "common/build_info.hpp"
#include "common/config/config.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "launcher/commands/report_command.hpp"
#include "launcher/commands/run_command.hpp"
#include "launcher/commands/status_command.hpp"
#include "launcher/commands/sweep_command.hpp"
#include "launcher/commands/train_command.hpp"
#include "launcher/commands/worker_job.hpp"

namespace lockstep::launcher {
namespace {

constexpr const char* overview = R"(Lockstep trains transformer models, data-parallel, with no Python.

Usage: lockstep init DATA [key=value ...]              write a config for a data file
       lockstep train CONFIG [key=value ...] [flags]   train, or continue an interrupted run
       lockstep prepare CONFIG [key=value ...]         download and tokenise ahead of time
       lockstep eval CONFIG [key=value ...] [flags]    score the trained model
       lockstep predict MODEL INPUT --output FILE      label, embed or answer the rows of a file
       lockstep status RUN [--json]                    say how a run is doing
       lockstep inspect RUN --step N [flags]           show the rows of a step, with their losses
       lockstep run [flags] PROGRAM [args ...]         run any program, as torchrun would
       lockstep doctor [flags]                         check the GPUs and the network between them
       lockstep sweep SWEEP ... [flags]                compare settings, for speed or for a metric
       lockstep report FOLDER ... [--output FILE]      plot runs or sweeps on one HTML page
       lockstep COMMAND --help                         the flags
       lockstep help config                            every config key
       lockstep --version

Exit status: 0 done; 2 bad usage, config or input; 75 stopped after saving; 1 other failure.
)";

int print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  return exit_done;
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    std::fputs(overview, stderr);
    return exit_bad_input;
  }
  const std::string& command = words[0];
  const std::map<std::string, std::pair<Command, int (*)(const Flags&)>> commands{
      {"train", {Command::train, train}},       {"prepare", {Command::prepare, prepare}},
      {"eval", {Command::eval, evaluate}},      {"predict", {Command::predict, predict}},
      {"run", {Command::run, run_program}},     {"doctor", {Command::doctor, doctor}},
      {"sweep", {Command::sweep, run_sweep}},   {"init", {Command::init, init}},
      {"inspect", {Command::inspect, inspect}}, {"status", {Command::status, show_status}}};
  if (const auto found = commands.find(command); found != commands.end()) {
    const auto [kind, action] = found->second;
    const Flags flags(kind, std::span(words).subspan(1));
    return flags.has("help") ? print(usage(kind)) : action(flags);
  }
  if (command == "report") return report_runs(std::span(words).subspan(1));
  if (command == mpi_rank_command) become_mpi_rank(std::span(words).subspan(1));
  if (command == "--version") return print(fmt::format("lockstep {}\n", version()));
  if (command == "help" || command == "--help" || command == "-h") {
    if (words.back() == "config") return print(configuration_reference());
    if (words.back() == "report") return print(report_usage());
    return print(commands.contains(words.back()) ? usage(commands.at(words.back()).first) : overview);
  }
  if (command == "resume")
    throw InputError("to resume a run, repeat the lockstep train command that started it");
  throw InputError("unknown command '{}'; see lockstep --help", command);
}

}  // namespace
}  // namespace lockstep::launcher

int main(int argc, char** argv) {
  using namespace lockstep;
  try {
    return launcher::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    log::write(log::Level::error, error.what());
    return exit_status_of(error);
  }
}
