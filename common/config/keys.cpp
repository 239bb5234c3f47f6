#include "common/config/keys.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "common/config/recipe_keys.hpp"
#include "common/config/task_keys.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr double largest_count = 1e9;

void declare_run(Keys& keys, Config& c) {
  keys.add("run_name", &c.run_name, "", "Names the run. Default: the config file's name.").per_node();
  keys.add("seed", &c.seed, "17", "Decides fresh weights, data order and dropout.").at_least(0);
  keys.add("task", &c.task, "classification",
           "See [Tasks](tasks.md). `classification` covers regression too.");
  keys.add("device", &c.device, "auto", "`auto` is a GPU if the CUDA build sees one.").per_node();
  keys.add(
      "precision", &c.precision, "auto",
      "The matrix products' operands: `tf32` has 19 bits, `amp_` 16. Trained weights and their updates stay "
      "fp32. `auto` is `amp_bf16` on GPUs that have it, else `fp32`; a resumed run keeps its own.");
  const auto scaled = [&c] { return c.precision == Precision::amp_fp16; };
  keys.add("loss_scale.initial", &c.loss_scale.initial, "65536", "The loss is multiplied by this at first.")
      .between(1, 1e30)
      .only_with("precision: amp_fp16", scaled);
  keys.add("loss_scale.growth_interval", &c.loss_scale.growth_interval, "2000",
           "The scale doubles after this many steps without an overflow.")
      .at_least(1)
      .only_with("precision: amp_fp16", scaled);
  keys.add("max_memory", &c.max_memory, "", "A limit on each worker's tensors, such as `12GB` or `8GiB`.")
      .per_node();
  keys.add("fused_kernels", &c.fused_kernels, "true",
           "`false` takes the plain ATen reference path, which gives the same result to rounding.")
      .free_on_resume();
  keys.add("deterministic", &c.deterministic, "false",
           "On a GPU, use only kernels that give the same bits in every run. A CPU always does.")
      .free_on_resume();
  keys.add("distributed.backend", &c.backend, "auto",
           "`auto` is NCCL on GPUs and Gloo on CPUs. With `gloo`, several workers may share a GPU.")
      .free_on_resume();
  keys.add("distributed.gradient_dtype", &c.gradient_dtype, "fp32",
           "`bf16` halves what workers send each other, and layouts then agree only to its rounding.")
      .free_on_resume();
  keys.add("log_level", &c.log_level, "info", "The least severe lines to print.").per_node();
  keys.add("tokenizer_name", &c.tokenizer_name, "", "A hub id, a folder, or `bytes`. Default: the model's.");
  keys.add("tokenizer.special_tokens", &c.special_tokens, "",
           "Sets or adds some, such as `{mask_token: \"<mask>\"}`.");
  keys.add("max_seq_len", &c.max_seq_len, "auto",
           "Longer rows are cut, a pair's longer text first; nothing is padded. `auto` is the model's limit, "
           "at most 2048.")
      .between(1, largest_count);
}

void declare_model(Keys& keys, ModelConfig& m) {
  keys.add("model.name", &m.name, "auto",
           "The first three take the architecture from config.json; see [Models](models.md).");
  keys.add("model.pretrained_model_name", &m.pretrained_model_name, "",
           "A hub id or a folder. Without one, `model.model_config` describes a model with fresh weights.");
  keys.add("model.revision", &m.revision, "main", "A branch, tag or commit. Checkpoints record the commit.");
  keys.add("model.use_pretrained", &m.use_pretrained, "true", "`false`: that architecture, fresh weights.");
  keys.add("model.use_pretrained_labels", &m.use_pretrained_labels, "true",
           "`false`: the classifier that a run starts from has no say in [the labels](data.md#labels).");
  keys.add("model.num_labels", &m.num_labels, "auto",
           "With a number, integer labels are class ids below it, and 1 means regression.")
      .between(1, 1e6);
  keys.add("model.labels", &m.labels, "", "The class names, in the order of their ids.");
  keys.add("model.problem_type", &m.problem_type, "auto",
           "`auto` means regression when a label is a fractional number, and multi-label when it is a list. "
           "`reranking` is [one logit](embeddings.md#rerankers).");
  keys.add("model.gradient_checkpointing", &m.gradient_checkpointing, "false",
           "Keep only each block's input, and compute the block again in backward.")
      .free_on_resume();
  keys.add("model.quantization", &m.quantization, "none",
           "`nf4` keeps the blocks' frozen matrices [in 4 bits](memory.md#frozen-weights), as QLoRA does.");
  keys.add("model.shard", &m.shard, "false",
           "[Shards](memory.md#sharding) weights, gradients and optimizer state over all workers, or over "
           "those of each `node`.")
      .free_on_resume();
  keys.add("model.model_config", &m.model_config, "",
           "Overrides of config.json, such as `{hidden_dropout_prob: 0}`.");
}

