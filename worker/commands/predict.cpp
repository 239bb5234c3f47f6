#include "worker/commands/predict.hpp"

#include <fstream>

#include <ATen/core/grad_mode.h>
#include <boost/algorithm/string/trim.hpp>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/progress_line.hpp"
#include "common/run_folder.hpp"
#include "common/text.hpp"
#include "worker/data/batch_partitioner.hpp"
#include "worker/engine/precision.hpp"
#include "worker/ops/pooled_memory.hpp"
#include "worker/sources/sources.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/row_writer.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {
namespace {

/// Lets a run folder stand for its final/. Returns the record of the model's training, if it has one.
std::optional<RunState> find_training(std::string& name) {
  if (std::error_code error; fs::is_regular_file(name, error))
    throw InputError(
        "{} is a file; predict takes a run's folder, such as runs/NAME, a model's folder or a hub id", name);
  if (const RunFolder run(name);
      fs::exists(run.config()) && !fs::exists(run.root() / file_names::model_config)) {
    name = run.final_model();
    if (!fs::exists(name))
      throw InputError("there is no {}; finish the run, or name one of its checkpoints", name);
  }
  return parse_run_state(read_record(name), name);
}

/// That of the task which the model's files say that it was trained for.
std::unique_ptr<Predictor> open_predictor(Config config, const Device& device,
                                          const std::optional<RunState>& trained) {
  const std::string& name = config.model.pretrained_model_name;
  ModelSource source;
  source.repository = open_repository(name, config.model.revision);
  for (const TaskKind kind : all_tasks()) {
    if (!task_of(kind).is_declared_in(*source.repository)) continue;
    config.task = kind;
    source = open_model_source(config, {}, std::move(source.repository));
    return task_of(kind).make_predictor({config, device, source, trained});
  }
  source = open_model_source(config, {}, std::move(source.repository));
  ModelDescription description(source.files.at(file_names::model_config), {},
                               name + "/" + file_names::model_config);
  description.model_type();  // an unknown one is the better message
  for (const TaskKind kind : all_tasks()) {
    if (!task_of(kind).has_trained(description)) continue;
    config.task = kind;
    return task_of(kind).make_predictor({config, device, source, trained});
  }
  throw InputError(
      "{} is not a trained classifier, embedding model or causal language model: its config.json names no "
      "such head",
      name);
}

/// The training's columns if the file has them, and otherwise detected ones.
ReadRequest choose_columns(const ReadConfig& given, const InputSchema& trained, const fs::path& file) {
  ReadRequest request{.loader = "",
                      .config = given,
                      .label = LabelUse::none,
                      .keep_cells = true,
                      .on_start = {},
                      .on_progress = {}};
  if (!given.text_columns.empty() || !given.text_template.empty() || trained.text_columns.empty())
    return request;
  // A column's number says nothing about another file.
  if (parse_integer(trained.text_columns.front())) return request;
  ReadRequest same = request;
  same.config.text_template = trained.text_template;
  if (trained.text_template.empty()) same.config.text_columns = trained.text_columns;
  bool has_columns = false;
  same.on_start = [&](const FileSummary& /*summary*/) { has_columns = true; };
  try {
    read_rows(file, same, [](Row&& /*row*/) { return false; });
  } catch (const InputError& error) {
    log::debug("{}", error.what());
  }
  same.on_start = {};
  return has_columns ? same : request;
}

/// `own` and then the `added` ones, which get a `_` for as long as the input has such a column.
std::vector<std::string> output_columns(std::vector<std::string> own, std::vector<std::string> added) {
  for (std::string& name : added) {
    while (std::ranges::count(own, name) > 0) name += '_';
    own.push_back(name);
  }
  return own;
}

/// Where `file` has each of the first file's columns. Empty if their order is the same.
std::vector<std::size_t> column_order(const FileSummary& first, const FileSummary& file) {
  if (file.columns == first.columns) return {};
  if (!std::ranges::is_permutation(first.columns, file.columns))
    throw InputError("{} has other columns than {}", file.places.file, first.places.file);
  std::vector<std::size_t> order;
  order.reserve(first.columns.size());
  for (const std::string& name : first.columns)
    order.push_back(std::ranges::find(file.columns, name) - file.columns.begin());
  return order;
}

/// Whether nothing is lost by writing there: it is no file with content, has the same columns, or ends
/// in a `prediction`.
bool may_replace(const fs::path& output, const std::vector<std::string>& new_columns) {
  if (std::error_code absent; !fs::is_regular_file(output, absent) || fs::is_empty(output, absent))
    return true;
  std::ifstream file(output);
  std::string first_line;
  std::getline(file, first_line);
  const auto row = nlohmann::ordered_json::parse(first_line, nullptr, /*allow_exceptions=*/false);
  std::vector<std::string> columns =
      split(first_line, lowercase(output.extension().string()) == ".tsv" ? '\t' : ',');
  if (row.is_object()) {
    columns.clear();
    for (const auto& item : row.items()) columns.push_back(item.key());
  }
  if (columns == new_columns) return true;
  // The added columns are the last, so one that follows them is somebody's work.
  const auto is_score = [](const std::string& name) {
    return name.find("probability_") != std::string::npos || name.starts_with("predicted_tags");
  };
  while (!columns.empty() && is_score(columns.back())) columns.pop_back();
  return !columns.empty() && boost::trim_right_copy_if(columns.back(), boost::is_any_of("_")) == "prediction";
}

/// Takes rows, and writes them with their answers a micro-batch at a time.
class Batcher {
 public:
  Batcher(const Config& config, const Device& device, Predictor& predictor, RowWriter& writer)
      : device_(device),
        predictor_(predictor),
        writer_(writer),
        most_rows_(config.device_train_microbatch_size) {}

