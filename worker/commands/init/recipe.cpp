#include "worker/commands/init/recipe.hpp"

#include <algorithm>
#include <cmath>

#include <boost/scope/defer.hpp>

#include "common/errors.hpp"
#include "common/gpus.hpp"
#include "common/log.hpp"
#include "common/main_metric.hpp"
#include "common/text.hpp"
#include "worker/commands/dry_run.hpp"
#include "worker/engine/evaluation.hpp"
#include "worker/models/changes.hpp"
#include "worker/tasks/inputs.hpp"
#include "worker/tasks/target_size.hpp"
#include "worker/tasks/workload.hpp"

namespace lockstep {
namespace {

std::string one_digit(double value) { return fmt::format("{:.0e}", value); }

/// Adam moves every weight by about the rate, so a wider or deeper model changes more in one step.
double size_for_rate(std::int64_t hidden_size, std::int64_t layers) {
  return static_cast<double>(hidden_size) * std::sqrt(static_cast<double>(layers));
}

/// A body that has been another task's classifier has less to learn, and more to forget.
bool is_tuned(const Inputs& inputs) { return inputs.ignores_stored_labels; }

/// Whether the user has chosen no weights, no architecture and no tokenizer.
bool is_model_open(const ConfigDraft& draft) {
  const Config config = draft.load().config;
  return !draft.is_given("model.pretrained_model_name") && config.load_path.empty() &&
         config.model.use_pretrained && !is_bert_variant(name_of(config.model.name)) &&
         config.tokenizer_name.empty();
}

void suggest_model(ConfigDraft& draft, const StartingModels& models, DataSurvey::Language language) {
  if (language == DataSurvey::Language::english && !models.english_classifier.empty() &&
      is_model_open(draft)) {
    draft.suggest(
        {"model.pretrained_model_name", models.english_classifier, "English, and tuned for a similar task"});
    return draft.suggest({"model.use_pretrained_labels", "false", "the classes are your data's"});
  }
  const bool on_gpu = plans_for_gpu(draft.load().config);
  const std::string size = on_gpu ? "sized for a GPU" : "small enough for a CPU";
  if (language == DataSurvey::Language::english)
    return draft.suggest(
        {"model.pretrained_model_name", on_gpu ? models.for_gpu : models.for_cpu, "English, and " + size});
  draft.suggest({"model.pretrained_model_name",
                 on_gpu ? models.multilingual_for_gpu : models.multilingual_for_cpu,
                 fmt::format("{}, and multilingual, as the text {}", size,
                             language == DataSurvey::Language::other_script ? "is not all in Latin letters"
                                                                            : "does not look English")});
}

/// What needs nothing but the number of rows.
void suggest_batches(ConfigDraft& draft, const RecipeRules& rules, std::int64_t rows) {
  constexpr double most_held_out = 2000;
  if (!draft.is_given("gradient_accumulation_steps")) {
    const std::int64_t factor = rows < 20'000 ? 1 : rows < 500'000 ? 2 : 4;
    draft.suggest({"global_train_batch_size", std::to_string(rules.batch_size * factor),
                   "over all workers, for " + counted(rows, "row")});
  }
  if (draft.is_suggested("eval_loader.fraction")) {
    draft.suggest({"eval_loader.fraction",
                   one_digit(std::min(0.1, most_held_out / static_cast<double>(rows))),
                   "held out of training; for a file, write `path: FILE` instead"});
  }
  draft.suggest({"eval_on_start", "true", "so that the summary can say what training gained"});
  draft.suggest({"scheduler.name", "linear_decay_with_warmup"});
  draft.suggest({"scheduler.t_warmup", "0.06dur"});
  draft.suggest({"algorithms.gradient_clipping.clipping_threshold", "1"});
}

void suggest_unfitted(ConfigDraft& draft, const RecipeRules& rules) {
  draft.suggest({"optimizer.lr", one_digit(rules.rate_scale / size_for_rate(768, 12)),
                 "NOT FITTED: init could not reach the model, so this is for bert-base"});
  draft.suggest({"max_duration", fmt::format("{}ep", rules.epochs), "not fitted either"});
}

/// The config as of a run that starts now, whatever its folder holds.
Config fresh_run(const ConfigDraft& draft) {
  Config fresh = with_load_path(draft.load().config);
  fresh.save_folder = fs::temp_directory_path() / unique_token();
  fresh.load_weights_only = true;
  return fresh;
}

/// Fits the rest to the model's config and to the tokenised rows.
class RecipeFitter {
 public:
  /// `files` are the model's.
  RecipeFitter(ConfigDraft& draft, const RecipeRules& rules, FileSet files)
      : draft_(draft), rules_(rules), files_(std::move(files)) {}

