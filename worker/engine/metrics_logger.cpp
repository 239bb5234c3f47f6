#include "worker/engine/metrics_logger.hpp"

#include "common/log.hpp"
#include "common/report/report.hpp"
#include "worker/engine/row_losses.hpp"
#include "worker/telemetry/advice.hpp"

namespace lockstep {
namespace {

ConsoleOptions console_options(const Config& config) {
  const bool talks = config.log_level == log::Level::info || config.log_level == log::Level::debug;
  return {config.progress_bar && talks, config.log_to_console == AutoFlag::automatic
                                            ? std::nullopt
                                            : std::optional(config.log_to_console == AutoFlag::yes)};
}

Assessment assess_final(const Config& config, const RunState& state) {
  const BestConfig& best = config.save_best;
  Assessment assessment = assess(read_learning_curve(RunFolder(config.save_folder).metrics()),
                                 state.best ? state.best->step : state.progress.step, best.metric, best.mode);
  // A callback has ended this run, and would end a longer one too.
  if (state.progress.ended_early && assessment.finding == Assessment::Finding::still_improving)
    assessment.finding = Assessment::Finding::none;
  return assessment;
}

}  // namespace

RunState read_final_state(const RunFolder& folder) {
  return parse_run_state(read_record(folder.final_model()), folder.final_model()).value();
}

fs::path try_writing_report(const RunFolder& folder) {
  try {
    write_report({folder}, report_file(folder));
    return report_file(folder);
  } catch (const std::runtime_error& error) {
    log::warning("there is no report: {}", error.what());
    return {};
  }
}

MetricsLogger::MetricsLogger(const RunPlan& plan, int world_size, StatusFile& status)
    : config_(plan.config),
      status_(status),
      folder_(plan.config.save_folder),
      classes_(plan.workload.outcomes.target_classes()),
      print_(plan.config.console_log_interval, plan.timeline, plan.start.state.progress),
      metrics_(folder_.metrics(), plan.start.state.progress.step, plan.start.state.owes_evaluation),
      events_(folder_, plan.start.state.progress.step, world_size),
      trackers_(plan.config.loggers,
                {folder_.root(), plan.config.run_name, to_yaml(plan.config), plan.start.state.progress.step,
                 plan.start.overwrites || plan.start.branches}),
      console_(plan.timeline.total_steps(), plan.timeline.steps_per_epoch(), console_options(plan.config)) {}

void MetricsLogger::step(const StepReport& report, const Progress& progress, const Metrics& row) {
  metrics_.write(report.step, row);
  trackers_.log(report.step, row);
  console_.step(report, print_.fires(progress));
  status_.change([&](RunStatus& status) { status.seconds_left = console_.seconds_left(report.step); });
  if (const std::optional<double> usual = spikes_.judge(report)) {
    const LossSpike spike{report.step, report.loss, inspect_command(config_, report.step)};
    log::info("The loss jumped to {:.4f} in step {}, from about {:.4f}. To see its rows: {}", spike.loss,
              spike.step, *usual, spike.command);
    events_.write_spike(spike);
  }
}

void MetricsLogger::evaluation(std::int64_t step, const Scores& scores, const std::string& kind) {
  metrics_.write(step, scores.row);
  trackers_.log(step, scores.row);
  console_.evaluation(step, scores.metrics, kind);
  for (const auto& [set, counts] : scores.confusions) events_.write_confusion(step, set, classes_, counts);
}

void MetricsLogger::close(std::int64_t step, bool finished) {
  metrics_.sync();
  if (finished) {
    const RunState final_state = read_final_state(folder_);
    const std::int64_t model_step = final_state.best ? final_state.best->step : step;
    if (model_step != step) console_.replace_scores(model_step, read_scores(folder_.metrics(), model_step));
    const Assessment assessment = assess_final(config_, final_state);
    console_.finish(step, folder_.final_model(), try_writing_report(folder_), assessment.changes);
    for (const std::string& line : advise(assessment, config_)) log::info("{}", line);
  }
  trackers_.close(finished ? Outcome::finished : Outcome::stopped);
}

}  // namespace lockstep
