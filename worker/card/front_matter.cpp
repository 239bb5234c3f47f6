#include "worker/card/front_matter.hpp"

#include <algorithm>
#include <cmath>

#include <spdlog/fmt/fmt.h>
#include <yaml-cpp/emitter.h>

#include "common/text.hpp"

namespace lockstep {
namespace {

/// In quotes, so that no reader takes it for a number, a date or `no` for false. Nothing if it is empty.
void put_text(YAML::Emitter& yaml, const char* key, const std::string& text) {
  if (!text.empty()) yaml << YAML::Key << key << YAML::Value << YAML::DoubleQuoted << text;
}

void put_list(YAML::Emitter& yaml, const char* key, const std::vector<std::string>& texts) {
  if (texts.empty()) return;
  yaml << YAML::Key << key << YAML::Value << YAML::Flow << YAML::BeginSeq;
  for (const std::string& text : texts) yaml << YAML::DoubleQuoted << text;
  yaml << YAML::EndSeq;
}

Metrics results_of(const ModelCard::Rows& rows) {
  Metrics results = rows.scores;
  std::erase_if(results,
                [](const Metric& it) { return !is_card_result(it.name) || !std::isfinite(it.value); });
  return results;
}

/// The hub wants a name and a type for every data set, also for one that it does not have.
void put_result(YAML::Emitter& yaml, const ModelCard& card, const ModelCard::Rows& rows, const char* role) {
  const DataOrigin& origin = rows.origin;
  const bool is_on_hub = origin.hub_ids.size() == 1 && origin.files.empty();
  const std::string name = is_on_hub                  ? origin.hub_ids.front()
                           : origin.files.size() == 1 ? origin.files.front()
                                                      : role;
  yaml << YAML::BeginMap << YAML::Key << "task" << YAML::Value << YAML::Flow << YAML::BeginMap;
  put_text(yaml, "type", card.usage.pipeline_tag);
  yaml << YAML::EndMap << YAML::Key << "dataset" << YAML::Value << YAML::Flow << YAML::BeginMap;
  put_text(yaml, "name", rows.name.empty() ? name : rows.name);
  put_text(yaml, "type", is_on_hub ? name : "unknown");
  put_text(yaml, "config", origin.subset);
  put_text(yaml, "split",
           origin.is_held_out                   ? "held-out"
           : origin.split.empty() && !is_on_hub ? role
                                                : origin.split);
  yaml << YAML::EndMap << YAML::Key << "metrics" << YAML::Value << YAML::BeginSeq;
  for (const auto& [metric, value] : results_of(rows)) {
    yaml << YAML::Flow << YAML::BeginMap;
    put_text(yaml, "type", metric);
    yaml << YAML::Key << "value" << YAML::Value << fmt::format("{:.4f}", value) << YAML::EndMap;
  }
  yaml << YAML::EndSeq << YAML::EndMap;
}

void put_model_index(YAML::Emitter& yaml, const ModelCard& card) {
  std::vector<std::pair<const ModelCard::Rows*, const char*>> scored;
  const auto add = [&](const ModelCard::Rows& rows, const char* role) {
    if (!results_of(rows).empty()) scored.emplace_back(&rows, role);
  };
  for (const ModelCard::Rows& rows : card.eval) add(rows, "validation");
  if (card.test) add(*card.test, "test");
  if (scored.empty() || card.usage.pipeline_tag.empty()) return;
  yaml << YAML::Key << "model-index" << YAML::Value << YAML::BeginSeq << YAML::BeginMap;
  put_text(yaml, "name", card.name.empty() ? "model" : card.name);
  yaml << YAML::Key << "results" << YAML::Value << YAML::BeginSeq;
  for (const auto& [rows, role] : scored) put_result(yaml, card, *rows, role);
  yaml << YAML::EndSeq << YAML::EndMap << YAML::EndSeq;
}

std::vector<std::string> hub_ids_trained_on(const ModelCard& card) {
  std::vector<std::string> ids = card.train.origin.hub_ids;
  if (!card.validation) return ids;
  for (const std::string& id : card.validation->origin.hub_ids) {
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  return ids;
}

}  // namespace

bool is_card_result(const std::string& metric) {
  const std::string group = metric.substr(0, metric.find('/') + 1);
  return !is_one_of(group, {"precision/", "recall/", "f1/"}) &&
         !is_one_of(metric, {"samples", "loss_min", "loss_max", "loss_std"});
}

std::string front_matter(const ModelCard& card) {
  YAML::Emitter yaml;
  // Some readers split the file at any character that Unicode calls a line's end.
  yaml.SetOutputCharset(YAML::EscapeNonAscii);
  yaml << YAML::BeginMap;
  put_text(yaml, "library_name", card.usage.library);
  put_text(yaml, "pipeline_tag", card.usage.pipeline_tag);
  // The hub refuses a base model that is not one of its ids.
  if (!card.base_commit.empty() && !card.base_model.value_or("").empty()) {
    put_text(yaml, "base_model", *card.base_model);
    put_text(yaml, "base_model_relation", "finetune");
  }
  put_list(yaml, "datasets", hub_ids_trained_on(card));
  std::vector<std::string> tags{"lockstep"};
  if (card.has_adapter) tags.emplace_back("lora");
  put_list(yaml, "tags", tags);
  put_model_index(yaml, card);
  yaml << YAML::EndMap;
  return fmt::format("---\n{}\n---\n", yaml.c_str());
}

}  // namespace lockstep
