#pragma once

#include "worker/engine/plan.hpp"

// The modes that read all that a run would, and train nothing.
namespace lockstep {

struct JobSize {
  int workers = 1;
  int per_node = 1;
};

/// Prints, as YAML comments, what a job of that size would do.
void dry_run(const Config& config, const RunOptions& options, const MakeWorkload& make, const JobSize& size);

/// Fills the hub cache and the token cache.
void prepare(Config config, const MakeWorkload& make);

}  // namespace lockstep
