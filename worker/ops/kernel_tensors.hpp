#pragma once

#include <ATen/core/Tensor.h>

// From tensors that may be undefined to the CPU kernels' arrays that may be null.
namespace lockstep {

/// Contiguous, and outside the autograd graph.
inline at::Tensor dense(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.detach().contiguous() : tensor;
}

template <typename Element = float>
Element* array_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.mutable_data_ptr<Element>() : nullptr;
}

/// Whether a kernel may read `tensor` as an array of that shape.
inline bool is_undefined_or(const at::Tensor& tensor, at::IntArrayRef shape) {
  return !tensor.defined() || tensor.sizes() == shape;
}

}  // namespace lockstep
