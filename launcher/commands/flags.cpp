#include "launcher/commands/flags.hpp"

#include <algorithm>
#include <sstream>

#include <boost/program_options.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "launcher/commands/flag_table.hpp"

namespace lockstep::launcher {
namespace {

namespace po = boost::program_options;

constexpr double longest_time = 1e9;

struct About {
  const char* name;
  const char* synopsis;
};

About about(Command command) {
  switch (command) {
    case Command::train:
      return {"train",
              "CONFIG [key=value ...] [flags]\n\n"
              "Trains the model that the YAML file CONFIG describes. Each key=value overrides a key in it;\n"
              "`lockstep help config` lists them. The same command continues a run that was interrupted,\n"
              "unless it has --resume or save_overwrite=true, which act again."};
    case Command::prepare:
      return {
          "prepare",
          "CONFIG [key=value ...]\n\n"
          "Downloads the model and the data, and tokenises it, so that nodes without a network can train."};
    case Command::eval:
      return {"eval",
              "CONFIG [key=value ...] [flags]\n\n"
              "Scores the run's final/, or load_path, on eval_loader, and prints the metrics as JSON."};
    case Command::predict:
      return {
          "predict",
          "MODEL INPUT --output FILE [key=value ...]\n\n"
          "Writes each row of INPUT with the prediction of MODEL: a run, a saved model or a hub id. That\n"
          "is a class, an embedding, or a language model's text. The keys, such as text_columns,\n"
          "max_new_tokens, temperature and top_p, are at the end of `lockstep help config`."};
    case Command::run:
      return {"run",
              "[flags] PROGRAM [args ...]\n\n"
              "Runs any program as torchrun would. A .py file runs with $PYTHON_EXEC, or else python3."};
    case Command::sweep:
      return {
          "sweep",
          "SWEEP ... [key=value ...] [flags]\n\n"
          "Runs a job for each setting of a Weights & Biases sweep file, or of each file in a folder, and\n"
          "ranks them: by their speed on synthetic rows, or with --config by the file's metric. Each\n"
          "key=value holds for all trials. The same command continues a sweep that was interrupted."};
    case Command::init:
      return {
          "init",
          "DATA [key=value ...] [--output FILE]\n\n"
          "Writes a config that suits DATA and this host. The columns decide the task: labelled texts,\n"
          "tagged words, pairs, instructions, chats, preferences or plain text. Each key=value goes into\n"
          "the config, such as task=contrastive or train_loader.label_column=team."};
    case Command::inspect:
      return {
          "inspect",
          "RUN --step N [key=value ...] [flags]\n\n"
          "Lists the rows of that step by file and row, with their text and their loss, the largest first.\n"
          "The losses are those of the nearest checkpoint. It changes nothing in the run's folder."};
    case Command::status:
      return {
          "status",
          "RUN [--json]\n\n"
          "Says whether the run in that folder is running, stopped, failed or finished, with its step, loss\n"
          "and time left, and each rank's host and phase."};
    case Command::doctor:
      break;
  }
  return {
      "doctor",
      "[flags]\n\n"
      "Starts workers as `train` would. Each trains a tiny encoder and decoder in every precision that its\n"
      "device has, and compares them with the CPU's reference. Then all check and time an all-reduce.\n"
      "It prints a block for a bug report, and exits with 1 if a check fails."};
}

bool honours(Command command, const Flag& flag) { return std::ranges::count(flag.commands, command) > 0; }

std::vector<Flag> all_flags() {
  std::vector<Flag> flags = torchrun_flags();
  flags.insert(flags.end(), own_flags().begin(), own_flags().end());
  return flags;
}

po::options_description describe(const std::vector<Flag>& flags) {
  po::options_description options("Flags (each also with underscores; torchrun's also as PET_ variables)",
                                  110);
  for (const Flag& flag : flags) {
    const std::string names = flag.letter == 0 ? flag.name : flag.name + "," + flag.letter;
    if (flag.value_name.empty()) {
      options.add_options()(names.c_str(), flag.help.c_str());
    } else {
      options.add_options()(names.c_str(), po::value<std::string>()->value_name(flag.value_name),
                            flag.help.c_str());
    }
  }
  return options;
}

/// The flag that a word such as `--nproc_per_node=2` or `-t` stands for. Only `run` takes abbreviations, and
/// only of torchrun's flags: one that is added later must not change what an old command means.
Flag identify(const std::string& word, Command command) {
  std::string name = split(word, '=').front();
  std::ranges::replace(name, '_', '-');
  std::vector<std::string> known;
  for (const Flag& flag : all_flags()) {
    if (name == "--" + flag.name || (flag.letter != 0 && word[1] == flag.letter)) return flag;
    if (honours(command, flag)) known.push_back("--" + flag.name);
  }
  std::vector<Flag> meant = command == Command::run ? torchrun_flags() : std::vector<Flag>{};
  std::erase_if(meant, [&](const Flag& flag) { return !("--" + flag.name).starts_with(name); });
  if (meant.size() == 1) return meant.front();
  throw InputError("{} flag '{}'{}; see lockstep {} --help", meant.empty() ? "unknown" : "ambiguous", name,
                   did_you_mean(name, known), about(command).name);
}

std::string variable_of(const Flag& flag) {
  std::string name = "PET_";
  for (const char letter : flag.name) name += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return name;
}

void check_honoured(Command command, const Flag& flag, const std::string& value, const std::string& origin) {
  if (honours(command, flag) || (!flag.value_name.empty() && value == flag.neutral)) return;
  if (flag.commands.empty()) throw InputError("{} is not supported: {}", origin, flag.help);
  throw InputError("{} is for lockstep {}, not {}", origin, about(flag.commands.front()).name,
                   about(command).name);
}

std::map<std::string, std::string> values_from_variables(Command command) {
  std::map<std::string, std::string> values;
  for (const Flag& flag : torchrun_flags()) {
    const std::string variable = variable_of(flag);
    const auto value = environment_variable(variable.c_str());
    if (!value || (flag.value_name.empty() && to_integer(*value, variable, 0, 1) == 0)) continue;
    if (flag.commands.empty()) check_honoured(command, flag, *value, variable);
    if (honours(command, flag)) values[flag.name] = *value;
  }
  return values;
}

}  // namespace

Flags::Flags(Command command, std::span<const std::string> words)
    : command_(command), values_(values_from_variables(command)) {
  // Flags are told from the other words here, since those of run's program must not be read as ours.
  std::vector<std::string> spelled;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool is_flag = word->size() > 1 && word->starts_with('-');
    if (*word == "--" || (!is_flag && command == Command::run)) {
      positional_.insert(positional_.end(), word + (is_flag ? 1 : 0), words.end());
      break;
    }
    if (!is_flag) {
      positional_.push_back(*word);
      continue;
    }
    const Flag flag = identify(*word, command);
    const std::size_t equals = word->find('=');
    spelled.push_back("--" + flag.name);
    std::optional<std::string> value;
    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
    } else if (!word->starts_with("--") && word->size() > 2) {
      value = word->substr(2);
    } else if (!flag.value_name.empty() && word + 1 != words.end() && !word[1].starts_with("--")) {
      value = *++word;
    }
    check_honoured(command, flag, value.value_or(""), spelled.back());
    if (value && value->empty()) {
      spelled.push_back(*value);
    } else if (value) {
      spelled.back() += "=" + *value;
    }
  }
  try {
    const po::options_description options = describe(all_flags());
    for (const po::option& option : po::command_line_parser(spelled).options(options).run().options) {
      values_[option.string_key] = option.value.empty() ? "" : option.value.front();
    }
  } catch (const po::error& error) {
    throw InputError("{}; see lockstep {} --help", error.what(), about(command).name);
  }
}

