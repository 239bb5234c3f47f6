#include <algorithm>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"
#include "worker/tasks/contrastive/embedding_model.hpp"
#include "worker/tasks/contrastive/fields.hpp"
#include "worker/tasks/contrastive/predictor.hpp"
#include "worker/tasks/contrastive/retrieval.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {
namespace {

/// More than this many negatives for a query make a step slow, and teach little more.
constexpr std::size_t suggested_negatives = 7;

/// Whether the model is trained on single texts. An evaluation goes by the model's run, if it had one.
bool learns_from_one_text(const TaskContext& context) {
  const DataSets& data = context.inputs.data;
  if (const auto stored = context.inputs.model.description.embedder(); stored && context.evaluating)
    return stored->pretraining_heads;
  return (data.train ? *data.train : data.eval.at(0).store).corpus().notes().texts == 1;
}

void require_something_to_learn(const PairRows& pairs) {
  const TokenStore& store = pairs.store();
  if (store.rows() < 2) {
    throw InputError("task: contrastive tells rows from each other, but {} gives train_loader only one",
                     store.corpus().origin());
  }
  if (!pairs.is_graded()) return;
  for (std::int64_t row = 1; row < store.rows(); ++row) {
    if (pairs.grade(row) != pairs.grade(0)) return;
  }
  throw InputError(
      "all training pairs of {} have the label {}, so there is no order to learn; if they are matches, "
      "add '{}' to train_loader.ignore_fields",
      store.corpus().origin(), pairs.grade(0), store.corpus().notes().label_column);
}

std::string describe_loss(const ContrastOptions& options, bool learns_scale) {
  const char* loss = options.pairs && options.pairs->is_graded()
                         ? "CoSENT, which orders the pairs by their labels"
                     : options.both_directions ? "ranking in both directions"
                                               : "ranking of each query's candidates";
  return fmt::format("{}, at {}", loss,
                     learns_scale ? "a learned scale" : fmt::format("scale {}", options.scale));
}

/// The most that one of the rows has. A bad row is left for training to report.
std::pair<std::size_t, std::size_t> count_candidates(const FileSummary& file, std::span<const Row> rows) {
  std::pair<std::size_t, std::size_t> most;
  for (const Row& row : rows) {
    try {
      const pair_fields::Candidates found = pair_fields::candidates_of(file, row);
      most = {std::max(most.first, found.positives.size()), std::max(most.second, found.negatives.size())};
    } catch (const table::BadRow& fault) {
      log::debug("{}", fault.what());
    }
  }
  return most;
}

class ContrastiveTask final : public Task {
 public:
  /// The arguments are those of the model whose rows it reads.
  explicit ContrastiveTask(EmbeddingModules modules = {}, bool has_plain_pairs = false)
      : modules_(std::move(modules)), has_plain_pairs_(has_plain_pairs) {}

  Backbone backbone() const override { return Backbone::any; }
  bool has_labels() const override { return false; }
  bool has_queries(const CorpusNotes& notes, const LabelScheme& /*labels*/) const override {
    return notes.texts > 1 && !has_plain_pairs_;
  }

  void adapt(ReadRequest& request) const override {
    if (has_plain_pairs_) {
      request.watches = pair_fields::has_meaning;
      return;
    }
    request.watches = pair_fields::is_watched;
    request.has_candidates = true;
    request.label = LabelUse::optional;
  }

  RowShape shape_of(const FileSummary& file, const ReadRequest& request) const override {
    RowShape shape = RowSchema::shape_of(file, request);
    if (shape.is_one_text() || has_plain_pairs_) return shape;
    const std::string& label = request.config.label_column;
    if (request.loader == "train_loader" && !label.empty() && file.label_column.empty()) {
      throw InputError("{} has no column '{}' beside its texts, which train_loader.label_column asks for",
                       file.places.file, label);
    }
    if (label.empty() && !file.label_column.empty() && table::column_key(file.text_columns[0]) == "premise") {
      throw InputError(
          "{}: '{}' may be the class of an inference, where 0 is entailment; if a higher one is a "
          "better match, name it in {}",
          file.places.file, file.label_column, table::full_key(request.loader, "label_column"));
    }
    shape.texts = 2;
    shape.reading = pair_fields::describe_columns(file, request);
    return shape;
  }

  bool honours(const RowShape& shape, std::string_view key) const override {
    return !shape.reading.empty() && (pair_fields::is_negative(key) || pair_fields::is_positive(key));
  }
  std::string objection(const FileSummary& file, const RowShape& shape,
                        const OtherField& field) const override {
    return pair_fields::objection(file, shape, field, has_plain_pairs_);
  }

  std::unique_ptr<RowEncoder> make_encoder(const Config& config, const Tokenizer& tokenizer,
                                           RowLengths lengths) const override {
    EmbeddingModules modules = modules_;
    modules.max_length = lengths.row;
    return make_contrastive_encoder(tokenizer, modules, config.contrastive.max_negatives, has_plain_pairs_);
  }

  void add_model_files(Repository& model, const std::string& origin, FileSet& files) const override {
    add_module_files(model, origin, files);
  }
  void prepare(const Config& config, OpenedModel& model, Opening opening) const override {
    prepare_embedding_model(config, model, opening);
  }
  std::unique_ptr<RowSchema> schema_for(const Config& config, const OpenedModel& model) const override {
    const auto stored = model.description.embedder();
    return std::make_unique<ContrastiveTask>(declared_modules(config, model),
                                             stored && stored->has_plain_pairs && !model.has_fresh_weights);
  }

