#pragma once

#include "worker/data/batch_source.hpp"
#include "worker/engine/consistency_check.hpp"
#include "worker/engine/timeline.hpp"
#include "worker/engine/workload.hpp"

namespace lockstep {

struct RunOptions {
  std::string resume;  ///< the checkpoint that --resume names
  bool debug = false;
  JobHistory history;
};

/// What tells one rank's data and model from another's.
Facts facts_of(const Workload& workload);

/// A collective. Every rank must have read the same data.
Workload make_agreed_workload(const MakeWorkload& make, const WorkloadRequest& request);

/// All that is known of a run before any weight is loaded or anything is written.
struct RunPlan {
  /// A collective. `world_size` is the group's, but for --dry-run.
  RunPlan(Config given, const RunOptions& options, Process& process, const MakeWorkload& make,
          int world_size);
  RunPlan(const RunPlan&) = delete;
  RunPlan& operator=(const RunPlan&) = delete;

  Config config;      ///< with the global batch size and the precision settled
  ResumePoint start;  ///< rank 0's; the others have only its progress and its callbacks' states
  Workload workload;
  BatchSource training;
  std::optional<BatchSource> validation;
  Timeline timeline;
  bool finished;
};

}  // namespace lockstep
