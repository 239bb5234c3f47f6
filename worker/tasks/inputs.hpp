#pragma once

#include "worker/data/data_sets.hpp"
#include "worker/prompts/template_day.hpp"
#include "worker/tasks/model_source.hpp"

// Everything that a run of the config's task reads but the weights, read and checked. No tensor is involved.
namespace lockstep {

struct Inputs {
  OpenedModel model;
  LabelScheme labels = LabelScheme::none();
  bool keeps_head = true;                  ///< false if a stored output layer is for other labels
  std::vector<std::int64_t> head_order{};  ///< if so, each output's place in that head
  bool ignores_stored_labels = false;      ///< the model is a classifier, but the data gave the classes
  DataSets data{};
};

/// `files` are the model source's. Fills the token cache, and logs what was read. All ranks must have the
/// same `today`.
Inputs read_inputs(const Config& config, FileSet files, bool resuming, const ThreadBudget& thread_budget,
                   const std::string& today = prompts::today());

/// A trained model with its evaluation sets. What the config leaves open is as in the run whose record is
/// `trained`.
Inputs read_evaluation_inputs(Config config, FileSet files, const std::optional<RunState>& trained,
                              const ThreadBudget& thread_budget);

/// A model with a trained head for the config's task, which has labels, and no data. Refuses any other.
Inputs open_with_stored_labels(const Config& config, FileSet files);

}  // namespace lockstep
