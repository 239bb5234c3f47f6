#pragma once

#include <deque>

#include "worker/engine/checkpointer.hpp"

namespace lockstep {

/// What another rank keeps, so that it can save the last complete step if rank 0 is lost.
class Standby {
 public:
  /// A collective. Rank 1 stands by for the loss of rank 0's process, and the first rank of another node for
  /// that of its node. Where ranks are shards, the first of the second replica does for both. They get rank
  /// 0's files, record and lineage, and have their own tensors in `snapshot`.
  static std::optional<Standby> appoint(const RunPlan& plan, const Process& process, Snapshot snapshot,
                                        const std::string& lineage);

  void step(std::int64_t step, const Metrics& row);
  void evaluation(std::int64_t step, const Scores& scores);
  /// Sharded tensors must be served meanwhile.
  void save(StepRecord record);

 private:
  Standby(const RunPlan& plan, Snapshot snapshot, std::string lineage);

  const Config& config_;
  std::string best_data_;
  Snapshot snapshot_;
  std::string lineage_;
  std::deque<std::string> rows_;  ///< the last of metrics.jsonl, which rank 0's disk may lack
};

}  // namespace lockstep
