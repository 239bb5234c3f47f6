#include "worker/engine/standby.hpp"

#include <algorithm>

#include "worker/engine/best.hpp"
#include "worker/engine/rescue.hpp"

namespace lockstep {

std::optional<Standby> Standby::appoint(const RunPlan& plan, const Process& process, Snapshot snapshot,
                                        const std::string& lineage) {
  Group& group = *process.group;
  FileSet notes;
  if (group.is_rank_zero()) notes = {{"record", format_run_state(snapshot.state)}, {"lineage", lineage}};
  group.broadcast_files(notes);
  group.broadcast_files(snapshot.files);
  const std::vector<std::string> local_ranks = group.gather_texts(std::to_string(process.local_rank));
  const auto on_next_node = std::find(local_ranks.begin() + 1, local_ranks.end(), "0") - local_ranks.begin();
  const Sharding& sharding = *process.sharding;
  const bool stands_by = sharding.is_split()
                             ? sharding.replicas().rank() == 1 && sharding.shards().is_rank_zero()
                             : group.rank() == 1 || group.rank() == on_next_node;
  if (!stands_by) return std::nullopt;
  snapshot.state = parse_run_state(notes.at("record"), "rank 0's record").value();
  // So that it also saves the step that the job began at, which its node may lack.
  snapshot.state.progress = {};
  return Standby(plan, std::move(snapshot), notes.at("lineage"));
}

Standby::Standby(const RunPlan& plan, Snapshot snapshot, std::string lineage)
    : config_(plan.config),
      best_data_(rows_behind(config_.save_best.metric, config_, plan.workload)),
      snapshot_(std::move(snapshot)),
      lineage_(std::move(lineage)) {}

void Standby::step(std::int64_t step, const Metrics& row) {
  constexpr std::size_t most_rows = 2000;
  rows_.push_back(format_row(step, row));
  if (rows_.size() > most_rows) rows_.pop_front();
}

void Standby::evaluation(std::int64_t step, const Scores& scores) {
  this->step(step, scores.row);
  if (step == 0) return;
  if (const auto best = improve(config_.save_best, snapshot_.state.best, step, scores.row, best_data_))
    snapshot_.state.best = best;
}

void Standby::save(StepRecord record) {
  if (!advance(snapshot_, std::move(record))) return;
  std::string rows;
  for (const std::string& row : rows_) rows += row;
  save_rescue(config_, snapshot_, lineage_, rows);
}

}  // namespace lockstep
