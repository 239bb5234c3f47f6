#include "worker/engine/run_card.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "worker/telemetry/metrics_file.hpp"

namespace lockstep {
namespace {

/// The keys that decide the result and hold no path. Only those that differ from their defaults are shown.
bool may_be_published(const std::string& key) {
  return is_one_of(key.substr(0, key.find('.')),
                   {"optimizer", "scheduler", "algorithms", "loss", "mlm", "contrastive", "causal_lm", "dpo",
                    "reweight", "token_classification", "train_subset_num_batches"}) ||
         key.starts_with("model.lora.") || key.starts_with("model.lisa.") || key == "model.quantization";
}

/// From the record, as the config of a finished run may have been changed since.
std::vector<std::pair<std::string, std::string>> card_settings(const RunState& state, bool has_adapter) {
  std::vector<std::pair<std::string, std::string>> settings{{"max_duration", state.max_duration}};
  const ResultKeys defaults = default_result_keys();
  for (const auto& [key, value] : state.keys) {
    const bool is_basic = is_one_of(key, {"global_train_batch_size", "max_seq_len", "optimizer.name",
                                          "optimizer.lr", "precision", "scheduler.name", "seed"}) ||
                          (has_adapter && is_one_of(key, {"model.lora.rank", "model.lora.alpha"}));
    const bool is_usual = defaults.contains(key) && defaults.at(key) == value;
    if (is_basic || (may_be_published(key) && !is_usual)) settings.emplace_back(key, value);
  }
  return settings;
}

/// Those of one set, without its name.
Metrics scores_of_set(const Metrics& all, const std::string& set) {
  const std::string prefix = set.empty() ? "" : set + "/";
  Metrics own;
  for (const auto& [name, value] : all) {
    if (name.starts_with(prefix)) own.push_back({name.substr(prefix.size()), value});
  }
  return own;
}

/// `is_cut` says that only the set's first rows may have been scored.
void add_scores(ModelCard::Rows& rows, const NamedData& set, const Metrics& scores, const Metrics& start,
                bool is_cut) {
  rows = {set.name, rows.origin, count_samples(*set.data), scores_of_set(scores, set.name),
          scores_of_set(start, set.name)};
  // A set may have been given other rows since it was scored.
  const std::optional<double> scored = find_metric(rows.scores, "samples");
  if (scored && is_cut) rows.count = std::min(rows.count, static_cast<std::int64_t>(*scored));
  if (scored != static_cast<double>(rows.count)) rows.scores.clear();
  if (find_metric(rows.start, "samples") != scored) rows.start.clear();
}

}  // namespace

std::string make_model_card(const RunPlan& plan, const RunState& state) {
  const Workload& workload = plan.workload;
  const WorkloadData& data = workload.data;
  const fs::path metrics = RunFolder(plan.config.save_folder).metrics();
  ModelCard card = workload.card;
  card.name = plan.config.run_name;
  card.architecture = workload.title;
  if (state.base_model) card.base_model = state.base_model;
  card.text_template = state.reading.text_template;
  card.base_commit = state.model_commit;
  card.steps = state.progress.step;
  card.model_step = state.best ? state.best->step : card.steps;
  if (state.best) card.best_by = state.best->metric;
  card.settings = card_settings(state, card.has_adapter);

  card.train.count = count_samples(*data.train.data);
  if (card.validation) card.validation->count = count_samples(*data.validation.data);
  const bool is_cut = plan.config.eval_subset_num_batches > 0;
  const Metrics scores = read_scores(metrics, card.model_step);
  const Metrics start = read_scores(metrics, 0);
  card.eval.resize(data.eval.size());
  for (std::size_t set = 0; set < data.eval.size(); ++set)
    add_scores(card.eval[set], data.eval[set], scores, start, is_cut);
  if (!data.test.empty()) {
    if (!card.test) card.test = ModelCard::Rows{};
    add_scores(*card.test, data.test.front(), read_scores(metrics, card.steps, "test"), {}, is_cut);
  }
  return format_model_card(card);
}

}  // namespace lockstep