  TaskParts build(const TaskContext& context) const override {
    const ContrastiveConfig& keys = context.config.contrastive;
    const OpenedModel& opened = context.inputs.model;
    const bool one_text = learns_from_one_text(context);
    const EmbedderPlan plan = plan_embedder(context.config, opened, one_text, context.evaluating);
    const bool is_starencoder = one_text || plan.options.has_plain_pairs;
    const std::optional<double> scale = parse_number(keys.scale);
    const bool learns_scale = !scale && (is_starencoder || lowercase(keys.scale) == "learned");
    ContrastOptions options{.scale = scale.value_or(usual_scale),
                            .both_directions = keys.both_directions == AutoFlag::automatic
                                                   ? is_starencoder
                                                   : keys.both_directions == AutoFlag::yes,
                            .negatives = keys.negatives};
    std::shared_ptr<const PairRows> pairs;
    if (!context.evaluating) {
      pairs = std::make_shared<PairRows>(*context.inputs.data.train, opened.tokenizer, plan.modules);
      require_something_to_learn(*pairs);
      if (one_text) options.alpha = keys.alpha;
      if (!is_starencoder) options.pairs = pairs;
      log::info("Embeddings: {}. Loss: {}", describe_modules(plan.modules),
                describe_loss(options, learns_scale));
    }
    if (plan.modules.similarity != "cosine")
      log::warning("the model declares the similarity `{}`, but is trained and scored by the cosine",
                   plan.modules.similarity);

    const auto model = std::make_shared<Embedder>(
        opened.architecture, plan.modules, EmbedderExtras{plan.options.pretraining_heads, learns_scale});
    const auto objective = std::make_shared<Contrastive>(model, context.device.execution(), options);
    const auto make_dataset = [context, plan, pairs, objective](
                                  const TokenStore& store, bool trains,
                                  const std::string& /*origin*/) -> std::shared_ptr<const Dataset> {
      const Inputs& inputs = context.inputs;
      if (!trains)
        return std::make_shared<RetrievalSet>(PairRows(store, inputs.model.tokenizer, plan.modules),
                                              objective);
      if (!plan.options.pretraining_heads) return std::make_shared<PairDataset>(pairs);
      return std::make_shared<ViewsDataset>(store, inputs.data.mix, inputs.model.tokenizer, context.config,
                                            inputs.model.max_length);
    };
    return {.model = model,
            .title = fmt::format("{} for embeddings ({})", opened.architecture.embedder_class(plan.options),
                                 describe_modules(plan.modules)),
            .config_json = opened.description.embedder_json(opened.architecture, plan.options),
            .make_dataset = make_dataset,
            .objective = objective,
            .outcomes = objective->layout(),
            .has_stored_lengths = false,
            // Any model has embeddings, so that it can be scored before it is trained for them.
            .needs_stored_head = opened.description.embedder().has_value(),
            .files = module_files(plan.modules, opened),
            .global_batch_bytes = std::bind_front(&Contrastive::global_batch_bytes, objective),
            .sample_losses = std::bind_front(&Contrastive::sample_losses, objective)};
  }

  ModelUsage usage(const TaskContext& /*context*/) const override {
    return {"sentence-similarity", "sentence-transformers",
            "from sentence_transformers import SentenceTransformer\n\n"
            "model = SentenceTransformer(model_id)\n"
            "queries = model.encode_query([\"A query\"])\n"
            "documents = model.encode_document([\"A passage\", \"Another\"])\n"
            "print(model.similarity(queries, documents))\n"};
  }

  TokenMarks marks(const TokenStore& store, std::int64_t row,
                   const Architecture& /*architecture*/) const override {
    TokenMarks marks;
    for (std::size_t end = 0; const TextTokens text : texts_of(store, row))
      marks.text_starts.push_back(end += text.size());
    return marks;
  }

  Evidence recognise(const FileSummary& file, std::span<const Row> rows) const override {
    if (file.text_columns.size() < 2) return Evidence::none;
    const auto [positives, negatives] = count_candidates(file, rows);
    const std::string second = table::column_key(file.text_columns[1]);
    if (positives > 1 || negatives > 0 || pair_fields::is_positive(second)) return Evidence::structure;
    // A question about a sentence or a passage is a classifier's, as in QNLI and BoolQ.
    const bool asks =
        table::column_key(file.text_columns[0]) == "question" && is_one_of(second, {"sentence", "passage"});
    if (!asks && pair_fields::have_grades(file, rows)) return Evidence::structure;
    return positives > 0 ? Evidence::column_names : Evidence::none;
  }

  RecipeRules recipe_rules(const FileSummary& file, std::span<const Row> rows) const override {
    if (file.text_columns.size() < 2) return {.models = masked_language_models(), .batch_size = 64};
    RecipeRules rules{.rate_scale = 0.05, .batch_size = 64, .model_sets_length = true};
    rules.models.for_gpu = "sentence-transformers/all-mpnet-base-v2";
    rules.models.multilingual_for_gpu = rules.models.multilingual_for_cpu;
    if (count_candidates(file, rows).second > suggested_negatives) {
      rules.settings.push_back({"contrastive.max_negatives", std::to_string(suggested_negatives),
                                "the rows have more, and each costs as much as a positive"});
    }
    const std::string label = file.label_column.empty() ? pair_fields::guess_label_column(file, rows) : "";
    if (!label.empty()) rules.settings.push_back({"train_loader.label_column", label});
    return rules;
  }

  bool is_declared_in(Repository& model) const override { return declares_embeddings(model); }
  bool has_trained(ModelDescription& description) const override {
    return description.embedder().has_value();
  }
  std::unique_ptr<Predictor> make_predictor(const PredictorContext& context) const override {
    return make_embedding_predictor(context);
  }

 private:
  EmbeddingModules modules_;
  bool has_plain_pairs_;
};

}  // namespace

const Task& contrastive_task() {
  static const ContrastiveTask task;
  return task;
}

}  // namespace lockstep