void declare_data(Keys& keys, Config& c) {
  declare_loaders(keys, c);
  keys.add("token_cache", &c.token_cache, "",
           "The folder for tokenised data. Default: `tokens` in `$LOCKSTEP_CACHE`, "
           "`$XDG_CACHE_HOME/lockstep` or `~/.cache/lockstep`.")
      .per_node();
  keys.add("global_train_batch_size", &c.global_train_batch_size, "auto",
           "Samples per optimizer step, over all workers. It need not divide by their number. `auto` is 32, "
           "unless the next key is set.")
      .between(1, largest_count);
  keys.add("gradient_accumulation_steps", &c.gradient_accumulation_steps, "auto",
           "At a run's start, makes the global batch this times the micro-batch size times the workers.")
      .between(1, 1e6)
      .free_on_resume();
  keys.add("device_train_microbatch_size", &c.device_train_microbatch_size, "auto",
           "The most samples in one forward pass. `auto` takes 1,024 to 4,096 tokens, on a GPU 32,768, or "
           "fewer "
           "if memory runs out.")
      .between(1, largest_count)
      .free_on_resume();
  keys.add("max_duration", &c.max_duration, "3ep", "How long to train, in `ep`, `ba`, `sp` or `tok`.")
      .free_on_resume();
  keys.add("time_limit", &c.time_limit, "",
           "Save and exit 75, unfinished, before this much time has passed (`3h50m`), or with `auto` before "
           "the Slurm allocation ends.")
      .per_node();
  keys.add("eval_interval", &c.eval_interval, "1ep", "How often to evaluate.").free_on_resume();
  keys.add("eval_on_start", &c.eval_on_start, "false", "Evaluates before step 1 too, in a row with step 0.")
      .free_on_resume();
  keys.add("train_subset_num_batches", &c.train_subset_num_batches, "-1",
           "An epoch ends after this many steps; -1: all.")
      .at_least(-1);
  keys.add("eval_subset_num_batches", &c.eval_subset_num_batches, "-1",
           "Evaluate on the first rows of each set, this many times the next key; -1: all.")
      .at_least(-1)
      .free_on_resume();
  keys.add("global_eval_batch_size", &c.global_eval_batch_size, "auto", "`auto` is the training's.")
      .between(1, largest_count)
      .free_on_resume()
      .only_with("eval_subset_num_batches", [&c] { return c.eval_subset_num_batches > 0; });
  keys.add("device_eval_microbatch_size", &c.device_eval_microbatch_size, "auto",
           "`auto` is the training's. `device_eval_batch_size` means the same.")
      .between(1, largest_count)
      .free_on_resume();
}

void declare_saving(Keys& keys, Config& c) {
  keys.add("save_folder", &c.save_folder, "runs/{run_name}", "The run folder.").per_node();
  keys.add("save_interval", &c.save_interval, "auto",
           "How often to write a checkpoint. `auto` is every 1,000 steps, and also about every ten minutes.")
      .free_on_resume();
  keys.add("save_num_checkpoints_to_keep", &c.save_num_checkpoints_to_keep, "3", "-1 keeps all.")
      .at_least(-1)
      .free_on_resume();
  keys.add("save_best.metric", &c.save_best.metric, "",
           "Such as `eval/accuracy`. The evaluation with its best value is saved, kept, and made `final/`.")
      .free_on_resume();
  keys.add("save_best.mode", &c.save_best.mode, "auto",
           "`auto` is `min` for a loss or perplexity, and otherwise `max`.")
      .free_on_resume()
      .only_with("save_best.metric", [&c] { return !c.save_best.metric.empty(); });
  keys.add("save_dtype", &c.save_dtype, "fp32", "Of the weights in `final/`. Checkpoints are fp32.")
      .free_on_resume();
  keys.add("save_overwrite", &c.save_overwrite, "false",
           "Start over, removing what Lockstep wrote in `save_folder` except the logs.")
      .per_node();
  keys.add("autoresume", &c.autoresume, "true",
           "Continue from the newest intact checkpoint in `save_folder`. With `false`, finding one is an "
           "error.")
      .per_node();
  keys.add("load_path", &c.load_path, "",
           "A checkpoint or a saved model to start from, if there is no run to continue; for `lockstep "
           "eval`, the one to evaluate.")
      .per_node();
  keys.add("load_weights_only", &c.load_weights_only, "true",
           "`false`: also its optimizer state and position, as `--resume` would.")
      .free_on_resume();
}

}  // namespace

