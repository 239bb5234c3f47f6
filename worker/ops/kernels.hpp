#pragma once

#include <functional>
#include <span>

#include <ATen/core/Tensor.h>

#include "worker/ops/activation_kind.hpp"
#include "worker/ops/dropout_bits.hpp"

namespace lockstep {

struct AttentionLayout;
struct CachedRuns;
struct PackedTokens;
struct Pass;
struct Rotation;

inline bool is_16_bit(const at::Tensor& tensor) { return tensor.element_size() == 2; }

/// A product whose bias is still to be added, which a fused kernel does while it reads the rows anyway.
struct Biased {
  at::Tensor values;  ///< [rows, columns]
  at::Tensor bias{};  ///< [columns], or undefined

  at::Tensor sum() const { return bias.defined() ? values.add(bias) : values; }
};

/// A layer norm, or with `rms` weight * x / sqrt(mean(x^2) + eps).
struct Norm {
  at::Tensor weight{};  ///< undefined for a norm that the model lacks, which changes nothing
  at::Tensor bias{};    ///< a layer norm's; it may be undefined
  double eps = 0;
  bool rms = false;
  bool adds_one = false;  ///< to its weight, as Gemma's do

  /// Over the rows of x [rows, columns]. It returns fp32 from 16 bits.
  at::Tensor operator()(const at::Tensor& x, const Pass& pass) const;
};

/// What passes from one sublayer to the next. Both are [rows, columns].
struct Hidden {
  at::Tensor stream;     ///< the residual stream, which is fp32 also with products of 16 bits
  at::Tensor operand{};  ///< what the next product reads, in its type
};

/// What lies between two sublayers: norm(sum), where sum = residual + dropout(x). All but x may be left out.
struct ResidualStep {
  /// What the residual stream goes on with: the sum where a norm comes before its sublayer.
  enum class Stream { norm, sum, none };

  Biased x;
  Dropout dropout{};
  at::Tensor residual{};
  Norm norm{};
  Stream stream = Stream::norm;
  bool makes_operand = false;  ///< of the norm
};

/// Rows of an embedding table.
struct Lookup {
  at::Tensor table;                          ///< [rows, hidden]
  at::Tensor ids;                            ///< [tokens]
  std::optional<std::int64_t> frozen_row{};  ///< PyTorch's padding_idx, which gets no gradient
};

enum class Reduction { mean, max };

/// Some rows' logits and targets, and room for what is found of them. All but the first two are fp32.
struct ScoredLogits {
  at::Tensor logits;       ///< [rows, vocabulary], whose rows may lie apart
  at::Tensor targets;      ///< [rows]
  at::Tensor normalisers;  ///< [rows, 2]: the largest logit, and the sum of e^(logit - largest)
};

/// One update of Adam or AdamW, on flat fp32 tensors of one size.
struct AdamUpdate {
  at::Tensor values, gradients, first_moments, second_moments;
  std::int64_t step;  ///< from 1
  double rate, beta1, beta2, eps, decay;
  bool decoupled;              ///< AdamW shrinks the weights, where Adam adds them to the gradients
  double divisor;              ///< of the gradients
  at::Tensor narrow_values{};  ///< gets the new values in 16 bits; see Kernels::keeps_narrow_weights()
  /// For 8-bit AdamW, whose moments are bytes: one for each block of 256.
  at::Tensor first_scales{}, second_scales{};
};

/// Values in 4 bits; see fused/nf4.hpp.
struct Nf4Blocks {
  at::Tensor codes;   ///< [blocks, 32], bytes
  at::Tensor scales;  ///< [blocks], fp32
};

/// Every op that has a version for a device. This class is the reference, composed from ATen for any device
/// and type. The other tables override what they do faster, and fall back on it for the rest.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// activation(x), times `multiplier` of the same shape if it is defined, as in a gated MLP.
  virtual at::Tensor activate(const Biased& x, Activation activation, const at::Tensor& multiplier) const;
  virtual Hidden residual_norm(const ResidualStep& step, const Pass& pass) const;
  /// See lockstep::attention(), which checks the shapes.
  virtual at::Tensor attention(const at::Tensor& query, const at::Tensor& key_value,
                               const AttentionLayout& layout, const Dropout& dropout, const Pass& pass) const;
  /// From [tokens, hidden] to [samples, hidden].
  virtual at::Tensor pool(const at::Tensor& hidden, const PackedTokens& tokens, Reduction reduction) const;

  // Autograd does not record the rest.

