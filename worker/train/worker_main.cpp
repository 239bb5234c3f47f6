#include "worker/train/worker_main.hpp"

#include <cstdio>
#include <cstdlib>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "common/version.hpp"
#include "worker/train/dry_run.hpp"
#include "worker/train/run.hpp"

namespace lockstep {
namespace {

constexpr const char* usage = R"(Usage: lockstep-worker CONFIG [key=value ...] [--resume CHECKPOINT] [--debug]
       lockstep-worker CONFIG [key=value ...] --dry-run [--world-size N]

One rank of a training job. `lockstep train` starts these; alone, it is a job of one worker.
)";

struct WorkerArguments {
  std::vector<std::string> positional;
  RunOptions options;
  bool dry_run = false;
  int world_size = 1;
};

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
    } else if (*word == "--dry-run") {
      arguments.dry_run = true;
    } else if (flag == "--resume") {
      arguments.options.resume = value();
      if (arguments.options.resume.empty()) throw InputError("--resume needs a checkpoint");
    } else if (flag == "--world-size") {
      const auto size = parse_integer(value());
      if (!size || *size < 1 || *size > 1 << 20) throw InputError("--world-size must be a positive number");
      arguments.world_size = static_cast<int>(*size);
    } else {
      throw InputError("unknown flag '{}'; see lockstep-worker --help", *word);
    }
  }
  if (arguments.positional.empty()) throw InputError("lockstep-worker needs a config file; see its --help");
  return arguments;
}

int work(const std::vector<std::string>& words, const RankEnvironment& place, std::unique_ptr<Group>& group) {
  if (words.size() == 1 && (words[0] == "--help" || words[0] == "-h" || words[0] == "--version")) {
    std::fputs(words[0] == "--version" ? fmt::format("lockstep-worker {}\n", version()).c_str() : usage,
               stdout);
    return exit_done;
  }
  const WorkerArguments arguments = parse(words);
  const auto [config, notices] =
      load_config(arguments.positional[0], std::span(arguments.positional).subspan(1));
  log::set_level(arguments.options.debug ? "debug" : config.log_level);
  for (const std::string& notice : notices) log::warning("{}", notice);
  if (config.device == "gpu")
    throw InputError("device: gpu was asked for, but this version has no GPU support");
  if (arguments.dry_run) {
    dry_run(config, arguments.options.resume, arguments.world_size);
    return exit_done;
  }
  prepare_process(place, arguments.options);
  group = join_group(place);
  return run_training(config, arguments.options, *group);
}

void report(const std::exception& error, const std::string& error_file) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  if (from_torch != nullptr) log::debug("{}", error.what());  // with its stack trace
  const std::string message = from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
  try {
    if (!error_file.empty()) return write_file_atomically(error_file, message + "\n");
  } catch (const std::exception& unwritable) {
    log::warning("{}", unwritable.what());
  }
  log::write(log::Level::error, message);
}

}  // namespace

void worker_main(const std::vector<std::string>& arguments) {
  RankEnvironment place;
  std::unique_ptr<Group> group;  // outlives the report, so that the cause is on record before peers fail
  int status = exit_failure;
  try {
    place = RankEnvironment::read();
    status = work(arguments, place, group);
    group.reset();
  } catch (const std::exception& error) {
    report(error, place.error_file);
    status = exit_status_of(error);
    // The group's destructor would wait for collectives that can no longer finish.
    std::fflush(nullptr);
    if (group && group->size() > 1) std::_Exit(status);
  }
  std::exit(status);
}

}  // namespace lockstep
