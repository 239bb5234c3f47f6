#include "worker/engine/briefing.hpp"

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

#include "common/build_info.hpp"
#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/text.hpp"
#include "worker/engine/plan.hpp"
#include "worker/engine/precision.hpp"

namespace lockstep {
namespace {

Facts facts_for_newcomer(const Workload& workload, const Device& device) {
  Facts facts = facts_of(workload);
  facts["the worker's version"] = version();
  facts["the device"] = device.gpu() != nullptr ? "a GPU" : "the CPU";
  return facts;
}

}  // namespace

void write_briefing(const Workload& workload, const Device& device, const Snapshot& snapshot) {
  const std::optional<std::string> file = environment_variable(briefing_variable);
  if (!file) return;
  FileSet files = snapshot.files;
  for (auto& [name, content] : files) content = boost::algorithm::hex(content);  // some are no text
  write_file_atomically(*file, json_line({{"files", files},
                                          {"record", format_run_state(snapshot.state)},
                                          {"facts", facts_for_newcomer(workload, device)}}));
}

void check_against_briefing(const fs::path& file, Config config, Process& process, const MakeWorkload& make) {
  const nlohmann::json briefing = nlohmann::json::parse(read_file(file));
  auto files = briefing.at("files").get<FileSet>();
  for (auto& [name, content] : files) content = boost::algorithm::unhex(content);
  const ResumePoint start{
      ResumePoint::Kind::automatic, {}, parse_run_state(briefing.at("record"), "the job's record").value()};
  settle_batch_size(config, 1, parse_integer(start.state.keys.at("global_train_batch_size")));
  settle_training_precision(config, process, start.state);
  const Workload workload =
      make({.config = config, .process = process, .start = start, .resuming = true, .model_files = &files});
  const std::string differences =
      describe_differences(facts_for_newcomer(workload, process.device), briefing.at("facts").get<Facts>());
  if (!differences.empty()) throw InputError("{}", differences);
}

}  // namespace lockstep
