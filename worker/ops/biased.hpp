#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// A product whose bias is still to be added, which a fused kernel does while it reads the rows anyway.
struct Biased {
  at::Tensor values;  ///< [rows, columns]
  at::Tensor bias{};  ///< [columns], or undefined

  at::Tensor sum() const { return bias.defined() ? values.add(bias) : values; }
};

}  // namespace lockstep
