#include "common/config/task_keys.hpp"

#include <algorithm>

#include <spdlog/fmt/fmt.h>

#include "common/config/section.hpp"
#include "common/config/settings.hpp"
#include "common/config/values.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr double largest_scale = 1000;
constexpr const char* long_documents_help =
    "`split` cuts a long text into consecutive rows of `max_seq_len`.";

void declare_encoder_tasks(Keys& keys, Config& c) {
  const auto is_contrastive = [&c] { return c.task == TaskKind::contrastive; };
  const Section masking(keys, "mlm", "task: mlm or contrastive",
                        [&c] { return c.task == TaskKind::mlm || c.task == TaskKind::contrastive; });
  masking.add("probability", &c.mlm.probability, "0.15", "The share of tokens to predict.").between(1e-6, 1);
  const Section mlm(keys, "mlm", "task: mlm", [&c] { return c.task == TaskKind::mlm; });
  mlm.add("eval_probability", &c.mlm.eval_probability, "0.15", "The same in evaluation.")
      .between(1e-6, 1)
      .free_on_resume();
  mlm.add("long_documents", &c.mlm.long_documents, "split", long_documents_help);

  const Section contrastive(keys, "contrastive", "task: contrastive", is_contrastive);
  contrastive.add("pooling", &c.contrastive.pooling, "auto",
                  "[`auto`](embeddings.md#the-model) is what the model declares, or else goes by the rows.");
  contrastive.add(
      "scale", &c.contrastive.scale, "auto",
      "Multiplies the similarities: a number, or `learned`. `auto` is 20, or `learned` for rows of "
      "one text.");
  contrastive.add("both_directions", &c.contrastive.both_directions, "auto",
                  "Also ranks the queries for each positive. `auto` does for rows of one text.");
  contrastive
      .add("max_negatives", &c.contrastive.max_negatives, "auto",
           "Keeps only a row's first negatives. `auto` keeps all.")
      .at_least(0);
  contrastive.add("query_prompt", &c.contrastive.query_prompt, "",
                  "Goes before a row's first text. Default: the model's.");
  contrastive.add("document_prompt", &c.contrastive.document_prompt, "", "The same for its other texts.");
  contrastive
      .add("alpha", &c.contrastive.alpha, "0.4",
           "For rows of one text, the weight of the masked and next-segment losses.")
      .between(0, 1);
  contrastive.add("view_probability", &c.contrastive.view_probability, "0.2", "Masks the second view.")
      .between(0, 1);
  contrastive.add("projection", &c.contrastive.projection, "false", "Embeds through a two-layer head.");
  contrastive.add("negatives", &c.contrastive.negatives, "global",
                  "`local` keeps to the micro-batch, so the result depends on the layout.");
}

void declare_decoder_tasks(Keys& keys, Config& c) {
  const Section causal(keys, "causal_lm", "task: causal_lm, dpo or reweight",
                       [&c] { return takes_prompts(c.task); });
  CausalLmConfig& lm = c.causal_lm;
  causal.add("template", &lm.prompt_template, "",
             "Replaces the Alpaca layout, as in `\"Q: {instruction} {input}\\nA: \"`.");
  causal.add("chat_template", NameOrRoles{&lm.chat_template, &lm.chat_roles}, "auto",
             "[`auto`](prompts.md#chat-templates) is the model's own, or else `plain`.");
  causal.add("response_loss_only", &lm.response_loss_only, "true",
             "Learn only from responses and the assistant's turns.");
  causal.add("long_documents", &lm.long_documents, "split", long_documents_help);

  const Section dpo(keys, "dpo", "task: dpo", [&c] { return c.task == TaskKind::dpo; });
  dpo.add("beta", &c.dpo.beta, "0.1", "A higher one keeps the model closer to the one that it starts from.")
      .between(1e-12, 1e12);
  dpo.add("loss_type", &c.dpo.loss_type, "sigmoid", "See [Preferences](preferences.md).");

  const Section reweight(keys, "reweight", "task: reweight", [&c] { return c.task == TaskKind::reweight; });
  ReweightConfig& r = c.reweight;
  reweight.add("alpha", &r.alpha, "10", "The weight of the training losses, beside the validation loss.")
      .between(1e-12, 1e12);
  reweight.add("outer_iterations", &r.outer_iterations, "1", "Splits the run into equal parts.")
      .between(1, 1e6);
  reweight.add("tau", &r.tau, "1", "Each part multiplies `alpha` by this, and divides the rates by it.")
      .between(1e-6, 1e6);
  reweight.add("lr_weights", &r.lr_weights, "1.0e-2", "The peak rate of the sources' logits.").at_least(0);
  reweight.add("lr_u", &r.lr_u, "auto", "The peak rate of the second model. `auto` is `optimizer.lr`.")
      .at_least(0);
}

}  // namespace

