#include "worker/engine/plan_summary.hpp"

#include "common/text.hpp"

namespace lockstep {
namespace {

std::int64_t count_values(const std::vector<Parameter>& parameters) {
  std::int64_t count = 0;
  for (const Parameter& parameter : parameters) count += parameter.value.numel();
  return count;
}

std::string model_line(const Workload& workload) {
  const std::int64_t frozen = count_values(workload.tensors.frozen);
  return fmt::format("Model: {}, {} parameters{}", workload.title, count_values(workload.tensors.trained),
                     frozen > 0 ? fmt::format(" and {} frozen ones", frozen) : "");
}

std::string steps_line(const RunPlan& plan) {
  const Timeline& timeline = plan.timeline;
  return fmt::format("Steps: {} in all, {} per epoch, {} of warm-up; {}", timeline.total_steps(),
                     timeline.steps_per_epoch(), timeline.steps_for(plan.config.scheduler.t_warmup),
                     plan.finished
                         ? "the run is finished"
                         : fmt::format("starting with step {}", plan.start.state.progress.step + 1));
}

std::string training_line(const Config& config) {
  return fmt::format("Training: {} in batches of {}, {} at a rate of {:g}, {}",
                     to_string(config.max_duration), *config.global_train_batch_size, config.optimizer.name,
                     config.optimizer.lr, config.scheduler.name);
}

std::string evaluation_line(const RunPlan& plan) {
  const Config& config = plan.config;
  std::vector<std::string> times;
  if (config.eval_on_start) times.emplace_back("before step 1");
  if (config.eval_interval) times.push_back("every " + to_string(*config.eval_interval));
  const std::string& best = config.save_best.metric;
  return fmt::format("Evaluation: {}; final/ gets {}",
                     plan.workload.data.eval.empty() || times.empty() ? "none" : join(times, " and "),
                     best.empty() ? "the last step's model" : "the model with the best " + best);
}

}  // namespace

std::vector<std::string> summarize_plan(const RunPlan& plan) {
  return {model_line(plan.workload), training_line(plan.config), steps_line(plan), evaluation_line(plan)};
}

}  // namespace lockstep
