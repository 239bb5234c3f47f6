#pragma once

#include "worker/data/data_sets.hpp"
#include "worker/train/model_source.hpp"

// Everything that a run reads but the weights, read and checked. No tensor is involved.
namespace lockstep {

struct Inputs {
  FileSet files;  ///< as the trained model will have them
  OpenedModel model;
  LabelScheme labels;
  bool keeps_head = false;  ///< whether a stored output layer is for these labels
  DataSets data;
};

/// `files` are the model source's. Fills the token cache, and logs what was read.
Inputs read_inputs(const Config& config, FileSet files, bool resuming, const Workforce& workforce);

/// A model that has been trained as a classifier, with no data. Refuses any other.
Inputs open_classifier(const Config& config, FileSet files);

/// The same with its evaluation sets. What the config leaves open is as in the run whose record is `trained`.
Inputs read_evaluation_inputs(Config config, FileSet files, const std::optional<RunState>& trained,
                              const Workforce& workforce);

}  // namespace lockstep