bool takes_labels(TaskKind task) {
  return task == TaskKind::classification || task == TaskKind::token_classification;
}

bool takes_prompts(TaskKind task) {
  return task == TaskKind::causal_lm || task == TaskKind::reweight || task == TaskKind::dpo;
}

void declare_model_changes(Keys& keys, Config& c) {
  keys.add("model.resize_embeddings", &c.model.resize_embeddings, "0",
           "Rounds the vocabulary up to a multiple of this.")
      .between(0, 1 << 20);

  LoraConfig& l = c.model.lora;
  const Section lora(keys, "model.lora", l.enabled, "Trains [adapters](models.md#lora) on frozen weights.");
  lora.add("rank", &l.rank, "16", "Of each adapter.").between(1, 1 << 16);
  lora.add("alpha", &l.alpha, "32", "An adapter's output is multiplied by `alpha / rank`.")
      .between(1e-12, 1e12);
  lora.add("dropout", &l.dropout, "0.05", "On an adapter's input.").between(0, 0.999);
  lora.add("target_modules", &l.target_modules, "",
           "Such as `[q_proj, v_proj]`, or `all-linear`. Default: every linear layer of the blocks.");
  lora.add("modules_to_save", &l.modules_to_save, "",
           "Trained in full, as the task's output layer always is.");

  const Section lisa(keys, "model.lisa", c.model.lisa.enabled,
                     "Trains [a few blocks at a time](models.md#lisa).");
  lisa.add("layers", &c.model.lisa.layers, "2", "How many blocks train at a time.").at_least(1);
  lisa.add("interval", &c.model.lisa.interval, "20", "The steps until others are drawn.").at_least(1);

  const Section alibi(keys, "algorithms.alibi", c.alibi.enabled,
                      "Replaces the position table by [ALiBi](models.md#algorithms).");
  alibi.add("max_sequence_length", &c.alibi.max_sequence_length, "auto", "The model's new limit.")
      .between(1, 1 << 24);
  alibi
      .add("train_sequence_length_scaling", &c.alibi.train_sequence_length_scaling, "1",
           "Training texts are cut into pieces of this times `max_seq_len`.")
      .between(1e-6, 1);

  GatedLinearUnitsConfig& g = c.gated_linear_units;
  const Section gated(keys, "algorithms.gated_linear_units", g.enabled,
                      "Gives BERT fresh, gated feed-forward layers.");
  gated.add("gated_layer_bias", &g.gated_layer_bias, "false", "Before the activation.");
  gated.add("non_gated_layer_bias", &g.non_gated_layer_bias, "false", "In the other half.");
}

void declare_tasks(Keys& keys, Config& config) {
  declare_encoder_tasks(keys, config);
  declare_decoder_tasks(keys, config);
  Section(keys, "token_classification", "task: token_classification",
          [&config] { return config.task == TaskKind::token_classification; })
      .add("label_all_tokens", &config.token_classification.label_all_tokens, "false",
           "Labels a word's later tokens too, and not only its first.");
}

