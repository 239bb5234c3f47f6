#include "common/heartbeat.hpp"

#include <unistd.h>

#include <csignal>

#include <nlohmann/json.hpp>

#include "common/activity_json.hpp"
#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExitReport, status, lost_peer, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Beat, rank, pid, host, activity, exit_report)

namespace {

constexpr std::chrono::milliseconds beat_period{250};
/// The launcher may be suspended while its workers start.
constexpr std::chrono::hours greeting_patience{24};
constexpr int patience_seconds = 10;

}  // namespace

std::string encode(const Beat& beat) { return json_line(beat); }

std::optional<Beat> decode_beat(std::string_view line) {
  try {
    return nlohmann::json::parse(line).get<Beat>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::unique_ptr<Heartbeat> Heartbeat::connect(int rank) {
  const std::vector<std::string> parts = split(environment_variable(heartbeat_variable).value_or(""), ' ');
  if (parts.size() != 3) return nullptr;
  try {
    const int port = static_cast<int>(parse_integer(parts[1]).value_or(0));
    return std::make_unique<Heartbeat>(
        LineSocket(parts[0], port, Secret(parts[2]), heartbeat_channel, greeting_patience),
        Beat{rank, ::getpid(), host_name(), {}, {}});
  } catch (const std::runtime_error& error) {
    log::warning("rank {} cannot report to its launcher (see --local-addr): {}", rank, error.what());
    return nullptr;
  }
}

Heartbeat::Heartbeat(LineSocket socket, Beat identity)
    : socket_(std::move(socket)), identity_(std::move(identity)) {
  send({});
  thread_ = std::jthread([this] { listen(); });
}

Heartbeat::~Heartbeat() {
  leaving_ = true;
  socket_.close();
}

bool Heartbeat::say(ExitReport report) {
  leaving_ = true;
  send(std::move(report));
  return heard_.get_future().wait_for(std::chrono::seconds(patience_seconds)) == std::future_status::ready;
}

void Heartbeat::send(std::optional<ExitReport> report) {
  const std::scoped_lock lock(sending_);
  Beat beat = identity_;
  beat.activity = activity::current();
  beat.exit_report = std::move(report);
  socket_.send(encode(beat));
}

void Heartbeat::listen() {
  try {
    for (std::optional<std::string> line; line != heartbeat_commands::heard;) {
      line = socket_.receive(beat_period);
      if (line) obey(*line);
      if (!line && !leaving_) send({});
    }
    heard_.set_value();
  } catch (const Failure&) {
    if (!leaving_) std::_Exit(exit_failure);
  }
}

void Heartbeat::obey(std::string_view command) {
  if (command == heartbeat_commands::abandon) activity::abandon();
  if (const auto signal = parse_integer(command)) ::kill(::getpid(), static_cast<int>(*signal));
}

}  // namespace lockstep
