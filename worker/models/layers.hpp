#pragma once

#include "worker/models/architecture.hpp"
#include "worker/models/lora.hpp"
#include "worker/models/trained_tokens.hpp"
#include "worker/ops/linear.hpp"
#include "worker/ops/packed_tokens.hpp"
#include "worker/parameters/parameter.hpp"

namespace lockstep {

/// The rows of a hidden state that are read.
struct ReadRows {
  at::Tensor indices{};         ///< of tokens, in any order; undefined for all
  bool one_per_sample = false;  ///< whether row i is a token of sample i

  /// Those rows of x [tokens, ...].
  at::Tensor of(const at::Tensor& x) const {
    return indices.defined() && x.defined() ? x.index_select(0, indices) : x;
  }
};

/// The pass for those rows of `tokens`. Dropout stays keyed by each row's original position.
Pass pass_over(const PackedTokens& tokens, const ReadRows& rows, const Execution& execution);

struct Linear {
  Weight weight;  ///< the outputs that it computes
  Master bias{};  ///< for all outputs of the whole matrix, or undefined
  std::vector<Adapter> adapters{};

  at::Tensor operator()(const at::Tensor& x, const Pass& pass) const;
  /// The same, but it leaves the bias to the next op where that has a fused kernel.
  Biased product(const at::Tensor& x, const Pass& pass) const;
  /// The layer that computes only some of a fused one's outputs.
  Linear part(std::int64_t first, std::int64_t count) const;
  /// Adds the adapters' terms to y, which is x through the weight.
  at::Tensor adapt(at::Tensor y, const at::Tensor& x, const Pass& pass) const;
};

/// Two layers on one input, which saves a pass over that input's gradient.
std::pair<at::Tensor, at::Tensor> apply_both(const Linear& first, const Linear& second, const at::Tensor& x,
                                             const Pass& pass);

struct Embedding {
  Weight table;  ///< [rows, hidden]
  std::optional<std::int64_t> padding_row;
  std::optional<TrainedTokens> trained{};

  Lookup rows(const at::Tensor& ids) const;
};

struct LinearOptions {
  bool bias = true;
  std::optional<double> deviation{};  ///< of fresh weights, if not the usual one
  Role role = Role::body;
  std::string module_folder{};  ///< see Parameter
};

/// Makes a model's layers, in the order of the forward pass, and collects their parameters. These have a
/// shape but no storage of their own until a ParameterStore gives them some.
class LayerFactory {
 public:
  /// With `shared`, the parameters of a model just like this one, both have the same frozen tensors.
  explicit LayerFactory(Architecture architecture, PeftHead head = {}, std::vector<Parameter> shared = {})
      : architecture_(std::move(architecture)),
        lora_(architecture_, std::move(head)),
        shared_(std::move(shared)) {}

  /// Several `modules` make one layer with `out` outputs for each.
  Linear linear(const std::vector<std::string>& modules, std::int64_t in, std::int64_t out,
                const LinearOptions& options);
  /// Over the hidden size, unless a `width` is given.
  Norm norm(const std::string& module, Role role = Role::body, std::optional<std::int64_t> width = {});
  /// `aliases` are other names that a file may have for it.
  Master parameter(std::vector<std::string> names, at::IntArrayRef shape, const Init& init, Role role,
                   std::vector<std::string> aliases = {});
  Embedding table(const std::string& module, std::int64_t rows, const Init& init, Role role = Role::body,
                  std::vector<std::string> aliases = {}, std::optional<std::int64_t> width = {});
  Dropout dropout(double probability) { return {probability, dropout_sites_++}; }

  /// For a table with a row for each token: those that LoRA trains, if there are any and the table is frozen.
  std::optional<TrainedTokens> train_tokens(const std::string& module, const Weight& table);

  /// Notes that the decoder uses this parameter under its aliases too.
  void tie(const at::Tensor& tensor);

  /// What is made from here on is in this block, until the next call.
  void enter_block(std::int64_t block) { block_ = block; }
  void leave_blocks() { block_ = -1; }

  Init normal(std::optional<double> deviation = {}, std::optional<std::int64_t> zero_row = {}) const;
  const Architecture& architecture() const { return architecture_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<Adapter>& adapters() const { return adapters_; }
  const std::vector<TrainedTokens>& trained_tokens() const { return trained_tokens_; }
  const LoraPlan& lora() const { return lora_; }
  const std::vector<std::string>& linear_modules() const { return linear_modules_; }

 private:
  Adapter adapter(const std::string& module, const Weight& weight);

  Architecture architecture_;
  LoraPlan lora_;
  std::vector<Parameter> shared_;
  std::vector<Parameter> parameters_;
  std::vector<Adapter> adapters_;
  std::vector<TrainedTokens> trained_tokens_;
  std::vector<std::string> linear_modules_;
  std::int64_t block_ = -1;
  std::uint32_t dropout_sites_ = 0;
};

}  // namespace lockstep
