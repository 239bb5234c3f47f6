#include "launcher/job/protocol.hpp"

#include <cmath>

#include <nlohmann/json.hpp>

#include "common/activity_json.hpp"
#include "common/json_line.hpp"

namespace lockstep::launcher {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankName, rank, host, pid, log)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerStatus, name, activity, silent_seconds, frozen, output_bytes,
                                   held_up)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProcessFailure, name, status, signal, message, lost_peer, told_to_stop,
                                   killed, age)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Attempt, number, restarts, max_restarts, nodes, node_rank, first_rank,
                                   world_size, master_addr, master_port, launch, saved_step)
// Hello and Finish must stay as they are, so that any two versions can tell each other that they differ.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, version, job, token, host, workers, node_rank, min_nodes, max_nodes,
                                   command, settings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finish, status, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerStatuses, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trouble, failed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Leaving, signal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ended, failures, saved_step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Start, attempt)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Check, briefing)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Stop, abandon, kill_ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Notice, level, text)

void to_json(json& value, const Ping& /*ping*/) { value = json::object(); }
void from_json(const json& /*value*/, Ping& /*ping*/) {}

namespace {

template <typename Message>
using Names = std::array<const char*, std::variant_size_v<Message>>;

constexpr Names<Report> report_names{"ping", "hello", "statuses", "trouble", "leaving", "ended"};
constexpr Names<Order> order_names{"ping", "start", "stop", "notice", "finish", "check"};

/// {"name": {fields}}
template <typename Message>
std::string encode_as(const Message& message, const Names<Message>& names) {
  json line;
  std::visit([&](const auto& body) { line[names.at(message.index())] = body; }, message);
  return json_line(line);
}

template <typename Message, std::size_t index = 0>
std::optional<Message> read_as(const json& line, const Names<Message>& names) {
  if constexpr (index < std::variant_size_v<Message>) {
    if (!line.contains(names[index])) return read_as<Message, index + 1>(line, names);
    return line.at(names[index]).template get<std::variant_alternative_t<index, Message>>();
  }
  return std::nullopt;
}

/// Turns a number that no field can hold into text, which is then refused. nlohmann/json would cast it.
bool check_number(int /*depth*/, json::parse_event_t /*event*/, json& value) {
  if (value.is_number() && std::abs(value.get<double>()) > (value.is_number_float() ? 2e9 : 1e18)) value = "";
  return true;
}

template <typename Message>
std::optional<Message> decode_as(std::string_view line, const Names<Message>& names) {
  try {
    return read_as<Message>(json::parse(line, check_number), names);
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::string encode(const Report& report) { return encode_as(report, report_names); }
std::string encode(const Order& order) { return encode_as(order, order_names); }
std::optional<Report> decode_report(std::string_view line) { return decode_as<Report>(line, report_names); }
std::optional<Order> decode_order(std::string_view line) { return decode_as<Order>(line, order_names); }

}  // namespace lockstep::launcher
