#include "worker/tasks/causal_lm/predictor.hpp"

#include "common/config/task_keys.hpp"
#include "common/log.hpp"
#include "common/random.hpp"
#include "common/text.hpp"
#include "worker/prompts/prompter.hpp"
#include "worker/prompts/sampling.hpp"
#include "worker/prompts/saved_template.hpp"
#include "worker/prompts/token_traits.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"
#include "worker/tasks/causal_lm/fields.hpp"
#include "worker/tasks/causal_lm/generation.hpp"

namespace lockstep {
namespace {

using prompts::Ids;

/// How many texts are continued at once, unless the config says.
constexpr std::int64_t usual_cpu_rows = 32;
constexpr std::int64_t usual_gpu_rows = 256;

/// On a prompt and its new tokens together. Under longrope, longer texts would need other frequencies.
std::int64_t limit_of(const Config& config, const OpenedModel& opened) {
  if (config.max_seq_len) return opened.max_length;
  std::int64_t limit = opened.architecture.max_length();
  for (const Rotary& rotary : opened.architecture.rotaries) {
    if (rotary.short_length > 0) limit = std::min(limit, std::max(rotary.short_length, opened.max_length));
  }
  return limit;
}

Ids stop_tokens_of(const FileSet& files) {
  const Ids listed = prompts::stop_tokens(files, prompts::generation_config);
  return listed.empty() ? prompts::stop_tokens(files, file_names::model_config) : listed;
}

CausalLmConfig prompt_keys(const PredictorContext& context) {
  CausalLmConfig keys = context.config.causal_lm;
  if (context.trained) adopt_prompt_keys(keys, context.trained->keys);
  return keys;
}

class GenerationPredictor final : public Predictor {
 public:
  explicit GenerationPredictor(const PredictorContext& context)
      : device_(context.device),
        trained_(context.schema()),
        generation_(context.config.generation),
        most_rows_(context.config.device_train_microbatch_size.value_or(
            device_.gpu() != nullptr ? usual_gpu_rows : usual_cpu_rows)),
        key_(stream_key(context.config.seed, Stream::generation)),
        opened_(open_model(context.with_trained_length(), context.source.files, Opening::prompted)),
        sampling_(prompts::settle_sampling(generation_, opened_.files)),
        limit_(limit_of(context.config, opened_)),
        prompter_(prompt_keys(context), opened_.tokenizer),
        stops_(stop_tokens_of(opened_.files)),
        leading_(prompts::leading_ids(opened_.tokenizer)),
        model_(opened_.architecture),
        parameters_(context.load(opened_, model_)) {
    if (limit_ < std::ssize(leading_) + 2)
      throw InputError("max_seq_len is {}, which leaves no room for a prompt and a new token", limit_);
  }

  void adapt(ReadRequest& request) const override {
    if (!request.config.text_template.empty()) return;
    request.watches = causal_fields::is_known;
    request.choose_fields = [this, read = request.config](std::span<const std::string> columns) {
      if (reads_as_trained(read, columns)) return trained_.prompt_columns;
      const RowFormat format = format_of(read, columns);
      if (format == RowFormat::text || read.text_columns.empty()) return prompt_columns_of(format, columns);
      const bool names_response = read.text_columns.size() == (format == RowFormat::alpaca ? 3 : 2);
      return names_response ? without_response(format, read.text_columns) : read.text_columns;
    };
  }

  std::vector<std::string> start(const FileSummary& file, const ReadConfig& read) override {
    format_ = reads_as_trained(read, file.field_columns) ? parse_choice<RowFormat>(trained_.format).value()
                                                         : format_of(read, file.field_columns);
    ignored_keys_ = read.ignore_fields;
    if (file.text_columns.size() > 1 && read.text_template.empty()) {
      throw InputError("{}: '{}' are two texts, but a prompt is one; choose with text_columns=[...]",
                       file.places.file, join(file.text_columns, "' and '"));
    }
    if (format_ == RowFormat::text && read.format == RowFormat::automatic &&
        !opened_.tokenizer.chat_template().empty())
      log::info("Continuing the texts of {}; with format=prompt the model answers them instead",
                file.places.file);
    return {"prediction"};
  }