std::optional<std::string> Flags::text(const std::string& name) const {
  return has(name) ? std::optional(values_.at(name)) : std::nullopt;
}

std::optional<int> Flags::integer(const std::string& name, int low, int high) const {
  return has(name) ? std::optional(to_integer(values_.at(name), "--" + name, low, high)) : std::nullopt;
}

std::optional<double> Flags::seconds(const std::string& name) const {
  return has(name) ? std::optional(to_seconds(values_.at(name), "--" + name)) : std::nullopt;
}

int to_integer(const std::string& text, std::string_view what, int low, int high) {
  const auto value = parse_integer(trim(text));
  if (value && *value >= low && *value <= high) return static_cast<int>(*value);
  throw InputError("{} must be a whole number from {} to {}, not '{}'", what, low, high, text);
}

double to_seconds(const std::string& text, std::string_view what) {
  const auto value = parse_number(trim(text));
  if (value && *value >= 0 && *value <= longest_time) return *value;
  throw InputError("{} must be a number of seconds, not '{}'", what, text);
}

std::string name_of(Command command) { return about(command).name; }

std::string usage(Command command) {
  std::vector<Flag> flags = all_flags();
  std::erase_if(flags, [&](const Flag& flag) { return !honours(command, flag); });
  std::ostringstream text;
  text << "Usage: lockstep " << about(command).name << ' ' << about(command).synopsis << "\n\n"
       << describe(flags);
  return text.str();
}

}  // namespace lockstep::launcher
