#include <ATen/ops/zeros.h>

#include "common/errors.hpp"
#include "worker/tasks/causal_lm/task.hpp"
#include "worker/tasks/language_modelling.hpp"
#include "worker/tasks/reweight/objective.hpp"

namespace lockstep {
namespace {

/// The model's storage, which also starts the twin as a copy of the model, and saves the sources' weights.
class ReweightStorage final : public ModelStorage {
 public:
  ReweightStorage(std::unique_ptr<ModelStorage> inner, std::shared_ptr<const Model> model,
                  std::shared_ptr<const Model> twin, std::shared_ptr<const Reweighting> objective)
      : inner_(std::move(inner)),
        model_(std::move(model)),
        twin_(std::move(twin)),
        objective_(std::move(objective)) {}

  FileSet files() const override { return inner_->files(); }
  std::string commit() const override { return inner_->commit(); }
  void download() override { inner_->download(); }
  bool choose_forms(const FormRequest& request) override { return inner_->choose_forms(request); }

  void load_first_weights(std::span<const NamedTensor> tensors) override {
    inner_->load_first_weights(tensors);
    for (std::size_t i = 0; const Parameter& parameter : twin_->parameters()) {
      const Parameter& original = model_->parameters()[i++];
      if (parameter.frozen) continue;
      original.fetch();
      parameter.fill([&] { parameter.value.detach().copy_(original.value.detach()); });
    }
  }

  void choose_weights(Snapshot& snapshot) const override { inner_->choose_weights(snapshot); }

  void prepare_checkpoints(Snapshot& snapshot, const ResumePoint& start) override {
    inner_->prepare_checkpoints(snapshot, start);
  }

  void prepare_final(Snapshot& snapshot) override {
    inner_->prepare_final(snapshot);
    snapshot.files["weights.json"] = objective_->weights_json();
  }

  void load_final(const fs::path& folder, std::span<const NamedTensor> tensors) override {
    inner_->load_final(folder, tensors);
  }

 private:
  std::unique_ptr<ModelStorage> inner_;
  std::shared_ptr<const Model> model_;
  std::shared_ptr<const Model> twin_;
  std::shared_ptr<const Reweighting> objective_;
};

void check_sources(const TokenStore& train) {
  const std::vector<CorpusFile>& files = train.corpus().notes().files;
  if (files.size() < 2) {
    throw InputError(
        "task: reweight weighs files against each other, but train_loader.path gives only {}; list a file "
        "for each source",
        files.front().places.file);
  }
  for (std::size_t file = 0; file < files.size(); ++file) {
    if (train.first_row_of(file) < train.first_row_of(file + 1)) continue;
    throw InputError(
        "task: reweight needs rows of each source, but '{}' is blank, or max_rows, fraction or on_bad_row "
        "leave it none",
        files[file].name);
  }
}

/// A causal language model w, beside which it trains two more sets of parameters: the twin u, and the
/// sources' logits.
class ReweightTask final : public CausalLmTask {
 public:
  bool weighs_files() const override { return true; }

  void extend(Workload& workload, const TaskContext& context, const TaskParts& parts) const override {
    const ReweightConfig& settings = context.config.reweight;
    const TokenStore& train = *context.inputs.data.train;
    check_sources(train);
    ModelTensors& tensors = workload.tensors;

    const auto twin = std::make_shared<LanguageModel>(context.inputs.model.architecture, parts.model.get());
    tensors.sets.push_back({tensors.trained.size(), settings.lr_u.value_or(context.config.optimizer.lr)});
    for (Parameter parameter : twin->parameters()) {
      for (std::string& name : parameter.names) name.insert(0, "u.");
      if (!parameter.frozen) tensors.trained.push_back(std::move(parameter));
    }

    const at::Tensor logits = at::zeros({std::ssize(train.corpus().notes().files)});
    tensors.sets.push_back({tensors.trained.size(), settings.lr_weights, /*decays=*/false});
    tensors.trained.push_back({logits, {"source_logits"}, {}});

    const auto of_twin = std::make_shared<LanguageModelling>(twin, context.device);
    const auto objective =
        std::make_shared<Reweighting>(Reweighting::Parts{parts.objective, of_twin, logits}, train, settings);
    workload.objective = objective;
    workload.storage =
        std::make_unique<ReweightStorage>(std::move(workload.storage), parts.model, twin, objective);
    workload.rate_factor = [settings](std::int64_t step, std::int64_t total_steps) {
      return 1 / penalty_growth(settings, step, total_steps);
    };
    workload.title += " and its twin";
    workload.cost.flops_per_token *= 3;  // with a validation batch of about as many tokens
  }

  // No file suggests it, and what it trains is a causal language model like any other.
  Evidence recognise(const FileSummary& /*file*/, std::span<const Row> /*rows*/) const override {
    return Evidence::none;
  }
  bool has_trained(ModelDescription& /*description*/) const override { return false; }
};

}  // namespace

const Task& reweight_task() {
  static const ReweightTask task;
  return task;
}

}  // namespace lockstep
