#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "common/activity.hpp"
#include "common/line_socket.hpp"

// The channel between a worker and its launcher: lines over TCP, so that it crosses mpirun.
namespace lockstep {

/// Holds "ADDRESS PORT SECRET", with a secret that the launcher has drawn for these workers.
inline constexpr const char* heartbeat_variable = "LOCKSTEP_HEARTBEAT";
inline constexpr const char* heartbeat_channel = "heartbeat";

/// Why a worker is about to exit.
struct ExitReport {
  int status = 0;
  bool lost_peer = false;  ///< it is the victim of another rank's end
  std::string message{};
};

struct Beat {
  int rank = 0;
  int pid = 0;
  std::string host;
  Activity activity;
  std::optional<ExitReport> exit_report;
};

std::string encode(const Beat& beat);
std::optional<Beat> decode_beat(std::string_view line);

/// The launcher's lines. A number in their place is a signal for the worker to raise.
namespace heartbeat_commands {
inline constexpr std::string_view heard = "heard";      ///< the exit report has arrived
inline constexpr std::string_view abandon = "abandon";  ///< see activity::abandon()
}  // namespace heartbeat_commands

/// The worker's end. Its thread reports the activity four times a second, and ends the process if the
/// launcher is gone.
class Heartbeat {
 public:
  /// Null if the environment names no launcher, or with a warning if that does not answer.
  static std::unique_ptr<Heartbeat> connect(int rank);

  Heartbeat(LineSocket socket, Beat identity);
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat();

  /// Returns whether the launcher has them. Call it before closing any connection to a peer, so that a cause
  /// is on record before its victims.
  bool say(ExitReport report);

 private:
  void send(std::optional<ExitReport> report);
  void listen();
  void obey(std::string_view command);

  LineSocket socket_;
  Beat identity_;
  std::mutex sending_;
  std::atomic<bool> leaving_ = false;
  std::promise<void> heard_;
  std::jthread thread_;
};

}  // namespace lockstep
