#include <spdlog/fmt/fmt.h>

#include "common/activity.hpp"
#include "worker/data/report.hpp"
#include "worker/data/selection.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/objectives/classification.hpp"
#include "worker/train/inputs.hpp"
#include "worker/train/node_turns.hpp"
#include "worker/train/subject.hpp"

namespace lockstep {
namespace {

class ClassifierSubject final : public Subject {
 public:
  ClassifierSubject(const Config& config, ModelSource source, Inputs inputs, const SubjectRequest& request)
      : config_(config),
        evaluating_(request.evaluating),
        source_(std::move(source)),
        inputs_(std::move(inputs)) {
    const Architecture& a = inputs_.model.architecture;
    const LabelScheme& labels = inputs_.labels;
    const auto model = std::make_shared<Classifier>(a, labels.outputs());
    title = fmt::format("{}, {}", a.classifier_class(),
                        labels.is_regression() ? "regression"
                                               : fmt::format("{} classes{}", labels.outputs(),
                                                             labels.is_multi_label ? ", multi-label" : ""));
    files = inputs_.files;
    if (source_.repository) model_commit = source_.repository->commit();
    parameters = model->parameters();
    if (!labels.is_multi_label) classes = labels.classes;
    attention_parity = a.attention_parity();
    flops_per_token = a.flops_per_token();

    const std::vector<double> weights = adopt_data();
    reading.sorted_classes = reading.sorted_classes || request.start.state.reading.sorted_classes;
    objective = std::make_shared<Classification>(model, labels, request.process.device.execution(),
                                                 config.loss.label_smoothing, weights);
  }

  void download() override { fetch_first_weights(config_, source_, inputs_.model); }

  void load_first_weights(std::span<const NamedTensor> /*saved*/) override {
    lockstep::load_first_weights(config_, source_, inputs_.model, parameters,
                                 {.keep_outputs = inputs_.keeps_head, .needs_all = evaluating_});
  }

  std::int64_t steps_for_tokens(const BatchPlan& plan, std::int64_t tokens) const override {
    return lockstep::steps_for_tokens(*inputs_.data.train, plan, tokens);
  }

  std::vector<std::string> show(std::span<const std::int64_t> rows) const override {
    const TokenStore& store = *inputs_.data.train;
    std::vector<std::string> lines{"Examples, with the token that the head reads between >> and <<:"};
    for (const std::int64_t row : rows) {
      lines.push_back(fmt::format("  {}: {}", store.place(row), show_targets(store, row, inputs_.labels)));
      lines.push_back("    " + show_tokens(store, row, inputs_.model.tokenizer));
    }
    return lines;
  }

  std::optional<std::int64_t> activation_bytes(std::int64_t tokens) const override {
    return 4 * tokens *
           inputs_.model.architecture.activation_floats_per_token(config_.model.gradient_checkpointing);
  }

 private:
  /// Returns the class weights.
  std::vector<double> adopt_data() {
    const DataSets& data = inputs_.data;
    const TokenStore& counted = data.train ? *data.train : data.eval.front().store;
    std::vector<double> weights =
        class_weights(config_.loss, inputs_.labels, counted.class_counts(), counted.rows());
    const auto named = [&](const std::string& name, const LoaderConfig& loader, const TokenStore& store) {
      return NamedData{name, loader.key("path"), std::make_shared<TokenDataset>(store, weights)};
    };
    for (std::size_t set = 0; set < data.eval.size(); ++set)
      eval.push_back(named(data.eval[set].name, config_.eval_loaders[set], data.eval[set].store));
    if (data.test) test.push_back(named("", config_.test_loader, *data.test));
    if (!data.train) return weights;
    train = named("", config_.train_loader, *data.train);
    mix = data.mix;
    fingerprint = data.fingerprint();
    const CorpusNotes& notes = data.train->corpus().notes();
    reading = {notes.text_columns, config_.train_loader.read.text_template, notes.label_column,
               inputs_.labels.is_sorted_here};
    return weights;
  }

  Config config_;
  bool evaluating_;
  ModelSource source_;
  Inputs inputs_;
};

}  // namespace

std::unique_ptr<Subject> make_classifier_subject(const SubjectRequest& request) {
  const Config config = with_load_path(request.config);
  Group& group = *request.process.group;
  ModelSource source = group.is_leader() ? open_model_source(config, request.start) : ModelSource{};
  group.broadcast_files(source.files);

  FileSet record{{"", request.evaluating && group.is_leader() ? read_record(config.load_path) : ""}};
  if (request.evaluating) group.broadcast_files(record);

  activity::enter("reading the data");
  std::optional<Inputs> inputs;
  read_in_turns(group, request.debug, [&](const Workforce& workforce) {
    inputs.emplace(request.evaluating
                       ? read_evaluation_inputs(config, source.files,
                                                parse_run_state(record.at(""), config.load_path), workforce)
                       : read_inputs(config, source.files, request.resuming, workforce));
  });
  return std::make_unique<ClassifierSubject>(config, std::move(source), std::move(*inputs), request);
}

}  // namespace lockstep
