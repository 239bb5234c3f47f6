#include "worker/trackers/trial_row.hpp"

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_nesting.hpp"
#include "worker/trackers/trackers.hpp"

namespace lockstep {

void track_trial(const Config& config, const fs::path& row) {
  const std::string text = read_file(row);
  refuse_deep_json(text, row);
  const auto numbers = nlohmann::json::parse(text, nullptr, false);
  if (!numbers.contains("step") || !numbers["step"].is_number_unsigned())
    throw InputError("{} is not the row of a trial", row.string());
  const std::int64_t step = numbers["step"];
  Metrics metrics;
  for (const auto& [name, value] : numbers.items()) {
    if (name != "step" && value.is_number()) metrics.push_back({name, value});
  }
  Trackers trackers(config.loggers, {config.save_folder, config.run_name, to_yaml(config), step});
  trackers.log(step, metrics);
  trackers.close(find_metric(metrics, "sweep/value") ? Outcome::finished : Outcome::failed);
}

}  // namespace lockstep
