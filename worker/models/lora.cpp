#include "worker/models/lora.hpp"

#include <algorithm>
#include <set>

#include <ATen/ops/constant_pad_nd.h>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

/// Whether `target` is the module's name, or its end after a dot.
bool is_target(const std::string& module, const std::string& target) {
  return module == target || module.ends_with("." + target);
}

/// Whether the parameter is inside a module whose name ends so. As in PEFT, the end need not follow a dot, so
/// `classifier` covers DistilBERT's `pre_classifier`.
bool is_inside(const std::string& parameter_name, const std::string& ending) {
  return !ending.empty() && parameter_name.find(ending + ".") != std::string::npos;
}

}  // namespace

at::Tensor Adapter::add_to(const at::Tensor& y, const Weight& computed, const at::Tensor& x,
                           const Pass& pass) const {
  const auto end_of = [](const Weight& part) { return part.first_output() + part.outputs(); };
  const std::int64_t first = std::max(computed.first_output(), weight.first_output());
  const std::int64_t count = std::min(end_of(computed), end_of(weight)) - first;
  if (count <= 0) return y;
  const at::Tensor input = is_active(dropout, pass) ? drop_operand(x, dropout, pass) : x;
  const at::Tensor narrow = linear(input, a, {}, pass).mul(scale);
  const at::Tensor change = linear(narrow, b.part(first - weight.first_output(), count), {}, pass);
  if (count == computed.outputs()) return y.add(change);
  const std::int64_t before = first - computed.first_output();
  return y.add(at::constant_pad_nd(change, {before, computed.outputs() - before - count}));
}

at::Tensor merged(const Weight& part, std::span<const Adapter> adapters) {
  at::Tensor rows = part.operand(at::kFloat);
  for (const Adapter& it : adapters) {
    const std::int64_t first = part.first_output() - it.weight.first_output();
    if (!it.weight.parameter().is_same(part.parameter()) || first < 0 || first >= it.weight.outputs())
      continue;
    rows =
        rows.add(it.b.part(first, part.outputs()).operand(at::kFloat).mm(it.a.operand(at::kFloat)), it.scale);
  }
  return rows;
}

LoraPlan::LoraPlan(const Architecture& architecture, PeftHead head)
    : config_(architecture.lora),
      head_(std::move(head)),
      prefix_(architecture.names.prefix),
      is_decoder_(architecture.is_decoder),
      is_transposed_(architecture.transposed_weights),
      lists_tokens_(architecture.trained_tokens.has_value()) {
  std::ranges::copy(config_.modules_to_save, std::back_inserter(head_.modules));
  if (!head_.scores_vocabulary) return;
  const WeightNames& names = architecture.names;
  // Tied weights stay one, so to name either is to name both.
  const bool names_tied = architecture.ties_decoder && (trains_in_full(prefix_ + names.words + ".weight") ||
                                                        trains_in_full(names.decoder + ".weight"));
  // PEFT drops the bias of a decoder that has trainable tokens, so such a model's tables train in full.
  const bool needs_tables =
      architecture.biases.decoder && architecture.trained_tokens && !architecture.trained_tokens->empty();
  if (!names_tied && !needs_tables) return;
  for (const std::string& module : {prefix_ + names.words, names.decoder}) {
    if (!trains_in_full(module + ".weight")) head_.modules.push_back(module);
  }
}

bool LoraPlan::trains_in_full(const std::string& parameter_name) const {
  return std::ranges::any_of(head_.modules,
                             [&](const std::string& it) { return is_inside(parameter_name, it); });
}

bool LoraPlan::adapts(const std::string& module, bool is_in_block) const {
  if (!config_.enabled || trains_in_full(module + ".weight")) return false;
  if (config_.target_modules.empty()) return is_in_block;
  return config_.targets_all_linear() ||
         std::ranges::any_of(config_.target_modules,
                             [&](const std::string& it) { return is_target(module, it); });
}

bool LoraPlan::freezes(const Parameter& parameter) const {
  if (!config_.enabled || parameter.role == Role::adapter) return false;
  const auto is_trained = [&](const std::string& name) { return !saved_names(name, parameter).empty(); };
  if (std::ranges::none_of(parameter.names, is_trained)) return true;
  if (std::ranges::all_of(parameter.names, is_trained)) return false;
  throw InputError(
      "model.lora.modules_to_save must name all or none of {}, which Lockstep keeps as one matrix",
      join(parameter.names));
}