  void fit() {
    // `train` says what it reads, so this need not.
    log::set_level(log::Level::error);
    const boost::scope::defer_guard restore([] { log::set_level(log::Level::info); });
    const Inputs inputs = fit_length();
    name_problem(inputs.labels);
    const Config asked = config();
    Process process = planning_process();
    const int workers = plans_for_gpu(asked) ? std::max(1, count_gpus()) : 1;
    const RunPlan plan(asked, {}, process, make_task_workload, workers);
    fit_memory(plan, target_of(asked, plan, {workers, workers}));
    fit_rates(inputs);
    fit_duration(plan.timeline.steps_per_epoch(), inputs);
    keep_best(Evaluator(plan.config, process, plan.workload, "eval").metric_names(), inputs);
  }

 private:
  Config config() const { return fresh_run(draft_); }

  Inputs read() {
    try {
      return read_inputs(config(), files_, /*resuming=*/false, ThreadBudget::of_this_process());
    } catch (const InputError& error) {
      const auto is_named = [&](const Suggestion& it) {
        return std::string(error.what()).find(it.key) != std::string::npos;
      };
      const auto remedy = std::ranges::find_if(rules_.remedies, is_named);
      if (remedy == rules_.remedies.end()) throw;
      draft_.suggest(*remedy);
      return read_inputs(config(), files_, /*resuming=*/false, ThreadBudget::of_this_process());
    }
  }

  // Rows are packed, so a generous length costs short rows nothing. It only keeps a few outliers from
  // deciding how much memory the run needs.
  Inputs fit_length() {
    constexpr std::int64_t longest = 8192;
    if (draft_.is_given("max_seq_len") || rules_.model_sets_length) return read();
    const std::int64_t limit = open_model(config(), files_, Opening::fresh).architecture.max_length();
    for (std::int64_t wanted = 512;; wanted *= 4) {
      const std::int64_t length = std::min(wanted, limit);
      draft_.suggest({"max_seq_len", std::to_string(length)});
      Inputs inputs = read();
      const TokenStore& rows = *inputs.data.train;
      if (rows.truncated_rows() * 100 > rows.rows() && length < std::min(limit, longest)) continue;
      draft_.suggest(
          {"max_seq_len", std::to_string(length),
           fmt::format("{}it cuts {}, and the median has {}", length == limit ? "the model's limit; " : "",
                       rows.truncated_rows() == 0 ? "no row" : counted(rows.truncated_rows(), "row"),
                       counted(rows.length_percentile(50), "token"))});
      return inputs;
    }
  }

  void name_problem(const LabelScheme& labels) {
    constexpr std::size_t most_grades = 11;
    const auto is_number = [](const std::string& name) { return parse_number(name).has_value(); };
    if (labels.kind != LabelKind::one || labels.classes.size() <= most_grades ||
        !std::ranges::all_of(labels.classes, is_number))
      return;
    draft_.suggest({"model.problem_type", "single_label_classification",
                    fmt::format("{} classes; for amounts, give init model.problem_type=regression",
                                labels.classes.size())});
  }

  void fit_memory(const RunPlan& plan, const MemoryTarget& target) {
    std::optional<std::int64_t> limit = parse_bytes(plan.config.max_memory);
    if (!limit && target.on_gpu && count_gpus() == 0) return;  // a login node knows nothing of the GPUs
    // A host needs room for the copy that a checkpoint is written from, too.
    if (!limit)
      limit = Device(plan.config, 0, /*debug=*/false).memory_limit().first * (target.on_gpu ? 9 : 6) / 10;
    const std::optional<MemorySavers> savers = find_savers(plan, target, *limit);
    if (!savers) {
      throw InputError(
          "no memory saver fits this model into {}; to plan for another machine, add max_memory=SIZE",
          format_bytes(*limit));
    }
    for (const std::string& setting : savers->settings) {
      const std::vector<std::string> parts = split(setting, '=');
      draft_.suggest({parts[0], parts[1],
                      fmt::format("to fit into {}; the run then needs {}", format_bytes(*limit),
                                  format_bytes(savers->peak))});
    }
  }

