#include "worker/engine/evaluation.hpp"

#include <cmath>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>

#include "common/activity.hpp"
#include "worker/engine/passes.hpp"
#include "worker/ops/pooled_memory.hpp"
#include "worker/ops/upload.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {
namespace {

ClassPairCounts count_pairs(const OutcomeLayout& layout, const at::Tensor& outcomes) {
  const at::Tensor targets = layout.column(outcomes, "target");
  const at::Tensor predictions = layout.column(outcomes, "prediction");
  const auto target = targets.accessor<double, 1>();
  const auto prediction = predictions.accessor<double, 1>();
  ClassPairCounts counts;
  for (std::int64_t row = 0; row < outcomes.size(0); ++row)
    ++counts[{std::llround(target[row]), std::llround(prediction[row])}];
  return counts;
}

}  // namespace

Evaluator::Evaluator(const Config& config, const Process& process, const Workload& workload, std::string kind)
    : process_(process), workload_(workload), kind_(std::move(kind)) {
  const Group& group = *process.group;
  const auto size = config.device_eval_microbatch_size ? config.device_eval_microbatch_size
                                                       : config.device_train_microbatch_size;
  partitioner_ = {group.size(), size, workload.cost.attention_parity};
  for (const auto& [name, origin, data] : kind_ == "test" ? workload.data.test : workload.data.eval) {
    std::int64_t samples = count_samples(*data);
    if (const std::int64_t batches = config.eval_subset_num_batches; batches > 0 && kind_ == "eval") {
      const std::int64_t batch = config.global_eval_batch_size.value_or(*config.global_train_batch_size);
      samples = std::min(samples, std::min(samples, batches) * batch);
    }
    const auto* joint = dynamic_cast<const JointlyScored*>(data.get());
    const std::int64_t rows = joint != nullptr ? joint->rows_for(samples) : samples;
    sets_.push_back({name.empty() ? "" : name + "/", source_of(*data, rows), samples, joint});
  }
  if (sets_.empty()) return;
  // A user's objective names no outcomes, and a jointly scored set has its own.
  const bool is_named = workload.outcomes.width() > 1 && sets_.front().joint == nullptr;
  width_ = is_named ? workload.outcomes.width() : width_of(sets_.front().source.data);
}

BatchSource Evaluator::source_of(const Dataset& data, std::int64_t rows) const {
  // A request to stop waits for this many rows on each rank.
  const std::int64_t dealt = std::max<std::int64_t>(process_.device.gpu() != nullptr ? 512 : 32,
                                                    partitioner_.micro_batch_size.value_or(0));
  const BatchPlan plan({.rows = rows, .batch_size = dealt * partitioner_.world_size});
  return {data, plan, partitioner_, process_.group->rank(), process_.device, std::nullopt};
}

/// Of the outcomes, which a rank that gets no row needs too.
std::int64_t Evaluator::width_of(const Dataset& data) const {
  const std::vector<std::int64_t> first{0};
  return outcomes_of({data.batch({first, {}, process_.device}), first}).size(1);
}

at::Tensor Evaluator::outcomes_of(const MicroBatch& micro) const {
  const at::NoGradGuard no_gradients;
  seed_generators(micro, process_.device);
  const at::Tensor outcomes = workload_.objective->outcomes(micro.batch);
  if (outcomes.dim() != 2 || outcomes.size(0) != std::ssize(micro.rows) || outcomes.size(1) < 1) {
    throw InputError("Objective::outcomes() must give [samples, n], but gives {} for {} samples",
                     c10::str(outcomes.sizes()), micro.rows.size());
  }
  return outcomes.to(at::kDouble);
}

/// Writes the outcomes of this rank's rows of one batch. Without gradients it can retry on its own.
void Evaluator::fill_in(const BatchSource& source, std::int64_t number, std::int64_t& tokens,
                        CallbackList* callbacks, const at::Tensor& outcomes) const {
  while (true) {
    const Step step = source.step(number, tokens);
    try {
      const MemoryBudget budget(process_.device.host_budget());
      for (const MicroBatch& micro : step.micro_batches) {
        activity::tick();
        if (callbacks != nullptr) callbacks->fire(Event::before_eval_step);
        outcomes.index_copy_(0, upload(micro.rows, outcomes.device()), outcomes_of(micro));
        if (callbacks != nullptr) callbacks->fire(Event::after_eval_step);
      }
      return;
    } catch (const c10::Error& error) {
      if (!is_out_of_memory(error)) throw;
      process_.device.release_cache();
      tokens = halve_micro_batches(source, step, tokens);
      if (tokens == 0) throw OutOfMemory("out of memory in evaluation; {}", advise_on_memory(source));
    }
  }
}