std::string LoraPlan::without_prefix(const std::string& name) const {
  return head_.is_bare_body && name.starts_with(prefix_) ? name.substr(prefix_.size()) : name;
}

std::string LoraPlan::saved_name(const std::string& name) const {
  return "base_model.model." + without_prefix(name);
}

std::vector<std::string> LoraPlan::saved_names(const std::string& name, const Parameter& parameter) const {
  std::vector<std::string> names;
  if (trains_in_full(name)) names.push_back(saved_name(name));
  for (const std::string& alias : parameter.aliases) {
    if (head_.scores_vocabulary && trains_in_full(alias)) names.push_back(saved_name(alias));
  }
  return names;
}

void LoraPlan::check_names(std::span<const std::string> linear_modules,
                           std::span<const Parameter> parameters) const {
  if (!config_.enabled) return;
  std::set<std::string> choices;
  std::vector<std::string> adapted;
  for (const std::string& module : linear_modules) {
    if (trains_in_full(module + ".weight")) continue;
    choices.insert(last_part(module));
    adapted.push_back(module);
  }
  for (const std::string& target : config_.target_modules) {
    if (config_.targets_all_linear() ||
        std::ranges::any_of(adapted, [&](const std::string& it) { return is_target(it, target); }))
      continue;
    throw InputError("model.lora.target_modules has '{}', but this model's frozen linear layers are {}",
                     target, join(std::vector(choices.begin(), choices.end())));
  }

  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) {
    if (parameter.role == Role::adapter) continue;
    std::ranges::copy(parameter.names, std::back_inserter(names));
    if (head_.scores_vocabulary) std::ranges::copy(parameter.aliases, std::back_inserter(names));
  }
  for (const std::string& module : config_.modules_to_save) {
    // Configs for PEFT list both of its names for a classifier.
    if (std::ranges::count(head_.modules, module) > 1 ||
        std::ranges::any_of(names, [&](const std::string& name) { return is_inside(name, module); }))
      continue;
    choices.clear();
    for (const std::string& name : names) choices.insert(last_part(name.substr(0, name.rfind('.'))));
    throw InputError("model.lora.modules_to_save has '{}', but this model's modules are {}", module,
                     join(std::vector(choices.begin(), choices.end())));
  }
}

std::string LoraPlan::config_json(std::span<const Adapter> adapters, std::span<const TrainedTokens> tokens,
                                  const std::string& base, const std::string& commit) const {
  using nlohmann::json;
  // An encoder's head has the same last names as its blocks, so its targets are written in full.
  std::set<std::string> targets(config_.target_modules.begin(), config_.target_modules.end());
  if (!is_decoder_ || targets.empty() || config_.targets_all_linear()) {
    targets.clear();
    for (const Adapter& it : adapters)
      targets.insert(is_decoder_ ? last_part(it.module) : without_prefix(it.module));
  }
  std::set<std::string> saved;
  for (const std::string& module : head_.modules) saved.insert(without_prefix(module));
  const auto whole_alpha = static_cast<std::int64_t>(config_.alpha);
  json config{{"peft_type", "LORA"},
              {"task_type", head_.task_type.empty() ? json() : json(head_.task_type)},
              {"base_model_name_or_path", base},
              {"revision", commit.empty() ? json() : json(commit)},
              {"r", config_.rank},
              {"lora_alpha",
               static_cast<double>(whole_alpha) == config_.alpha ? json(whole_alpha) : json(config_.alpha)},
              {"lora_dropout", config_.dropout},
              {"target_modules", targets},
              {"fan_in_fan_out", is_transposed_},
              {"bias", "none"},
              {"inference_mode", true}};
  if (!saved.empty()) config["modules_to_save"] = saved;
  if (lists_tokens_) config["trainable_token_indices"] = nullptr;
  for (const TrainedTokens& it : tokens)
    config["trainable_token_indices"][without_prefix(it.module)] = it.ids;
  return dump_json(config, 2) + "\n";
}

}  // namespace lockstep
