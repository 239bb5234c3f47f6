#include "worker/train/predict.hpp"

#include <ATen/core/grad_mode.h>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/progress_line.hpp"
#include "common/run_folder.hpp"
#include "common/text.hpp"
#include "worker/data/dealer.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/models/classifier.hpp"
#include "worker/ops/pooled_memory.hpp"
#include "worker/parameters/flat_parameters.hpp"
#include "worker/sources/sources.hpp"
#include "worker/table/row_writer.hpp"
#include "worker/table/rows.hpp"
#include "worker/train/inputs.hpp"

namespace lockstep {
namespace {

/// Lets a run folder stand for its final/, and takes the length and the columns that the model was trained
/// with.
Reading adopt_training(Config& config) {
  std::string& name = config.model.pretrained_model_name;
  if (const RunFolder run(name);
      fs::exists(run.config()) && !fs::exists(run.root() / file_names::model_config)) {
    name = run.final_model();
    if (!fs::exists(name))
      throw InputError("there is no {}; finish the run, or name one of its checkpoints", name);
  }
  const auto state = parse_run_state(read_record(name), name);
  if (state && !config.max_seq_len) config.max_seq_len = parse_integer(state->keys.at("max_seq_len"));
  return state ? state->reading : Reading{};
}

/// The training's columns if the file has them, and otherwise detected ones.
ReadRequest choose_columns(const ReadConfig& given, const Reading& trained, const fs::path& file) {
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

Cell number(float value) { return {Cell::Kind::number, fmt::format("{}", value)}; }

/// Takes rows, and writes them with their predictions a micro-batch at a time.
class Predictor {
 public:
  Predictor(const Config& config, const Device& device, const ModelSource& source)
      : device_(device),
        inputs_(open_classifier(config, source.files)),
        model_(inputs_.model.architecture, inputs_.labels.outputs()),
        parameters_(model_.parameters(), device, 1, /*trained=*/false),
        most_rows_(config.device_train_microbatch_size) {
    load_first_weights(config, source, inputs_.model, model_.parameters(), {.needs_all = true});
  }

  /// `own` and then the new ones, which get a `_` for as long as the input has such a column.
  std::vector<std::string> columns(std::vector<std::string> own) const {
    std::vector<std::string> added{"prediction"};
    for (const std::string& name : inputs_.labels.classes) added.push_back("probability_" + name);
    for (std::string& name : added) {
      while (std::ranges::count(own, name) > 0) name += '_';
      own.push_back(name);
    }
    return own;
  }

  void add(Row row, const RowPlaces& places, RowWriter& writer) {
    const bool pair = row.texts.size() > 1;
    if (inputs_.model.max_length <= inputs_.model.tokenizer.special_token_count(pair))
      throw InputError("max_seq_len is {}, which leaves no room beside the special tokens",
                       inputs_.model.max_length);
    Encoding encoding = inputs_.model.tokenizer.encode(
        row.texts[0], pair ? std::optional<std::string_view>(row.texts[1]) : std::nullopt,
        inputs_.model.max_length);
    if (encoding.ids.empty()) throw InputError("{}: this row has no tokens", places(row.place));
    tokens_ += std::ssize(encoding.ids);
    truncated_ += encoding.truncated ? 1 : 0;
    waiting_.push_back({std::move(row.cells), std::move(encoding)});
    if (most_rows_ ? std::ssize(waiting_) >= *most_rows_
                   : tokens_ >= Dealer::most_auto_tokens(device_.gpu() != nullptr))
      flush(writer);
  }

  void flush(RowWriter& writer) {
    if (!waiting_.empty()) answer(waiting_);
    for (const Waiting& row : waiting_) writer.write(row.cells);
    waiting_.clear();
    tokens_ = 0;
  }

  std::int64_t truncated_rows() const { return truncated_; }

 private:
  struct Waiting {
    std::vector<Cell> cells;
    Encoding encoding;
  };

  at::Tensor scores_of(std::span<const Waiting> rows) const {
    const at::NoGradGuard no_gradients;
    const MemoryBudget budget(device_.host_budget());
    std::vector<Sample> samples;
    for (const Waiting& row : rows) samples.push_back({row.encoding.ids, row.encoding.segments});
    const at::Tensor logits = model_.forward(pack(samples, {}, device_), device_.execution());
    const LabelScheme& labels = inputs_.labels;
    return (labels.is_regression()  ? logits
            : labels.is_multi_label ? logits.sigmoid()
                                    : logits.softmax(1))
        .cpu();
  }

  void answer(std::span<Waiting> rows) const {
    at::Tensor scores;
    try {
      scores = scores_of(rows);
    } catch (const c10::OutOfMemoryError&) {
      if (rows.size() == 1) throw OutOfMemory("out of memory for a single row; lower max_seq_len");
      device_.release_cache();
      answer(rows.first(rows.size() / 2));
      return answer(rows.subspan(rows.size() / 2));
    }
    if (!scores.isfinite().all().is_nonzero())
      throw Failure("the model gives NaN or infinity; nothing was written");
    for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
      const std::span values(scores[row].const_data_ptr<float>(), scores.size(1));
      rows[row].cells.push_back(prediction(values));
      if (!inputs_.labels.is_regression())
        std::ranges::transform(values, std::back_inserter(rows[row].cells), number);
    }
  }

  Cell prediction(std::span<const float> scores) const {
    const LabelScheme& labels = inputs_.labels;
    if (labels.is_regression()) return number(scores[0]);
    if (!labels.is_multi_label) {
      const std::string& name = labels.classes[std::ranges::max_element(scores) - scores.begin()];
      const auto whole = parse_integer(name);
      return {whole && std::to_string(*whole) == name ? Cell::Kind::number : Cell::Kind::text, name};
    }
    nlohmann::json chosen = nlohmann::json::array();
    for (std::size_t id = 0; id < scores.size(); ++id) {
      if (scores[id] > 0.5) chosen.push_back(labels.classes[id]);
    }
    return {Cell::Kind::json, chosen.dump()};
  }

  const Device& device_;
  Inputs inputs_;
  Classifier model_;
  FlatParameters parameters_;
  std::optional<std::int64_t> most_rows_;
  std::vector<Waiting> waiting_;
  std::int64_t tokens_ = 0;
  std::int64_t truncated_ = 0;
};

}  // namespace

void predict(Config config, const Device& device, const fs::path& output) {
  const Reading trained = adopt_training(config);
  const std::vector<DataFile> files = find_data_files(config.input.source, "", Purpose::test);
  for (const DataFile& file : files) {
    if (std::error_code absent; fs::equivalent(file.path, output, absent))
      throw InputError("--output {} is the input too; choose another file", output.string());
  }
  RowWriter writer(output);
  Predictor predictor(config, device, open_model_source(config, {}));
  ReadRequest request = choose_columns(config.input.read, trained, files.front().path);
  const std::size_t texts = trained.text_template.empty() ? trained.text_columns.size() : 1;
  const bool detects = request.config.text_columns.empty() && request.config.text_template.empty();

  std::optional<FileSummary> first;
  RowPlaces places;
  std::vector<std::size_t> order;  // of a file's columns, unless it is the first file's
  request.on_start = [&](const FileSummary& summary) {
    places = summary.places;
    if (first && !std::ranges::is_permutation(first->columns, summary.columns))
      throw InputError("{} has other columns than {}", places.file, first->places.file);
    order.clear();
    for (std::size_t column = 0;
         first && first->columns != summary.columns && column < summary.columns.size(); ++column)
      order.push_back(std::ranges::find(summary.columns, first->columns[column]) - summary.columns.begin());
    if (first) return;
    if (detects && texts > 0 && summary.text_columns.size() != texts) {
      throw InputError(
          "the model was trained on '{}', but {} seems to have its text in '{}'; choose with "
          "text_columns=[...]",
          join(trained.text_columns, "' and '"), places.file, join(summary.text_columns, "' and '"));
    }
    log::info("Text from '{}'", join(summary.text_columns, "' and '"));
    writer.start(predictor.columns(summary.columns));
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
      predictor.add(std::move(row), places, writer);
      if (++rows % 16 == 0 && bar) bar->show({"predicting", done, {{counted(rows, "row")}}});
      return true;
    });
    for (const Notice& notice : summary.notices) log::warning("{}", notice.text);
  }
  predictor.flush(writer);
  writer.commit();
  log::info("Wrote {} to {}; {} cut to max_seq_len", counted(rows, "row"), output.string(),
            predictor.truncated_rows());
}

}  // namespace lockstep
