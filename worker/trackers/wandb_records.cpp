#include "worker/trackers/wandb_records.hpp"

#include <spdlog/fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "common/addresses.hpp"
#include "common/config/yaml.hpp"
#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/text.hpp"
#include "worker/trackers/protobuf.hpp"

namespace lockstep::trackers {
namespace {

using protobuf::Message;

// Field numbers, from wandb_internal.proto.
enum RecordField {
  history = 2,
  summary = 3,
  config_update = 5,
  run_start = 17,
  run_exit = 18,
  preempting = 23
};
enum RunField {
  id = 1,
  entity,
  project,
  config,
  group = 6,
  display_name = 8,
  tags = 10,
  host = 13,
  start = 17
};
enum ItemField { item_key = 1, item_json = 16 };
enum ExitField { exit_status = 1, exit_runtime = 2 };
constexpr int items = 1;
constexpr int history_step = 2;
constexpr int only_field = 1;  // of a step, and of a time

constexpr std::string_view histogram_start = R"({"_type":"histogram")";

std::string valid_utf8(const std::string& text) { return nlohmann::json::parse(json_string(text)); }

Message item_list(const JsonFields& fields) {
  Message list;
  for (const auto& [name, json] : fields) {
    list.message(items, Message().text(item_key, name).text(item_json, json));
  }
  return list;
}

std::string to_json(const Value& value);

JsonFields map_fields(const Value& map) {
  JsonFields fields;
  for (const Value& item : map.items) fields[valid_utf8(item.key)] = to_json(item);
  return fields;
}

std::string to_json(const Value& value) {
  if (value.is_null()) return "null";
  if (value.is_map()) return json_object(map_fields(value));
  if (value.is_list()) {
    std::vector<std::string> parts;
    parts.reserve(value.items.size());
    for (const Value& item : value.items) parts.push_back(to_json(item));
    return "[" + join(parts, ",") + "]";
  }
  const bool is_literal = value.text == "true" || value.text == "false" ||
                          (parse_number(value.text) && nlohmann::json::accept(value.text));
  return is_literal && !value.quoted ? value.text : json_string(value.text);
}

std::string to_json(const Histogram& histogram) {
  std::vector<double> edges(histogram.counts.size() + 1);
  for (std::size_t index = 0; index < edges.size(); ++index) edges[index] = bin_edge(histogram, index);
  return fmt::format(R"({},"values":[{}],"bins":[{}]}})", histogram_start, fmt::join(histogram.counts, ","),
                     fmt::join(edges, ","));
}

}  // namespace

std::string json_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return fmt::format("{}", value);
}

std::string json_object(const JsonFields& fields) {
  std::string object = "{";
  for (const auto& [name, json] : fields)
    object += (object.size() > 1 ? "," : "") + json_string(name) + ":" + json;
  return object + "}";
}

JsonFields config_fields(const std::string& yaml) { return map_fields(parse_yaml_value(yaml, "the config")); }

JsonFields entry_fields(const Entry& entry) {
  JsonFields fields;
  for (const auto& [name, value] : entry.metrics) fields[valid_utf8(name)] = json_number(value);
  for (const Histogram& histogram : entry.histograms) fields[valid_utf8(histogram.name)] = to_json(histogram);
  return fields;
}

void update_summary(JsonFields& summary, const JsonFields& fields) {
  for (const auto& [name, json] : fields) {
    if (!json.starts_with(histogram_start)) summary[name] = json;
  }
}

int exit_code(Outcome outcome) {
  if (outcome == Outcome::finished) return exit_done;
  return outcome == Outcome::stopped ? exit_stopped : exit_failure;
}

std::string run_record(const WandbRun& run) {
  Message message;
  message.text(id, run.id)
      .text(entity, valid_utf8(run.entity))
      .text(project, valid_utf8(run.project))
      .message(config, item_list(run.config))
      .text(group, valid_utf8(run.group))
      .text(display_name, valid_utf8(run.name))
      .text(host, valid_utf8(host_name()))
      .message(start, Message().integer(only_field, run.start_time));
  for (const std::string& tag : run.tags) message.text(tags, valid_utf8(tag));
  return Message().message(run_start, message).bytes();
}

std::string config_record(const JsonFields& fields) {
  return Message().message(config_update, item_list(fields)).bytes();
}

std::string history_record(const WandbRow& row) {
  const Message step = Message().integer(only_field, row.step);
  return Message().message(history, item_list(row.fields).message(history_step, step)).bytes();
}

std::string summary_record(const JsonFields& fields) {
  return Message().message(summary, item_list(fields)).bytes();
}

std::string preempting_record() { return Message().message(preempting, Message()).bytes(); }

std::string exit_record(Outcome outcome, double runtime) {
  const Message message =
      Message().integer(exit_status, exit_code(outcome)).integer(exit_runtime, std::llround(runtime));
  return Message().message(run_exit, message).bytes();
}

WandbRecord parse_record(std::string_view bytes) {
  const protobuf::View record(bytes);
  if (!record.has(history) && !record.has(summary)) return {};
  WandbRecord parsed{.kind = record.has(history) ? WandbRecord::Kind::history : WandbRecord::Kind::summary};
  for (const auto& item : record.message(record.has(history) ? history : summary).messages(items)) {
    parsed.row.fields.emplace(item.text(item_key), item.text(item_json));
    if (item.text(item_key) == "_step") parsed.row.step = parse_integer(item.text(item_json)).value_or(-1);
  }
  return parsed;
}

}  // namespace lockstep::trackers