  void add(Row row, std::int64_t number, const RowPlaces& places) {
    try {
      requests_.push_back(predictor_.encode(row, places));
    } catch (const table::BadRow& fault) {
      throw InputError("{}: {}", places(row.place), fault.what());
    }
    requests_.back().number = number;
    tokens_ += requests_.back().tokens;
    rows_.push_back(std::move(row.cells));
    const std::int64_t count = predictor_.micro_batches_at_once();
    if (most_rows_ ? std::ssize(rows_) / count >= *most_rows_
                   : tokens_ / count >= BatchPartitioner::most_auto_tokens(device_.gpu() != nullptr))
      flush();
  }

  void flush() {
    if (!rows_.empty()) write(0, rows_.size());
    rows_.clear();
    requests_.clear();
    tokens_ = 0;
  }

 private:
  void write(std::size_t first, std::size_t count) {
    std::vector<Prediction> predictions;
    try {
      const at::NoGradGuard no_gradients;
      const MemoryBudget budget(device_.host_budget());
      predictions = predictor_.predict(std::span(requests_).subspan(first, count));
    } catch (const c10::Error& error) {
      if (!is_out_of_memory(error)) throw;
      if (count == 1) throw OutOfMemory("out of memory for a single row; lower max_seq_len");
      device_.release_cache();
      write(first, count / 2);
      return write(first + count / 2, count - count / 2);
    }
    for (std::size_t row = 0; row < count; ++row) {
      std::vector<Cell>& cells = rows_[first + row];
      std::ranges::move(predictions[row], std::back_inserter(cells));
      writer_.write(cells);
    }
  }

  const Device& device_;
  Predictor& predictor_;
  RowWriter& writer_;
  std::optional<std::int64_t> most_rows_;
  std::vector<std::vector<Cell>> rows_;
  std::vector<PredictionRequest> requests_;
  std::int64_t tokens_ = 0;
};

}  // namespace

void predict(Config config, Device& device, const fs::path& output, bool overwrites) {
  const std::optional<RunState> trained = find_training(config.model.pretrained_model_name);
  settle_inference_precision(config, device, trained);
  const std::vector<DataFile> files = find_data_files(config.input.source, "", Purpose::test);
  for (const DataFile& file : files) {
    if (std::error_code absent; fs::equivalent(file.path, output, absent))
      throw InputError("--output {} is the input too; choose another file", output.string());
    inherit_privacy(file.path);
  }
  RowWriter writer(output);
  const std::unique_ptr<Predictor> predictor = open_predictor(config, device, trained);
  Batcher batcher(config, device, *predictor, writer);
  ReadRequest request =
      choose_columns(config.input.read, trained ? trained->reading : InputSchema{}, files.front().path);
  predictor->adapt(request);

  std::optional<FileSummary> first;
  RowPlaces places;
  std::vector<std::size_t> order;
  request.on_start = [&](const FileSummary& summary) {
    places = summary.places;
    if (first) {
      order = column_order(*first, summary);
      return;
    }
    const std::vector<std::string> columns =
        output_columns(summary.columns, predictor->start(summary, request.config));
    if (!overwrites && !may_replace(output, columns)) {
      throw InputError(
          "--output {} exists, and is not an earlier output of predict; choose another file, or add "
          "--overwrite",
          output.string());
    }
    writer.start(columns);
    log::info("Text from '{}'",
              join(summary.field_columns.empty() ? summary.text_columns : summary.field_columns, "' and '"));
    first = summary;
  };
  const std::unique_ptr<ProgressLine> bar = ProgressLine::open();
  std::int64_t rows = 0;
  for (const DataFile& file : files) {
    const auto size = static_cast<double>(fs::file_size(file.path));
    double done = 0;
    request.on_progress = [&](std::int64_t bytes) { done = static_cast<double>(bytes) / size; };
    const FileSummary summary = read_rows(file.path, request, [&](Row&& row) {
      const std::vector<Cell> cells = order.empty() ? std::vector<Cell>() : row.cells;
      for (std::size_t column = 0; column < order.size(); ++column) row.cells[column] = cells[order[column]];
      batcher.add(std::move(row), rows, places);
      if (++rows % 16 == 0 && bar) bar->show({"predicting", done, {{counted(rows, "row")}}});
      return true;
    });
    for (const Notice& notice : summary.notices) log::warning("{}", notice.text);
  }
  batcher.flush();
  writer.commit();
  const std::string remark = predictor->finish();
  log::info("Wrote {} to {}{}{}", counted(rows, "row"), output.string(), remark.empty() ? "" : "; ", remark);
}

}  // namespace lockstep
