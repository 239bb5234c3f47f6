#include "launcher/commands/status_command.hpp"

#include <cstdio>
#include <ranges>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/run_status.hpp"
#include "common/text.hpp"

namespace lockstep::launcher {
namespace {

using nlohmann::ordered_json;

/// The last training row of metrics.jsonl, or an empty object.
ordered_json last_training_row(const RunFolder& folder) {
  constexpr std::int64_t tail_bytes = 4 << 20;
  if (!fs::exists(folder.metrics())) return ordered_json::object();
  const File file = File::open(folder.metrics());
  const std::int64_t size = file.size();
  std::string tail(std::min(size, tail_bytes), '\0');
  file.read_at(size - std::ssize(tail), tail);
  const std::vector<std::string> lines = split(tail, '\n');
  for (const std::string& line : lines | std::views::reverse) {
    ordered_json row = ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (row.contains("train/loss") && row.contains("step") && row["step"].is_number_integer()) return row;
  }
  return ordered_json::object();
}

std::string describe_rank(const RankStatus& rank) {
  std::string text = fmt::format("rank {} ({})", rank.rank, rank.host);
  if (rank.phase.empty()) return text;
  text += ": " + rank.phase;
  if (rank.step > 0) text += fmt::format(" of step {}", rank.step);
  return text + (rank.frozen ? ", and its process is stopped" : rank.waiting ? ", waiting for others" : "");
}

}  // namespace

int show_status(const Flags& flags) {
  if (flags.positional().size() != 1)
    throw InputError("lockstep status needs one run's folder; see its --help");
  const RunFolder folder(flags.positional().front());
  if (std::error_code absent;
      !fs::exists(folder.metrics(), absent) && !fs::exists(folder.root() / "logs", absent))
    throw InputError("{} is no run's folder, as it has neither metrics.jsonl nor logs/",
                     folder.root().string());
  const RunStatus status = read_status(folder);
  const ordered_json row = last_training_row(folder);
  const std::int64_t step = row.value("step", std::int64_t{0});
  const ordered_json loss = row.value("train/loss", ordered_json());
  const std::vector<std::int64_t> saved = folder.checkpoint_steps();

  if (flags.has("json")) {
    const auto if_known = [](bool is_known, const auto& value) {
      return is_known ? ordered_json(value) : ordered_json();
    };
    ordered_json members{{"state", name_of(status.state)},
                         {"step", step},
                         {"total_steps", if_known(status.total_steps > 0, status.total_steps)},
                         {"loss", loss},
                         {"seconds_left", if_known(status.seconds_left >= 0, status.seconds_left)},
                         {"checkpoint_step", saved.empty() ? ordered_json() : ordered_json(saved.back())},
                         {"error", if_known(!status.error.empty(), status.error)},
                         {"ranks", ordered_json::array()}};
    for (const auto& [rank, host, phase, its_step, waiting, frozen] : status.ranks) {
      members["ranks"].push_back({{"rank", rank},
                                  {"host", host},
                                  {"phase", if_known(!phase.empty(), phase)},
                                  {"step", if_known(!phase.empty(), its_step)},
                                  {"waiting", waiting},
                                  {"frozen", frozen}});
    }
    std::puts(dump_json(members).c_str());
    return exit_done;
  }
  std::string text = fmt::format("{}: {}, step {}", folder.root().string(), name_of(status.state), step);
  if (status.total_steps > 0) text += fmt::format("/{}", status.total_steps);
  if (loss.is_number()) text += fmt::format(", loss {:.4f}", loss.get<double>());
  if (status.seconds_left >= 0) text += fmt::format(", {} left", format_duration(status.seconds_left));
  if (!status.error.empty()) text += "\n  " + status.error;
  if (status.state != JobState::finished)
    text += saved.empty() ? "\n  no checkpoint" : fmt::format("\n  newest checkpoint: step {}", saved.back());
  for (const RankStatus& rank : status.ranks) text += "\n  " + describe_rank(rank);
  std::puts(text.c_str());
  return exit_done;
}

}  // namespace lockstep::launcher
