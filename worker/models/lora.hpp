#pragma once

#include <span>

#include "worker/models/architecture.hpp"
#include "worker/models/trained_tokens.hpp"
#include "worker/ops/dropout.hpp"
#include "worker/ops/linear.hpp"
#include "worker/parameters/parameter.hpp"

// Low-rank adapters, as PEFT computes and saves them.
namespace lockstep {

/// Adds scale * B A dropout(x) to the output of one module.
struct Adapter {
  std::string module;
  Weight weight;  ///< the module's, which is frozen
  Weight a;       ///< [rank, inputs]
  Weight b;       ///< [outputs, rank]
  double scale = 1;
  Dropout dropout;

  /// `y` is x through `computed`, a part of the same fused matrix. Adds the adapter where the two overlap.
  at::Tensor add_to(const at::Tensor& y, const Weight& computed, const at::Tensor& x, const Pass& pass) const;
};

/// Some outputs of one module's weight in fp32, with its adapter's product added if it has one.
at::Tensor merged(const Weight& part, std::span<const Adapter> adapters);

/// What PEFT knows of a model with one kind of head.
struct PeftHead {
  std::string task_type{};             ///< such as "SEQ_CLS"; empty if it has none for this
  std::vector<std::string> modules{};  ///< that are trained in full, if the model has them
  bool scores_vocabulary = false;
  bool is_bare_body = false;  ///< `transformers` loads it as the body alone, whose names lack the prefix
};

/// What `model.lora` does to each module of one model: nothing, an adapter, or training in full. The rest is
/// frozen.
class LoraPlan {
 public:
  LoraPlan(const Architecture& architecture, PeftHead head);

  /// Whether this linear layer gets an adapter.
  bool adapts(const std::string& module, bool is_in_block) const;
  /// Refuses a fused parameter of which only a part would be trained.
  bool freezes(const Parameter& parameter) const;

  /// What an adapter's file calls a module or a parameter of the model.
  std::string saved_name(const std::string& name) const;
  /// The names that such a file has for one name of a parameter that is trained in full: a tied one has two.
  std::vector<std::string> saved_names(const std::string& name, const Parameter& parameter) const;

  /// Refuses a name in the config that none of the model's `linear_modules` or `parameters` has.
  void check_names(std::span<const std::string> linear_modules, std::span<const Parameter> parameters) const;

  /// PEFT's adapter_config.json. `base` is a hub id or an absolute folder, whose `commit` is empty.
  std::string config_json(std::span<const Adapter> adapters, std::span<const TrainedTokens> tokens,
                          const std::string& base, const std::string& commit) const;

 private:
  bool trains_in_full(const std::string& parameter_name) const;
  std::string without_prefix(const std::string& name) const;

  LoraConfig config_;
  PeftHead head_;  ///< whose modules are joined by the config's
  std::string prefix_;
  bool is_decoder_;
  bool is_transposed_;
  bool lists_tokens_;
};

}  // namespace lockstep
