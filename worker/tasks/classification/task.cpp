#include "worker/tasks/task.hpp"
#include <set>
#include <unordered_set>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/ops/upload.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/tasks/class_weights.hpp"
#include "worker/tasks/classification/objective.hpp"
#include "worker/tasks/classification/predictor.hpp"
#include "worker/tasks/classification/reranker.hpp"
#include "worker/tasks/target_size.hpp"

namespace lockstep {
namespace {

/// Whether the label is a list as long as the text, of entity tags or with repeats, unlike a set of
/// classes.
bool has_word_tags(const Row& row) {
  if (!row.label_list || row.label_list->size() < 2) return false;
  const std::vector<std::string>& tags = *row.label_list;
  std::vector<std::string> words = split(row.texts[0], ' ');
  std::erase(words, "");
  if (words.size() != tags.size() ||
      std::ranges::all_of(tags, [](const std::string& tag) { return parse_flag(tag).has_value(); }))
    return false;
  const auto is_entity_tag = [](const std::string& tag) {
    return tag == "O" || tag.starts_with("B-") || tag.starts_with("I-");
  };
  return std::ranges::all_of(tags, is_entity_tag) || std::set(tags.begin(), tags.end()).size() < tags.size();
}

/// A text or a pair, with the special tokens and their token types.
class ClassifiedRows final : public RowEncoder {
 public:
  ClassifiedRows(const Tokenizer& tokenizer, std::int64_t length) : tokenizer_(tokenizer), length_(length) {}

  std::string description() const override { return fmt::format("classification {}", length_); }

  void require_room(const RowShape& shape) const override {
    require_room_beside(tokenizer_.special_token_count(shape.texts == 2), length_);
  }

  TokenRow encode(const RowShape& /*shape*/, const Passage& passage) const override {
    Encoding encoding = encode_texts(tokenizer_, passage.row.texts, length_);
    if (encoding.ids.empty()) throw table::BadRow("this row has no tokens");
    return TokenRow::of(std::move(encoding));
  }

 private:
  const Tokenizer& tokenizer_;
  std::int64_t length_;
};

/// With `class_weights`, a row weighs as much as its class. With `has_queries`, a batch has a second tensor.
class ClassifiedDataset final : public StoredDataset {
 public:
  ClassifiedDataset(TokenStore store, std::vector<double> class_weights, bool has_queries)
      : StoredDataset(std::move(store)),
        class_weights_(std::move(class_weights)),
        has_queries_(has_queries) {}

  Batch batch(const Draw& draw) const override {
    std::vector<Sample> samples;
    std::vector<float> targets;
    for (const std::int64_t row : draw.rows) {
      samples.push_back({store().ids(row), store().column(token_columns::token_types, row)});
      append_targets(row, targets);
    }
    const at::Tensor sent = upload(targets, draw.device);
    Batch batch{{store().has_target_lists() ? sent.view({std::ssize(samples), -1}) : sent},
                pack(samples, draw, draw.device)};
    if (has_queries_) batch.tensors.push_back(upload(queries_of(draw.rows), draw.device));
    return batch;
  }

  double weight(std::int64_t row) const override {
    if (class_weights_.empty() || store().has_target_lists()) return 1;
    return class_weights_[static_cast<std::size_t>(store().targets(row).front())];
  }

 private:
  void append_targets(std::int64_t row, std::vector<float>& targets) const {
    if (!store().has_target_lists()) return targets.push_back(store().targets(row).front());
    const std::size_t first = targets.size();
    targets.resize(first + store().class_counts().size());
    for (const float id : store().targets(row)) targets[first + static_cast<std::size_t>(id)] = 1;
  }

  /// As many bits of each one's checksum as a double holds.
  std::vector<double> queries_of(std::span<const std::int64_t> rows) const {
    std::vector<double> queries;
    for (const std::int64_t row : rows) queries.push_back(static_cast<double>(store().first_text(row) >> 11));
    return queries;
  }

