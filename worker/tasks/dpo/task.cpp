#include "worker/tasks/causal_lm/task.hpp"

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/data/corpus_reader.hpp"
#include "worker/data/report.hpp"
#include "worker/data/synthetic.hpp"
#include "worker/sources/sources.hpp"
#include "worker/table/columns.hpp"
#include "worker/tasks/causal_lm/fields.hpp"
#include "worker/tasks/dpo/objective.hpp"
#include "worker/tasks/dpo/rows.hpp"

namespace lockstep {
namespace {

/// A pair whose answers have the same tokens has no gradient. It still counts in the mean, as in TRL.
void check_answers_differ(const TokenStore& store) {
  std::int64_t same = 0;
  std::int64_t first = 0;
  bool is_cut = false;
  for (std::int64_t row = 0; row < store.rows(); ++row) {
    const auto ids = store.ids(row);
    const std::size_t middle = std::ranges::count(store.column(dpo::is_rejected, row), 0);
    if (store.supervised(row) == 0 || !std::ranges::equal(ids.first(middle), ids.subspan(middle))) continue;
    if (same++ == 0) first = row;
    is_cut = is_cut || store.is_truncated(row);
  }
  if (same == 0) return;
  const std::string finding = fmt::format(
      "train_loader: the two answers are the same{} in {} of {}, which teaches nothing; the first is {}",
      is_cut ? " up to max_seq_len" : "", same, counted(store.rows(), "pair"), printable(store.place(first)));
  if (2 * same > store.rows()) throw InputError("{}", finding);
  log::warning("{}", finding);
}

/// A causal language model learns to prefer one answer to another.
class DpoTask final : public CausalLmTask {
 public:
  void adapt(ReadRequest& request) const override {
    request.watches = causal_fields::is_known;
    request.choose_fields = std::bind_front(dpo::choose_fields, request.config);
  }

  RowShape shape_of(const FileSummary& file, const ReadRequest& request) const override {
    if (file.field_columns.empty())
      throw InputError("{} is plain text, but task: dpo needs a chosen and a rejected answer",
                       file.places.file);
    return {dpo::prompt_format(request.config, file), 0, request.config.ignore_fields};
  }

  bool honours(const RowShape& /*shape*/, std::string_view key) const override {
    return key != "label" && key != "ktotag" && causal_fields::is_honoured(RowFormat::prompt, key);
  }

  std::string objection(const FileSummary& file, const RowShape& /*shape*/,
                        const OtherField& field) const override {
    if (field.key == "label" || field.key == "ktotag")
      return "may say which answer is better, as only their columns do here";
    return causal_fields::objection(file, RowFormat::prompt, field);
  }

  std::unique_ptr<RowEncoder> make_encoder(const Config& config, const Tokenizer& tokenizer,
                                           RowLengths lengths) const override {
    return dpo::make_pair_encoder(config.causal_lm, tokenizer, lengths.row);
  }

  void add_model_files(Repository& model, const std::string& /*origin*/, FileSet& files) const override {
    const char* name = dpo::References::file;
    if (model.commit().empty() && model.contains(name)) files[name] = read_file(model.fetch(name).value());
  }

  // A new run's reference is the model that it starts from, however that was trained.
  void prepare(const Config& config, OpenedModel& model, Opening opening) const override {
    if (opening == Opening::fresh) model.files.erase(dpo::References::file);
    CausalLmTask::prepare(config, model, opening);
  }

  TaskParts build(const TaskContext& context) const override {
    const auto references = std::make_shared<dpo::References>(context.inputs.model.files);
    const auto make_dataset = [references](const TokenStore& store, bool trains) {
      if (trains) check_answers_differ(store);
      return std::make_shared<dpo::PreferenceDataset>(store, references);
    };
    TaskParts parts = build_language_model(context, make_dataset, "raise max_seq_len");
    parts.make_dataset = [references, make = parts.make_dataset](const TokenStore& store, bool trains,
                                                                 const std::string& origin) {
      std::shared_ptr<const Dataset> data = make(store, trains, origin);
      references->require(data, origin);
      return data;
    };
    const auto objective = std::make_shared<dpo::Preference>(
        std::static_pointer_cast<const LanguageModel>(parts.model), context.device, context.config.dpo);
    parts.objective = objective;
    parts.outcomes = objective->layout();
    parts.prepare_objective = [references, objective](const ScoreRows& score) {
      return references->complete(score, std::bind_front(&dpo::Preference::log_probabilities, objective));
    };
    return parts;
  }

  // So that `lockstep predict` lays a prompt out as training did, where its own rules would differ.
  void extend(Workload& workload, const TaskContext& context, const TaskParts& /*parts*/) const override {
    const LoaderConfig& loader = context.config.train_loader;
    const RowFormat format = find_training_format(context.config, *this);
    InputSchema& schema = workload.data.schema;
    schema.format.clear();
    schema.prompt_columns.clear();
    const bool has_chats = format == RowFormat::sharegpt || format == RowFormat::messages;
    if (is_synthetic(loader) || (has_chats && loader.read.text_columns.size() != 3)) return;
    const FileSummary file =
        read_rows(find_data_files(loader.source, loader.section, Purpose::training).front().path,
                  request_for(loader.section, loader.read), [](Row&& /*row*/) { return false; });
    schema.prompt_columns.assign(file.field_columns.begin() + 2, file.field_columns.end());
    if (!schema.prompt_columns.empty()) schema.format = name_of(format);
  }

  std::string marks_meaning() const override { return "the chosen and then the rejected answer"; }
  TokenMarks marks(const TokenStore& store, std::int64_t row,
                   const Architecture& architecture) const override {
    TokenMarks both = CausalLmTask::marks(store, row, architecture);
    both.text_starts = {static_cast<std::size_t>(std::ranges::count(store.column(dpo::is_rejected, row), 0))};
    return both;
  }

  // The user's text_columns could be any two.
  Evidence recognise(const FileSummary& file, std::span<const Row> /*rows*/) const override {
    return table::column_key(file.field_columns.front()) == "chosen" ? Evidence::answers : Evidence::none;
  }
  RecipeRules recipe_rules(const FileSummary& file, std::span<const Row> rows) const override {
    RecipeRules rules = CausalLmTask::recipe_rules(file, rows);
    rules.rate_scale = 0.015;
    rules.epochs = 1;
    return rules;
  }

  bool has_trained(ModelDescription& /*description*/) const override { return false; }
};

}  // namespace

const Task& dpo_task() {
  static const DpoTask task;
  return task;
}

}  // namespace lockstep
