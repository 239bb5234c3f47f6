#pragma once

#include "worker/distributed/group.hpp"

namespace lockstep {

/// The leader prints the versions, each rank's host, device and interface, and the speed of an all-reduce.
void run_doctor(Group& group);

}  // namespace lockstep
