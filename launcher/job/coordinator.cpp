#include "launcher/job/coordinator.hpp"

#include <algorithm>

#include "common/text.hpp"

namespace lockstep::launcher {
namespace {

bool is_spare(const Member& member) { return member.node_rank < 0; }

bool has_taken_step(const WorkerStatus& rank) { return rank.activity && rank.activity->timed_steps > 0; }

bool is_own_error(const ProcessFailure& failure) { return !failure.lost_peer && !failure.message.empty(); }

}  // namespace

Coordinator::Coordinator(JobRules rules, Hooks hooks)
    : rules_(std::move(rules)), hooks_(std::move(hooks)), launch_(unique_token()) {}

std::optional<std::string> Coordinator::objection_to(const Hello& hello) const {
  return is_finished() ? "the job has ended" : find_objection(hello, members_, rules_);
}

void Coordinator::turn_away(int id, const std::string& objection) {
  hooks_.send(id, Finish{exit_bad_input, "node 0 turned this node away: " + objection});
  tell(0, log::Level::warning, "turned a node away: " + objection);
}

bool Coordinator::admit(int id, const Hello& hello) {
  if (const auto objection = objection_to(hello)) {
    turn_away(id, *objection);
    return false;
  }
  members_.push_back({.id = id, .hello = hello, .is_on_trial = rules_.training && has_started()});
  if (std::ssize(members_) > rules_.max_nodes) {
    tell(id, log::Level::warning, "the job has all its nodes; waiting as a spare");
  }
  decide();
  return true;
}

void Coordinator::receive(int id, const Report& report) {
  const auto member = std::ranges::find(members_, id, &Member::id);
  if (member == members_.end() || is_finished()) return;
  if (const auto* leaving = std::get_if<Leaving>(&report)) {
    take_leaving(*member, leaving->signal);
  } else if (!member->running) {
    return;
  } else if (const auto* statuses = std::get_if<WorkerStatuses>(&report)) {
    if (std::ranges::any_of(statuses->ranks, has_taken_step)) member->is_on_trial = false;
    return watchdog_.hear(id, statuses->ranks);
  } else if (const auto* trouble = std::get_if<Trouble>(&report)) {
    stop({.abandon = trouble->failed});
  } else if (const auto* ended = std::get_if<Ended>(&report)) {
    take_ended(*member, *ended);
    const auto fault = std::ranges::find_if(ended->failures, is_own_error);
    if (member->is_on_trial && fault != ended->failures.end()) {
      turn_away(id, fmt::format("on {}, {}", member->hello.host, fault->message));
      members_.erase(member);
      ending_.has_turned_away = true;
    }
  }
  decide();
}

void Coordinator::take_ended(Member& member, const Ended& ended) {
  member.running = false;
  watchdog_.hear(member.id, {});
  ending_.saved_step = std::max(ending_.saved_step, ended.saved_step);
  if (ending_.saved_step > 0) saved_step_ = ending_.saved_step;
  ending_.has_begun = true;
  for (const ProcessFailure& failure : ended.failures) {
    ending_.failures.push_back(failure);
    stop({.abandon = failure.status != exit_stopped});
  }
}

void Coordinator::take_leaving(Member& member, int signal) {
  member.leaving = signal;
  const bool in_attempt = stage_ != Stage::gathering && !is_spare(member);
  if (member.id == 0 || (in_attempt && !rules_.is_elastic())) {
    ending_.stop_signal = signal;
    if (stage_ == Stage::gathering) return finish({rules_.status_after(signal)});
    stop({});
  } else if (member.running) {
    tell_all(log::Level::info, member.describe() + " is leaving");
    ending_.regrouping = ending_.regrouping || stage_ == Stage::running;
    stop({});
  } else {
    member.node_rank = -1;
    release_leavers();
  }
}

void Coordinator::lose(int id, const std::string& reason) {
  const auto member = std::ranges::find(members_, id, &Member::id);
  if (member == members_.end() || is_finished()) return;
  const bool was_running = member->running;
  if (was_running) last_loss_ = fmt::format("lost {}: {}", member->describe(), reason);
  members_.erase(member);
  if (was_running) {
    if (!ending_.lost_node) ending_.lost_node = last_loss_;
    stop({.abandon = true});
  }
  decide();
}

void Coordinator::advance(double seconds) {
  now_ += seconds;
  watchdog_.advance(seconds);
  decide();
}

void Coordinator::decide() {
  const bool in_attempt = stage_ == Stage::running || stage_ == Stage::ending;
  if (in_attempt && std::ranges::none_of(members_, &Member::running)) conclude();
  if (stage_ == Stage::gathering) gather();
  if (stage_ == Stage::running) watch();
}

void Coordinator::gather() {
  if (std::ssize(members_) < rules_.min_nodes) {
    last_call_ends_.reset();
    if (now_ - gathering_since_ < rules_.join_timeout) return;
    return finish({exit_failure,
                   fmt::format("within {} s, {}{}", rules_.join_timeout, describe_shortfall(members_, rules_),
                               last_loss_.empty() ? "" : "; before that, " + last_loss_)});
  }
  if (!last_call_ends_) last_call_ends_ = now_ + (attempts_ == 0 ? rules_.last_call : 0);
  if (std::ssize(members_) >= rules_.max_nodes || now_ >= *last_call_ends_) start();
}

void Coordinator::watch() {
  if (const auto hang = watchdog_.find_hang()) {
    ending_.hang = hang->message;
    return stop({.abandon = true, .kill_ranks = hang->culprits});
  }
  if (const auto warning = watchdog_.find_straggler()) tell_all(log::Level::warning, *warning);

  // A job with room takes spares in, unless some of its nodes have finished.
  const auto running = std::ranges::count_if(members_, &Member::running);
  const auto spares = std::ranges::count_if(members_, is_spare);
  if (spares == 0 || running >= rules_.max_nodes || ending_.has_begun || !rules_.is_elastic()) {
    return last_call_ends_.reset();
  }
  if (!last_call_ends_) last_call_ends_ = now_ + rules_.last_call;
  if (running + spares < rules_.max_nodes && now_ < *last_call_ends_) return;
  tell_all(log::Level::info, fmt::format("Stopping the workers to take in {}", counted(spares, "more node")));
  ending_.regrouping = true;
  stop({});
}

void Coordinator::start() {
  Attempt attempt;
  try {
    attempt = hooks_.open_attempt();
  } catch (const std::exception& error) {
    return finish({exit_status_of(error), error.what()});
  }
  assign_node_ranks(members_, rules_);
  attempt.restarts = restarts_;
  attempt.max_restarts = rules_.max_restarts;
  attempt.launch = launch_;
  attempt.saved_step = saved_step_;
  attempt.nodes = std::min(static_cast<int>(members_.size()), rules_.max_nodes);
  attempt.world_size = 0;
  for (const Member& member : members_) attempt.world_size += is_spare(member) ? 0 : member.hello.workers;

  stage_ = Stage::running;
  ++attempts_;
  ending_ = {};
  last_call_ends_.reset();
  last_loss_.clear();
  watchdog_ = Watchdog(rules_.hang_timeout);
  for (Member& member : members_) {
    if (is_spare(member)) continue;
    member.running = true;
    attempt.node_rank = member.node_rank;
    hooks_.send(member.id, Start{attempt});
    attempt.first_rank += member.hello.workers;
  }
}

void Coordinator::stop(const Stop& order) {
  if (stage_ == Stage::ending && (ending_.abandoned || !order.abandon)) return;
  stage_ = Stage::ending;
  ending_.abandoned = order.abandon;
  for (const Member& member : members_) {
    if (member.running) hooks_.send(member.id, order);
  }
}

void Coordinator::conclude() {
  // An error that is the whole job's will come again.
  if (ending_.has_turned_away && ending_.stop_signal == 0) return go_on({}, false);
  RunResult result = judge(ending_.failures, rules_, ending_.stop_signal != 0 || ending_.regrouping);
  if (result.finish.status == exit_bad_input) return finish(result.finish);
  const bool done = ending_.failures.empty() && !ending_.lost_node && !ending_.hang;
  // To the other nodes, a lost one looks like a crash or a hang.
  if (ending_.lost_node || ending_.hang)
    result = {{exit_failure, ending_.lost_node ? *ending_.lost_node : *ending_.hang}, true};
  if (ending_.stop_signal != 0) return finish(result.finish);
  if (ending_.lost_node && rules_.is_elastic()) return go_on(result, false);
  // Another program may answer the signal to regroup with any status, 0 included.
  if (ending_.regrouping && !(rules_.training && (done || result.may_restart))) return go_on({}, false);
  if (!result.may_restart || restarts_ >= rules_.max_restarts) return finish(result.finish);
  go_on(result, true);
}

void Coordinator::go_on(const RunResult& result, bool spends_restart) {
  for (Member& member : members_) member.node_rank = -1;
  release_leavers();
  std::string plan = saved_step_ > 0 ? fmt::format("Restarting from step {}", saved_step_) : "Restarting";
  if (spends_restart) plan += fmt::format(" ({} of {})", ++restarts_, rules_.max_restarts);
  if (const auto missing = rules_.min_nodes - std::ssize(members_); missing > 0) {
    plan +=
        fmt::format(", if {} within {} s", counted(missing, "more node") + (missing > 1 ? " come" : " comes"),
                    rules_.join_timeout);
  }
  if (const std::string& error = result.finish.error; error.empty()) {
    tell_all(log::Level::info, plan);
  } else {
    tell_all(spends_restart ? log::Level::error : log::Level::warning, error + std::string(next_line) + plan);
  }
  stage_ = Stage::gathering;
  gathering_since_ = now_;
  last_call_ends_.reset();
}

void Coordinator::release_leavers() {
  std::erase_if(members_, [&](const Member& member) {
    if (member.leaving == 0 || !is_spare(member)) return false;
    hooks_.send(member.id, Finish{rules_.status_after(member.leaving)});
    return true;
  });
}

void Coordinator::finish(const Finish& order) {
  stage_ = Stage::finished;
  for (const Member& member : members_) hooks_.send(member.id, order);
}

void Coordinator::tell(int id, log::Level level, const std::string& text) {
  hooks_.send(id, Notice{static_cast<int>(level), text});
}

void Coordinator::tell_all(log::Level level, const std::string& text) {
  for (const Member& member : members_) tell(member.id, level, text);
}

}  // namespace lockstep::launcher
