#pragma once

#include "launcher/supervisor.hpp"

namespace lockstep {

/// Where a rank's output and its description of a failure go, in an attempt's folder.
fs::path log_file(const fs::path& attempt, int rank);
fs::path error_file(const fs::path& attempt, int rank);

/// Returns the exit status of a job that finished or stopped in order. Otherwise throws one error, for the
/// rank that caused the end and not for those that then lost their peer.
int judge(const JobEnding& job, const fs::path& attempt);

}  // namespace lockstep
