#pragma once

#include <optional>
#include <string>
#include <vector>

// What Slurm tells a job through its environment.
namespace lockstep::slurm {

/// `gpu[01-02,7],login` as gpu01, gpu02, gpu7, login.
std::vector<std::string> expand_hosts(const std::string& list);

/// `2(x3),1` as 2, 2, 2, 1.
std::vector<int> expand_counts(const std::string& list);

/// `[days-][hours:]minutes:seconds`, as squeue prints a time. Nothing for UNLIMITED.
std::optional<double> parse_duration(const std::string& text);

/// Until the allocation ends. Nothing outside a job, or without a limit.
std::optional<double> seconds_left();

}  // namespace lockstep::slurm
