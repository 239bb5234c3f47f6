#pragma once

#include "worker/engine/memory_plan.hpp"

// The modes that read all that a run would, and train nothing.
namespace lockstep {

struct JobSize {
  int workers = 1;
  int per_node = 1;
};

/// A job of one rank that takes no GPU, so that a login node can plan a run.
Process planning_process();

/// Whether a run of this config on this host is meant for GPUs.
bool plans_for_gpu(const Config& config);

/// For the plan of the config that was `asked` for. `precision: auto` counts as bf16 on a GPU, unless a
/// stored run has settled it.
MemoryTarget target_of(const Config& asked, const RunPlan& plan, const JobSize& size);

/// Prints, as YAML comments, what a job of that size would do.
void dry_run(const Config& config, const RunOptions& options, const MakeWorkload& make, const JobSize& size);

/// Fills the hub cache and the token cache.
void prepare(Config config, const MakeWorkload& make);

}  // namespace lockstep
