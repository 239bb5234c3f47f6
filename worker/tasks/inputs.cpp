#include "worker/tasks/inputs.hpp"

#include <algorithm>
#include <set>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {
namespace {

/// Lockstep 0.1 took 007 and 7 for one class, and a stored head has no output for a second.
void warn_of_merged_codes(const LabelScheme& labels, const LabelStats& found) {
  std::map<std::int64_t, std::string> spellings;
  std::set<std::string> classes(labels.classes.begin(), labels.classes.end());
  for (const Sighting& it : labels.classes.empty() ? std::span<const Sighting>() : found.singles) {
    const auto number = parse_integer(it.label);
    if (!number) continue;
    const std::string& first = spellings.emplace(*number, it.label).first->second;
    if (identity_of(first) == identity_of(it.label) ||
        (classes.contains(first) && classes.contains(it.label)))
      continue;
    return log::warning(
        "this run goes on with the labels {} and {} as one class; only a new run can tell them apart", first,
        it.label);
  }
}

void settle_labels(Inputs& inputs, const Config& config, const Corpus& training, bool resuming) {
  const Task& task = task_of(config.task);
  std::optional<LabelScheme> stored;
  if (!inputs.model.has_fresh_weights) stored = task.stored_labels(inputs.model.description);
  if (stored) {
    stored->source = resuming ? "of the run in " + config.save_folder : "of " + model_origin(config);
    stored->is_pretrained = !resuming;
  }
  inputs.ignores_stored_labels = stored && !resuming && !config.model.use_pretrained_labels;
  const auto offered = inputs.ignores_stored_labels ? std::nullopt : stored;
  inputs.labels = resuming && stored
                      ? *stored
                      : task.choose_labels(config, inputs.model, offered, label_evidence(config, training));
  if (resuming) warn_of_merged_codes(inputs.labels, training.notes().label_stats);
  if (stored)
    inputs.head_order = offered ? inputs.labels.order_in(*stored) : inputs.labels.order_by_name_in(*stored);
  inputs.keeps_head = !inputs.head_order.empty();
}

/// A model that no run saved gets the config's changes, so that it is scored as training would start from it.
Inputs open_without_labels(Config config, FileSet files, bool is_from_a_run) {
  config.model.lora.enabled = false;
  OpenedModel model = open_model(config, std::move(files), is_from_a_run ? Opening::trained : Opening::fresh);
  if (!can_train(config.task, model.architecture)) {
    throw InputError("{} is {}, and cannot be evaluated with task: {}", model_origin(config),
                     model.architecture.is_decoder ? "a causal language model" : "an encoder", config.task);
  }
  task_of(config.task).prepare(config, model, Opening::trained);
  return {std::move(model)};
}

void adopt_columns(Config& config, const InputSchema& reading) {
  for (LoaderConfig& set : config.eval_loaders) {
    if (set.read.label_column.empty()) set.read.label_column = reading.label_column;
    if (!set.read.text_columns.empty() || !set.read.text_template.empty()) continue;
    set.read.text_template = reading.text_template;
    if (reading.text_template.empty()) set.read.text_columns = reading.text_columns;
  }
}

}  // namespace

Inputs read_inputs(const Config& config, FileSet files, bool resuming, const ThreadBudget& thread_budget,
                   const std::string& today) {
  const Task& task = task_of(config.task);
  const Opening opening = resuming ? Opening::resuming : Opening::fresh;
  Inputs inputs{open_model(config, std::move(files), opening)};
  OpenedModel& model = inputs.model;
  model.today = today;
  task.prepare(config, model, opening);
  const std::unique_ptr<const RowSchema> schema = task.schema_for(config, model);
  const CorpusReader reader(config, schema ? *schema : task, model.tokenizer, model.files, model.max_length,
                            thread_budget, resuming);
  const Corpus training = reader.read(config.train_loader);
  if (task.has_labels()) settle_labels(inputs, config, training, resuming);
  inputs.data = read_data_sets(config, reader, training, inputs.labels);
  return inputs;
}

Inputs open_with_stored_labels(const Config& config, FileSet files) {
  const Task& task = task_of(config.task);
  OpenedModel model = open_model(config, std::move(files), Opening::trained);
  std::optional<LabelScheme> labels = task.stored_labels(model.description);
  if (!labels) {
    throw InputError("{} is not a trained classifier: its config.json names no head for task: {}",
                     model_origin(config), config.task);
  }
  labels->source = "of " + model_origin(config);
  task.prepare(config, model, Opening::trained);
  return {std::move(model), *labels};
}

Inputs read_evaluation_inputs(Config config, FileSet files, const std::optional<RunState>& trained,
                              const ThreadBudget& thread_budget) {
  const Task& task = task_of(config.task);
  if (trained && !config.max_seq_len) config.max_seq_len = parse_integer(trained->keys.at("max_seq_len"));
  const InputSchema reading = trained ? trained->reading : InputSchema{};
  if (task.has_labels() && !reading.text_columns.empty()) adopt_columns(config, reading);
  Inputs inputs = task.has_labels() ? open_with_stored_labels(config, std::move(files))
                                    : open_without_labels(config, std::move(files), trained.has_value());
  inputs.labels.is_sorted_here = reading.sorted_classes;
  const OpenedModel& model = inputs.model;
  const std::unique_ptr<const RowSchema> schema = task.schema_for(config, model);
  const CorpusReader reader(config, schema ? *schema : task, model.tokenizer, model.files, model.max_length,
                            thread_budget);
  inputs.data = read_eval_sets(config, reader, inputs.labels);

  const bool holds_out =
      std::ranges::any_of(config.eval_loaders, [](const LoaderConfig& set) { return set.fraction > 0; });
  if (!holds_out || !trained || task.weighs_files() || inputs.data.fingerprint() == trained->data_fingerprint)
    return inputs;
  if (lies_in(config.load_path, config.save_folder)) {
    throw InputError(
        "the training rows are not those of this model's run, so it may have been trained on the held-out "
        "ones; restore the data and the seed, or set eval_loader.path");
  }
  log::warning("{} was trained on other rows than this config's, which may include the held-out ones",
               config.load_path);
  return inputs;
}

}  // namespace lockstep
