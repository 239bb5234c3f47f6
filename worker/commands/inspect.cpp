#include "worker/commands/inspect.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/callbacks/callbacks.hpp"
#include "worker/commands/run.hpp"
#include "worker/data/report.hpp"
#include "worker/engine/row_losses.hpp"
#include "worker/engine/trainer.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

/// Has the plan start from the weights that suit the step. The first weights are the last choice, as a new
/// head has about the same loss on every row.
RunOptions choose_start(Config& config, const InspectOptions& options) {
  const RunFolder folder(config.save_folder);
  const std::int64_t before = options.step - 1;
  std::vector<std::int64_t> steps = folder.checkpoint_steps();
  const bool is_exact = options.replays || before == 0;
  if (is_exact) std::erase_if(steps, [&](std::int64_t step) { return step > before; });
  config.autoresume = true;
  // A plan writes nothing, so this only makes it pass over what the folder holds.
  config.save_overwrite = steps.empty() && (is_exact || !fs::exists(folder.final_model()));
  RunOptions chosen;
  if (!steps.empty())
    chosen.resume = folder.checkpoint(
        std::ranges::min(steps, {}, [&](std::int64_t step) { return std::abs(step - before); }));
  return chosen;
}

struct Findings {
  std::int64_t weights_step = 0;  ///< after which the weights are
  std::vector<RowLoss> rows;
  std::optional<double> logged_loss{};
};

Findings score_with_saved_weights(const RunPlan& plan, const Process& process, std::int64_t step) {
  const ResumePoint& start = plan.start;
  const bool has_only_final = start.kind == ResumePoint::Kind::final_only;
  const std::unique_ptr<ParameterStore> store = make_scoring_store(
      plan.config, plan.workload, process, start, has_only_final ? start.folder : fs::path());
  std::int64_t weights_step = start.state.progress.step;
  if (has_only_final) {
    plan.workload.storage->load_final(start.folder, store->model_tensors());
    if (start.state.best) weights_step = start.state.best->step;
  } else {
    Snapshot snapshot = view_state(plan, *store, {});
    read_first_state(plan, snapshot);
  }
  store->broadcast_loaded();
  Evaluator(plan.config, process, plan.workload, "test").prepare_objective(*store);
  return {weights_step, compute_row_losses(plan, step, BatchPartitioner::auto_tokens)};
}

Findings score_after_replay(const RunPlan& plan, const Process& process, std::int64_t step) {
  const std::int64_t first = plan.start.state.progress.step;
  if (first >= step)
    throw InputError("this run began after step {}, so it cannot be replayed up to step {}", first, step);
  const std::unique_ptr<ParameterStore> store = make_training_store(plan, process);
  std::optional<MetricsLogger> no_logger;
  TrainingRun run(plan, process, *store, no_logger);
  add_training_callbacks(run);
  run.load_to_replay();
  std::fputs(fmt::format("Replaying {} after step {}\n", counted(step - 1 - first, "step"), first).c_str(),
             stderr);
  replay(run, step - 1);
  return {step - 1, compute_row_losses(plan, step, run.progress.adapted.micro_batch_tokens)};
}

double sum_of_parts(const Findings& findings) {
  double sum = 0;
  for (const RowLoss& row : findings.rows) sum += row.part;
  return sum;
}

std::string findings_as_json(const Findings& findings, const WorkloadData& data, std::int64_t step) {
  nlohmann::ordered_json rows = nlohmann::ordered_json::array();
  for (const RowLoss& row : findings.rows) {
    const auto [place, text, target] = data.describe(row.row);
    rows.push_back(
        {{"place", place}, {"loss", row.loss}, {"part", row.part}, {"label", target}, {"text", text}});
  }
  return dump_json(nlohmann::ordered_json{{"step", step},
                                          {"weights_step", findings.weights_step},
                                          {"loss", sum_of_parts(findings)},
                                          {"logged_loss", findings.logged_loss.value_or(NAN)},
                                          {"rows", rows}});
}

std::string findings_as_text(const Findings& findings, const WorkloadData& data, std::int64_t step) {
  constexpr std::size_t most_text = 300;
  const double loss = sum_of_parts(findings);
  std::string all = fmt::format(
      "Step {} has {}, and {}. With the weights after step {}, its loss is {:.4f}.{}\n\n{:>10}  {:>6}  row",
      step, counted(std::ssize(findings.rows), "row"),
      findings.logged_loss ? fmt::format("logged the loss {:.4f}", *findings.logged_loss)
                           : "has not been finished",
      findings.weights_step, loss,
      findings.weights_step == step - 1 ? "" : " --replay trains forward to the step's own.", "loss",
      "share");
  for (const RowLoss& row : findings.rows) {
    const auto [place, text, target] = data.describe(row.row);
    const double share = 100 * row.part / loss;
    all += fmt::format("\n{:>10.4f}  {:>6}  {}{}", row.loss,
                       std::isfinite(share) ? fmt::format("{:.1f}%", share) : "", printable(place),
                       target.empty() ? "" : "  label: " + target);
    if (!text.empty()) all += fmt::format("\n{:20}{}", "", printable(excerpt(text, most_text)));
  }
  return all;
}

}  // namespace

void inspect_step(Config config, const InspectOptions& options, Process& process, const MakeWorkload& make) {
  const RunOptions start = choose_start(config, options);
  const RunPlan plan(std::move(config), start, process, make, /*world_size=*/1);
  if (options.step > plan.timeline.total_steps())
    throw InputError("--step is {}, but the run has {}", options.step,
                     counted(plan.timeline.total_steps(), "step"));
  Findings findings =
      (options.replays ? score_after_replay : score_with_saved_weights)(plan, process, options.step);
  findings.logged_loss =
      find_metric(read_scores(RunFolder(plan.config.save_folder).metrics(), options.step, "train"), "loss");
  std::puts(
      (options.prints_json ? findings_as_json : findings_as_text)(findings, plan.workload.data, options.step)
          .c_str());
}

}  // namespace lockstep
