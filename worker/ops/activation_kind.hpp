#pragma once

namespace lockstep {

enum class Activation { gelu, gelu_tanh, relu, silu, tanh };

}  // namespace lockstep
