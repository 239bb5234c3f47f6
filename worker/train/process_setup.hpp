#pragma once

#include "worker/distributed/group.hpp"

namespace lockstep {

/// Sets up LibTorch's memory and threads, and meets the other ranks. Call before the first tensor is made.
std::unique_ptr<Group> set_up_process(const RankEnvironment& place, bool debug);

}  // namespace lockstep
