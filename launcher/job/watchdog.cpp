#include "launcher/job/watchdog.hpp"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "common/text.hpp"
#include "launcher/job/run_result.hpp"

namespace lockstep::launcher {
namespace {

constexpr double window_seconds = 2;
constexpr std::int64_t window_steps = 10;
constexpr int steady_windows = 5;
constexpr double slow_ratio = 1.25;

std::int64_t progress_of(const WorkerStatus& worker_status) {
  return worker_status.activity ? worker_status.activity->ticks : worker_status.output_bytes;
}

bool is_waiting(const WorkerStatus& worker_status) {
  return worker_status.activity && worker_status.activity->waiting;
}

std::int64_t collectives_of(const WorkerStatus& worker_status) {
  return worker_status.activity ? worker_status.activity->collectives : 0;
}

std::string whereabouts(const WorkerStatus& worker_status) {
  if (!worker_status.activity) return "";
  const Activity& it = *worker_status.activity;
  return it.step > 0 ? fmt::format(" in {} of step {}", it.phase, it.step) : " in " + it.phase;
}

/// A rank's computing time in one window.
struct Pace {
  double per_step;
  double per_token;
};

/// The lower median, so that of two ranks the faster sets the standard.
double median(std::vector<Pace> paces, double Pace::* measure) {
  std::ranges::sort(paces, {}, measure);
  return paces[(paces.size() - 1) / 2].*measure;
}

}  // namespace

void Watchdog::hear(int node, std::span<const WorkerStatus> statuses) {
  std::map<int, RankProgress> running;
  for (const WorkerStatus& worker_status : statuses) {
    const auto known = ranks_.find(worker_status.name.rank);
    RankProgress& rank = running[worker_status.name.rank] =
        known != ranks_.end() ? known->second : RankProgress{};
    if (known == ranks_.end() || worker_status.held_up ||
        progress_of(worker_status) != progress_of(rank.worker_status))
      rank.moved_at = moved_at_ = now_;
    rank.node = node;
    rank.worker_status = worker_status;
    rank.heard_at = now_;
  }
  const auto before = std::erase_if(ranks_, [&](const auto& it) { return it.second.node == node; });
  if (running.size() < before) moved_at_ = now_;
  ranks_.merge(running);
}

bool Watchdog::is_unresponsive(const RankProgress& rank) const {
  const double silence = rank.worker_status.silent_seconds + now_ - rank.heard_at;
  return rank.worker_status.frozen || silence > std::clamp(timeout_ / 2, 1.0, 10.0);
}

std::optional<Hang> Watchdog::find_hang() const {
  if (timeout_ <= 0 || ranks_.empty() || now_ - moved_at_ < timeout_) return std::nullopt;
  const auto ranks = ranks_ | std::views::values;
  const RankProgress& suspect = *std::ranges::min_element(ranks, {}, [&](const RankProgress& it) {
    return std::tuple(!is_unresponsive(it), is_waiting(it.worker_status), collectives_of(it.worker_status),
                      it.moved_at);
  });
  const WorkerStatus& worker_status = suspect.worker_status;
  const auto is_level = [&](const RankProgress& it) {
    return collectives_of(it.worker_status) == collectives_of(worker_status);
  };
  if (!is_unresponsive(suspect) && is_waiting(worker_status) && std::ranges::all_of(ranks, is_level)) {
    return Hang{{},
                fmt::format("all ranks have waited for each other for {} s{}; check the network between "
                            "them with lockstep doctor",
                            timeout_, whereabouts(worker_status))};
  }

  Hang hang;
  std::vector<int> waiting;
  for (const auto& [rank, it] : ranks_) {
    if (&it == &suspect || is_unresponsive(it)) {
      hang.culprits.push_back(rank);
    } else if (is_waiting(it.worker_status)) {
      waiting.push_back(rank);
    }
  }
  hang.message = fmt::format("{} {} for {} s{}", describe(worker_status.name),
                             worker_status.activity ? "made no progress" : "wrote nothing", timeout_,
                             whereabouts(worker_status));
  if (is_unresponsive(suspect)) {
    hang.message += worker_status.frozen ? ", and its process is stopped" : ", and does not answer";
  } else if (!worker_status.activity && waiting.empty() && ranks_.size() > 1) {
    hang.message += ", nor did any other rank; it was the first to fall silent";
  }
  if (!waiting.empty()) {
    hang.message += fmt::format(
        fmt::runtime(waiting.size() > 1 ? "; ranks {} were waiting for it" : "; rank {} was waiting for it"),
        format_ranges(waiting));
  }
  hang.message += log_line(worker_status.name);
  return hang;
}

std::optional<std::string> Watchdog::find_straggler() {
  const auto has_window = [](const RankProgress& it) {
    return it.worker_status.activity &&
           it.worker_status.activity->timed_steps - it.at_window_start.timed_steps >= window_steps;
  };
  const auto ranks = ranks_ | std::views::values;
  if (ranks_.size() < 2 || now_ - window_began_ < window_seconds || !std::ranges::all_of(ranks, has_window)) {
    return std::nullopt;
  }
  window_began_ = now_;
  std::vector<RankProgress*> working;
  std::vector<Pace> paces;
  for (RankProgress& rank : ranks) {
    const Activity& end = *rank.worker_status.activity;
    const Activity start = std::exchange(rank.at_window_start, end);
    if (end.tokens == start.tokens) continue;
    const double busy = end.busy_seconds - start.busy_seconds;
    working.push_back(&rank);
    paces.push_back({busy / static_cast<double>(end.timed_steps - start.timed_steps),
                     busy / static_cast<double>(end.tokens - start.tokens)});
  }
  if (paces.empty()) return std::nullopt;

  // Both measures, since a rank that is dealt more is slower per step, and one that is dealt less per token.
  const Pace usual{median(paces, &Pace::per_step), median(paces, &Pace::per_token)};
  std::optional<std::string> warning;
  for (std::size_t at = 0; at < working.size(); ++at) {
    RankProgress& rank = *working[at];
    const double ratio = std::min(paces[at].per_step / usual.per_step, paces[at].per_token / usual.per_token);
    rank.slow_windows = ratio > slow_ratio ? rank.slow_windows + 1 : 0;
    if (warning || rank.slow_windows < steady_windows || std::exchange(rank.reported, true)) continue;
    warning =
        fmt::format("{} is steadily slower than the others, by {:.1f}x, and they wait for it in each step",
                    describe(rank.worker_status.name), ratio);
  }
  return warning;
}

}  // namespace lockstep::launcher
