#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/metrics.hpp"

// The README.md of final/. People upload it, so nothing in it may be a local path or a secret. And it is the
// same for the same run, so it has no time, host or layout.
namespace lockstep {

/// How a task's trained model is used from Python.
struct ModelUsage {
  std::string pipeline_tag{};  ///< the hub's name for the task
  std::string library{};       ///< the hub's name for the library that loads it
  std::string python{};        ///< lines that load and run the model in the folder `model_id`
  std::string peft_class{};    ///< that loads its adapter, if PEFT has one
};

/// A usage of `transformers`' pipeline for that task. `arguments` are Python, for the pipeline's call.
ModelUsage pipeline_usage(const std::string& pipeline_tag, const std::string& arguments,
                          const std::string& peft_class = {});

/// For a model that no library has a class for.
ModelUsage tensors_usage();

/// Where a set of rows is from. Both lists may be empty.
struct DataOrigin {
  std::vector<std::string> hub_ids{};
  std::vector<std::string> files{};  ///< without their folders; none if all are from the hub
  std::string subset{};
  std::string split{};
  bool is_held_out = false;  ///< of the training rows
};

struct ModelCard {
  struct Rows {
    std::string name{};  ///< of one of several evaluation sets
    DataOrigin origin{};
    std::int64_t count = 0;
    Metrics scores{};  ///< of the model, by their names within the set
    Metrics start{};   ///< the same before step 1
  };

  std::string name{};
  std::string architecture{};  ///< such as "BertForSequenceClassification, 77 classes"
  std::string task{};          ///< the config's name for it
  ModelUsage usage{};
  std::string text_template{};  ///< that joined a row's columns into the model's input, if one did

  /// A hub id if there is a commit, and otherwise a folder's name. Empty for fresh weights, and unset if
  /// it is not known.
  std::optional<std::string> base_model{};
  std::string base_commit{};
  bool has_adapter = false;
  bool has_nf4_base = false;

  std::int64_t steps = 0;
  std::int64_t model_step = 0;  ///< whose weights these are
  std::string best_by{};        ///< the metric that chose that step, if one did
  std::vector<std::pair<std::string, std::string>> settings{};

  Rows train{};
  std::optional<Rows> validation{};  ///< the second batch of each step, which is trained on too
  std::vector<Rows> eval{};
  std::optional<Rows> test{};
  std::vector<std::string> classes{};  ///< by id
};

/// Markdown, after YAML front matter.
std::string format_model_card(const ModelCard& card);

}  // namespace lockstep
