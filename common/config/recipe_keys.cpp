#include "common/config/recipe_keys.hpp"

#include "common/config/section.hpp"

namespace lockstep {
namespace {

void declare_optimizer(Keys& keys, OptimizerConfig& o) {
  keys.add("optimizer.name", &o.name, "adamw",
           "See [Recipes](recipes.md#optimizers), also for their defaults.");
  keys.add("optimizer.lr", &o.lr, "2.0e-5", "The peak learning rate.").at_least(0);
  keys.add("optimizer.head_lr_factor", &o.head_lr_factor, "1",
           "Multiplies the rate of a classifier's output layer, which has the most to learn when it is new.")
      .between(0, 1e6);
  keys.add("optimizer.betas", &o.betas, "[0.9, 0.999]", "The decay of the two moments.")
      .between(0, 1)
      .only_with("optimizer.name: adamw, adamw_8bit, decoupled_adamw or adam", [&o] { return o.is_adam(); });
  keys.add("optimizer.eps", &o.eps, "1.0e-8", "Added to the denominator.")
      .at_least(1e-30)
      .only_with("an optimizer.name other than sgd", [&o] { return o.name != OptimizerName::sgd; });
  keys.add("optimizer.weight_decay", &o.weight_decay, "0", "Applies to every parameter, unless filtered.")
      .at_least(0);
  keys.add("optimizer.filter_bias_norm_wd", &o.filter_bias_norm_wd, "false",
           "No weight decay for biases, norms and other parameters of one dimension.");
  keys.add("optimizer.momentum", &o.momentum, "0", "Without dampening.")
      .between(0, 1)
      .only_with("optimizer.name: sgd", [&o] { return o.name == OptimizerName::sgd; });
  keys.add("optimizer.shard", &o.shard, "false",
           "Each worker keeps the optimizer's state for an equal part of the weights.")
      .free_on_resume();
}

void declare_scheduler(Keys& keys, SchedulerConfig& s) {
  keys.add("scheduler.name", &s.name, "constant_with_warmup", "See [Recipes](recipes.md#schedules).");
  keys.add("scheduler.t_warmup", &s.t_warmup, "0ba", "The rate rises linearly from 0 over this time.");
  keys.add("scheduler.t_decay", &s.t_decay, "0.1dur", "The rate falls over this time at the end.")
      .only_with("scheduler.name: warmup_stable_decay",
                 [&s] { return s.name == SchedulerName::warmup_stable_decay; });
  keys.add("scheduler.alpha_f", &s.alpha_f, "0",
           "The final rate, as a share of the peak. `warmup_stable_decay` defaults to 0.1, and `exponential` "
           "needs one.")
      .at_least(0)
      .only_with("a scheduler.name that decays",
                 [&s] { return s.name != SchedulerName::constant_with_warmup; });
}

void declare_callbacks(Keys& keys, CallbacksConfig& c) {
  Section::free_on_resume(keys, "callbacks.lr_monitor", c.lr_monitor,
                          "See [Monitoring](monitoring.md#monitors), for all five.");
  const auto speed = Section::free_on_resume(keys, "callbacks.speed_monitor", c.speed_monitor, "Throughput.");
  speed.add("window_size", &c.window_size, "100", "The steps that it averages over.").between(1, 1e6);
  speed.add("gpu_flops_available", &c.gpu_flops_available, "0", "One device's peak FLOP/s, for `mfu`.")
      .at_least(0);
  Section::free_on_resume(keys, "callbacks.memory_monitor", c.memory_monitor, "Rank 0's memory.");
  Section::free_on_resume(keys, "callbacks.runtime_estimator", c.runtime_estimator, "The hours left.");
  const auto norms = Section::free_on_resume(keys, "callbacks.optimizer_monitor", c.optimizer_monitor,
                                             "Norms by parameter.");
  norms.add("log_optimizer_metrics", &c.log_optimizer_metrics, "true", "`false`: only the gradients'.");

  EarlyStoppingConfig& e = c.early_stopping;
  const auto stop = Section::free_on_resume(keys, "callbacks.early_stopping", e.enabled,
                                            "Finishes the run once a metric stops improving.");
  stop.add("monitor", &e.monitor, "eval/loss", "An evaluation's metric.");
  stop.add("mode", &e.mode, "auto", "As `save_best.mode`.");
  stop.add("patience", &e.patience, "1", "It stops after this many evaluations without improvement.")
      .at_least(1);
  stop.add("min_delta", &e.min_delta, "0", "An improvement must exceed this.").at_least(0);
}

void declare_loggers(Keys& keys, LoggersConfig& l) {
  WandbConfig& w = l.wandb;
  const auto wandb = Section::free_on_resume(keys, "loggers.wandb", w.enabled,
                                             "Weights & Biases; see [Trackers](trackers.md).");
  wandb.add("entity", &w.entity, "", "Default: `$WANDB_ENTITY`, or the key's own.").per_node();
  wandb.add("project", &w.project, "", "Default: `$WANDB_PROJECT`, or `lockstep`.").per_node();
  wandb.add("name", &w.name, "", "Default: `run_name`.").per_node();
  wandb.add("group", &w.group, "", "Groups runs.").per_node();
  wandb.add("tags", &w.tags, "", "Labels for the run.").per_node();
  wandb.add("log_gradients", &w.log_gradients, "false",
            "Histograms of the gradients, beside the parameters'.");
  const auto board =
      Section::free_on_resume(keys, "loggers.tensorboard", l.tensorboard.enabled, "TensorBoard event files.");
  board.add("log_dir", &l.tensorboard.log_dir, "", "Default: `tensorboard` in the run folder.").per_node();
}

}  // namespace

void declare_optimization(Keys& keys, Config& config) {
  declare_optimizer(keys, config.optimizer);
  declare_scheduler(keys, config.scheduler);

  ClippingConfig& clip = config.clipping;
  const auto clipping = [&clip] { return clip.enabled; };
  keys.add("algorithms.gradient_clipping", Switch{&clip.enabled}, "false",
           "Clips the whole global batch's gradient.");
  keys.add("algorithms.gradient_clipping.clipping_type", &clip.type, "norm",
           "See [Recipes](recipes.md#clipping).")
      .only_with("algorithms.gradient_clipping", clipping);
  keys.add("algorithms.gradient_clipping.clipping_threshold", &clip.threshold, "1.0",
           "The largest norm, value, or ratio to the weights' norm.")
      .at_least(1e-12)
      .only_with("algorithms.gradient_clipping", clipping);

  keys.add("loss.label_smoothing", &config.loss.label_smoothing, "0",
           "The share of a target that goes to all classes evenly.")
      .between(0, 1);
  keys.add("loss.class_weights", &config.loss.class_weights, "",
           "`balanced`, or a number for each class, in the order of their ids.");
}

std::map<std::string, std::string> dependent_defaults(const std::string& optimizer,
                                                      const std::string& scheduler) {
  std::map<std::string, std::string> defaults;
  if (optimizer == "decoupled_adamw")
    defaults = {
        {"optimizer.lr", "1e-3"}, {"optimizer.betas", "[0.9, 0.95]"}, {"optimizer.weight_decay", "1e-5"}};
  if (optimizer == "adagrad") defaults = {{"optimizer.eps", "1e-10"}};
  if (scheduler == "warmup_stable_decay") defaults["scheduler.alpha_f"] = "0.1";
  return defaults;
}

void declare_monitoring(Keys& keys, Config& config) {
  keys.add("console_log_interval", &config.console_log_interval, "10ba",
           "How often to print a step. metrics.jsonl has every step.")
      .free_on_resume();
  keys.add("progress_bar", &config.progress_bar, "true", "On a terminal, a bar in place of those lines.")
      .per_node();
  keys.add("log_to_console", &config.log_to_console, "auto",
           "Whether those lines reach the console. `auto`: where there is no bar.")
      .per_node();
  declare_callbacks(keys, config.callbacks);
  declare_loggers(keys, config.loggers);
  const auto profile = Section::free_on_resume(keys, "profile", config.profile.enabled,
                                               "Writes a trace of rank 0 for Perfetto.");
  profile.add("skip", &config.profile.skip, "2", "The steps before it, from the start or the resume.")
      .at_least(0);
  profile.add("steps", &config.profile.steps, "3", "The steps in it.").between(1, 1000);
}

}  // namespace lockstep
