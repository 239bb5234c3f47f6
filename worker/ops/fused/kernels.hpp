#pragma once

#include "worker/ops/fused/problems.hpp"
#include "worker/ops/kernels.hpp"

namespace lockstep::fused {

/// The ops that have a kernel of ours on both devices. It checks and allocates their tensors and tells
/// autograd of them, and a device runs the kernels. Those never get a problem without rows.
class FusedKernels : public Kernels {
 public:
  at::Tensor activate(const Biased& x, Activation activation, const at::Tensor& multiplier) const final;
  Hidden residual_norm(const ResidualStep& step, const Pass& pass) const final;
  at::Tensor rotate(const at::Tensor& x, const Rotation& rotation, std::int64_t heads,
                    bool forward) const final;
  void score_logits(const ScoredLogits& scored, const at::Tensor& losses, const at::Tensor& hits) const final;
  void differentiate_logits(const ScoredLogits& scored, const at::Tensor& gradient) const final;
  at::Tensor row_norms(const at::Tensor& rows) const final;
  AdamKernel adam() const final;
  void adam_8bit(const AdamUpdate& update) const final;
  at::Tensor decode_nf4(const Nf4Blocks& blocks, at::ScalarType rounded_to, at::ScalarType type) const final;
  bool adds_gradients_in_place() const final { return true; }
  bool fuses_bias(at::ScalarType product_type) const final { return takes(product_type); }

  /// Whether the kernels read and write that type.
  virtual bool takes(at::ScalarType type) const = 0;
  virtual bool normalises(std::int64_t /*columns*/) const { return true; }

  virtual void run(const ResidualForward& call) const = 0;
  virtual void run(const ResidualBackward& call) const = 0;
  virtual void run(const ActivationForward& call) const = 0;
  virtual void run(const ActivationBackward& call) const = 0;
  virtual void run(const RotaryProblem& problem) const = 0;
  virtual void run(const LogitsForward& call) const = 0;
  virtual void run(const LogitsBackward& call) const = 0;
  virtual void run(const AdamProblem& problem) const = 0;
  virtual void run(const CodedAdamProblem& problem) const = 0;
  virtual void run(const Nf4Problem& problem) const = 0;
  virtual void run(const RowNormsProblem& problem) const = 0;
};

}  // namespace lockstep::fused
