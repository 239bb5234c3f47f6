#pragma once

#include "common/config/config.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// Clips one set's gradients, which are `loss_scale` times too large, and whose true norm is `norm`. Returns
/// what they must still be divided by, which the update does in passing. It is a collective of the `shards`.
double clip_gradients(const ClippingConfig& config, const FlatParameters& parameters, std::size_t set,
                      double norm, double loss_scale, Group& shards);

}  // namespace lockstep
