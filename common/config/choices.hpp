#pragma once

#include "common/choice.hpp"

// The values of the keys that choose among names. `automatic` is spelled `auto`. A loader's key is `unset`
// only while the config is read, until it takes train_loader's value.
namespace lockstep {

enum class DeviceChoice { automatic, cpu, gpu };
constexpr auto choice_names(DeviceChoice /*any*/) { return name_list("auto", "cpu", "gpu"); }

enum class Precision { automatic, fp32, tf32, amp_bf16, amp_fp16 };
constexpr auto choice_names(Precision /*any*/) {
  return name_list("auto", "fp32", "tf32", "amp_bf16", "amp_fp16");
}

enum class Backend { automatic, nccl, gloo };
constexpr auto choice_names(Backend /*any*/) { return name_list("auto", "nccl", "gloo"); }

enum class GradientDtype { fp32, bf16 };
constexpr auto choice_names(GradientDtype /*any*/) { return name_list("fp32", "bf16"); }

enum class SaveDtype { fp32, bf16, fp16 };
constexpr auto choice_names(SaveDtype /*any*/) { return name_list("fp32", "bf16", "fp16"); }

enum class Quantization { none, nf4 };
constexpr auto choice_names(Quantization /*any*/) { return name_list("none", "nf4"); }

/// Over which workers something is sharded: none, all, or those of each node.
enum class ShardScope { none, all, node };
constexpr auto choice_names(ShardScope /*any*/) { return name_list("false", "true", "node"); }

enum class DpoLoss { sigmoid, hinge, ipo };
constexpr auto choice_names(DpoLoss /*any*/) { return name_list("sigmoid", "hinge", "ipo"); }

enum class ModelName { automatic, hf_bert, hf_causal_lm, mosaic_bert, flex_bert };
constexpr auto choice_names(ModelName /*any*/) {
  return name_list("auto", "hf_bert", "hf_causal_lm", "mosaic_bert", "flex_bert");
}

enum class ProblemType {
  automatic,
  single_label_classification,
  multi_label_classification,
  regression,
  reranking
};
constexpr auto choice_names(ProblemType /*any*/) {
  return name_list("auto", "single_label_classification", "multi_label_classification", "regression",
                   "reranking");
}

enum class OptimizerName { adamw, adamw_8bit, decoupled_adamw, adam, sgd, adagrad };
constexpr auto choice_names(OptimizerName /*any*/) {
  return name_list("adamw", "adamw_8bit", "decoupled_adamw", "adam", "sgd", "adagrad");
}

enum class SchedulerName {
  constant_with_warmup,
  linear_decay_with_warmup,
  cosine_with_warmup,
  warmup_stable_decay,
  exponential
};
constexpr auto choice_names(SchedulerName /*any*/) {
  return name_list("constant_with_warmup", "linear_decay_with_warmup", "cosine_with_warmup",
                   "warmup_stable_decay", "exponential");
}

enum class ClippingType { norm, value, adaptive };
constexpr auto choice_names(ClippingType /*any*/) { return name_list("norm", "value", "adaptive"); }

/// `true`, `false`, or left to detection.
enum class AutoFlag { automatic, yes, no, unset };
constexpr auto choice_names(AutoFlag /*any*/) { return name_list("auto", "true", "false"); }

enum class BadRowPolicy { error, skip };
constexpr auto choice_names(BadRowPolicy /*any*/) { return name_list("error", "skip"); }

/// Of a language model's rows; worker/prompts/row_format.hpp lists the cells of each.
enum class RowFormat { automatic, text, alpaca, prompt, sharegpt, messages, unset };
constexpr auto choice_names(RowFormat /*any*/) {
  return name_list("auto", "text", "alpaca", "prompt", "sharegpt", "messages");
}

/// What a row of plain text is.
enum class SampleBy { automatic, line, paragraph, file, unset };
constexpr auto choice_names(SampleBy /*any*/) { return name_list("auto", "line", "paragraph", "file"); }

enum class LongDocuments { split, truncate };
constexpr auto choice_names(LongDocuments /*any*/) { return name_list("split", "truncate"); }

enum class Negatives { global, local };
constexpr auto choice_names(Negatives /*any*/) { return name_list("global", "local"); }

enum class PoolingChoice { automatic, mean, cls, last, separator };
constexpr auto choice_names(PoolingChoice /*any*/) {
  return name_list("auto", "mean", "cls", "last", "separator");
}

enum class ChatTemplateName { automatic, chatml, llama3, plain };
constexpr auto choice_names(ChatTemplateName /*any*/) {
  return name_list("auto", "chatml", "llama3", "plain");
}

}  // namespace lockstep
