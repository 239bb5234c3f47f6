#include "worker/tasks/causal_lm/task.hpp"

#include "common/log.hpp"
#include "worker/prompts/layouts.hpp"
#include "worker/prompts/prompter.hpp"
#include "worker/tasks/causal_lm/predictor.hpp"
#include "worker/tasks/language_modelling.hpp"

namespace lockstep {
namespace {

/// A row weighs as much as it has supervised tokens.
class CausalDataset final : public StoredDataset {
 public:
  using StoredDataset::StoredDataset;

  Batch batch(const Draw& draw) const override {
    return make_language_batch(draw, [&](std::size_t i) {
      return next_token_targets(store().ids(draw.rows[i]),
                                store().column(token_columns::loss_mask, draw.rows[i]));
    });
  }

  double weight(std::int64_t row) const override { return static_cast<double>(store().supervised(row)); }
};

}  // namespace

// The tokenizer's files get to say how rows are laid out, so that a resumed run, which has only those files,
// reads the same.
void CausalLmTask::prepare(const Config& config, OpenedModel& model, Opening opening) const {
  if (opening == Opening::trained) return;
  const RowFormat format = find_training_format(config, *this);
  CausalLmConfig settings = config.causal_lm;
  const std::string_view before = prompts::layout_name(model.tokenizer.chat_template());
  const bool marks_no_roles = before == "prompt" || before == "alpaca" || before == "template";
  const bool has_chats = format == RowFormat::sharegpt || format == RowFormat::messages;
  if (has_chats && marks_no_roles && settings.chat_template == ChatTemplateName::automatic &&
      settings.chat_roles.empty()) {
    log::warning("this model was tuned on single instructions, so chats get the template `plain`");
    settings.chat_template = ChatTemplateName::plain;
  }
  const Prompter prompter(settings, model.tokenizer);
  // A base model may come with a template whose tokens it has never seen, and could not learn to end a turn.
  if (opening == Opening::fresh) model.train_tokens(prompter.template_tokens(format));
  prompter.write_chat_template(model.files, format, opening == Opening::fresh ? model.today : "");
  model.reload(config);
}

TaskParts CausalLmTask::build(const TaskContext& context) const {
  const auto make_dataset = [](const TokenStore& store, bool /*trains*/) {
    return std::make_shared<CausalDataset>(store);
  };
  return build_language_model(context, make_dataset, "use more rows");
}

ModelUsage CausalLmTask::usage(const TaskContext& context) const {
  const bool chats = !context.inputs.model.tokenizer.chat_template().empty();
  const std::string prompt = chats ? R"([{"role": "user", "content": "Hello"}])" : R"("Once")";
  return pipeline_usage("text-generation", prompt + ", max_new_tokens=20", "AutoPeftModelForCausalLM");
}

TokenMarks CausalLmTask::marks(const TokenStore& store, std::int64_t row,
                               const Architecture& /*architecture*/) const {
  const std::span<const std::uint8_t> loss_mask = store.column(token_columns::loss_mask, row);
  return {{loss_mask.begin(), loss_mask.end()}};
}

Evidence CausalLmTask::recognise(const FileSummary& file, std::span<const Row> /*rows*/) const {
  return file.field_columns.empty() ? Evidence::none : Evidence::structure;
}

RecipeRules CausalLmTask::recipe_rules(const FileSummary& /*file*/, std::span<const Row> /*rows*/) const {
  return {.models = {"HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct",
                     "Qwen/Qwen2.5-0.5B-Instruct", "Qwen/Qwen2.5-1.5B-Instruct"},
          .rate_scale = 0.4,
          .remedies = {
              {"causal_lm.chat_template", "chatml", "the model's own template cannot lay out these chats"}}};
}

bool CausalLmTask::has_trained(ModelDescription& description) const {
  return description.is_language_model() && description.architecture().is_decoder;
}

std::unique_ptr<Predictor> CausalLmTask::make_predictor(const PredictorContext& context) const {
  return make_generation_predictor(context);
}

const Task& causal_lm_task() {
  static const CausalLmTask task;
  return task;
}

}  // namespace lockstep
