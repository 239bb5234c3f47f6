#pragma once

#include <cmath>

#include "worker/data/token_store.hpp"

namespace lockstep {

/// The root mean square of a regression's labels. A new head starts near 0 and each step moves its weights
/// by about the rate, so this says how far it has to go.
inline double target_size(const TokenStore& rows) {
  double squares = 0;
  for (std::int64_t row = 0; row < rows.rows(); ++row) squares += std::pow(rows.targets(row).front(), 2);
  return std::sqrt(squares / static_cast<double>(rows.rows()));
}

}  // namespace lockstep
