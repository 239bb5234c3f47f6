#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/rank_environment.hpp"
#include "common/run_folder.hpp"

namespace lockstep {

/// Names the file in which rank 0 tells its launcher what a node that joins must have.
inline constexpr const char* briefing_variable = "LOCKSTEP_BRIEFING";

/// What links a worker to the earlier attempts of its job, across restarts and requeues.
class JobHistory {
 public:
  /// What our launcher passes to each attempt. `started_at` is in seconds since 1970.
  static Variables variables(const std::string& launch, double started_at, std::int64_t saved_step);

  /// From the environment: our launcher's variables, torchrun's and Slurm's.
  JobHistory();

  /// Whether an earlier attempt of this job has set up the folder.
  bool has_prepared(const RunFolder& run) const;
  void mark_prepared(const RunFolder& run) const;

  /// The token that our launcher gave the job, or nothing.
  const std::string& launch() const { return launch_; }
  /// The newest checkpoint that an earlier attempt reported, or 0.
  std::int64_t saved_step() const { return saved_step_; }
  /// The same for all workers of one launcher, and for no others.
  std::string launcher() const { return std::to_string(started_at_); }
  /// Since the launcher started, or without one since this object was made.
  double age() const;

 private:
  struct Name {
    std::string text;
    bool is_ours;  ///< whether a folder marked with it was surely marked by this job, and not by an earlier
                   ///< one
  };

  std::vector<Name> names_;
  std::string launch_;
  double started_at_;
  std::int64_t saved_step_;
};

/// Seconds since 1970.
double wall_clock();

}  // namespace lockstep
