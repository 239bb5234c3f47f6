#pragma once

#include <functional>

#include "common/log.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/job/run_result.hpp"
#include "launcher/job/watchdog.hpp"

namespace lockstep::launcher {

/// Makes every decision about a job: when an attempt starts and on which nodes, when it stops, and what comes
/// next. It lives on node 0, and has no clock, socket or process of its own.
class Coordinator {
 public:
  struct Hooks {
    std::function<void(int member, const Order&)> send;
    /// An attempt with its number and the store's address and port.
    std::function<Attempt()> open_attempt;
  };

  Coordinator(JobRules rules, Hooks hooks);

  /// Why that node could not join now, if it could not.
  std::optional<std::string> objection_to(const Hello& hello) const;
  /// Tells the node, and node 0's console.
  void turn_away(int id, const std::string& objection);
  /// Node 0 comes first, with the id 0. A node that is refused is told why.
  bool admit(int id, const Hello& hello);
  /// The ages of failures must count from one moment in all reports.
  void receive(int id, const Report& report);
  /// The connection to a member is gone.
  void lose(int id, const std::string& reason);
  void advance(double seconds);

  /// Gives the nodes that much longer to come.
  void wait_longer(double seconds) { gathering_since_ += seconds; }

  bool has_started() const { return attempts_ > 0; }
  bool is_gathering() const { return stage_ == Stage::gathering; }
  bool is_finished() const { return stage_ == Stage::finished; }

 private:
  enum class Stage { gathering, running, ending, finished };

  /// What is known about how the current attempt ends.
  struct Ending {
    std::vector<ProcessFailure> failures;
    std::optional<std::string> lost_node;
    std::optional<std::string> hang;
    std::int64_t saved_step = 0;
    bool has_begun = false;  ///< some node's workers are gone
    bool abandoned = false;
    bool has_turned_away = false;  ///< a newcomer that failed before its first step
    bool regrouping = false;       ///< it was stopped to change the nodes
    int stop_signal = 0;           ///< it was stopped to end the job
  };

  void take_ended(Member& member, const Ended& ended);
  void take_leaving(Member& member, int signal);

  /// Moves on, if what is known by now allows it.
  void decide();
  void gather();
  void watch();
  void start();
  void stop(const Stop& order);
  void conclude();
  void go_on(const RunResult& result, bool spends_restart);
  void release_leavers();
  void finish(const Finish& order);
  void tell(int id, log::Level level, const std::string& text);
  void tell_all(log::Level level, const std::string& text);

  JobRules rules_;
  Hooks hooks_;
  std::string launch_;
  std::vector<Member> members_;
  Stage stage_ = Stage::gathering;
  double now_ = 0;
  double gathering_since_ = 0;
  std::optional<double> last_call_ends_;
  int attempts_ = 0;
  int restarts_ = 0;
  std::int64_t saved_step_ = 0;
  std::string last_loss_;
  Watchdog watchdog_{0};
  Ending ending_;
};

}  // namespace lockstep::launcher
