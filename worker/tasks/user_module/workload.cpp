#include "worker/tasks/user_module/workload.hpp"

#include <set>

#include <torch/nn/module.h>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/snapshot.hpp"
#include "worker/tasks/user_module/objective.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

class ConfigKeys final : public UserKeys {
 public:
  explicit ConfigKeys(const std::map<std::string, std::string>& user) {
    for (const auto& [name, text] : user) add(name, json::parse(text));
  }

  std::int64_t integer(const std::string& name, std::int64_t fallback) override {
    const auto whole = [](const json& it) { return it.is_number() && parse_integer(it.dump()); };
    return *parse_integer(find(name, fallback, whole, "a whole number").dump());
  }
  double number(const std::string& name, double fallback) override {
    return find(name, fallback, &json::is_number, "a number");
  }
  bool flag(const std::string& name, bool fallback) override {
    return find(name, fallback, &json::is_boolean, "true or false");
  }
  std::string text(const std::string& name, const std::string& fallback) override {
    return find(name, fallback, &json::is_string, "text, which needs quotes if it looks like a number");
  }

  void refuse_unread() const {
    for (const auto& [name, value] : values_) {
      if (std::ranges::count(read_, "user." + name) == 0)
        throw InputError("unknown key 'user.{}'{}", name, did_you_mean("user." + name, read_));
    }
  }

 private:
  void add(const std::string& name, const json& value) {
    if (!value.is_object()) return void(values_[name] = value);
    for (const auto& [inner, item] : value.items()) add(name + "." + inner, item);
  }

  json find(const std::string& name, const json& fallback, const std::function<bool(const json&)>& fits,
            const char* type) {
    read_.push_back("user." + name);
    const auto found = values_.find(name);
    if (found == values_.end() || found->second.is_null()) return fallback;
    if (!fits(found->second))
      throw InputError("'user.{}' must be {}, not {}", name, type, found->second.dump());
    return found->second;
  }

  std::map<std::string, json> values_;
  std::vector<std::string> read_;
};

/// A module starts with the weights that it was made with, or with those in load_path.
class ModuleStorage final : public ModelStorage {
 public:
  explicit ModuleStorage(std::string load_path) : load_path_(std::move(load_path)) {}

  void load_first_weights(std::span<const NamedTensor> tensors) override {
    if (!load_path_.empty()) load_weights(load_path_, tensors);
  }

 private:
  std::string load_path_;
};

WorkloadData data_of(const Experiment& experiment, bool evaluating) {
  const auto checked = [](const std::string& name, const std::string& member, std::shared_ptr<Dataset> set) {
    const std::string origin = name.empty() ? member : fmt::format("{}[\"{}\"]", member, name);
    if (!set || set->size() < 1) throw InputError("{} has no rows", origin);
    return NamedData{name, origin, std::move(set)};
  };
  WorkloadData data;
  for (const auto& [name, set] : experiment.eval) data.eval.push_back(checked(name, "Experiment::eval", set));
  if (evaluating) return data;
  data.train = checked("", "Experiment::train", experiment.train);
  data.fingerprint = fmt::format("{} {}", experiment.train->size(), experiment.train->fingerprint());
  if (experiment.validation) {
    data.validation = checked("", "Experiment::validation", experiment.validation);
    data.fingerprint +=
        fmt::format(" {} {}", experiment.validation->size(), experiment.validation->fingerprint());
  }
  if (experiment.test) data.test.push_back(checked("", "Experiment::test", experiment.test));
  return data;
}

/// A tensor that is registered twice is kept once, under its first name.
ModelTensors tensors_of_module(const torch::nn::Module& module) {
  ModelTensors tensors;
  std::set<const c10::TensorImpl*> seen;
  const auto is_new = [&](const at::Tensor& it) {
    return it.defined() && seen.insert(it.unsafeGetTensorImpl()).second;
  };
  std::set<const c10::TensorImpl*> tables;
  for (const auto& child : module.modules(/*include_self=*/false)) {
    if (!child->name().starts_with("torch::nn::Embedding")) continue;
    for (const at::Tensor& table : child->parameters()) tables.insert(table.unsafeGetTensorImpl());
  }
  std::map<const void*, std::string> owners;
  for (const auto& item : module.named_parameters()) {
    const at::Tensor& tensor = item.value();
    if (!is_new(tensor)) continue;
    if (const auto [owner, is_own] = owners.emplace(tensor.const_data_ptr(), item.key());
        !is_own && tensor.numel() > 0) {
      throw InputError(
          "the parameters '{}' and '{}' share memory; to tie them, register the same tensor twice",
          owner->second, item.key());
    }
    if (!tensor.requires_grad()) {
      tensors.frozen.push_back({tensor, {item.key()}, {.kind = Init::Kind::given}});
    } else if (tensor.scalar_type() == at::kFloat) {
      tensors.trained.push_back({tensor, {item.key()}, {.kind = Init::Kind::given}});
      tensors.trained.back().is_table = tables.contains(tensor.unsafeGetTensorImpl());
    } else {
      throw InputError("the parameter '{}' is {}; make it fp32, and set `precision` for 16-bit products",
                       item.key(), c10::toString(tensor.scalar_type()));
    }
  }
  for (const auto& item : module.named_buffers()) {
    if (is_new(item.value())) tensors.buffers.push_back({item.key(), item.value()});
  }
  if (tensors.trained.empty())
    throw InputError("the module has no parameter to train; use register_module()");
  return tensors;
}

void warn_of_unused_keys(const Config& config) {
  const bool names_data = !config.train_loader.source.paths.empty() || !config.eval_loaders.empty() ||
                          !config.test_loader.source.paths.empty();
  const bool names_model = !config.model.pretrained_model_name.empty() || config.model.gradient_checkpointing;
  if (names_data || names_model || config.loss.label_smoothing > 0 || !config.loss.class_weights.empty())
    log::warning(
        "this worker brings its own model, data and loss, so `model`, `loss` and the loaders' paths have no "
        "effect");
}

}  // namespace

Workload make_module_workload(const std::function<Experiment(UserKeys&)>& make,
                              const WorkloadRequest& request) {
  if (request.process.group->is_rank_zero()) warn_of_unused_keys(request.config);
  at::globalContext().setUserEnabledMkldnn(true);  // convolutions need it
  at::manual_seed(request.config.seed);
  ConfigKeys keys(request.config.user);
  const Experiment experiment = make(keys);
  keys.refuse_unread();
  if (!experiment.module || !experiment.objective)
    throw InputError("the Experiment needs a module and an objective");
  // LibTorch's modules have no hook before their forward pass, at which a child could be gathered.
  if (request.config.model.shard != ShardScope::none) {
    throw InputError(
        "model.shard is for Lockstep's own models, and cannot shard the module {}; use optimizer.shard "
        "instead",
        experiment.module->name());
  }
  const Device& device = request.process.device;
  Workload workload;
  workload.title = experiment.module->name();
  workload.tensors = tensors_of_module(*experiment.module);
  workload.storage = std::make_unique<ModuleStorage>(request.config.load_path);
  workload.data = data_of(experiment, request.evaluating);
  workload.objective =
      make_module_objective(experiment, at::Device(device).type(), device.execution().product_type);
  workload.callbacks = experiment.callbacks;
  workload.card.usage = tensors_usage();
  return workload;
}

}  // namespace lockstep
