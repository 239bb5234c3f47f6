#include "worker/tasks/classification/reranker.hpp"

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/json_nesting.hpp"
#include "common/text.hpp"
#include "worker/models/embedding_modules.hpp"
#include "worker/table/columns.hpp"

namespace lockstep {
namespace {

constexpr const char* activation_key = "sentence_transformers.activation_fn";
constexpr const char* older_activation_key = "sbert_ce_default_activation_function";

bool is_probability(const std::string& label, bool takes_fractions) {
  const double value = parse_number(label).value_or(-1);
  return parse_flag(label) || (takes_fractions && value >= 0 && value <= 1);
}

nlohmann::json parse_object(const std::string& text, const std::string& name) {
  refuse_deep_json(text, name);
  nlohmann::json parsed = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object()) throw InputError("{} is not a JSON object", name);
  return parsed;
}

}  // namespace

void adopt_reranker_files(Repository& model, const std::string& origin, FileSet& files) {
  const auto config = files.find(file_names::model_config);
  if (config == files.end() || config->second.find("ForSequenceClassification") == std::string::npos ||
      !model.contains(file_names::modules_config) || !model.contains(file_names::modules))
    return;
  const std::string name = fs::path(origin) / file_names::modules_config;
  const nlohmann::json declared =
      parse_object(read_file(model.fetch(file_names::modules_config).value()), name);
  if (declared.value("model_type", nlohmann::json()) != "CrossEncoder") return;
  if (has_embedding_modules(read_file(model.fetch(file_names::modules).value()), origin))
    throw InputError("{} has modules after its classifier in modules.json, which Lockstep lacks", origin);
  if (!declared.value("default_prompt_name", nlohmann::json()).is_null())
    throw InputError("{} has a default_prompt_name, but Lockstep gives a reranker no prompt", name);
  const nlohmann::json activation = declared.value("activation_fn", nlohmann::json());
  if (activation.is_null()) return;
  nlohmann::json description = parse_object(config->second, fs::path(origin) / file_names::model_config);
  description["sentence_transformers"] = {{"activation_fn", activation}};
  config->second = dump_json(description);
}

bool is_cross_encoder(const ModelDescription& description) {
  return !description.stored("sentence_transformers").is_null() ||
         !description.stored(older_activation_key).is_null();
}

bool declares_sigmoid(const ModelDescription& description) {
  for (const char* key : {activation_key, older_activation_key}) {
    const nlohmann::json activation = description.stored(key);
    if (activation.is_null()) continue;
    const std::string name = activation.is_string() ? activation.get<std::string>() : "";
    if (!name.ends_with(".Sigmoid") && !name.ends_with(".Identity"))
      description.refuse(key, "PyTorch's Sigmoid or Identity");
    return name.ends_with(".Sigmoid");
  }
  return false;
}

// One output that is not declared a regression's is a reranker's logit, if the labels can be probabilities.
bool trains_one_logit(const ModelConfig& keys, const ModelDescription& description,
                      const std::optional<LabelScheme>& stored, const LabelStats& labels) {
  if (keys.problem_type != ProblemType::automatic) return keys.problem_type == ProblemType::reranking;
  if (!stored || !stored->is_regression() || description.is_regressor() || !keys.labels.empty() ||
      keys.num_labels.value_or(1) != 1)
    return false;
  const bool is_reranker = stored->kind == LabelKind::probability;
  return labels.lists.empty() && std::ranges::all_of(labels.singles, [&](const Sighting& found) {
           return is_probability(found.label, /*takes_fractions=*/is_reranker);
         });
}

FileSet declare_scores(std::string& config_json, const OpenedModel& model, const LabelScheme& labels) {
  const bool is_reranker = labels.kind == LabelKind::probability;
  const bool has_sigmoid = is_reranker && declares_sigmoid(model.description);
  nlohmann::json config = nlohmann::json::parse(config_json);
  config.erase(older_activation_key);
  config.erase("sentence_transformers");
  if (labels.is_regression()) {
    config["sentence_transformers"]["activation_fn"] =
        has_sigmoid ? "torch.nn.modules.activation.Sigmoid" : "torch.nn.modules.linear.Identity";
  }
  config_json = dump_json(config, 2) + "\n";
  if (!labels.is_regression()) return {};
  const std::string name = "tokenizer_config.json";
  auto options = nlohmann::ordered_json::parse(model.files.contains(name) ? model.files.at(name) : "{}");
  options["model_max_length"] = model.max_length;
  return {{name, dump_json(options, 2) + "\n"}};
}

bool are_reranking_rows(const FileSummary& file, std::span<const Row> rows) {
  const auto has_probability = [](const Row& row) {
    return is_probability(row.label, /*takes_fractions=*/true);
  };
  if (file.text_columns.size() != 2 || !file.class_names.empty() ||
      !std::ranges::all_of(rows, has_probability))
    return false;
  const std::string first = table::column_key(file.text_columns[0]);
  const std::string second = table::column_key(file.text_columns[1]);
  if (second == "positive") return false;
  std::set<std::string> queries;
  for (const Row& row : rows) queries.insert(row.texts.front());
  // A question that comes once is one to answer with yes or no.
  return first == "query" || (first == "question" && second != "sentence" && queries.size() < rows.size());
}

}  // namespace lockstep
