#include "worker/tasks/classification/predictor.hpp"

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/models/classifier.hpp"
#include "worker/tasks/classification/reranker.hpp"
#include "worker/tasks/inputs.hpp"

namespace lockstep {
namespace {

Cell number(float value) { return {Cell::Kind::number, fmt::format("{}", value)}; }

class ClassPredictor final : public Predictor {
 public:
  explicit ClassPredictor(const PredictorContext& context)
      : device_(context.device),
        trained_(context.schema()),
        inputs_(open_with_stored_labels(context.with_trained_length(), context.source.files)),
        model_(inputs_.model.architecture, inputs_.labels.outputs()),
        parameters_(context.load(inputs_.model, model_)),
        has_sigmoid_(inputs_.labels.is_multi_label() || (inputs_.labels.kind == LabelKind::probability &&
                                                         declares_sigmoid(inputs_.model.description))) {}

  std::vector<std::string> start(const FileSummary& file, const ReadConfig& read) override {
    const std::size_t texts = trained_.text_template.empty() ? trained_.text_columns.size() : 1;
    const bool detects = read.text_columns.empty() && read.text_template.empty();
    if (detects && texts > 0 && file.text_columns.size() != texts) {
      throw InputError(
          "the model was trained on '{}', but {} seems to have its text in '{}'; choose with "
          "text_columns=[...]",
          join(trained_.text_columns, "' and '"), file.places.file, join(file.text_columns, "' and '"));
    }
    std::vector<std::string> columns{"prediction"};
    for (const std::string& name : inputs_.labels.classes) columns.push_back("probability_" + name);
    return columns;
  }

  PredictionRequest encode(const Row& row, const RowPlaces& /*places*/) override {
    const Encoding encoding = encode_input(inputs_.model, row.texts);
    truncated_ += encoding.truncated ? 1 : 0;
    return {{encoding}, std::ssize(encoding.ids)};
  }

  std::vector<Prediction> predict(std::span<const PredictionRequest> requests) override {
    const LabelScheme& labels = inputs_.labels;
    const at::Tensor logits = model_.forward(pack_inputs(requests, device_), device_.execution());
    const at::Tensor scores = fetch_finite(has_sigmoid_             ? logits.sigmoid()
                                           : labels.is_regression() ? logits
                                                                    : logits.softmax(1));
    std::vector<Prediction> predictions;
    for (std::int64_t row = 0; row < scores.size(0); ++row) {
      Prediction& cells = predictions.emplace_back(1, prediction(row_of(scores, row)));
      if (!labels.is_regression())
        std::ranges::transform(row_of(scores, row), std::back_inserter(cells), number);
    }
    return predictions;
  }

  std::string finish() const override { return fmt::format("{} cut to max_seq_len", truncated_); }

 private:
  Cell prediction(std::span<const float> scores) const {
    const LabelScheme& labels = inputs_.labels;
    if (labels.is_regression()) return number(scores[0]);
    if (!labels.is_multi_label()) {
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
  InputSchema trained_;
  Inputs inputs_;
  Classifier model_;
  FlatParameters parameters_;
  bool has_sigmoid_;
  std::int64_t truncated_ = 0;
};

}  // namespace

std::unique_ptr<Predictor> make_class_predictor(const PredictorContext& context) {
  return std::make_unique<ClassPredictor>(context);
}

}  // namespace lockstep