  /// Causal attention for one new query of each sample, [samples, heads * head size], whose keys and values
  /// are in the `cache`, [slots, 2 * key-value heads * head size]. `slopes` are ALiBi's, or empty.
  virtual at::Tensor attend_to_cache(const at::Tensor& query, const at::Tensor& cache, const CachedRuns& runs,
                                     std::int64_t heads, const std::vector<float>& slopes) const;
  /// result = left x right + start, where `start` is undefined, a bias, or the result itself. In the last
  /// case the result may be fp32 while the factors have 16 bits.
  virtual void multiply(const at::Tensor& result, const at::Tensor& left, const at::Tensor& right,
                        const at::Tensor& start) const;
  /// Adds all `rows` [rows, columns], which may lie apart, to `total` [columns].
  virtual void add_rows(const at::Tensor& total, const at::Tensor& rows) const;
  /// The sum of the lookups, in their order.
  virtual at::Tensor look_up(std::span<const Lookup> lookups) const;
  /// Adds each of `rows` [tokens, hidden] to the row of the table that its id names, in a fixed order.
  virtual void add_to_table(const Lookup& lookup, const at::Tensor& rows) const;
  /// See lockstep::rotate(). It may overwrite x if it turns `forward`, and else it turns back.
  virtual at::Tensor rotate(const at::Tensor& x, const Rotation& rotation, std::int64_t heads,
                            bool forward) const;
  /// Fills the normalisers, and `losses` and `hits` as in TokenScores.
  virtual void score_logits(const ScoredLogits& scored, const at::Tensor& losses,
                            const at::Tensor& hits) const;
  /// Replaces the logits by their gradient, from that of the losses.
  virtual void differentiate_logits(const ScoredLogits& scored, const at::Tensor& gradient) const;
  /// The L2 norm of each row of an fp32 matrix.
  virtual at::Tensor row_norms(const at::Tensor& rows) const;
  /// Also zeroes the gradients. Null if the table has none, and LibTorch's optimizers are used.
  using AdamKernel = std::function<void(const AdamUpdate&)>;
  virtual AdamKernel adam() const { return nullptr; }
  /// The same on whole blocks of moments in 8 bits; see fused/moment_codes.hpp.
  virtual void adam_8bit(const AdamUpdate& update) const;
  /// [blocks * 64] in `type`, once they have been `rounded_to` that of the original values.
  virtual at::Tensor decode_nf4(const Nf4Blocks& blocks, at::ScalarType rounded_to,
                                at::ScalarType type) const;

  /// Whether multiply() takes fp32 `rows` and, on the right, the transpose of a `weight` in its own 16 bits.
  virtual bool widens_in_product(const at::Tensor& /*rows*/, const at::Tensor& /*weight*/) const {
    return false;
  }
  /// Whether layers add their parameters' gradients straight into `.grad()`, where autograd would allocate,
  /// fill and add a second tensor of that size in every pass.
  virtual bool adds_gradients_in_place() const { return false; }
  /// Whether weights have a lasting copy for products of 16 bits, which adam() keeps current.
  virtual bool keeps_narrow_weights() const { return false; }
  /// Whether activate() and residual_norm() add the bias to a product of that type at no cost.
  virtual bool fuses_bias(at::ScalarType /*product_type*/) const { return false; }
  /// Whether attention in that type takes memory for samples x longest sample.
  virtual bool pads_attention(at::ScalarType /*product_type*/) const { return false; }
  /// Whether attention in that type is flash attention, whose dropout is keyed by each sample's place and by
  /// a query's number among those of its sample that are computed.
  virtual bool uses_flash_attention(at::ScalarType /*product_type*/) const { return false; }
};

const Kernels& reference_kernels();
/// Our fused fp32 kernels.
const Kernels& cpu_kernels();
/// Whether this processor has instructions for products in bf16.
bool cpu_multiplies_bf16();

/// How a model computes, which a Device chooses once.
struct Execution {
  const Kernels* kernels = &cpu_kernels();
  bool recomputes_blocks = false;
  at::ScalarType product_type = at::kFloat;  ///< of a linear layer's operands and result

  bool keeps_narrow_weights() const { return product_type != at::kFloat && kernels->keeps_narrow_weights(); }
};

/// What every op needs to know about the forward pass that it is part of.
struct Pass {
  const Kernels* kernels = &cpu_kernels();
  at::Tensor dropout_keys{};  ///< [rows]: of the rows that the op is given; undefined for no dropout
  at::ScalarType product_type = at::kFloat;
  bool saves_memory = false;  ///< at the cost of computing again in backward
};

inline at::Tensor Norm::operator()(const at::Tensor& x, const Pass& pass) const {
  return weight.defined() ? pass.kernels->residual_norm({.x = {x}, .norm = *this}, pass).stream : x;
}

}  // namespace lockstep