Metrics Evaluator::score(const Set& set, const at::Tensor& outcomes, std::int64_t samples) const {
  std::vector<double> each(samples, 1);
  JointlyScored::Result result;
  if (set.joint != nullptr) {
    result = set.joint->score(outcomes, samples);
  } else {
    for (std::int64_t row = 0; row < samples; ++row) each[row] = set.source.data.weight(row);
    workload_.objective->settle(outcomes);
    result = {workload_.outcomes.column(outcomes, "loss"), workload_.objective->score(outcomes)};
  }
  const at::Tensor weights = upload(each, at::kCPU);
  const at::Tensor& losses = result.losses;
  Metrics metrics{{"loss", losses.sum().div(weights.sum()).item<double>()}};
  add_metrics(metrics, "", result.metrics);
  metrics.push_back({"samples", static_cast<double>(each.size())});
  const at::Tensor by_row = losses.div(weights).masked_select(weights.gt(0));
  const bool any = by_row.numel() > 0;
  metrics.push_back({"loss_min", any ? by_row.min().item<double>() : NAN});
  metrics.push_back({"loss_max", any ? by_row.max().item<double>() : NAN});
  metrics.push_back({"loss_std", any ? by_row.std(/*unbiased=*/false).item<double>() : NAN});
  return metrics;
}

std::vector<std::string> Evaluator::metric_names() const {
  std::vector<std::string> names;
  for (const Set& set : sets_) {
    const std::int64_t rows = set.joint != nullptr ? set.joint->rows_for(1) : 1;
    for (const Metric& metric : score(set, at::zeros({rows, width_}, at::kDouble), 1))
      names.push_back(kind_ + "/" + set.prefix + metric.name);
  }
  return names;
}

// Each rank fills in its own rows and leaves the rest zero, so the sum has every row exactly once.
std::optional<at::Tensor> Evaluator::gather_outcomes(const BatchSource& source, std::int64_t width,
                                                     ParameterStore& store, CallbackList* callbacks,
                                                     std::int64_t& tokens,
                                                     const std::function<bool()>& must_stop) const {
  Group& group = *process_.group;
  const at::Tensor outcomes = at::zeros({source.plan.samples_per_epoch(), width},
                                        at::TensorOptions(at::kDouble).device(source.device));
  for (std::int64_t step = 1; step <= source.plan.steps_per_epoch(); ++step) {
    if (group.any(must_stop())) return std::nullopt;
    fill_in(source, step, tokens, callbacks, outcomes);
    store.finish_passes();
  }
  group.all_reduce(outcomes);
  return outcomes.cpu();
}

FileSet Evaluator::prepare_objective(ParameterStore& store) const {
  if (!workload_.prepare_objective) return {};
  std::int64_t tokens = BatchPartitioner::most_auto_tokens(process_.device.gpu() != nullptr);
  return workload_.prepare_objective([&](const Dataset& data) {
    activity::enter("scoring the rows");
    return gather_outcomes(source_of(data, data.size()), workload_.outcomes.width(), store, nullptr, tokens,
                           [] { return false; })
        .value();
  });
}

std::optional<Scores> Evaluator::run(ParameterStore& store, CallbackList& callbacks,
                                     std::int64_t micro_batch_tokens,
                                     const std::function<bool()>& must_stop) const {
  Group& group = *process_.group;
  activity::enter("evaluation", callbacks.step());
  callbacks.fire(Event::before_eval);
  Scores scores;
  for (const Set& set : sets_) {
    const auto outcomes =
        gather_outcomes(set.source, width_, store, &callbacks, micro_batch_tokens, must_stop);
    if (!outcomes) return std::nullopt;
    const at::Tensor& host = *outcomes;
    if (host.isnan().any().is_nonzero()) {
      fail_together(group, Failure("the model gives NaN in the evaluation after step {}, and was not saved. "
                                   "Try a lower optimizer.lr",
                                   callbacks.step()));
    }
    add_metrics(scores.metrics, set.prefix, score(set, host, set.samples));
    const std::string title = kind_ + "/" + set.prefix;
    if (!workload_.outcomes.target_classes().empty())
      scores.confusions.emplace_back(title.substr(0, title.size() - 1),
                                     count_pairs(workload_.outcomes, host));
  }
  add_metrics(scores.row, kind_ + "/", scores.metrics);
  scores.row = callbacks.fire(Event::after_eval, scores.row);
  return scores;
}

}  // namespace lockstep
