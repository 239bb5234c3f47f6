#include <algorithm>
#include <set>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"
#include "worker/tasks/class_weights.hpp"
#include "worker/tasks/task.hpp"
#include "worker/tasks/token_classification/objective.hpp"
#include "worker/tasks/token_classification/predictor.hpp"
#include "worker/tasks/token_classification/rows.hpp"

namespace lockstep {
namespace {

/// The names of the data's tags that a head with these classes cannot give.
std::vector<std::string> tags_unknown_to(const LabelScheme& head, const LabelEvidence& train) {
  std::vector<std::string> names = train.class_names;
  for (const Sighting& tag : train.label_stats.items) {
    if (!parse_number(tag.label) && train.class_names.empty()) names.push_back(tag.label);
  }
  std::set<std::string> known;
  for (const std::string& name : head.classes) known.insert(identity_of(name));
  std::erase_if(names, [&](const std::string& name) { return known.contains(identity_of(name)); });
  return names;
}

/// A word on each row is a CoNLL file that was saved as a table, and has lost its sentences.
void require_sentences(const TokenStore& train) {
  for (std::int64_t row = 0; row < train.rows(); ++row) {
    if (train.targets(row).size() > 1) return;
  }
  throw InputError(
      "every row of {} has a single word; a row must be a sentence, as a list of words or in CoNLL's format "
      "with a blank line after it",
      train.corpus().origin());
}

/// A file without blank lines is one long sentence.
void require_most_words(const TokenStore& train) {
  std::int64_t words = 0;
  std::int64_t read = 0;
  for (std::int64_t row = 0; row < train.rows(); ++row) {
    words += std::ssize(train.targets(row));
    read += std::ranges::max(train.column(token_columns::word_ids, row)) + 1;
  }
  if (2 * read >= words) return;
  throw InputError("{} of the {} words of {} are past max_seq_len; raise it, or cut the rows into sentences",
                   words - read, words, train.corpus().origin());
}

class TokenClassificationTask final : public Task {
 public:
  Backbone backbone() const override { return Backbone::any; }
  bool has_labels() const override { return true; }

  void adapt(ReadRequest& request) const override {
    ReadConfig& read = request.config;
    const std::string key = table::full_key(request.loader, "text_columns");
    if (read.text_columns.size() > 1 || !read.text_template.empty())
      throw InputError(
          "task: token_classification reads one column of words, which {} may name, and no text_template",
          key);
    if (read.label_separator.empty()) read.label_separator = " ";
    request.has_word_lists = true;
    request.choose_fields = [key, named = read.text_columns](std::span<const std::string> columns) {
      if (!named.empty()) return named;
      if (const auto words = find_words_column(columns)) return std::vector{*words};
      for (const std::string& name : columns) {
        if (is_one_of(table::column_key(name), {"text", "sentence"})) return std::vector{name};
      }
      throw InputError("no column 'tokens' has a sentence's words; set {} to one of '{}'", key,
                       join(columns, "', '"));
    };
  }

  RowShape shape_of(const FileSummary& /*file*/, const ReadRequest& /*request*/) const override {
    return {.texts = 0};
  }

  std::unique_ptr<RowEncoder> make_encoder(const Config& /*config*/, const Tokenizer& tokenizer,
                                           RowLengths lengths) const override {
    return make_tagged_rows(tokenizer, lengths.row);
  }

  void prepare(const Config& config, OpenedModel& model, Opening /*opening*/) const override {
    model.files.erase("generation_config.json");
    // A trained head keeps the tokens that it has learned from.
    const bool has_head = !model.has_fresh_weights && stored_labels(model.description);
    if (has_head && !model.tokenizer.needs_prefix_space()) return;
    Tokenizer::add_prefix_space(model.files, model_origin(config));
    model.reload(config);
  }

  std::optional<LabelScheme> stored_labels(const ModelDescription& description) const override {
    const auto classes = description.classes(TokenClassifier::class_ending);
    if (!classes || classes->empty()) return std::nullopt;
    return LabelScheme{.classes = *classes, .source = {}, .kind = LabelKind::per_word};
  }