  PredictionRequest encode(const Row& row, const RowPlaces& places) override {
    for (const OtherField& field : row.others) {
      const std::string reason =
          causal_fields::shapes_prompt(field.key) ? causal_fields::objection({}, format_, field) : "";
      if (!reason.empty())
        throw table::BadRow("'{}' {}; to go without it, add it to ignore_fields", field.name, reason);
    }
    std::vector<std::string> cells = row.texts;
    for (const Cell& field : row.fields) cells.push_back(field.text);
    Prompt prompt = prompter_.prompt(format_, cells, causal_fields::extras_of(row, ignored_keys_));
    Ids& ids = prompt.ids;
    if (const auto bos = opened_.tokenizer.bos_id(); bos && ids.empty()) ids = {*bos};
    if (ids.empty()) throw table::BadRow("this row has no tokens");
    if (const std::int32_t last = std::ranges::max(ids); last >= opened_.architecture.vocab_size)
      throw table::BadRow("the model has no embedding for the token {}", opened_.tokenizer.token(last));
    if (std::ssize(ids) >= limit_) {
      const std::int64_t start = prompts::starts_with(ids, leading_) ? std::ssize(leading_) : 0;
      const std::int64_t room = std::min(generation_.max_new_tokens, (limit_ - start) / 2);
      ids.erase(ids.begin() + start, ids.end() - (limit_ - start - room));
      if (shortened_++ == 0) first_shortened_ = places(row.place);
    }
    const std::int64_t tokens = std::min(std::ssize(ids) + generation_.max_new_tokens, limit_);
    return {.inputs = {{std::move(ids), {}}}, .tokens = tokens, .extra = std::move(prompt.lead_in)};
  }

  std::int64_t micro_batches_at_once() const override { return 32; }

  std::vector<Prediction> predict(std::span<const PredictionRequest> requests) override {
    std::vector<Draft> drafts;
    for (const PredictionRequest& request : requests)
      drafts.push_back({request.inputs[0].ids, request.tokens});
    const std::int32_t end = prompter_.end_token(format_);
    const auto choose = [&](std::size_t number, std::span<const float> logits) {
      const Ids& ids = drafts[number].ids;
      const std::uint64_t key = derive_key(derive_key(key_, requests[number].number), ids.size());
      const std::int32_t id = prompts::choose_token(logits, ids, sampling_, key);
      return id == end || std::ranges::count(stops_, id) > 0 ? std::nullopt : std::optional(id);
    };
    // A table may have more rows than the tokenizer has tokens.
    generate(model_, device_, drafts, most_rows_, opened_.tokenizer.vocab_size(), choose);
    std::vector<Prediction> predictions;
    for (const Draft& draft : drafts) {
      predictions.push_back({{Cell::Kind::text, new_text(requests[predictions.size()], draft)}});
      unfinished_ += draft.has_ended ? 0 : 1;
    }
    return predictions;
  }

  std::string finish() const override {
    if (shortened_ > 0) {
      log::warning("The start of {} was cut to fit in {} tokens; the first is {}",
                   counted(shortened_, "prompt"), limit_, first_shortened_);
    }
    return fmt::format("{} stopped by max_new_tokens or the limit of {} tokens", unfinished_, limit_);
  }

 private:
  /// Whether the keys leave it open, and the file has the columns that training's keys named.
  bool reads_as_trained(const ReadConfig& read, std::span<const std::string> columns) const {
    const auto is_there = [&](const std::string& name) {
      return std::ranges::count(columns, table::column_key(name), table::column_key) > 0;
    };
    return !trained_.format.empty() && read.text_columns.empty() &&
           (read.format == RowFormat::automatic || name_of(read.format) == trained_.format) &&
           std::ranges::all_of(trained_.prompt_columns, is_there);
  }

  /// Decoded after the prompt, as a decoder may drop the space at a text's start.
  std::string new_text(const PredictionRequest& request, const Draft& draft) const {
    const Tokenizer& tokenizer = opened_.tokenizer;
    const Ids& prompt = request.inputs[0].ids;
    const std::string before = tokenizer.decode(prompt, true);
    std::string text = tokenizer.decode(draft.ids, true);
    text = text.starts_with(before) ? text.substr(before.size())
                                    : tokenizer.decode(std::span(draft.ids).subspan(prompt.size()), true);
    const auto& lead_in = std::any_cast<const std::string&>(request.extra);  // see Prompt
    return text.starts_with(lead_in) ? text.substr(lead_in.size()) : text;
  }

  const Device& device_;
  InputSchema trained_;
  GenerationConfig generation_;
  std::int64_t most_rows_;
  std::uint64_t key_;
  OpenedModel opened_;
  prompts::Sampling sampling_;
  std::int64_t limit_;
  Prompter prompter_;
  Ids stops_;
  Ids leading_;
  LanguageModel model_;
  FlatParameters parameters_;
  RowFormat format_ = RowFormat::text;
  std::vector<std::string> ignored_keys_;
  std::int64_t shortened_ = 0;
  std::string first_shortened_;
  std::int64_t unfinished_ = 0;
};

}  // namespace

std::unique_ptr<Predictor> make_generation_predictor(const PredictorContext& context) {
  return std::make_unique<GenerationPredictor>(context);
}

}  // namespace lockstep
