#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "worker/data/token_store.hpp"

namespace lockstep {

/// The median magnitude of a regression's labels, zeros aside. A new head starts near 0 and each step moves
/// its weights by about the rate, so this says how far it has to go.
inline double target_size(const TokenStore& rows) {
  std::vector<float> sizes;
  for (std::int64_t row = 0; row < rows.rows(); ++row) {
    if (const float label = rows.targets(row).front(); label != 0) sizes.push_back(std::abs(label));
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

}  // namespace lockstep
