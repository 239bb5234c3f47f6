#pragma once

#include <span>

#include "worker/checkpoint/pretrained.hpp"
#include "worker/checkpoint/resume_point.hpp"
#include "worker/models/description.hpp"
#include "worker/tokenizer/tokenizer.hpp"

// From a config to a model's architecture, its tokenizer and its first weights, for any task.
namespace lockstep {

/// The config with load_path as the model's name, since a model to start from is a pretrained one like any
/// other. MosaicBERT and FlexBERT keep theirs, which gives the sizes when load_path has only weights.
Config with_load_path(Config config);

/// What messages call the model: load_path, or else its name.
const std::string& model_origin(const Config& config);

/// A model's small files. A resumed run takes them from its checkpoint, so it needs neither the hub nor the
/// folder that it started from.
struct ModelSource {
  FileSet files;                           ///< config.json, generation_config.json and the tokenizer's
  std::unique_ptr<Repository> repository;  ///< where a fresh run's weights would be from, if from anywhere
};

/// `repository` is the model's, if the caller has opened it already.
ModelSource open_model_source(const Config& config, const ResumePoint& start,
                              std::unique_ptr<Repository> repository = nullptr);

enum class Opening {
  fresh,     ///< with the config's overrides, algorithms and adapters
  resuming,  ///< a checkpoint's config.json has all of those but the adapters in it already
  trained,   ///< as it is, to evaluate or predict
  prompted,  ///< as it is, by a caller that refuses tokens beyond its table, such as Gemma 3's for images
};

struct OpenedModel {
  FileSet files;  ///< as the trained model will have them, but for config.json
  ModelDescription description;
  Architecture architecture;
  Tokenizer tokenizer;
  std::int64_t stored_vocab_size = 0;  ///< before the table grew; 0 if only the weights can tell
  std::int64_t max_length = 0;
  bool has_fresh_weights = false;
  std::string today{};  ///< in training, as YYYY-MM-DD, and the same on all ranks

  /// Follows a change to the description or to the tokenizer's files.
  void reload(const Config& config);
  /// Has a fresh LoRA run train these tokens' rows too.
  void train_tokens(std::span<const std::int32_t> ids);
};

/// The `model_max_length` of its tokenizer, if that has one.
std::optional<std::int64_t> tokenizers_length(const OpenedModel& model);

/// Whether that is the task's kind of transformer.
bool can_train(TaskKind task, const Architecture& architecture);

/// `files` are the model source's. For a run, refuses a model that cannot learn the task.
OpenedModel open_model(const Config& config, FileSet files, Opening opening);

/// Only downloads the weights, if there are any, and checks their headers.
void fetch_first_weights(const Config& config, const ModelSource& source, const OpenedModel& opened);

/// What its config.json says of the weights' files.
MatrixForm described_form(const OpenedModel& opened);

/// For the weights that load_first_weights() will find; see choose_forms().
void choose_first_forms(const Config& config, const ModelSource& source, const OpenedModel& opened,
                        std::span<const Parameter> parameters, const FormOptions& use);

struct FirstWeights {
  bool keep_outputs = true;                  ///< false if a stored classifier is for other labels
  bool needs_all = false;                    ///< a missing head is an error too
  std::vector<std::int64_t> output_order{};  ///< see PretrainedOptions
};

/// Fills the parameters with pretrained or fresh weights.
void load_first_weights(const Config& config, const ModelSource& source, const OpenedModel& opened,
                        std::span<const Parameter> parameters, const FirstWeights& options = {});

}  // namespace lockstep
