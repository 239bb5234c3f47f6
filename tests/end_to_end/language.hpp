#pragma once

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"

namespace lockstep::test {

/// Real jobs on the tiny language models of tests/fixtures/language, with dropout and shuffling on.
class Language : public Training {
 protected:
  Language() {
    fs::copy(source_path("tests/fixtures/language"), scratch.path(),
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    scratch.write("job.yaml", R"(
max_seq_len: 40
global_train_batch_size: 8
max_duration: 12ba
eval_interval: 6ba
save_interval: 5ba
optimizer: {name: adamw, lr: 1e-3, weight_decay: 0.1}
algorithms: {gradient_clipping: {clipping_threshold: 2}}
save_folder: run
)");
    // Queries and positives repeat, and rows have none to three negatives.
    const Words words{"river", "stones", "herons", "mills", "old", "red", "slow"};
    std::string lists;
    for (std::size_t row = 0; row < 30; ++row) {
      const auto text = [&](std::size_t a, std::size_t b) {
        return '"' + words[a % 7] + ' ' + words[b % 5] + '"';
      };
      Words negatives;
      for (std::size_t at = 0; at < row % 4; ++at) negatives.push_back(text(row + at, 3 * row + 1));
      lists += fmt::format(R"({{"query": {}, "pos": [{}], "neg": [{}]}})"
                           "\n",
                           text(row % 11, row % 11), text(2 * row, row / 3), join(negatives));
    }
    scratch.write("lists.jsonl", lists);
    std::string answers;
    for (std::size_t row = 0; row < 30; ++row) {
      answers +=
          fmt::format(R"({{"prompt": "{} {}", "chosen": " {} {}", "rejected": " {}"}})"
                      "\n",
                      words[row % 7], words[row / 7], words[row % 3], words[row % 5], words[3 + row % 4]);
    }
    scratch.write("answers.jsonl", answers);
  }

  static Words task(const std::string& name, const std::string& model, const std::string& train,
                    const std::string& eval) {
    return {"task=" + name, "model.pretrained_model_name=" + model, "train_loader.path=" + train,
            "eval_loader.path=" + eval};
  }
  static Words masked(const std::string& model) { return task("mlm", model, "text.txt", "dev.txt"); }
  static Words classified(const std::string& model) {
    return task("classification", model, "train.tsv", "dev.tsv") +
           Words{"train_loader.text_columns=[first, second]", "train_loader.label_column=kind"};
  }
  static Words tagged(const std::string& model) {
    return task("token_classification", model, "tagged.conll", "dev.conll");
  }
  static Words views() { return task("contrastive", "bert", "text.txt", "dev.txt"); }
  static Words graded(const std::string& model = "bert") {
    return task("contrastive", model, "train.tsv", "dev.tsv") +
           Words{"train_loader.text_columns=[first, second]"};
  }
  static Words pairs(const std::string& model = "bert") {
    return graded(model) + Words{"train_loader.ignore_fields=[score, flag]"};
  }
  static Words with_negatives(const std::string& model = "bert") {
    return task("contrastive", model, "lists.jsonl", "lists.jsonl");
  }
  /// Five of its rows have no supervised token left.
  static Words causal(const std::string& model) {
    return task("causal_lm", model, "instructions.jsonl", "dev.jsonl");
  }
  static Words preferred(const std::string& model) {
    return task("dpo", model, "answers.jsonl", "answers.jsonl");
  }
  static Words chatml() {
    return {"causal_lm.chat_template=chatml", "max_seq_len=50",
            R"(tokenizer.special_tokens.additional_special_tokens=["<|im_start|>", "<|im_end|>"])"};
  }
  static Words reweighted() {
    return task("reweight", "gpt2", "[noisy.jsonl, instructions.jsonl]", "dev.jsonl") +
           Words{"val_loader.path=dev.jsonl", "reweight.lr_weights=0.1"};
  }

  /// What `lockstep eval` prints for one metric.
  double evaluated(const Words& arguments, const std::string& metric = "eval/loss") const {
    const Outcome outcome = Job(scratch.path(), Words{"eval", "job.yaml"} + arguments).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return std::stod(outcome.output.substr(outcome.output.rfind('"' + metric + '"') + metric.size() + 3));
  }
  double last(const std::string& metric, const std::string& run = "run") const {
    return metrics_rows(scratch / run, metric).back().at(metric);
  }

 public:
  /// By name, for tests that go through them all.
  static std::map<std::string, Words> tasks() {
    return {
        {"mlm", masked("modernbert") + Words{"mlm.probability=0.05"}},
        {"mosaic_bert", masked("bert") + Words{"model.name=mosaic_bert"}},
        {"views", views() + Words{"contrastive.projection=true"}},
        {"negatives", with_negatives() + Words{"contrastive={both_directions: true, scale: learned}"}},
        {"graded", graded("llama") + Words{"contrastive.projection=true"}},
        {"causal_lm", causal("llama")},
        {"dpo", preferred("llama")},
        {"lora", causal("gpt2") + Words{"model.lora.rank=2", "model.resize_embeddings=512"}},
        {"decoder_classifier", classified("llama")},
        {"token_classification", tagged("roberta")},
        {"lora_classifier", classified("bert") + Words{"model.lora={rank: 2, target_modules: all-linear}"}},
        {"lora_tagger", tagged("gpt2") + Words{"model.lora.rank=2"}},
        {"lora_mlm",
         masked("distilbert") + Words{"model.lora={rank: 2, modules_to_save: [word_embeddings]}"}},
        {"lora_new_tokens", causal("llama") + chatml() + Words{"model.lora.rank=2"}},
        {"lora_views",
         views() + Words{"model.lora.rank=2", "tokenizer.special_tokens.additional_special_tokens=[<a>]"}},
        {"lora_reweight", reweighted() + chatml() + Words{"model.lora.rank=2"}},
        {"qlora", causal("llama") + Words{"model.lora.rank=2", "model.quantization=nf4"}},
        {"qlora_reweight", reweighted() + chatml() + Words{"model.lora.rank=2", "model.quantization=nf4"}},
        {"adamw_8bit", causal("llama") + Words{"optimizer.name=adamw_8bit", "model.use_pretrained=false",
                                               "model.model_config.intermediate_size=200"}},
        {"lisa", causal("llama") + Words{"model.lisa={layers: 1, interval: 2}"}},
        {"reweight", reweighted() + Words{"model.lisa={layers: 1, interval: 3}",
                                          "reweight={outer_iterations: 2, tau: 2}"}}};
  }
  /// The numbers of workers that a task is sharded over: one of 2, 3 and 4, or with LOCKSTEP_TEST_ALL all.
  static std::vector<int> shard_counts(const std::string& name) {
    if (environment_variable("LOCKSTEP_TEST_ALL")) return {2, 3, 4};
    const Words names = task_names();
    return {2 + static_cast<int>(std::ranges::find(names, name) - names.begin()) % 3};
  }
  static Words task_names() {
    Words names;
    for (const auto& [name, arguments] : tasks()) names.push_back(name);
    return names;
  }
  /// For one of the three slow tests that go through the tasks. Five tasks are in all three, and unless
  /// LOCKSTEP_TEST_ALL is set, the others take turns.
  static Words task_names_for_turn(int turn) {
    Words names = task_names();
    if (environment_variable("LOCKSTEP_TEST_ALL")) return names;
    int others = 0;
    std::erase_if(names, [&](const std::string& name) {
      return !is_one_of(name, {"causal_lm", "dpo", "lora", "negatives", "reweight"}) && others++ % 3 != turn;
    });
    return names;
  }
};

}  // namespace lockstep::test
