#pragma once

#include "worker/checkpoint/safetensors.hpp"

namespace lockstep {

struct StoredTensor {
  const SafetensorsFile* file;
  std::string name;
};

/// A matrix that bitsandbytes has saved in NF4: its codes under the weight's name, and the rest under that
/// name with suffixes.
class StoredNf4 {
 public:
  static constexpr std::string_view state_suffix = ".quant_state.bitsandbytes__nf4";

  /// `take` gives the tensor with that suffix, if there is one. It refuses other blocks than of 64.
  StoredNf4(StoredTensor codes, const std::function<std::optional<StoredTensor>(std::string_view)>& take);

  /// [outputs, inputs], also where the model keeps it transposed.
  const std::vector<std::int64_t>& shape() const { return shape_; }
  /// Of the values before they were quantised.
  at::ScalarType type() const { return type_; }
  /// On the host. Scales that were quantised too are decoded.
  Nf4Blocks read() const;

 private:
  [[noreturn]] void refuse(const std::string& fault) const;
  at::Tensor read_scales(std::int64_t blocks) const;

  StoredTensor codes_;
  std::optional<StoredTensor> scales_, scale_levels_, scales_of_scales_;
  std::vector<std::int64_t> shape_;
  at::ScalarType type_ = at::kFloat;
  float scale_offset_ = 0;
};

}  // namespace lockstep
