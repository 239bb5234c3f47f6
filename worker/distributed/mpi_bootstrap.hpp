#pragma once

#include <string>

#include "common/rank_environment.hpp"

namespace lockstep {

/// For ranks that mpirun started: rank 0 listens at an address that the others can reach, and MPI tells them
/// where. MPI is finalised before this returns, and carries nothing else.
RankEnvironment meet_through_mpi(RankEnvironment place);

/// Such as "Open MPI v5.0.8".
std::string mpi_version();

}  // namespace lockstep
