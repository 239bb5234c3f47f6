#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

/// A setting that `lockstep init` writes, and the comment that it gets.
struct Suggestion {
  std::string key;
  std::string value;
  std::string reason{};
};

/// Hub ids of the pretrained models that a first run starts from.
struct StartingModels {
  std::string for_cpu = "sentence-transformers/all-MiniLM-L6-v2";
  std::string for_gpu = "FacebookAI/roberta-base";
  std::string multilingual_for_cpu = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
  std::string multilingual_for_gpu = "FacebookAI/xlm-roberta-base";
  /// A classifier that has learned a similar task. If set, English data starts from it on any device.
  std::string english_classifier{};
};

/// Those that come with a head for masked tokens.
inline StartingModels masked_language_models() {
  return {.for_cpu = "distilbert/distilbert-base-uncased",
          .multilingual_for_cpu = "google-bert/bert-base-multilingual-cased"};
}

/// What differs between the tasks in how `lockstep init` fits a recipe to the data and the model.
struct RecipeRules {
  StartingModels models{};
  /// The rate is this over (hidden size x the square root of the layers). With 0.1, that is 1e-4 for MiniLM,
  /// 4e-5 for bert-base and 2e-5 for bert-large.
  double rate_scale = 0.1;
  std::int64_t batch_size = 16;
  std::int64_t epochs = 3;  ///< for a data set of middling size
  /// A small one gets more epochs, to reach about this many steps and some for each class. 0 for no such
  /// rule.
  std::int64_t least_steps = 0;
  bool model_sets_length = false;
  std::vector<Suggestion> settings{};
  /// Each is added if the rows are refused with a message that names its key.
  std::vector<Suggestion> remedies{};
};

}  // namespace lockstep