  LabelScheme choose_labels(const Config& config, const OpenedModel& /*model*/,
                            const std::optional<LabelScheme>& stored,
                            const LabelEvidence& train) const override {
    const bool head_decides = stored && has_names(*stored) && config.model.labels.empty();
    if (const auto unknown = head_decides ? tags_unknown_to(*stored, train) : std::vector<std::string>{};
        !unknown.empty()) {
      log::warning("{} has tags that are not among those {}, so the head starts fresh: {}", train.origin,
                   stored->source, abridged_list(unknown));
      return choose_word_labels(config.model, std::nullopt, train);
    }
    LabelScheme labels = choose_word_labels(config.model, stored, train);
    const auto begins = [](const std::string& name) {
      return name.starts_with("B-") || name.starts_with("I-");
    };
    if (config.model.labels.empty() && std::ranges::count(labels.classes, "0") > 0 &&
        std::ranges::any_of(labels.classes, begins))
      throw InputError("{} has the digit 0 among its tags; a word outside all entities has the letter O",
                       train.origin);
    const auto is_number = [](const Sighting& tag) { return parse_number(tag.label).has_value(); };
    if (!has_names(labels)) {
      log::warning(
          "the tags of {} are numbers without names, so entities cannot be scored; model.labels names them",
          train.origin);
    } else if (head_decides && train.class_names.empty() &&
               std::ranges::any_of(train.label_stats.items, is_number)) {
      throw InputError(
          "the tags of {} are numbers, which may have another order than those {}: {}; name the data's tags, "
          "in its order, in model.labels",
          train.origin, labels.source, abridged_list(labels.classes));
    }
    return labels;
  }

  TaskParts build(const TaskContext& context) const override {
    const auto& [config, inputs, device, evaluating] = context;
    if (!evaluating) {
      require_sentences(*inputs.data.train);
      require_most_words(*inputs.data.train);
    }
    const TaggingOptions options{inputs.labels, config.token_classification.label_all_tokens,
                                 class_weights(config.loss, inputs), config.loss.label_smoothing};
    const auto model = std::make_shared<TokenClassifier>(inputs.model.architecture, inputs.labels.outputs());
    const auto objective = std::make_shared<Tagging>(model, device.execution(), options);
    const std::string class_name = inputs.model.architecture.family + TokenClassifier::class_ending;
    return {.model = model,
            .title = fmt::format("{}, {} tags", class_name, inputs.labels.outputs()),
            .config_json = inputs.model.description.labelled_json(class_name, inputs.labels.classes),
            .make_dataset =
                [options](const TokenStore& store, bool /*trains*/, const std::string& /*origin*/) {
                  return std::make_shared<TaggedDataset>(store, options);
                },
            .objective = objective,
            .outcomes = objective->layout()};
  }

  ModelUsage usage(const TaskContext& /*context*/) const override {
    return pipeline_usage("token-classification", R"("A text", aggregation_strategy="first")",
                          "AutoPeftModelForTokenClassification");
  }

  std::string marks_meaning() const override { return "the words' first tokens"; }
  TokenMarks marks(const TokenStore& store, std::int64_t row,
                   const Architecture& /*architecture*/) const override {
    const std::span<const std::int32_t> word_ids = store.column(token_columns::word_ids, row);
    TokenMarks marks;
    for (std::size_t position = 0; position < word_ids.size(); ++position)
      marks.marked.push_back(starts_word(word_ids, position));
    return marks;
  }

  // Nearly any text file reads as CoNLL, so the rows must also look like sentences: several, of short words.
  Evidence recognise(const FileSummary& file, std::span<const Row> rows) const override {
    std::size_t words = 0;
    std::size_t phrases = 0;
    std::set<std::string> tags;
    for (const Row& row : rows) {
      std::vector<std::string> listed;
      try {
        listed = read_words(row.fields.front());
      } catch (const table::BadRow&) {
        return Evidence::none;
      }
      if (listed.size() != row.label_list.value().size()) return Evidence::none;
      words += listed.size();
      phrases += std::ranges::count_if(
          listed, [](const std::string& word) { return word.find(' ') != std::string::npos; });
      tags.insert(row.label_list->begin(), row.label_list->end());
    }
    const bool fits = file.skipped <= file.rows / 10 && words > rows.size() && 10 * phrases < words &&
                      (tags.contains("O") || (rows.size() > 1 && 2 * tags.size() <= words));
    return fits ? Evidence::structure : Evidence::none;
  }

  // Capitals tell names from other words.
  // Models that keep the letter case, by which many names are known.
  RecipeRules recipe_rules(const FileSummary& /*file*/, std::span<const Row> /*rows*/) const override {
    return {.models = {"google-bert/bert-base-cased", "google-bert/bert-base-cased",
                       "google-bert/bert-base-multilingual-cased"},
            .least_steps = 300};
  }

  std::unique_ptr<Predictor> make_predictor(const PredictorContext& context) const override {
    return make_entity_predictor(context);
  }
};

}  // namespace

const Task& token_classification_task() {
  static const TokenClassificationTask task;
  return task;
}

}  // namespace lockstep
