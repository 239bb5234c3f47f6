#pragma once

#include <span>

#include "common/config/config.hpp"
#include "worker/distributed/group.hpp"

namespace lockstep {

/// Things that must be the same on all ranks, by their names in an error message.
using Facts = std::map<std::string, std::string>;

struct RankFacts {
  std::string host;
  Facts facts;
};

/// "a is 1, not 2; ...". Empty if they are the same.
std::string describe_differences(const Facts& found, const Facts& expected);

/// Throws an InputError that names the first rank which differs from most ranks, or in a tie from rank 0.
void check_consistency(std::span<const RankFacts> ranks);

/// A collective: gathers each rank's facts, and throws on every rank if they differ.
void check_consistency(Group& group, const Facts& own);

}  // namespace lockstep