Key& Key::between(double low, double high) {
  minimum = low;
  maximum = high;
  return *this;
}

Key& Key::free_on_resume() {
  affects_result = false;
  return *this;
}

Key& Key::per_node() {
  is_shared = false;
  return free_on_resume();
}

Key& Key::only_with(std::string words, std::function<bool()> condition) {
  needs = std::move(words);
  has_effect = std::move(condition);
  return *this;
}

std::vector<Key> declare_keys(Config& config, ConfigUse use) {
  Keys keys;
  declare_run(keys, config);
  declare_model(keys, config.model);
  declare_model_changes(keys, config);
  declare_tasks(keys, config);
  declare_data(keys, config);
  declare_optimization(keys, config);
  declare_monitoring(keys, config);
  declare_saving(keys, config);
  keys.add("user", &config.user, "", "The keys of [your own worker](library.md).");
  if (use != ConfigUse::predict) return keys.take();

  std::vector<Key> all = keys.take();
  std::erase_if(all, [](const Key& key) { return !serves_prediction(key.name); });
  for (Key& key : all) {
    if (key.name.starts_with("causal_lm.")) key.has_effect = {};  // the model tells the task
  }
  const std::vector<Key> input = declare_input(config.input);
  all.insert(all.end(), input.begin(), input.end());
  Keys own;
  declare_prediction(own, config);
  std::ranges::move(own.take(), std::back_inserter(all));
  return all;
}

bool serves_prediction(const std::string& name) {
  static const std::set<std::string> names{"device",
                                           "precision",
                                           "max_memory",
                                           "fused_kernels",
                                           "deterministic",
                                           "log_level",
                                           "tokenizer_name",
                                           "max_seq_len",
                                           "model.revision",
                                           "model.quantization",
                                           "device_train_microbatch_size",
                                           "seed",
                                           "causal_lm.template",
                                           "causal_lm.chat_template"};
  return names.contains(name);
}

std::optional<std::string> synonym_of(const std::string& name) {
  static const std::map<std::string, std::string> synonyms{
      {"device_eval_batch_size", "device_eval_microbatch_size"},
      {"model.pretrained_checkpoint", "load_path"},
      {"model.tokenizer_name", "tokenizer_name"}};
  if (const auto found = synonyms.find(name); found != synonyms.end()) return found->second;
  const std::vector<std::string> parts = split(name, '.');
  const bool in_loader = parts.size() > 1 && parts[0].ends_with("_loader") && parts[1] != "weights";
  if (in_loader && (parts.back() == "tokenizer_name" || parts.back() == "max_seq_len")) return parts.back();
  return std::nullopt;
}

bool is_pretraining_schema(const std::string& name) {
  const std::vector<std::string> parts = split(name, '.');
  return name == "data_local" || name == "data_remote" ||
         (parts.size() > 1 && parts[0].ends_with("_loader") && parts[1] == "dataset");
}

const std::map<std::string, std::string>& foreign_names() {
  static const std::map<std::string, std::string> names{
      {"batch_size", "global_train_batch_size"},
      {"epochs", "max_duration"},
      {"learning_rate", "optimizer.lr"},
      {"max_grad_norm", "algorithms.gradient_clipping.clipping_threshold"},
      {"max_length", "max_seq_len"},
      {"max_steps", "max_duration"},
      {"model_name_or_path", "model.pretrained_model_name"},
      {"num_train_epochs", "max_duration"},
      {"output_dir", "save_folder"},
      {"per_device_train_batch_size", "device_train_microbatch_size"},
      {"warmup_ratio", "scheduler.t_warmup"},
      {"warmup_steps", "scheduler.t_warmup"}};
  return names;
}

}  // namespace lockstep
