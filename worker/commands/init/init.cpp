#include "worker/commands/init/init.hpp"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/commands/init/recipe.hpp"
#include "worker/tasks/task.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

constexpr std::size_t rows_tried = 100;
constexpr const char* introduction =
    "# Train with `lockstep train FILE`, or add --dry-run to see the plan. `lockstep help config` lists all "
    "keys.\n";

struct FirstRows {
  FileSummary file;
  std::vector<Row> rows;
};

/// The name of a file or a column refers to no key.
std::string as_text(const std::string& name) { return boost::replace_all_copy(name, "${", "\\${"); }

std::string note_other_columns(const FileSummary& file) {
  std::vector<std::string> others = file.columns;
  std::erase_if(others, [&](const std::string& name) {
    return name.empty() || name == file.label_column || std::ranges::count(file.text_columns, name) > 0;
  });
  return others.empty() ? "" : "not used: " + excerpt(join(others));
}

class ConfigWriter {
 public:
  ConfigWriter(const std::string& data, std::span<const std::string> overrides, const std::string& name)
      : start_(overrides) {
    start_.suggest({"train_loader.path", as_text(data)});
    start_.suggest({"run_name", as_text(name)});
    start_.suggest({"model.pretrained_model_name", StartingModels().for_cpu});
  }

  /// The one that the overrides name, or else the first of those that the data suggests most.
  TaskKind choose_task() const {
    constexpr TaskKind usual{};
    // The last reading reports a name that is no task's.
    if (const auto named = start_.given("task"))
      return parse_choice<TaskKind>(lowercase(*named)).value_or(usual);
    std::pair best{Evidence::none, usual};
    bool reads_without_labels = false;
    std::vector<TaskKind> fitting;
    for (const TaskKind kind : all_tasks()) {
      const Task& task = task_of(kind);
      if (start_.given("train_loader.label_column") && !task.has_labels()) continue;
      const std::optional<FirstRows> first = try_reading(kind);
      if (!first) continue;
      reads_without_labels = reads_without_labels || !task.has_labels();
      const Evidence evidence = task.recognise(first->file, first->rows);
      if (evidence > best.first) best = {evidence, kind};
      if (evidence >= Evidence::column_names && first->file.text_columns.size() > 1) fitting.push_back(kind);
    }
    for (const TaskKind kind : fitting) {
      if (kind != best.second) log::info("These pairs suit another task too; for that, add task={}", kind);
    }
    // One of the columns may be a label, and the usual task's error will tell how to name it.
    if (best.first == Evidence::none && reads_without_labels)
      log::info("If these rows have no labels, add task=mlm, task=causal_lm or task=contrastive");
    return best.second;
  }

  std::string yaml(TaskKind task) const {
    const Task& chosen = task_of(task);
    ConfigDraft draft = draft_for(task);
    const FirstRows first = read(draft.load().config);
    const RecipeRules rules = chosen.recipe_rules(first.file, first.rows);
    for (const Suggestion& setting : rules.settings) draft.suggest(setting);
    const Config reading = draft.load().config;
    const auto [file, rows] = read(reading);  // those settings may name a column
    const ReadRequest request = chosen.request_for("train_loader", reading.train_loader.read);
    const RowShape shape = chosen.shape_of(file, request);
    for (const Row& row : rows) {
      if (const std::string refusal = chosen.refusal("train_loader", file, shape, row); !refusal.empty())
        throw InputError("{}", refusal);
    }
    // Other files may call their columns otherwise.
    if (files_.size() == 1 && chosen.has_labels() && file.field_columns.empty()) {
      if (reading.train_loader.read.text_template.empty())
        draft.suggest({"train_loader.text_columns", as_text(nlohmann::json(file.text_columns).dump()),
                       note_other_columns(file)});
      draft.suggest({"train_loader.label_column", as_text(file.label_column)});
    }
    suggest_recipe(draft, rules, survey_data(files_, request));
    auto [config, notices] = draft.load();
    for (const std::string& notice : notices) log::warning("{}", notice);
    for (LoaderConfig& set : config.eval_loaders) {
      if (set.fraction > 0) set.source.revision.clear();  // which a holdout does not have
    }
    if (!draft.is_given("save_folder")) config.save_folder = "runs/{run_name}";
    return introduction + draft.yaml(config);
  }

 private:
  ConfigDraft draft_for(TaskKind task) const {
    ConfigDraft draft = start_;
    draft.suggest({"task", std::string(name_of(task))});
    const auto is_given = [&](const char* key) { return draft.is_given(key); };
    if (std::ranges::none_of(std::array{"eval_loader.path", "eval_loader.split", "eval_loader.data_files"},
                             is_given))
      draft.suggest({"eval_loader.fraction", "0.1"});
    return draft;
  }

  /// They are the same for every task, and finding them may ask the hub.
  const std::vector<DataFile>& files_of(const Config& config) const {
    if (files_.empty())
      files_ = find_data_files(config.train_loader.source, "train_loader", Purpose::training);
    return files_;
  }

  FirstRows read(const Config& config) const {
    const Task& task = task_of(config.task);
    const ReadRequest request = task.request_for("train_loader", config.train_loader.read);
    FirstRows first;
    first.file = read_rows(files_of(config).front().path, request, [&](Row&& row) {
      first.rows.push_back(std::move(row));
      return first.rows.size() < rows_tried;
    });
    task.shape_of(first.file, request);
    return first;
  }

  /// A bad row says nothing about the task, and is left for the last reading to report.
  std::optional<FirstRows> try_reading(TaskKind task) const {
    try {
      Config config = draft_for(task).load().config;
      config.train_loader.read.on_bad_row = BadRowPolicy::skip;
      return read(config);
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  ConfigDraft start_;
  mutable std::vector<DataFile> files_;
};

}  // namespace

void init_config(const std::string& data, std::span<const std::string> overrides, const fs::path& output) {
  if (std::error_code error; fs::exists(fs::symlink_status(output, error)))
    throw InputError("{} exists; choose another --output", output.string());
  const ConfigWriter writer(data, overrides, output.stem());
  const TaskKind task = writer.choose_task();
  const std::string yaml = writer.yaml(task);
  try {
    write_file_atomically(output, yaml);
  } catch (const Failure& failure) {
    throw InputError("{}; choose another --output", failure.what());
  }
  log::info("{}\nWrote {}, for the task {}", yaml, output.string(), task);
}

}  // namespace lockstep
