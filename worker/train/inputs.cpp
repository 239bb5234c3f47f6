#include "worker/train/inputs.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep {

Inputs read_inputs(const Config& config, FileSet files, bool resuming, const Workforce& workforce) {
  OpenedModel model = open_model(config, files, resuming ? Opening::resuming : Opening::fresh);
  const ModelDescription& description = model.description;
  const CorpusReader reader(config, model.tokenizer, files, model.max_length, workforce);
  const Corpus training = reader.read(config.train_loader);

  std::optional<LabelScheme> head;
  if (const auto classes = description.classes(); classes && !model.has_fresh_weights) {
    head = {*classes, resuming ? "of the run in " + config.save_folder : "of " + model_origin(config)};
    head->is_multi_label = description.is_multi_label();
  }
  const bool head_decides = head && (!head->is_regression() || description.is_regressor());
  const LabelScheme labels =
      resuming && head ? *head : choose_labels(config, head_decides ? head : std::nullopt, training);
  files[file_names::model_config] =
      description.classifier_json(model.architecture, labels.classes, labels.is_multi_label);
  DataSets data = read_data_sets(config, reader, training, labels);
  return {.files = std::move(files),
          .model = std::move(model),
          .labels = labels,
          .keeps_head = head && labels.continues(*head),
          .data = std::move(data)};
}

Inputs open_classifier(const Config& config, FileSet files) {
  const std::string& name = model_origin(config);
  OpenedModel model = open_model(config, files, Opening::trained);
  const auto classes = model.description.classes();
  if (!classes)
    throw InputError("{} is not a trained classifier: its config.json names no ...ForSequenceClassification",
                     name);
  const LabelScheme labels{
      .classes = *classes, .source = "of " + name, .is_multi_label = model.description.is_multi_label()};
  return {
      .files = std::move(files), .model = std::move(model), .labels = labels, .keeps_head = true, .data = {}};
}

Inputs read_evaluation_inputs(Config config, FileSet files, const std::optional<RunState>& trained,
                              const Workforce& workforce) {
  if (trained && !config.max_seq_len) config.max_seq_len = parse_integer(trained->keys.at("max_seq_len"));
  const Reading reading = trained ? trained->reading : Reading{};
  for (LoaderConfig& set : config.eval_loaders) {
    if (set.read.label_column.empty()) set.read.label_column = reading.label_column;
    if (!set.read.text_columns.empty() || !set.read.text_template.empty()) continue;
    set.read.text_template = reading.text_template;
    if (reading.text_template.empty()) set.read.text_columns = reading.text_columns;
  }
  Inputs inputs = open_classifier(config, std::move(files));
  inputs.labels.is_sorted_here = reading.sorted_classes;
  const CorpusReader reader(config, inputs.model.tokenizer, inputs.files, inputs.model.max_length, workforce);
  inputs.data = read_eval_sets(config, reader, inputs.labels);

  const bool holds_out =
      std::ranges::any_of(config.eval_loaders, [](const LoaderConfig& set) { return set.fraction > 0; });
  if (holds_out && trained && inputs.data.fingerprint() != trained->data_fingerprint)
    log::warning(
        "the training rows are not those of this model's run, so it may have been trained on the held-out "
        "ones");
  return inputs;
}

}  // namespace lockstep
