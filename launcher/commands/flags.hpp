#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lockstep::launcher {

enum class Command { train, prepare, eval, predict, run, sweep, doctor, init, inspect, status };

/// A command's flags, from its words and from torchrun's PET_ variables. Names are spelled as
/// `nproc-per-node`.
class Flags {
 public:
  /// `words` follow the command's name. Refuses a flag that is unknown, or that cannot be honoured.
  Flags(Command command, std::span<const std::string> words);

  Command command() const { return command_; }
  /// The other words. For `run`, the program and all that follows it.
  const std::vector<std::string>& positional() const { return positional_; }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::optional<std::string> text(const std::string& name) const;
  std::optional<int> integer(const std::string& name, int low, int high) const;
  std::optional<double> seconds(const std::string& name) const;

 private:
  Command command_;
  std::map<std::string, std::string> values_;
  std::vector<std::string> positional_;
};

/// `text` as a number, or an InputError that calls it `what`.
int to_integer(const std::string& text, std::string_view what, int low, int high);
double to_seconds(const std::string& text, std::string_view what);

std::string name_of(Command command);
std::string usage(Command command);

}  // namespace lockstep::launcher
