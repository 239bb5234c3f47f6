#pragma once

#include "worker/distributed/group.hpp"

namespace lockstep {

/// c10d's Gloo back end, over a TCPStore. Its collectives throw LostPeer.
std::unique_ptr<Group> join_gloo_group(const RankEnvironment& place);

}  // namespace lockstep
