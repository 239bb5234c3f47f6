#pragma once

#include <cstdint>
#include <map>
#include <string>

// With Settings::counts, each process writes device-N.jsonl there, with a line for each phase of
// common/activity.hpp: its `phase`, `step`, `ops` by name, `bytes_moved`, `read_backs`, `blocking_uploads`
// and `peak_bytes`.
namespace lockstep::simulated {

struct OpCount {
  std::int64_t calls = 0;
  std::int64_t bytes = 0;
};

/// The ops of this phase since the last call, by name.
std::map<std::string, OpCount> take_op_counts();

/// `bytes` are those of its operands and results.
void count_op(const std::string& name, std::int64_t bytes);
void count_read_back();
void count_blocking_upload();

/// Writes the line of the phase that ends here.
void begin_phase(const char* phase, std::int64_t step);

/// The training step that the worker is in; 0 before the first.
std::int64_t current_step();

}  // namespace lockstep::simulated
