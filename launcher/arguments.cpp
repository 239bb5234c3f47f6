#include "launcher/arguments.hpp"

#include <algorithm>
#include <sstream>

#include <boost/program_options.hpp>

#include "common/cores.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

namespace po = boost::program_options;

constexpr int most_workers = 4096;

po::options_description describe_flags(TrainArguments& into, std::string& workers) {
  po::options_description flags("Flags (each also with underscores, as in torchrun)", 100);
  auto add = flags.add_options();
  add("nproc-per-node", po::value(&workers)->value_name("N"),
      "how many workers share the cores: a number, or `cpu` for one per core (default: 1)");
  add("master-port", po::value(&into.master_port)->value_name("PORT"),
      "the loopback port where the workers meet (default: a free one)");
  add("shutdown-timeout", po::value(&into.shutdown_timeout)->value_name("SECONDS"),
      "how long workers get to save after a signal, before they are killed (default: 30)");
  add("worker", po::value(&into.worker)->value_name("PATH"), "run this program in place of lockstep-worker");
  add("resume", po::value(&into.resume)->value_name("CHECKPOINT"),
      "continue from this checkpoint, with a changed rate or schedule if need be; newer ones are set aside");
  add("debug", po::bool_switch(&into.debug),
      "become one worker, with anomaly detection and verbose logs, for use under gdb");
  add("dry-run", po::bool_switch(&into.dry_run),
      "print the resolved config, the batch split and a memory estimate; train and write nothing");
  add("help,h", po::bool_switch(&into.help), "print this text");
  return flags;
}

/// `--nproc_per_node=2` as `--nproc-per-node=2`.
std::string with_hyphens(std::string word) {
  if (word.starts_with("--")) std::replace(word.begin(), std::ranges::find(word, '='), '_', '-');
  return word;
}

int count_workers(const std::string& text) {
  if (text == "gpu") throw InputError("--nproc-per-node gpu: this version of Lockstep has no GPU support");
  if (text == "cpu" || text == "auto") return share_of_cores(Cores::detect(), 0, 1).threads;
  const auto count = parse_integer(text);
  if (!count || *count < 1 || *count > most_workers) {
    throw InputError("--nproc-per-node must be cpu or a number from 1 to {}, not '{}'", most_workers, text);
  }
  return static_cast<int>(*count);
}

}  // namespace

TrainArguments parse_train_arguments(std::span<const std::string> words) {
  TrainArguments arguments;
  std::string workers = "1";
  const po::options_description flags = describe_flags(arguments, workers);
  std::vector<std::string> spelled(words.size());
  std::ranges::transform(words, spelled.begin(), with_hyphens);
  try {
    // No abbreviations: a flag added later must not change what an old command means.
    const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    const po::parsed_options parsed = po::command_line_parser(spelled).options(flags).style(style).run();
    po::variables_map values;
    po::store(parsed, values);
    po::notify(values);
    if (values.contains("resume") && arguments.resume.empty())
      throw InputError("--resume needs a checkpoint");
    arguments.overrides = po::collect_unrecognized(parsed.options, po::include_positional);
  } catch (const po::unknown_option& error) {
    std::vector<std::string> known;
    for (const auto& flag : flags.options()) known.push_back("--" + flag->long_name());
    const std::string name = split(error.get_option_name(), '=').front();
    throw InputError("unknown flag '{}'{}; see lockstep train --help", name, did_you_mean(name, known));
  } catch (const po::error& error) {
    throw InputError("{}; see lockstep train --help", error.what());
  }
  if (arguments.help) return arguments;

  if (arguments.overrides.empty()) throw InputError("lockstep train needs a config file; see its --help");
  arguments.config = arguments.overrides.front();
  arguments.overrides.erase(arguments.overrides.begin());
  arguments.nproc_per_node = count_workers(workers);
  if (arguments.master_port < 0 || arguments.master_port > 65535) {
    throw InputError("--master-port must be from 0 to 65535, not {}", arguments.master_port);
  }
  if (!(arguments.shutdown_timeout >= 0 && arguments.shutdown_timeout <= 1e6)) {
    throw InputError("--shutdown-timeout must be from 0 to 1000000 seconds");
  }
  return arguments;
}

std::string train_usage() {
  TrainArguments unused;
  std::string workers;
  std::ostringstream text;
  text << "Usage: lockstep train CONFIG [key=value ...] [flags]\n\n"
          "Trains the model that the YAML file CONFIG describes. Each key=value overrides a key in it;\n"
          "`lockstep help config` lists them. The same command continues a run that was interrupted,\n"
          "unless it has --resume or save_overwrite=true, which act again.\n\n"
       << describe_flags(unused, workers);
  return text.str();
}

}  // namespace lockstep
