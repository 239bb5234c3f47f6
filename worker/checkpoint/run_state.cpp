#include "worker/checkpoint/run_state.hpp"

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

#include "common/build_info.hpp"
#include "common/checksum.hpp"
#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "worker/checkpoint/migration.hpp"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScalerState, micro_batch_tokens, loss_scale, steady_steps, skipped_updates)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, samples, tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Component, bytes, checksum)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputSchema, text_columns, text_template, label_column, sorted_classes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Best, step, metric, mode, value, data)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunState, progress, owes_evaluation, total_steps, max_duration, keys,
                                   data_fingerprint, model_commit, components, reading, reader)

namespace {

using nlohmann::json;

std::string checksum_of(json record) {
  record.erase("checksum");
  return Checksum().add(dump_json(record)).hex();
}

}  // namespace

Precision precision_of(const RunState& state) {
  return parse_choice<Precision>(state.keys.at("precision")).value();
}

std::string format_run_state(const RunState& state) {
  json record = state;
  record["adapted"] = state.progress.adapted;
  if (state.best) record["best"] = *state.best;
  if (state.best && state.best->loss) record["best"]["loss"] = *state.best->loss;
  if (state.base_model) record["base_model"] = *state.base_model;
  record["ended_early"] = state.progress.ended_early;
  if (!state.progress.block_updates.empty()) record["block_updates"] = state.progress.block_updates;
  if (!state.reading.format.empty()) {
    record["reading"]["format"] = state.reading.format;
    record["reading"]["prompt_columns"] = state.reading.prompt_columns;
  }
  for (const auto& [key, bytes] : state.callbacks) record["callbacks"][key] = boost::algorithm::hex(bytes);
  record["format_version"] = RunState::format_version;
  record["lockstep_version"] = version();
  record["checksum"] = checksum_of(record);
  return dump_json(record, 2) + "\n";
}

std::optional<RunState> parse_run_state(const std::string& text, const std::string& origin) {
  try {
    json record = json::parse(text);
    refuse_newer_format(record, origin);
    if (record.at("checksum") != checksum_of(record)) return std::nullopt;
    migrate_record(record);
    auto state = record.get<RunState>();
    state.progress.adapted = record.at("adapted");
    state.progress.ended_early = record.at("ended_early");
    // A record has the rest only if its run uses them.
    state.progress.block_updates = record.value("block_updates", std::vector<std::int64_t>());
    state.reading.format = record.value("/reading/format"_json_pointer, "");
    state.reading.prompt_columns =
        record.value("/reading/prompt_columns"_json_pointer, std::vector<std::string>());
    for (const auto& [key, digits] : record.value("callbacks", std::map<std::string, std::string>()))
      state.callbacks[key] = boost::algorithm::unhex(digits);
    if (record.contains("best")) {
      const json& best = record.at("best");
      state.best = best.get<Best>();
      if (best.contains("loss")) state.best->loss = best.at("loss").get<double>();
    }
    if (record.contains("base_model")) state.base_model = record.at("base_model").get<std::string>();
    return state;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

std::string read_record(const fs::path& folder) {
  for (const char* name : {file_names::final_state, file_names::checkpoint_state}) {
    if (std::error_code absent; fs::is_regular_file(folder / name, absent)) return read_file(folder / name);
  }
  return {};
}

Inspection inspect(const fs::path& state_file) {
  const auto damaged = [](const fs::path& file, std::string_view how) {
    return Inspection{std::nullopt, fmt::format("{} {}", file.filename().string(), how)};
  };
  if (!fs::is_regular_file(state_file)) return damaged(state_file, "is missing");
  std::optional<RunState> state = parse_run_state(read_file(state_file), state_file);
  if (!state) return damaged(state_file, "does not match its checksum");
  for (const auto& [name, component] : state->components) {
    const fs::path file = state_file.parent_path() / name;
    if (!fs::is_regular_file(file)) return damaged(file, "is missing");
    if (const std::int64_t size = File::open(file).size(); size != component.bytes) {
      return damaged(file, fmt::format("has {} bytes instead of {}", size, component.bytes));
    }
    if (Checksum().add_file(file).hex() != component.checksum)
      return damaged(file, "does not match its checksum");
  }
  return {std::move(state), ""};
}

}  // namespace lockstep
