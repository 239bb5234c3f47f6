#pragma once

#include "worker/data/report.hpp"
#include "worker/engine/workload.hpp"
#include "worker/models/model.hpp"
#include "worker/tasks/inputs.hpp"
#include "worker/tasks/predictor.hpp"
#include "worker/tasks/recipe_rules.hpp"

namespace lockstep {

/// The kinds of transformer that a task can train.
enum class Backbone { encoder, decoder, any };

/// What a Task builds from. All but the request outlive the run.
struct TaskContext {
  const Config& config;
  const Inputs& inputs;
  const Device& device;
  bool evaluating = false;  ///< then there may be no training rows
};

/// A model with its head, and how it is trained.
struct TaskParts {
  std::shared_ptr<const Model> model;
  std::string title;        ///< for people, such as "BertForMaskedLM"
  std::string config_json;  ///< of the saved model
  /// Is called for each set of rows. `origin` is the config's key, for messages.
  std::function<std::shared_ptr<const Dataset>(const TokenStore& store, bool trains,
                                               const std::string& origin)>
      make_dataset;
  std::shared_ptr<Objective> objective;
  OutcomeLayout outcomes{};
  bool has_stored_lengths = true;  ///< false if a Dataset's rows have other lengths than the store's
  bool needs_stored_head = true;   ///< false if a model without this head can be evaluated too
  FileSet files{};                 ///< that the saved model has beside config.json, or in place of its own
  std::function<std::int64_t(std::span<const std::int64_t> rows)> global_batch_bytes{};  ///< see CostModel
  std::function<at::Tensor(const Step&)> sample_losses{};                                ///< see Workload
  PrepareObjective prepare_objective{};
};

/// How strongly a file suggests a task to `lockstep init`, weakest first.
enum class Evidence {
  none,
  only_text,     ///< there is nothing else to learn from
  column_names,  ///< which another task may use too
  structure,     ///< such as the turns of a chat
  answers,       ///< a better and a worse one, which may follow a chat
};

/// One value of the key `task`: all that differs between the built-in tasks. Its RowSchema says what a row
/// is.
class Task : public RowSchema {
 public:
  virtual Backbone backbone() const = 0;

  // The start of a run or of an evaluation, in this order.

  /// May add to the `files` of a fresh model, which are its config.json if it has one.
  virtual void add_model_files(Repository& /*model*/, const std::string& /*origin*/,
                               FileSet& /*files*/) const {}
  /// May change the description and the tokenizer's files, before any row is read. It also gets the files
  /// that it has changed before, from a checkpoint, and must then leave them as they are.
  virtual void prepare(const Config& /*config*/, OpenedModel& /*model*/, Opening /*opening*/) const {}
  /// What this model's rows are, if that depends on the model. Null if the task's own schema says it.
  virtual std::unique_ptr<RowSchema> schema_for(const Config& /*config*/,
                                                const OpenedModel& /*model*/) const {
    return nullptr;
  }
  /// For a task with labels: those of the stored head, if the description is of a model trained for this
  /// task.
  virtual std::optional<LabelScheme> stored_labels(const ModelDescription& /*description*/) const {
    return std::nullopt;
  }
  /// For a task with labels: those that a fresh run learns. The stored head stays if they continue its own.
  virtual LabelScheme choose_labels(const Config& /*config*/, const OpenedModel& /*model*/,
                                    const std::optional<LabelScheme>& /*stored*/,
                                    const LabelEvidence& /*train*/) const {
    return LabelScheme::none();
  }
  /// It may still refuse the rows.
  virtual TaskParts build(const TaskContext& context) const = 0;
  /// For a task that trains more than its model.
  virtual void extend(Workload& /*workload*/, const TaskContext& /*context*/,
                      const TaskParts& /*parts*/) const {}

  /// For the model card: how Python loads and runs the trained model.
  virtual ModelUsage usage(const TaskContext& /*context*/) const { return tensors_usage(); }

  // --dry-run

  /// What marks() points out, such as "the supervised tokens"; empty for nothing.
  virtual std::string marks_meaning() const { return {}; }
  virtual TokenMarks marks(const TokenStore& /*store*/, std::int64_t /*row*/,
                           const Architecture& /*architecture*/) const {
    return {};
  }

  // lockstep init

  /// For a file that this task has read without an error, with its first rows.
  virtual Evidence recognise(const FileSummary& /*file*/, std::span<const Row> /*rows*/) const {
    return Evidence::none;
  }
  /// For such a file too. `rows` may be empty.
  virtual RecipeRules recipe_rules(const FileSummary& /*file*/, std::span<const Row> /*rows*/) const {
    return {};
  }

  // lockstep predict

  /// Whether other files than config.json say that the model is for this task.
  virtual bool is_declared_in(Repository& /*model*/) const { return false; }
  /// Whether the description is of a model that this task has trained.
  virtual bool has_trained(ModelDescription& description) const {
    return stored_labels(description).has_value();
  }
  /// For such a model. By default it is refused, as one that has nothing to predict.
  virtual std::unique_ptr<Predictor> make_predictor(const PredictorContext& context) const;
};

// registry.cpp

const Task& task_of(TaskKind kind);
/// In the order of TaskKind.
std::vector<TaskKind> all_tasks();

}  // namespace lockstep
