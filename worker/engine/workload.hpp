#pragma once

#include "lockstep/worker.hpp"
#include "worker/card/model_card.hpp"
#include "worker/checkpoint/resume_point.hpp"
#include "worker/checkpoint/snapshot.hpp"
#include "worker/data/batch_plan.hpp"
#include "worker/engine/outcomes.hpp"
#include "worker/engine/process_setup.hpp"
#include "worker/parameters/parameter_store.hpp"

// All that the engine knows of what it trains. A built-in task and a user's Experiment both end in a
// Workload.
namespace lockstep {

struct NamedData {
  std::string name;    ///< in the metrics; may be empty
  std::string origin;  ///< for messages, such as "eval_loader.path"
  std::shared_ptr<const Dataset> data;
};

/// A training row, for people.
struct RowText {
  std::string place;     ///< its file, and its line or row there
  std::string text{};    ///< as the model reads it
  std::string target{};  ///< its label, if it has one
};

struct WorkloadData {
  NamedData train;  ///< without data in an evaluation
  std::vector<MixtureComponent> mix;
  NamedData validation;     ///< if each step takes a second batch
  std::string fingerprint;  ///< of those three
  std::vector<NamedData> eval;
  std::vector<NamedData> test;  ///< at most one
  InputSchema schema;

  /// The first step by which a plan has had that many tokens. Unset: counted by Dataset::length().
  std::function<std::int64_t(const BatchPlan&, std::int64_t tokens)> steps_for_tokens;
  /// For --dry-run: some training rows, as lines of text. May be unset.
  std::function<std::vector<std::string>(std::span<const std::int64_t> rows)> show;
  std::function<RowText(std::int64_t row)> describe = [](std::int64_t row) {
    return RowText{"row " + std::to_string(row)};
  };
};

/// What a model's frozen matrices are about to be loaded for.
struct FormRequest {
  const ResumePoint& start;
  at::ScalarType product_type = at::kFloat;
  fs::path final_model{};  ///< set if it is for load_final() alone
  bool may_download = true;
};

/// How a model gets its first weights, and what its saved folders hold. But for choose_weights(), only rank 0
/// calls it.
class ModelStorage {
 public:
  virtual ~ModelStorage() = default;

  /// Saved beside the weights.
  virtual FileSet files() const { return {}; }
  /// Of the hub model that a fresh run starts from, if it does.
  virtual std::string commit() const { return {}; }
  /// Fetches what load_first_weights() will need.
  virtual void download() {}
  /// Sets the forms of ModelTensors::matrices(), before they have memory. Returns false if it has guessed
  /// them from config.json, so as not to download.
  virtual bool choose_forms(const FormRequest& /*request*/) { return true; }
  /// For a run with no checkpoint, or for an evaluation. `tensors` are ParameterStore::model_tensors().
  virtual void load_first_weights(std::span<const NamedTensor> tensors) = 0;
  /// Says which tensors a checkpoint holds, if they are not ParameterStore::model_tensors().
  virtual void choose_weights(Snapshot& /*snapshot*/) const {}
  /// Gives the snapshot the other files of this model's checkpoints, and loads what those leave out. It comes
  /// after load_first_weights(), or before the checkpoint at `start` is read.
  virtual void prepare_checkpoints(Snapshot& /*snapshot*/, const ResumePoint& /*start*/) {}
  /// Turns a checkpoint's snapshot into final/'s.
  virtual void prepare_final(Snapshot& /*snapshot*/) {}
  /// Loads final/ to score it on the test set.
  virtual void load_final(const fs::path& folder, std::span<const NamedTensor> tensors) {
    load_weights(folder, tensors);
  }
};

/// What a token and a batch cost. The defaults are for a model of which nothing is known.
struct CostModel {
  std::int64_t attention_parity = 1 << 20;  ///< see BatchPartitioner
  double flops_per_token = 0;               ///< of forward and backward
  /// Of a micro-batch of that many tokens. May be unset.
  std::function<std::int64_t(std::int64_t tokens, const Execution& execution, bool on_gpu)>
      activation_bytes{};
  /// If the model is a pretrained one, on which LoRA could be used: the type that its config.json names.
  std::optional<at::ScalarType> pretrained_type{};
  /// What each worker holds for a whole global batch of these rows, beside its micro-batches. May be unset.
  std::function<std::int64_t(std::span<const std::int64_t> rows)> global_batch_bytes{};
};

/// A collective: Objective::outcomes() of all rows, with the model as it is. [rows, n], fp64, on the CPU.
using ScoreRows = std::function<at::Tensor(const Dataset&)>;
/// Is called on all ranks once the weights are loaded, and before anything else uses the objective. Returns
/// files for the run's checkpoints and final/.
using PrepareObjective = std::function<FileSet(const ScoreRows&)>;

struct Workload {
  std::string title;
  ModelTensors tensors;
  std::unique_ptr<ModelStorage> storage;
  WorkloadData data;
  std::shared_ptr<Objective> objective;
  OutcomeLayout outcomes;  ///< of the objective; a user's has no names
  /// Multiplies the schedule's rates. May be unset.
  std::function<double(std::int64_t step, std::int64_t total_steps)> rate_factor;
  CostModel cost;
  Callbacks callbacks;
  /// Set if Objective::losses() cannot give them: each sample's loss in a step that one rank has whole.
  std::function<at::Tensor(const Step&)> sample_losses{};
  PrepareObjective prepare_objective{};  ///< may be unset
  ModelCard card{};  ///< with what is known before training; its `eval` is empty, or in the order of `data`'s
};

struct WorkloadRequest {
  const Config& config;
  const Process& process;
  const ResumePoint& start;  ///< only rank 0's counts
  bool resuming = false;
  bool evaluating = false;  ///< the model in load_path, with no training
  bool debug = false;
  std::optional<RunState> trained{};     ///< the record of the model that is evaluated, if it has one
  const FileSet* model_files = nullptr;  ///< a checkpoint's, in place of those at `start`
};

/// Builds a rank's workload. A collective.
using MakeWorkload = std::function<Workload(const WorkloadRequest&)>;

}  // namespace lockstep