  void fit_rates(const Inputs& inputs) {
    constexpr double highest = 1e-3;
    constexpr std::size_t many_classes = 20;  // to tell these apart, the body has to change more
    const Architecture& model = inputs.model.architecture;
    const bool has_lora = config().model.lora.enabled;
    const bool is_fresh = inputs.model.has_fresh_weights;
    const bool has_many_classes =
        inputs.labels.kind == LabelKind::one && inputs.labels.classes.size() >= many_classes;
    const double factor = (has_lora ? 10 : 1) * (has_many_classes ? 2 : 1) * (is_tuned(inputs) ? 0.5 : 1);
    const double scale = is_fresh ? 1 : rules_.rate_scale * factor;
    const double size = size_for_rate(model.hidden_size, model.layers);
    const bool is_like_adam = name_of(config().optimizer.name).find("adam") != std::string_view::npos;
    draft_.suggest({"optimizer.lr", one_digit(std::min(highest, scale / size)),
                    fmt::format("for {}{} of width {}; {}",
                                is_fresh   ? "fresh weights in "
                                : has_lora ? "LoRA on "
                                           : "",
                                counted(model.layers, "layer"), model.hidden_size,
                                is_like_adam ? "lower it for a larger model"
                                             : "it is Adam's, so sweep it for this optimizer")});
    if (!inputs.labels.is_none() && inputs.head_order.empty())
      fit_new_head(inputs, has_lora || is_fresh ? 1 : 10);
    if (has_many_classes)
      draft_.suggest({"loss.label_smoothing", "0.1", "as some of so many classes will overlap"});
  }

  void fit_new_head(const Inputs& inputs, double factor) {
    constexpr double usual_size = 3;  // of grades from 0 to 5
    const double size = inputs.labels.is_regression() ? target_size(*inputs.data.train) : 0;
    if (size > 2 * usual_size) {
      draft_.suggest({"optimizer.head_lr_factor", one_digit(factor * size / usual_size),
                      fmt::format("the output layer is new, and has to reach labels of about {:.0f}", size)});
    } else if (factor > 1) {
      draft_.suggest({"optimizer.head_lr_factor", one_digit(factor),
                      "the output layer is new, and has the most to learn"});
    }
  }

  void fit_duration(std::int64_t steps_per_epoch, const Inputs& inputs) {
    constexpr std::int64_t steps_per_class = 10;
    constexpr std::int64_t most_epochs = 20;
    const std::int64_t usual = std::min<std::int64_t>(rules_.epochs, steps_per_epoch < 2000     ? 3
                                                                     : steps_per_epoch < 10'000 ? 2
                                                                                                : 1);
    const std::int64_t least = rules_.least_steps / (is_tuned(inputs) ? 3 : 1);
    const std::int64_t wanted = least > 0 ? least + steps_per_class * std::ssize(inputs.labels.classes) : 0;
    const std::int64_t epochs =
        std::clamp((wanted + steps_per_epoch / 2) / steps_per_epoch, usual, most_epochs);
    const std::int64_t steps = epochs * steps_per_epoch;
    draft_.suggest(
        {"max_duration", fmt::format("{}ep", epochs),
         counted(steps, "step") + (epochs > usual ? ", as few rows must be seen more often" : "")});
    if (!draft_.is_given("max_duration") && epochs < 5 && steps >= 50)
      draft_.suggest({"eval_interval", "0.2dur", "five evaluations to choose the best model from"});
  }

  /// `metrics` are those that an evaluation gives, in full.
  void keep_best(const std::vector<std::string>& metrics, const Inputs& inputs) {
    const std::span<const std::int64_t> counts = inputs.data.train->class_counts();
    if (metrics.empty() || !config().eval_interval) return;
    const MainMetric main = main_metric(metrics);
    const bool is_imbalanced = inputs.labels.kind == LabelKind::one && !counts.empty() &&
                               3 * std::ranges::max(counts) > 2 * inputs.data.train->rows();
    draft_.suggest({"save_best.metric", is_imbalanced ? main.set + "f1_macro" : main.name,
                    std::string("final/ is the model that scores best by this") +
                        (is_imbalanced ? "; most rows have one class, so accuracy would mislead" : "")});
  }

  ConfigDraft& draft_;
  const RecipeRules& rules_;
  FileSet files_;
};

}  // namespace

void suggest_recipe(ConfigDraft& draft, const RecipeRules& rules, const DataSurvey& survey) {
  suggest_model(draft, rules.models, survey.language);
  const Config config = fresh_run(draft);
  suggest_batches(draft, rules, std::min(survey.rows, config.train_loader.max_rows.value_or(survey.rows)));
  FileSet files;
  try {
    files = open_model_source(config, {}).files;
  } catch (const std::runtime_error& error) {
    log::warning(
        "the length, the rate and the duration are not fitted, as the model cannot be reached. Run init "
        "again where it can: {}",
        error.what());
    return suggest_unfitted(draft, rules);
  }
  RecipeFitter(draft, rules, std::move(files)).fit();
}

}  // namespace lockstep
