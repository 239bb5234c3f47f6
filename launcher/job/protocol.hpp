#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/activity.hpp"

// What a job's nodes report to its coordinator, and what that orders. A job on one node speaks it too.
namespace lockstep::launcher {

inline constexpr int most_workers = 4096;

/// Who a worker is, for a message.
struct RankName {
  int rank = 0;  ///< -1 for a failure that is no rank's, such as mpirun's
  std::string host{};
  int pid = 0;
  std::string log{};
};

/// The state of a worker that is running.
struct WorkerStatus {
  RankName name;
  std::optional<Activity> activity{};  ///< nothing from a program that has no heartbeat
  double silent_seconds = 0;           ///< since its last beat
  bool frozen = false;                 ///< by SIGSTOP or a debugger
  std::int64_t output_bytes = 0;
  bool held_up = false;  ///< by a console that nobody reads, which is no hang
};

/// A worker that ended other than with status 0.
struct ProcessFailure {
  RankName name;
  int status = 0;
  int signal = 0;         ///< that killed it
  std::string message{};  ///< its own account
  bool lost_peer = false;
  bool told_to_stop = false;  ///< by its launcher, before it ended
  bool killed = false;        ///< by its launcher
  double age = 0;             ///< seconds before the report, as nodes share no clock
};

struct Attempt {
  int number = 0;    ///< names its logs
  int restarts = 0;  ///< spent so far
  int max_restarts = 0;
  int nodes = 1;
  int node_rank = 0;
  int first_rank = 0;
  int world_size = 1;
  std::string master_addr{};
  int master_port = 0;
  std::string launch{};  ///< the same in all attempts of a job, and in no other job
  std::int64_t saved_step = 0;
  std::string secret{};  ///< for the workers. It is never sent: each node makes it from its own
};

struct Ping {};

struct Hello {
  std::string version;
  std::string job;
  std::string token;  ///< the launcher's own, by which it is known when it connects anew
  std::string host;
  int workers = 1;
  int node_rank = -1;  ///< -1: any
  int min_nodes = 1;
  int max_nodes = 1;
  std::string command{};
  std::map<std::string, std::string> settings{};  ///< see JobRules
};

struct WorkerStatuses {
  std::vector<WorkerStatus> ranks;
};

/// A worker has failed, or has stopped with status 75.
struct Trouble {
  bool failed = false;
};

/// The launcher got a signal to stop.
struct Leaving {
  int signal = 0;
};

/// All of the node's workers are gone.
struct Ended {
  std::vector<ProcessFailure> failures{};
  std::int64_t saved_step = 0;
};

using Report = std::variant<Ping, Hello, WorkerStatuses, Trouble, Leaving, Ended>;

struct Start {
  Attempt attempt;
};

/// For a node that has come after the job's start: have a worker read the data, and report how it has Ended.
struct Check {
  std::string briefing;  ///< what rank 0 has written for this
};

/// Signal the workers, and kill them after the shutdown timeout.
struct Stop {
  bool abandon = false;  ///< a rank is lost, so the others must not wait for it
  std::vector<int> kill_ranks{};
};

struct Notice {
  int level = 0;  ///< a log::Level
  std::string text;
};

/// Exit. It also turns away a node that does not belong.
struct Finish {
  int status = 0;
  std::string error{};
};

using Order = std::variant<Ping, Start, Stop, Notice, Finish, Check>;

/// One line of JSON.
std::string encode(const Report& report);
std::string encode(const Order& order);

/// Nothing for a line that is not one.
std::optional<Report> decode_report(std::string_view line);
std::optional<Order> decode_order(std::string_view line);

}  // namespace lockstep::launcher
