#pragma once

#include "worker/engine/workload.hpp"

// What rank 0 gives its launcher, so that a node which comes later can be checked before the job stops for
// it.
namespace lockstep {

/// Does nothing unless the launcher has named a file for it.
void write_briefing(const Workload& workload, const Device& device, const Snapshot& snapshot);

/// On such a node, in a job of one rank: reads the data as the job's ranks would. An InputError if it cannot,
/// or if it gets anything else than they did.
void check_against_briefing(const fs::path& file, Config config, Process& process, const MakeWorkload& make);

}  // namespace lockstep
