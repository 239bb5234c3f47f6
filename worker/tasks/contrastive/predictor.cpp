#include "worker/tasks/contrastive/predictor.hpp"

#include <spdlog/fmt/ranges.h>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/tasks/contrastive/dataset.hpp"
#include "worker/tasks/contrastive/embedding_model.hpp"

namespace lockstep {
namespace {

OpenedModel open_embedding_model(const Config& config, const FileSet& files) {
  OpenedModel model = open_model(config, files, Opening::trained);
  prepare_embedding_model(config, model, Opening::trained);
  return model;
}

/// The names of the prompts that are not empty.
std::vector<std::string> prompt_names(const EmbeddingModules& modules) {
  std::vector<std::string> names;
  for (const auto& [name, prompt] : modules.prompts) {
    if (!prompt.empty()) names.push_back(name);
  }
  return names;
}

class EmbeddingPredictor final : public Predictor {
 public:
  explicit EmbeddingPredictor(const PredictorContext& context)
      : device_(context.device),
        prompt_name_(context.config.contrastive.prompt_name),
        opened_(open_embedding_model(context.with_trained_length(), context.source.files)),
        modules_(declared_modules(context.config, opened_)),
        model_(opened_.architecture, modules_),
        parameters_(context.load(opened_, model_)) {}

  std::vector<std::string> start(const FileSummary& file, const ReadConfig& read) override {
    const bool is_pair = file.text_columns.size() > 1 && read.text_template.empty();
    for (const std::string& prompt : choose_prompts(is_pair))
      rules_.emplace_back(opened_.tokenizer, modules_, prompt);
    if (!is_pair) return {"embedding"};
    return {"embedding_" + file.text_columns[0], "embedding_" + file.text_columns[1]};
  }

  PredictionRequest encode(const Row& row, const RowPlaces& /*places*/) override {
    PredictionRequest request;
    bool is_cut = false;
    for (const std::string& text : row.texts) {
      const Encoding plain = rules_.at(request.inputs.size()).encode(text);
      const Encoding& input = request.inputs.emplace_back(opened_.tokenizer.wrap(plain.ids));
      if (input.ids.empty()) throw table::BadRow("this row has no tokens");
      request.tokens += std::ssize(input.ids);
      is_cut = is_cut || plain.truncated;
    }
    truncated_ += is_cut ? 1 : 0;
    return request;
  }

  std::vector<Prediction> predict(std::span<const PredictionRequest> requests) override {
    EmbedderInputs inputs(opened_.tokenizer);
    for (const PredictionRequest& request : requests) {
      for (std::size_t text = 0; const Encoding& input : request.inputs)
        inputs.add(input, rules_[text++].skipped(std::ssize(input.ids)));
    }
    const ContrastiveBatch batch = inputs.send(device_);
    at::Tensor embeddings = model_.forward(batch.tokens, batch.rows, device_.execution()).embeddings;
    // As the saved modules do. A model of 0.1 goes on giving the vectors that its users have stored.
    if (model_.pools_at_separator() && !opened_.description.embedder()->has_plain_pairs)
      embeddings = normalise_rows(embeddings);
    embeddings = fetch_finite(embeddings);
    std::vector<Prediction> predictions;
    for (std::int64_t row = 0; const PredictionRequest& request : requests) {
      for (Prediction& cells = predictions.emplace_back(); cells.size() < request.inputs.size(); ++row)
        cells.push_back({Cell::Kind::json, fmt::format("[{}]", fmt::join(row_of(embeddings, row), ","))});
    }
    return predictions;
  }

  std::string finish() const override { return fmt::format("{} cut to max_seq_len", truncated_); }

 private:
  /// One for each text of a row.
  std::vector<std::string> choose_prompts(bool is_pair) const {
    const std::vector<std::string> names = prompt_names(modules_);
    if (prompt_name_.empty()) {
      if (is_pair) return {modules_.query_prompt(), modules_.document_prompt()};
      if (!names.empty() && modules_.default_prompt().empty())
        log::info("These texts get no prompt; prompt_name chooses one of the model's: {}", join(names));
      return {modules_.default_prompt()};
    }
    const bool is_role = is_one_of(prompt_name_, {"query", "document"});
    if (!is_role && !modules_.prompts.contains(prompt_name_)) {
      throw InputError("prompt_name is '{}', but the model has {}", prompt_name_,
                       names.empty() ? "no prompts" : "only " + join(names));
    }
    const std::string prompt = !is_role                  ? modules_.prompts.at(prompt_name_)
                               : prompt_name_ == "query" ? modules_.query_prompt()
                                                         : modules_.document_prompt();
    std::vector<std::string> prompts(is_pair ? 2 : 1, prompt);
    return prompts;
  }

  const Device& device_;
  std::string prompt_name_;
  OpenedModel opened_;
  EmbeddingModules modules_;
  Embedder model_;
  FlatParameters parameters_;
  std::vector<TextRules> rules_;
  std::int64_t truncated_ = 0;
};

}  // namespace

std::unique_ptr<Predictor> make_embedding_predictor(const PredictorContext& context) {
  return std::make_unique<EmbeddingPredictor>(context);
}

}  // namespace lockstep
