#include "common/job_history.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "common/errors.hpp"
#include "common/process_table.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

std::optional<double> number_variable(const char* name) {
  return parse_number(environment_variable(name).value_or(""));
}

/// With its start time, since a container gives it the same id each time.
std::string parent_identity() { return fmt::format("{} {}", ::getppid(), process_start(::getppid())); }

}  // namespace

double wall_clock() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Variables JobHistory::variables(const std::string& launch, double started_at, std::int64_t saved_step) {
  return {{"LOCKSTEP_LAUNCH", launch},
          {"LOCKSTEP_STARTED_AT", fmt::format("{:.3f}", started_at)},
          {"LOCKSTEP_SAVED_STEP", std::to_string(saved_step)}};
}

JobHistory::JobHistory()
    : launch_(environment_variable("LOCKSTEP_LAUNCH").value_or("")),
      started_at_(number_variable("LOCKSTEP_STARTED_AT").value_or(wall_clock())),
      saved_step_(static_cast<std::int64_t>(number_variable("LOCKSTEP_SAVED_STEP").value_or(0))) {
  if (!launch_.empty()) {
    names_.push_back({"lockstep " + launch_, true});
  } else if (const auto id = environment_variable("TORCHELASTIC_RUN_ID")) {
    // Users reuse ids. And torchrun does not count a restart for a node that joins, but stays our parent.
    names_.push_back({"torchrun " + *id, number_variable("TORCHELASTIC_RESTART_COUNT") > 0});
    names_.push_back({fmt::format("torchrun {} {} {}", *id, host_name(), parent_identity()), true});
  }
  // One allocation may hold many commands, so its id counts only after a requeue.
  if (const auto id = environment_variable("SLURM_JOB_ID")) {
    names_.push_back({"slurm " + *id, number_variable("SLURM_RESTART_COUNT") > 0});
  }
}

bool JobHistory::has_prepared(const RunFolder& run) const {
  if (!fs::is_regular_file(run.job_record())) return false;
  const std::vector<std::string> marks = split(read_file(run.job_record()), '\n');
  return std::ranges::any_of(
      names_, [&](const Name& name) { return name.is_ours && std::ranges::count(marks, name.text) > 0; });
}

void JobHistory::mark_prepared(const RunFolder& run) const {
  std::string marks;
  for (const Name& name : names_) marks += name.text + "\n";
  write_file_atomically(run.job_record(), marks);
}

double JobHistory::age() const { return wall_clock() - started_at_; }

}  // namespace lockstep
