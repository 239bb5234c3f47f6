#pragma once

#include "common/config/config.hpp"

namespace lockstep {

/// What a run has found out about its hardware's limits. 0 stands for not yet set.
struct ScalerState {
  std::int64_t micro_batch_tokens = 0;  ///< for `auto`
  double loss_scale = 0;
  std::int64_t steady_steps = 0;  ///< since the loss scale changed
  std::int64_t skipped_updates = 0;

  /// What the loss is multiplied by.
  double factor() const { return loss_scale > 0 ? loss_scale : 1; }
};

/// How much has been trained on.
struct Progress {
  std::int64_t step = 0;
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  ScalerState adapted{};
  bool ended_early = false;  ///< a callback has ended the run at this step
  std::vector<std::int64_t>
      block_updates{};  ///< how often each block has been updated, if not all always are
};

/// One file of a saved folder.
struct Component {
  std::int64_t bytes = 0;
  std::string checksum;
};

/// The evaluation that leads by `save_best`.
struct Best {
  std::int64_t step = 0;
  std::string metric;
  std::string mode;
  double value = 0;
  std::string data{};            ///< the evaluation sets' fingerprint
  std::optional<double> loss{};  ///< on the metric's set; older records lack it
};

/// How a run read its data, for `lockstep eval` and `predict` to do the same.
struct InputSchema {
  std::vector<std::string> text_columns;
  std::string text_template;
  std::string label_column{};
  bool sorted_classes = false;  ///< see LabelScheme
  // If the config named the columns of a causal format:
  std::string format{};
  std::vector<std::string> prompt_columns{};
};

/// The record in a checkpoint or in final/: which run it belongs to, how far that got, and the other files.
struct RunState {
  /// Raise it when an earlier release would misread a folder. migration.cpp brings older records up to date.
  static constexpr int format_version = 2;

  /// Raise it when a correction makes the same files give other rows.
  static constexpr int current_reader = 2;

  Progress progress;
  bool owes_evaluation = false;  ///< a stop cut short the evaluation that was due at this step
  std::int64_t total_steps = 0;
  std::string max_duration;
  ResultKeys keys;
  std::string data_fingerprint;
  std::string model_commit;  ///< of the hub model that the run started from
  std::optional<Best> best;
  std::map<std::string, Component> components;
  std::map<std::string, std::string> callbacks{};  ///< their states
  InputSchema reading{};
  std::optional<std::string> base_model{};  ///< as the model card names it; older records lack it
  int reader = current_reader;              ///< which version of the reading of rows the fingerprint is from
};

/// The one that the run trains in, which is never `automatic`.
Precision precision_of(const RunState& state);

namespace file_names {
inline constexpr const char* checkpoint_state = "state.json";
inline constexpr const char* final_state = "lockstep.json";
inline constexpr const char* model_config = "config.json";
inline constexpr const char* weights = "model.safetensors";
inline constexpr const char* weights_index = "model.safetensors.index.json";
inline constexpr const char* optimizer = "optimizer.safetensors";
inline constexpr const char* auxiliary = "auxiliary.safetensors";
inline constexpr const char* adapter_config = "adapter_config.json";
inline constexpr const char* adapter_weights = "adapter_model.safetensors";
/// The trained model's config.json, in an adapter's folder.
inline constexpr const char* adapter_model_config = "trained_config.json";
inline constexpr const char* base_checksum = "base_checksum.txt";
/// In the folder of an adapter that was trained on its base in NF4.
inline constexpr const char* base_quantization = "base_quantization.txt";
/// In a final/ that has the adapter merged.
inline constexpr const char* adapter_folder = "adapter";
}  // namespace file_names

/// JSON that carries its own checksum.
std::string format_run_state(const RunState& state);

/// The state in `text`, or nothing if that is damaged. A newer format is an InputError that names `origin`.
std::optional<RunState> parse_run_state(const std::string& text, const std::string& origin);

/// The text of the record in a checkpoint or a final/; empty for any other folder.
std::string read_record(const fs::path& folder);

struct Inspection {
  std::optional<RunState> state;  ///< set if the folder is intact
  std::string damage;             ///< else what is wrong
};

/// Reads the record `state_file`, and checks every file that it lists against its size and checksum.
Inspection inspect(const fs::path& state_file);

}  // namespace lockstep
