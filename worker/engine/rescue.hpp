#pragma once

#include "worker/checkpoint/resume_point.hpp"
#include "worker/checkpoint/snapshot.hpp"
#include "worker/engine/process_setup.hpp"

// How a step that another rank has saved reaches rank 0's checkpoints. That rank cannot know whether it
// shares rank 0's disk, so it writes to a folder of its own in save_folder, with the run's lineage: a token
// that changes whenever a run starts over or branches.
namespace lockstep {

/// On rank 0, before the run folder is prepared. Returns the lineage.
std::string settle_lineage(const RunFolder& run, const ResumePoint& start);

/// Saves a step in rank 0's place, with the last `rows` of metrics.jsonl. If this is rank 0's own folder and
/// nobody has its lock, the step is among its checkpoints at once.
void save_rescue(const Config& config, const Snapshot& snapshot, const std::string& lineage,
                 const std::string& rows);

/// A collective at a job's start, with rank 0 holding the lock: the latest step that any node has kept
/// becomes one of rank 0's checkpoints, if it continues that run. If rank 0 has no run, it takes a step that
/// was kept under a launcher which is still running, and refuses to guess about another. Returns what removes
/// this node's copy, to be called once the job has its state.
[[nodiscard]] std::function<void()> collect_rescues(const Config& config, const Process& process);

}  // namespace lockstep
