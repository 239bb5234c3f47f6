#pragma once

#include <cmath>

#include "worker/ops/fused/problems.hpp"
#include "worker/ops/kernels.hpp"

// From tensors to what kernels are given.
namespace lockstep::fused {

/// Contiguous, and outside the autograd graph. It may be undefined.
inline at::Tensor dense(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.detach().contiguous() : tensor;
}

/// Whether a kernel may read `tensor` as an array of that shape.
inline bool is_undefined_or(const at::Tensor& tensor, at::IntArrayRef shape) {
  return !tensor.defined() || tensor.sizes() == shape;
}

inline Element element_of(at::ScalarType type) {
  TORCH_CHECK(type == at::kFloat || type == at::kBFloat16 || type == at::kHalf, "no kernel takes ", type);
  if (type == at::kFloat) return Element::fp32;
  return type == at::kBFloat16 ? Element::bf16 : Element::fp16;
}

/// From its first element to its last. It is null if the tensor is undefined.
inline AnySpan any_span(const at::Tensor& tensor, at::ScalarType type) {
  if (!tensor.defined() || tensor.numel() == 0) return {};
  TORCH_CHECK(tensor.scalar_type() == type, "a kernel needs ", type, ", and got ", tensor.scalar_type());
  std::int64_t size = 1;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) size += (tensor.size(dim) - 1) * tensor.stride(dim);
  return {tensor.mutable_data_ptr(), size};
}

template <typename T = float>
Span<T> span_of(const at::Tensor& tensor) {
  return any_span(tensor, c10::CppTypeToScalarType<T>::value).template as<T>();
}

/// `keys` are undefined for no dropout.
inline DropoutMask mask_of(const Dropout& dropout, const at::Tensor& keys) {
  return {span_of<std::int64_t>(keys), dropout.site_key(), dropout.threshold(), dropout.scale()};
}

inline AdamFactors factors_of(const AdamUpdate& update) {
  const auto narrow = [](double value) { return static_cast<float>(value); };
  const auto correction = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(update.step)); };
  return {.gradient = narrow(1 / update.divisor),
          .penalty = narrow(update.decoupled ? 0 : update.decay),
          .shrinkage = narrow(update.decoupled ? 1 - update.rate * update.decay : 1),
          .first_share = narrow(1 - update.beta1),
          .beta2 = narrow(update.beta2),
          .second_share = narrow(1 - update.beta2),
          .root = narrow(1 / std::sqrt(correction(update.beta2))),
          .stride = narrow(update.rate / correction(update.beta1)),
          .eps = narrow(update.eps)};
}

}  // namespace lockstep::fused
