#include "launcher/node/worker_group.hpp"

#include <csignal>
#include <utility>

#include "common/error_file.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep::launcher {
namespace {

constexpr std::size_t longest_message = 6000;

std::string line_of(std::string_view command) { return std::string(command) + "\n"; }

template <typename TimePoint>
double seconds_since(TimePoint then, TimePoint now) {
  return std::chrono::duration<double>(now - then).count();
}

/// A call stack's two ends are what matters.
std::string shorten(const std::string& message) {
  if (message.size() <= longest_message) return message;
  return message.substr(0, longest_message / 2) + "\n...\n" +
         message.substr(message.size() - longest_message / 2);
}

}  // namespace

WorkerGroup::WorkerGroup(EventLoop& loop, const std::string& address) {
  BoundSocket listening = listen_on(address, 0);
  const Secret secret = Secret::random();
  channel_ = fmt::format("{} {} {}", address, listening.port, secret.text());
  gate_.emplace(loop, std::move(listening.socket), secret, heartbeat_channel,
                std::bind_front(&WorkerGroup::greet, this));
}

WorkerGroup::Rank* WorkerGroup::find(int rank) {
  const std::int64_t index = std::int64_t{rank} - ranks.front().name.rank;
  return index >= 0 && index < std::ssize(ranks) ? &ranks[index] : nullptr;
}

void WorkerGroup::greet(std::unique_ptr<Link> link, std::string_view line) {
  const std::optional<Beat> first = decode_beat(line);
  Rank* rank = first ? find(first->rank) : nullptr;
  if (rank == nullptr || rank->ending) return;
  if (rank->name.pid == 0) {
    rank->name.pid = first->pid;
    rank->name.host = first->host;
  }
  rank->exit_report.reset();  // a script may run one worker after another
  rank->link = std::move(link);
  rank->link->take_over({[rank](std::string_view text) {
                           if (const auto beat = decode_beat(text)) hear(*rank, *beat);
                         },
                         [this, rank](const std::string& /*reason*/) {
                           rank->link.reset();
                           lost_link(*rank);
                         }});
  hear(*rank, *first);
}

void WorkerGroup::hear(Rank& rank, const Beat& beat) {
  if (rank.exit_report) return;
  rank.activity = beat.activity;
  rank.heard_at = Clock::now();
  rank.exit_report = beat.exit_report;
  if (rank.exit_report) rank.link->send(line_of(heartbeat_commands::heard));
}

void WorkerGroup::stop(int signal) {
  stopped_at_ = Clock::now();
  signal_all(signal);
}

void WorkerGroup::notify(int signal) {
  // One rank asks all to save. Two that heard it on either side of a step's end would save twice.
  bool has_asked = false;
  for (Rank& rank : ranks) {
    if (!rank.link) {
      signal_process(rank, signal);
    } else if (signal != SIGUSR1 || !std::exchange(has_asked, true)) {
      rank.link->send(line_of(std::to_string(signal)));
    }
  }
}

void WorkerGroup::abandon() {
  for (Rank& rank : ranks) {
    if (rank.link) rank.link->send(line_of(heartbeat_commands::abandon));
  }
}

void WorkerGroup::kill(int rank) {
  Rank* found = find(rank);
  if (found == nullptr || found->ending) return;
  found->killed = true;
  kill_process(*found);
}

void WorkerGroup::kill_all() {
  for (const Rank& rank : ranks) kill(rank.name.rank);
}

void WorkerGroup::show_unfinished_lines() {
  for (Rank& rank : ranks) {
    for (Transcript& transcript : rank.transcripts) transcript.show_unfinished_line();
  }
}

std::optional<Trouble> WorkerGroup::trouble() const {
  std::optional<Trouble> found;
  for (const Rank& rank : ranks) {
    if (!rank.ending || rank.ending->succeeded()) continue;
    if (rank.ending->status != exit_stopped) return Trouble{.failed = true};
    found = Trouble{};
  }
  return found;
}

WorkerStatuses WorkerGroup::statuses() const {
  WorkerStatuses statuses;
  for (const Rank& rank : ranks) {
    if (rank.ending) continue;
    WorkerStatus& worker_status =
        statuses.ranks.emplace_back(WorkerStatus{.name = rank.name, .frozen = is_frozen(rank)});
    for (const Transcript& transcript : rank.transcripts) worker_status.output_bytes += transcript.bytes();
    if (!rank.link || rank.exit_report) continue;
    worker_status.activity = rank.activity;
    worker_status.silent_seconds = seconds_since(rank.heard_at, Clock::now());
  }
  return statuses;
}

ProcessFailure WorkerGroup::failure_of(const Rank& rank, Clock::time_point now,
                                       fs::file_time_type file_now) const {
  ProcessFailure failure{.name = rank.name,
                         .status = rank.ending->status,
                         .signal = rank.ending->signal,
                         .killed = rank.killed,
                         .age = seconds_since(rank.ended_at, now)};
  // What it said before it went counts for more than a signal that then overtook it.
  const std::optional<ExitReport>& report = rank.exit_report;
  if (report && report->status != exit_done && (failure.signal != 0 || failure.status == report->status)) {
    failure.status = report->status;
    failure.signal = 0;
    failure.message = shorten(report->message);
    failure.lost_peer = report->lost_peer;
    failure.age = seconds_since(rank.heard_at, now);
  } else if (const auto message = read_error_file(rank.error_file)) {
    std::error_code gone;
    const auto written = fs::last_write_time(rank.error_file, gone);
    failure.message = shorten(*message);
    if (!gone) failure.age = std::max(failure.age, seconds_since(written, file_now));
  }
  failure.told_to_stop = stopped_at_ && failure.age < seconds_since(*stopped_at_, now);
  return failure;
}

Ended WorkerGroup::report() {
  // Ages decide which rank is blamed, and may differ by microseconds, so all are as of one moment.
  const Clock::time_point now = Clock::now();
  const fs::file_time_type file_now = fs::file_time_type::clock::now();
  Ended ended;
  for (Rank& rank : ranks) {
    for (Transcript& transcript : rank.transcripts) transcript.close();
    if (rank.activity) ended.saved_step = std::max(ended.saved_step, rank.activity->saved_step);
    if (rank.ending && !rank.ending->succeeded()) ended.failures.push_back(failure_of(rank, now, file_now));
    if (rank.ending || !rank.killed) continue;
    ended.failures.push_back(
        {.name = rank.name,
         .status = exit_failure,
         .message = "not even SIGKILL ends it, so it is stuck in a driver or a file system"});
  }
  complete(ended.failures);
  return ended;
}

}  // namespace lockstep::launcher