  std::vector<double> class_weights_;
  bool has_queries_;
};

/// `transformers` finds a padded row's last token by the config's pad_token_id, so the saved model can take a
/// batch only if the tokenizer has a pad token and the config the same. The end of text stands in for a
/// missing one.
void agree_on_pad_token(const Config& config, OpenedModel& model) {
  const Tokenizer& tokenizer = model.tokenizer;
  const bool has_pad_token = tokenizer.special_tokens().contains("pad_token");
  std::int64_t id = model.architecture.trailing_pad_id.value_or(-1);
  const auto spelling = [&] { return id >= 0 ? tokenizer.token(static_cast<std::int32_t>(id)) : ""; };
  if (!model.description.is_overridden("pad_token_id") && (has_pad_token || spelling().empty()))
    id = (has_pad_token ? tokenizer.pad_id() : tokenizer.eos_id()).value_or(-1);
  if (spelling().empty()) return;
  if (!has_pad_token || id != tokenizer.pad_id())
    Tokenizer::set_special_tokens(model.files, {{"pad_token", nlohmann::json(spelling()).dump()}});
  model.description.set("pad_token_id", id);
  model.reload(config);
}

bool has_one_logit(const ModelDescription& description) {
  const auto classes = description.classes();
  return classes && classes->empty() && !description.is_regressor();
}

void refuse_distant_targets(const TokenStore& train) {
  constexpr double largest = 100;
  const double typical = target_size(train);
  if (typical <= largest) return;
  throw InputError(
      "the training labels are about {:.3g} in size, which a new head cannot reach; subtract their mean and "
      "divide by their standard deviation",
      typical);
}

/// Whether a query has several passages in a set that is scored. With one each, any model ranks perfectly.
bool has_passages_to_rank(const DataSets& data) {
  const auto repeats_a_query = [](const TokenStore& set) {
    std::unordered_set<std::uint64_t> queries;
    for (std::int64_t row = 0; row < set.rows(); ++row) {
      if (!queries.insert(set.first_text(row)).second) return true;
    }
    return false;
  };
  return (data.test && repeats_a_query(*data.test)) ||
         std::ranges::any_of(data.eval, [&](const auto& set) { return repeats_a_query(set.store); });
}

class ClassificationTask final : public Task {
 public:
  Backbone backbone() const override { return Backbone::any; }
  bool has_labels() const override { return true; }
  bool has_queries(const CorpusNotes& notes, const LabelScheme& labels) const override {
    return notes.texts == 2 && labels.kind == LabelKind::probability;
  }

  std::string refusal(const std::string& /*section*/, const FileSummary& file, const RowShape& /*shape*/,
                      const Row& row) const override {
    if (!has_word_tags(row)) return {};
    return file.places(row.place) +
           ": this row seems to have a tag for each word, which is for task: token_classification; a list of "
           "classes has each once";
  }

  std::unique_ptr<RowEncoder> make_encoder(const Config& /*config*/, const Tokenizer& tokenizer,
                                           RowLengths lengths) const override {
    return std::make_unique<ClassifiedRows>(tokenizer, lengths.row);
  }

  void add_model_files(Repository& model, const std::string& origin, FileSet& files) const override {
    adopt_reranker_files(model, origin, files);
  }

  void prepare(const Config& config, OpenedModel& model, Opening opening) const override {
    if (opening == Opening::trained && !config.max_seq_len && has_one_logit(model.description))
      model.max_length =
          std::min(tokenizers_length(model).value_or(model.max_length), model.architecture.max_length());
    if (opening != Opening::fresh || !model.architecture.is_decoder) return;
    model.files.erase("generation_config.json");
    // A trained head must go on reading the token that it has learned from.
    if (model.has_fresh_weights || !stored_labels(model.description)) agree_on_pad_token(config, model);
  }

  std::optional<LabelScheme> stored_labels(const ModelDescription& description) const override {
    const auto classes = description.classes();
    if (!classes) return std::nullopt;
    const LabelKind sigmoid = classes->empty() ? LabelKind::probability : LabelKind::set;
    const bool is_binary =
        description.is_multi_label() || (has_one_logit(description) && is_cross_encoder(description));
    return LabelScheme{.classes = *classes, .source = {}, .kind = is_binary ? sigmoid : LabelKind::one};
  }

  LabelScheme choose_labels(const Config& config, const OpenedModel& model,
                            const std::optional<LabelScheme>& stored,
                            const LabelEvidence& train) const override {
    if (trains_one_logit(config.model, model.description, stored, train.label_stats))
      return {.classes = {}, .source = {}, .kind = LabelKind::probability};
    const bool is_logit = stored && stored->is_regression() && !model.description.is_regressor();
    return lockstep::choose_labels(config.model, is_logit ? std::nullopt : stored, train);
  }

