#pragma once

#include "worker/hub/repository.hpp"
#include "worker/hub/settings.hpp"

namespace lockstep::hub {

/// Pins a model to the commit that `revision` stands for: the hub's, or the cache's if the hub is switched
/// off, out of reach or refuses. Without the hub, a file that the cache knows nothing of counts as absent,
/// with a warning.
std::unique_ptr<Repository> open_hub_repository(const std::string& id, const std::string& revision,
                                                const Settings& settings);

}  // namespace lockstep::hub
