#include "launcher/node/node.hpp"

#include <algorithm>
#include <csignal>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep::launcher {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds tick_period{50};
/// A longer gap between ticks means that the launcher was suspended, which must not use up any timeout.
constexpr double longest_tick = 1;
constexpr double status_period = 0.25;
/// How long node 0 waits for the others to hang up, so that its exit cannot overtake its last order.
constexpr double farewell = 2;
/// From SIGKILL until a worker that is still there counts as stuck for good.
constexpr double longest_death = 30;

class Node {
 public:
  Node(const NodeOptions& options, Workload& workload)
      : options_(options),
        workload_(workload),
        secret_(options.rules.max_nodes > 1 ? Secret::of_user() : Secret::random()) {
    if (options.rules.training) console_.drop_excess();  // the logs have it all
    signals_.add(SIGCHLD);
    for (const int signal : {SIGUSR1, SIGUSR2}) signals_.add(signal);
    for (const int signal : options.stop_signals) {
      // nohup's choice stands.
      if (signal != SIGHUP || std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals_.add(signal);
    }
  }

  int run() {
    await_signal();
    await_tick();
    const auto obey_later = [this](const Order& order) {
      asio::post(loop_, [this, order] { std::visit([this](const auto& it) { obey(it); }, order); });
    };
    Uplink::Terms terms{options_.rules,
                        options_.rendezvous,
                        options_.workers,
                        workload_.store_port(),
                        [this] { return workload_.number_attempt(); },
                        obey_later,
                        secret_};
    if (workload_.checks_newcomers()) terms.briefing = [this] { return workload_.briefing(); };
    uplink_ = open_uplink(loop_, std::move(terms));
    loop_.run();
    return finish_->status;
  }

 private:
  void obey(const Ping& /*ping*/) {}

  void obey(const Notice& notice) { log::write(static_cast<log::Level>(notice.level), notice.text); }

  void obey(const Start& start) {
    Attempt attempt = start.attempt;
    // A program that logs its environment then gives away only this attempt's.
    attempt.secret = secret_.sign(fmt::format("attempt {} of {}", attempt.number, attempt.launch));
    if (options_.rules.max_nodes > 1) {
      log::info("Node {} of {}: {} from rank {}, of {} in all", attempt.node_rank, attempt.nodes,
                counted(options_.workers, "worker"), attempt.first_rank, attempt.world_size);
    }
    start_group(
        options_.rules.max_nodes > 1 ? fmt::format("node {} ({}): ", attempt.node_rank, host_name()) : "",
        [&](const Site& site) { return workload_.start(site, attempt); });
  }

  void obey(const Check& check) {
    log::info("Checking this node's data against the job's");
    start_group("", [&](const Site& site) { return workload_.check(site, check.briefing); });
  }

  /// `where` goes before the message of an error.
  void start_group(const std::string& where,
                   const std::function<std::unique_ptr<WorkerGroup>(const Site&)>& make) {
    kill_at_.reset();
    trouble_.reset();
    try {
      group_ = make({loop_, reaper_, console_, uplink_->store_socket()});
    } catch (const std::exception& error) {
      uplink_->send(Ended{
          {{.name = {-1, host_name()}, .status = exit_status_of(error), .message = where + error.what()}}});
    }
  }

  void obey(const Stop& stop) {
    if (!group_) return;
    for (const int rank : stop.kill_ranks) group_->kill(rank);
    if (stop.abandon) group_->abandon();
    stop_workers(SIGTERM);
  }

  void obey(const Finish& finish) {
    if (finish_) return;
    finish_ = finish;
    workload_.finish(finish);
    exit_at_ = now_ + farewell;
    if (!finish.error.empty()) log::write(log::Level::error, finish.error);
    exit_if_done();
  }

  /// Output that a slow reader has yet to take is worth waiting for, unless we were told to stop.
  void exit_if_done() {
    if (!finish_ || (uplink_->is_needed() && now_ < exit_at_)) return;
    if (console_.flush(tick_period / 2) || (leaving_ && now_ >= exit_at_)) loop_.stop();
  }

  void stop_workers(int signal) {
    if (!group_ || kill_at_) return;
    kill_at_ = now_ + options_.shutdown_timeout;
    group_->stop(options_.rules.training ? SIGTERM : signal);
  }

  void await_signal() {
    signals_.async_wait([this](error_code error, int signal) {
      if (error) return;
      await_signal();
      if (signal == SIGCHLD) return check_workers();
      if (std::ranges::count(options_.stop_signals, signal) > 0) return leave(signal);
      if (group_) group_->notify(signal);
    });
  }

  void leave(int signal) {
    if (std::exchange(leaving_, true)) {
      if (signal != SIGINT) return;
      if (!group_) return obey(Finish{options_.rules.status_after(signal)});
      kill_at_ = now_;
      return group_->kill_all();
    }
    if (signal == SIGINT && group_) {
      log::info("{}", options_.rules.training
                          ? "Stopping after this step. Press Ctrl-C again to stop without saving."
                          : "Stopping. Press Ctrl-C again to kill the workers.");
    }
    console_.drop_excess();
    stop_workers(signal);
    uplink_->send(Leaving{signal});
  }

  void check_workers() {
    const bool over = group_ && (group_->reap() || (kill_at_ && now_ > *kill_at_ + longest_death));
    reaper_.reap_orphans();
    if (over) {
      const Ended ended = std::exchange(group_, nullptr)->report();
      reaper_.kill_orphans();
      return uplink_->send(ended);
    }
    const std::optional<Trouble> trouble = group_ ? group_->trouble() : std::nullopt;
    if (!trouble || (trouble_ && trouble_->failed == trouble->failed)) return;
    trouble_ = trouble;
    uplink_->send(*trouble);
  }

  void await_tick() {
    timer_.expires_after(tick_period);
    timer_.async_wait([this, began = Clock::now()](error_code error) {
      if (error) return;
      await_tick();
      tick(std::min(longest_tick, std::chrono::duration<double>(Clock::now() - began).count()));
    });
  }

  void tick(double seconds) {
    now_ += seconds;
    check_workers();
    if (group_) {
      group_->show_unfinished_lines();
      if (kill_at_ && now_ >= *kill_at_) group_->kill_all();
      if (now_ >= status_at_) {
        status_at_ = now_ + status_period;
        WorkerStatuses statuses = group_->statuses();
        for (WorkerStatus& worker_status : statuses.ranks) worker_status.held_up = console_.is_backed_up();
        uplink_->send(statuses);
      }
    }
    if (now_ >= observe_at_) {
      observe_at_ = now_ + status_period;
      workload_.observe(uplink_->statuses());
    }
    uplink_->advance(seconds);
    exit_if_done();
  }

  const NodeOptions& options_;
  Workload& workload_;
  Secret secret_;
  Reaper reaper_;
  Console console_;
  asio::io_context loop_;
  asio::signal_set signals_{loop_};
  asio::steady_timer timer_{loop_};
  std::unique_ptr<Uplink> uplink_;
  std::unique_ptr<WorkerGroup> group_;
  double now_ = 0;
  double status_at_ = 0;
  double observe_at_ = 0;
  double exit_at_ = 0;
  std::optional<double> kill_at_;
  std::optional<Trouble> trouble_;  ///< as last reported
  std::optional<Finish> finish_;
  bool leaving_ = false;
};

}  // namespace

int run_node(const NodeOptions& options, Workload& workload) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // an inherited SIG_IGN would discard exit statuses
  raise_file_limit();
  return Node(options, workload).run();
}

}  // namespace lockstep::launcher
