#include <cstdio>
#include <string>
#include <vector>

#include "common/config/config.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/version.hpp"
#include "launcher/train_command.hpp"

namespace lockstep {
namespace {

constexpr const char* usage = R"(Lockstep trains transformer models, data-parallel, with no Python.

Usage: lockstep train CONFIG [key=value ...] [flags]   train, or continue an interrupted run
       lockstep train --help                           the flags
       lockstep help config                            every config key
       lockstep --version

Exit status: 0 done; 2 bad usage, config or input; 75 stopped by a signal after saving; 1 other failure.
)";

int print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  return exit_done;
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    std::fputs(usage, stderr);
    return exit_bad_input;
  }
  const std::string& command = words[0];
  if (command == "train") {
    const TrainArguments arguments = parse_train_arguments(std::span(words).subspan(1));
    return arguments.help ? print(train_usage()) : run_train_command(arguments);
  }
  if (command == "--version") return print(fmt::format("lockstep {}\n", version()));
  if (command == "help" || command == "--help" || command == "-h") {
    if (words.back() == "config") return print(configuration_reference());
    return print(words.back() == "train" ? train_usage() : usage);
  }
  throw InputError("unknown command '{}'; see lockstep --help", command);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  using namespace lockstep;
  try {
    return dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    log::write(log::Level::error, error.what());
    return exit_status_of(error);
  }
}
