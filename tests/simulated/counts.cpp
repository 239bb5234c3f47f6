#include "tests/simulated/counts.hpp"

#include <map>
#include <mutex>

#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include "common/files.hpp"
#include "common/json_line.hpp"
#include "tests/simulated/memory.hpp"
#include "tests/simulated/settings.hpp"

namespace lockstep::simulated {
namespace {

struct Counts {
  std::string phase = "start-up";
  std::int64_t step = 0;
  std::map<std::string, std::int64_t> ops{};
  std::map<std::string, std::int64_t> op_bytes{};
  std::int64_t bytes_moved = 0;
  std::int64_t read_backs = 0;
  std::int64_t blocking_uploads = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Counts, phase, step, ops, bytes_moved, read_backs,
                                                  blocking_uploads)

std::mutex counts_mutex;
Counts counts;

}  // namespace

void count_op(const std::string& name, std::int64_t bytes) {
  const std::scoped_lock lock(counts_mutex);
  ++counts.ops[name];
  counts.op_bytes[name] += bytes;
  counts.bytes_moved += bytes;
}

std::map<std::string, OpCount> take_op_counts() {
  const std::scoped_lock lock(counts_mutex);
  const Counts taken = std::exchange(counts, {counts.phase, counts.step});
  std::map<std::string, OpCount> all;
  for (const auto& [name, calls] : taken.ops) all[name] = {calls, taken.op_bytes.at(name)};
  return all;
}

void count_read_back() {
  const std::scoped_lock lock(counts_mutex);
  ++counts.read_backs;
}

void count_blocking_upload() {
  const std::scoped_lock lock(counts_mutex);
  ++counts.blocking_uploads;
}

void begin_phase(const char* phase, std::int64_t step) {
  const std::scoped_lock lock(counts_mutex);
  const Counts ended = std::exchange(counts, {phase, step});
  if (settings().counts.empty()) return;
  nlohmann::json line = ended;
  line["peak_bytes"] = allocated_bytes().peak;
  fs::create_directories(settings().counts);
  File::append(fs::path(settings().counts) / fmt::format("device-{}.jsonl", own_device().index()))
      .write(json_line(line));
}

std::int64_t current_step() {
  const std::scoped_lock lock(counts_mutex);
  return counts.step;
}

}  // namespace lockstep::simulated
