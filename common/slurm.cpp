#include "common/slurm.hpp"

#include <array>
#include <cstdio>
#include <ctime>
#include <memory>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep::slurm {
namespace {

constexpr std::size_t most_hosts = 1 << 17;

[[noreturn]] void refuse(const std::string& list) { throw InputError("cannot read Slurm's list '{}'", list); }

/// One name, with any number of bracketed ranges in it.
void expand_name(const std::string& name, std::vector<std::string>& hosts) {
  const std::size_t open = name.find('[');
  if (hosts.size() > most_hosts) refuse(name);
  if (open == std::string::npos) return hosts.push_back(name);
  const std::size_t close = name.find(']', open);
  if (close == std::string::npos) refuse(name);
  for (const std::string& range : split(name.substr(open + 1, close - open - 1), ',')) {
    const std::vector<std::string> ends = split(range, '-');
    const auto first = parse_integer(ends.front());
    const auto last = parse_integer(ends.back());
    if (!first || !last || *last < *first) refuse(name);
    for (std::int64_t number = *first; number <= *last; ++number) {
      expand_name(fmt::format("{}{:0{}}{}", name.substr(0, open), number, ends.front().size(),
                              name.substr(close + 1)),
                  hosts);
    }
  }
}

}  // namespace

std::vector<std::string> expand_hosts(const std::string& list) {
  std::vector<std::string> hosts;
  std::string name;
  bool in_brackets = false;
  for (const char letter : list + ",") {
    in_brackets = letter == '[' || (in_brackets && letter != ']');
    if (letter != ',' || in_brackets) {
      name += letter;
    } else if (!name.empty()) {
      expand_name(std::exchange(name, ""), hosts);
    }
  }
  if (hosts.empty() || !name.empty()) refuse(list);
  return hosts;
}

std::vector<int> expand_counts(const std::string& list) {
  std::vector<int> counts;
  for (const std::string& item : split(list, ',')) {
    const std::size_t open = item.find("(x");
    const auto count = parse_integer(item.substr(0, open));
    const auto times =
        open == std::string::npos ? 1 : parse_integer(item.substr(open + 2, item.size() - open - 3));
    if (!count || !times || *times < 1 || static_cast<std::size_t>(*times) > most_hosts) refuse(list);
    counts.insert(counts.end(), *times, static_cast<int>(*count));
  }
  return counts;
}

std::optional<double> parse_duration(const std::string& text) {
  const std::vector<std::string> halves = split(trim(text), '-');
  const auto days = halves.size() > 1 ? parse_number(halves.front()) : 0;
  double seconds = 0;
  for (const std::string& part : split(halves.back(), ':')) {
    const auto amount = parse_number(part);
    if (!amount || !days) return std::nullopt;
    seconds = seconds * 60 + *amount;
  }
  return *days * 86400 + seconds;
}

std::optional<double> seconds_left() {
  if (const auto end = parse_integer(environment_variable("SLURM_JOB_END_TIME").value_or(""))) {
    return static_cast<double>(*end - std::time(nullptr));
  }
  // Slurm has that variable only since 23.02.
  const auto job = parse_integer(environment_variable("SLURM_JOB_ID").value_or(""));
  if (!job) return std::nullopt;
  const std::string command = fmt::format("squeue --noheader --jobs {} --format %L", *job);
  // NOLINTNEXTLINE(bugprone-command-processor): the command holds nothing but a number of the user's
  const std::unique_ptr<FILE, int (*)(FILE*)> answer(::popen(command.c_str(), "re"), ::pclose);
  std::array<char, 64> line{};
  if (!answer || std::fgets(line.data(), line.size(), answer.get()) == nullptr) return std::nullopt;
  return parse_duration(line.data());
}

}  // namespace lockstep::slurm