  TaskParts build(const TaskContext& context) const override {
    const OpenedModel& opened = context.inputs.model;
    const LabelScheme& labels = context.inputs.labels;
    const auto model = std::make_shared<Classifier>(opened.architecture, labels.outputs());
    const std::vector<double> weights = class_weights(context.config.loss, context.inputs);
    const DataSets& data = context.inputs.data;
    const bool by_query =
        has_queries((data.train ? *data.train : data.eval.at(0).store).corpus().notes(), labels) &&
        has_passages_to_rank(data);
    if (data.train && labels.is_regression() && context.inputs.head_order.empty())
      refuse_distant_targets(*data.train);
    const auto objective = std::make_shared<Classification>(
        model, labels, context.device.execution(), context.config.loss.label_smoothing, weights, by_query);
    std::string config_json =
        opened.description.classifier_json(opened.architecture, labels.classes,
                                           labels.is_multi_label() || labels.kind == LabelKind::probability);
    FileSet files = declare_scores(config_json, opened, labels);
    const std::string outputs =
        labels.kind == LabelKind::probability ? "one logit"
        : labels.is_regression()
            ? "regression"
            : fmt::format("{} classes{}", labels.outputs(), labels.is_multi_label() ? ", multi-label" : "");
    return {.model = model,
            .title = opened.architecture.classifier_class() + ", " + outputs,
            .config_json = config_json,
            .make_dataset =
                [weights, by_query](const TokenStore& store, bool trains, const std::string& /*origin*/) {
                  return std::make_shared<ClassifiedDataset>(store, weights, by_query && !trains);
                },
            .objective = objective,
            .outcomes = objective->layout(),
            .files = std::move(files)};
  }

  ModelUsage usage(const TaskContext& context) const override {
    const LabelScheme& labels = context.inputs.labels;
    const CorpusNotes& notes = context.inputs.data.train->corpus().notes();
    const char* adapter = "AutoPeftModelForSequenceClassification";
    if (has_queries(notes, labels)) {
      return {"text-ranking", "sentence-transformers",
              "from sentence_transformers import CrossEncoder\n\n"
              "model = CrossEncoder(model_id)\n"
              "print(model.predict([(\"A query\", \"A passage\")]))\n",
              adapter};
    }
    const std::string input =
        notes.texts == 2 ? R"({"text": "A text", "text_pair": "Another"})" : R"("A text")";
    return pipeline_usage(
        "text-classification",
        fmt::format("{}, truncation=True, max_length={}{}", input, context.inputs.model.max_length,
                    labels.is_multi_label() ? ", top_k=None" : ""),
        adapter);
  }

  std::string marks_meaning() const override { return "the token that the head reads"; }
  TokenMarks marks(const TokenStore& store, std::int64_t row,
                   const Architecture& architecture) const override {
    const std::span<const std::int32_t> ids = store.ids(row);
    std::size_t read = architecture.pooling == Pooling::last ? ids.size() - 1 : 0;
    while (read > 0 && ids[read] == architecture.trailing_pad_id) --read;
    TokenMarks marks{std::vector<bool>(read)};
    marks.marked.push_back(true);
    return marks;
  }

  Evidence recognise(const FileSummary& file, std::span<const Row> rows) const override {
    return are_reranking_rows(file, rows) ? Evidence::structure : Evidence::column_names;
  }

  RecipeRules recipe_rules(const FileSummary& file, std::span<const Row> rows) const override {
    if (!are_reranking_rows(file, rows)) {
      RecipeRules rules{.least_steps = 300};
      // A model that has only ever read one text at a time learns next to nothing from a few hundred pairs.
      if (!rows.empty() && rows.front().texts.size() == 2)
        rules.models.english_classifier = "cross-encoder/nli-MiniLM2-L6-H768";
      return rules;
    }
    const char* english = "cross-encoder/ms-marco-MiniLM-L6-v2";
    const char* multilingual = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1";
    return {.models = {english, english, multilingual, multilingual},
            .rate_scale = 0.02,
            .settings = {
                {"model.problem_type", "reranking", "each row has a query, a passage and their relevance"}}};
  }

  std::unique_ptr<Predictor> make_predictor(const PredictorContext& context) const override {
    return make_class_predictor(context);
  }
};

}  // namespace

const Task& classification_task() {
  static const ClassificationTask task;
  return task;
}

}  // namespace lockstep
