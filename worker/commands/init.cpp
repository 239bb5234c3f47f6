#include "worker/commands/init.hpp"

#include <algorithm>
#include <ranges>

#include <boost/algorithm/string/replace.hpp>

#include "common/config/describe.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/sources/sources.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::size_t rows_tried = 100;
constexpr const char* introduction =
    "# Train with `lockstep train FILE`, or add --dry-run to see the plan. `lockstep help config` lists all "
    "keys.\n";

struct FirstRows {
  FileSummary file;
  std::vector<Row> rows;
};

/// What suits a first run of a task. The model is small enough for a CPU.
Arguments suggestions(TaskKind task, const FirstRows& first) {
  Arguments all{fmt::format("task={}", task),
                "model.pretrained_model_name=distilbert/distilbert-base-uncased",
                "max_seq_len=256",
                "global_train_batch_size=16",
                "max_duration=3ep",
                "optimizer.lr=5e-5",
                "scheduler.name=linear_decay_with_warmup",
                "scheduler.t_warmup=0.06dur",
                "algorithms.gradient_clipping.clipping_threshold=1"};
  std::ranges::move(task_of(task).suggested_settings(first.file, first.rows), std::back_inserter(all));
  return all;
}

std::string key_of(const std::string& argument) { return argument.substr(0, argument.find('=')); }

/// A file's name refers to no key.
std::string as_text(const std::string& name) { return boost::replace_all_copy(name, "${", "\\${"); }

class ConfigWriter {
 public:
  ConfigWriter(std::string data, std::span<const std::string> overrides, std::string name)
      : data_(std::move(data)), overrides_(overrides.begin(), overrides.end()), name_(std::move(name)) {}

  /// The one that the overrides name, or else the first of those that the data suggests most.
  TaskKind choose_task() const {
    constexpr TaskKind usual{};
    for (const std::string& argument : overrides_ | std::views::reverse) {
      // The last reading reports a name that is no task's.
      if (key_of(argument) == "task")
        return parse_choice<TaskKind>(lowercase(argument.substr(argument.find('=') + 1))).value_or(usual);
    }
    std::pair best{Evidence::none, usual};
    bool reads_without_labels = false;
    std::vector<TaskKind> fitting;
    for (const TaskKind kind : all_tasks()) {
      const Task& task = task_of(kind);
      if (sets({"train_loader.label_column"}) && !task.has_labels()) continue;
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
    const FirstRows first = read(load(task).config);
    auto [config, notices] = load(task, first);
    const auto [file, rows] = read(config);  // the suggestions may name a column
    for (const std::string& notice : notices) log::warning("{}", notice);
    const Task& chosen = task_of(task);
    const RowShape shape =
        chosen.shape_of(file, chosen.request_for("train_loader", config.train_loader.read));
    for (const Row& row : rows) {
      if (const std::string refusal = chosen.refusal("train_loader", file, shape, row); !refusal.empty())
        throw InputError("{}", refusal);
    }
    ReadConfig& keys = config.train_loader.read;
    // Other files may call their columns otherwise.
    if (files_.size() == 1 && chosen.has_labels() && file.field_columns.empty()) {
      if (keys.text_template.empty()) keys.text_columns = file.text_columns;
      keys.label_column = file.label_column;
    }
    for (LoaderConfig& set : config.eval_loaders) {
      if (set.fraction > 0) set.source.revision.clear();  // which a holdout does not have
    }
    if (!sets({"save_folder"})) config.save_folder = "runs/{run_name}";
    Arguments shown = arguments(task, first);
    std::ranges::transform(shown, shown.begin(), key_of);
    return introduction + to_short_yaml(config, shown);
  }

 private:
  bool sets(const Arguments& keys) const {
    return std::ranges::find_first_of(overrides_, keys, {}, key_of) != overrides_.end();
  }

  Arguments arguments(TaskKind task, const FirstRows& first) const {
    Arguments all = suggestions(task, first);
    all.insert(all.end(), {"train_loader.path=" + as_text(data_), "run_name=" + as_text(name_)});
    if (sets({"gradient_accumulation_steps"})) all.emplace_back("global_train_batch_size=");
    if (!sets({"eval_loader", "eval_loader.path", "eval_loader.split", "eval_loader.data_files"}))
      all.emplace_back("eval_loader.fraction=0.1");
    all.insert(all.end(), overrides_.begin(), overrides_.end());
    return all;
  }

  LoadedConfig load(TaskKind task, const FirstRows& first = {}) const {
    return load_config("/dev/null", arguments(task, first), ConfigUse::train);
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
      Config config = load(task).config;
      config.train_loader.read.on_bad_row = BadRowPolicy::skip;
      return read(config);
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  std::string data_;
  Arguments overrides_;
  std::string name_;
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
