#pragma once

#include "worker/ops/kernels.hpp"

namespace lockstep {

/// The angles of rotary position embeddings, in fp32: [tokens, pairs].
struct Rotation {
  at::Tensor cos;
  at::Tensor sin;
  std::int64_t unturned = 0;  ///< the elements of each head after its pairs

  std::int64_t head_size() const { return 2 * cos.size(1) + unturned; }
};

/// Each of the `positions` [tokens] times each frequency. One serves all blocks with those frequencies. What
/// it turns is also multiplied by `factor`.
Rotation rotation(const at::Tensor& positions, const std::vector<float>& inverse_frequencies,
                  float factor = 1);

/// Turns the first `heads` heads of x [tokens, columns], pairing a head's element j with j + pairs.
/// The other columns pass through, so x may hold keys and values. It computes in fp32 and returns x's type.
/// It may overwrite x, which nothing else must use, in either pass.
at::Tensor rotate(const at::Tensor& x, const Rotation& rotation, std::int64_t heads, const Pass& pass);

}  // namespace lockstep