void declare_prediction(Keys& keys, Config& config) {
  GenerationConfig& g = config.generation;
  keys.add("prompt_name", &config.contrastive.prompt_name, "", "");
  keys.add("max_new_tokens", &g.max_new_tokens, "128", "").between(1, 1 << 24);
  keys.add("do_sample", &g.do_sample, "false", "");
  keys.add("temperature", &g.temperature, "auto", "").at_least(0);
  keys.add("top_k", &g.top_k, "auto", "").at_least(0);
  keys.add("top_p", &g.top_p, "auto", "").between(1e-12, 1);
  keys.add("min_p", &g.min_p, "auto", "").between(0, 1);
  keys.add("repetition_penalty", &g.repetition_penalty, "auto", "").between(1e-3, 1e3);
}

void adopt_prompt_keys(CausalLmConfig& config, const ResultKeys& saved) {
  if (!config.prompt_template.empty() || config.chat_template != ChatTemplateName::automatic ||
      !config.chat_roles.empty())
    return;
  Config trained;
  Settings settings(trained, ConfigUse::predict);
  for (const std::string leaf : {"template", "chat_template"}) {
    if (const auto found = saved.find("causal_lm." + leaf); found != saved.end())
      settings.merge_override(fmt::format("causal_lm={{{}: {}}}", leaf, found->second));
  }
  for (const Key& key : settings.keys()) read_value(key, settings.resolve(key), "the model's run");
  config = trained.causal_lm;
}

void check_task(const Config& c, ConfigUse use, const Require& require) {
  if (use == ConfigUse::own_worker) return;
  const ModelConfig& model = c.model;
  require(model.lora.targets_all_linear() || std::ranges::count(model.lora.target_modules, "all-linear") == 0,
          "model.lora.target_modules", "cannot have other names beside all-linear");
  require(!model.lora.enabled || !model.lisa.enabled, "model.lisa", "and model.lora exclude each other");
  require(c.task != TaskKind::reweight || use != ConfigUse::train || !c.val_loader.source.paths.empty(),
          "val_loader.path", "is required for task: reweight; it is the data that the weights should suit");
  require(c.task != TaskKind::reweight || c.train_loader.weights.empty(), "train_loader.weights",
          "cannot be set for task: reweight, which learns them");
  require(c.task != TaskKind::dpo || c.causal_lm.response_loss_only, "causal_lm.response_loss_only",
          "must be true for task: dpo, which compares only the answers");
  const std::string& scale = c.contrastive.scale;
  const double factor = parse_number(scale).value_or(0);
  require(is_one_of(lowercase(scale), {"auto", "learned"}) || (factor > 0 && factor <= largest_scale),
          "contrastive.scale",
          fmt::format("must be auto, learned, or a number above 0 and up to {}", largest_scale));
  if (c.task == TaskKind::contrastive && c.contrastive.alpha < 1 && use == ConfigUse::train) {
    constexpr std::string_view rule = "must be above 1, as a row's negatives are the other rows";
    require(c.global_train_batch_size != 1, "global_train_batch_size", rule);
    require(c.contrastive.negatives == Negatives::global || c.device_train_microbatch_size != 1,
            "device_train_microbatch_size", rule);
  }
  const bool cuts_texts = c.task == TaskKind::mlm || (takes_prompts(c.task) && c.task != TaskKind::dpo);
  require(cuts_texts || c.alibi.train_sequence_length_scaling == 1,
          "algorithms.alibi.train_sequence_length_scaling", fmt::format("must be 1 for task: {}", c.task));
  require(c.task != TaskKind::token_classification || model.problem_type == ProblemType::automatic,
          "model.problem_type", "is for task: classification, not token_classification");
  if (takes_labels(c.task)) return;
  for (const auto& [key, is_set] : {std::pair{"model.num_labels", model.num_labels.has_value()},
                                    {"model.labels", !model.labels.empty()},
                                    {"model.use_pretrained_labels", !model.use_pretrained_labels},
                                    {"model.problem_type", model.problem_type != ProblemType::automatic},
                                    {"loss.class_weights", !c.loss.class_weights.empty()},
                                    {"loss.label_smoothing", c.loss.label_smoothing > 0}}) {
    require(!is_set, key, fmt::format("is for task: classification, not {}", c.task));
  }
}

}  // namespace lockstep
