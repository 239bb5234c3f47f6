#include "common/run_events.hpp"

#include <algorithm>
#include <ctime>
#include <fstream>
#include <numeric>

#include <nlohmann/json.hpp>

#include "common/json_line.hpp"
#include "common/log.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

fs::path events_file(const RunFolder& folder) { return folder.root() / "logs" / "events.jsonl"; }

/// In rising order.
std::vector<std::size_t> most_confused(std::size_t classes, const ClassPairCounts& counts) {
  std::vector<std::pair<std::int64_t, std::int64_t>> errors_and_rows(classes);
  for (const auto& [pair, count] : counts) {
    errors_and_rows.at(pair.first).second += count;
    if (pair.first == pair.second) continue;
    errors_and_rows.at(pair.first).first += count;
    errors_and_rows.at(pair.second).first += count;
  }
  std::vector<std::size_t> kept(classes);
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater{}, [&](std::size_t index) { return errors_and_rows[index]; });
  kept.resize(std::min(classes, EventLog::most_classes));
  std::ranges::sort(kept);
  return kept;
}

class EventReader {
 public:
  explicit EventReader(std::optional<std::int64_t> best_step) : best_step_(best_step) {}

  void take(const json& event) {
    const std::string kind = event.at("event");
    if (kind == "start") start({event.at("step"), event.at("world_size"), event.at("time")});
    if (kind == "times") latest_times_ = event.at("ranks").get<std::vector<PhaseSeconds>>();
    if (kind == "spike") events_.spikes.push_back({event.at("step"), event.at("loss"), event.at("command")});
    if (kind == "confusion") {
      confusion(event.at("set"),
                {event.at("step"), event.at("classes"), event.at("pooled"), event.at("counts")});
    }
  }

  RunEvents finish() {
    add_times();
    return std::move(events_);
  }

 private:
  void start(const RunEvents::Start& start) {
    add_times();
    std::erase_if(events_.starts, [&](const auto& earlier) { return earlier.step > start.step; });
    std::erase_if(events_.confusions, [&](const auto& entry) { return entry.second.step > start.step; });
    std::erase_if(events_.spikes, [&](const LossSpike& spike) { return spike.step > start.step; });
    events_.starts.push_back(start);
  }

  void confusion(const std::string& set, RunEvents::Confusion matrix) {
    const std::size_t size = matrix.classes.size() + (matrix.pooled > 0 ? 1 : 0);
    const auto is_whole = [size](const auto& row) { return row.size() == size; };
    if (best_step_ && matrix.step != best_step_ && set.starts_with("eval")) return;
    if (is_whole(matrix.counts) && std::ranges::all_of(matrix.counts, is_whole))
      events_.confusions[set] = std::move(matrix);
  }

  void add_times() {
    events_.times.resize(std::max(events_.times.size(), latest_times_.size()));
    for (std::size_t rank = 0; rank < latest_times_.size(); ++rank) {
      for (const auto& [phase, seconds] : latest_times_[rank]) events_.times[rank][phase] += seconds;
    }
    latest_times_.clear();
  }

  std::optional<std::int64_t> best_step_;
  RunEvents events_;
  std::vector<PhaseSeconds> latest_times_;
};

}  // namespace

EventLog::EventLog(const RunFolder& folder, std::int64_t step, int world_size) {
  try {
    const fs::path path = events_file(folder);
    fs::create_directories(path.parent_path());
    file_ = step == 0 ? File::create(path) : File::append(path);
    char last = '\n';
    if (file_->size() > 0) File::open(path).read_at(file_->size() - 1, {&last, 1});
    if (last != '\n') append("\n");
  } catch (const std::runtime_error& error) {
    log::warning("{}; the report will be incomplete", error.what());
    file_.reset();
  }
  append(json_line(
      {{"event", "start"}, {"step", step}, {"world_size", world_size}, {"time", std::time(nullptr)}}));
}

void EventLog::write_times(const std::vector<PhaseSeconds>& ranks) {
  append(json_line({{"event", "times"}, {"ranks", ranks}}));
}

void EventLog::write_spike(const LossSpike& spike) {
  append(json_line(
      {{"event", "spike"}, {"step", spike.step}, {"loss", spike.loss}, {"command", spike.command}}));
}

void EventLog::write_confusion(std::int64_t step, const std::string& set,
                               const std::vector<std::string>& classes, const ClassPairCounts& counts) {
  const std::vector<std::size_t> kept = most_confused(classes.size(), counts);
  std::vector<std::size_t> place(classes.size(), kept.size());
  std::vector<std::string> names;
  for (const std::size_t index : kept) {
    place[index] = names.size();
    names.push_back(classes[index]);
  }
  const std::size_t size = std::min(classes.size(), most_classes + 1);
  std::vector matrix(size, std::vector<std::int64_t>(size));
  for (const auto& [pair, count] : counts) matrix[place[pair.first]][place[pair.second]] += count;
  append(json_line({{"event", "confusion"},
                    {"step", step},
                    {"set", set},
                    {"classes", names},
                    {"pooled", classes.size() - kept.size()},
                    {"counts", matrix}}));
}

void EventLog::append(const std::string& line) {
  try {
    if (file_) file_->write(line);
  } catch (const std::runtime_error& error) {
    log::warning("{}; the report will be incomplete", error.what());
    file_.reset();
  }
}

RunEvents read_events(const RunFolder& folder, std::optional<std::int64_t> best_step) {
  EventReader reader(best_step);
  std::ifstream lines(events_file(folder), std::ios::binary);
  for (std::string line; std::getline(lines, line);) {
    try {
      reader.take(json::parse(line));
    } catch (const json::exception& error) {
      log::debug("skipped a line of {}: {}", events_file(folder).string(), error.what());
    }
  }
  return reader.finish();
}

}  // namespace lockstep
