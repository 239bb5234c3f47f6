#include "worker/commands/run.hpp"

#include <cstdio>

#include <boost/scope/defer.hpp>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/report/report.hpp"
#include "common/text.hpp"
#include "worker/callbacks/callbacks.hpp"
#include "worker/checkpoint/card_file.hpp"
#include "worker/checkpoint/staged_folder.hpp"
#include "worker/engine/consistency_check.hpp"
#include "worker/engine/memory_plan.hpp"
#include "worker/engine/plan_summary.hpp"
#include "worker/engine/precision.hpp"
#include "worker/engine/rescue.hpp"
#include "worker/engine/run_card.hpp"
#include "worker/engine/trainer.hpp"
#include "worker/ops/autograd.hpp"

namespace lockstep {
namespace {

/// Returns where the run has got to, and whether that is its end.
std::pair<Progress, bool> load_and_train(const RunPlan& plan, const Process& process,
                                         const JobHistory& history, ParameterStore& store,
                                         std::optional<MetricsLogger>& logger,
                                         std::optional<StatusFile>& status,
                                         const std::function<void()>& after_loading) {
  const Device& device = process.device;
  const std::int64_t model_bytes = device.tensor_bytes();
  TrainingRun run(plan, process, store, logger);
  const std::int64_t resting_bytes = device.tensor_bytes();
  add_callbacks(run);
  run.load(history, status);
  after_loading();
  if (process.group->is_rank_zero()) {
    for (const std::string& line : summarize_plan(plan)) log::info("{}", line);
    log::info("All settings: {}", RunFolder(plan.config.save_folder).config().string());
  }
  const bool completed = train(run);
  log::debug("tensors: {} bytes of weights and gradients, {} bytes of optimizer state, and at most {} more",
             model_bytes, resting_bytes - model_bytes, device.peak_tensor_bytes() - resting_bytes);
  return {run.progress, completed};
}

/// Does what a kill just before the end may have left undone.
void tidy_finished_run(const RunFolder& folder) {
  sweep_leftovers(folder);
  std::error_code missing;
  if (fs::last_write_time(report_file(folder), missing) < fs::last_write_time(folder.metrics(), missing))
    try_writing_report(folder);
  log::info("This run is finished. The model is in {}", folder.final_model().string());
}

/// The launcher has made the logs before the data was known to be private, and they quote it.
RunPlan plan_privately(const Config& config, const RunOptions& options, Process& process,
                       const MakeWorkload& make) {
  const boost::scope::defer_guard guard(
      [&] { make_as_private(RunFolder(config.save_folder).root() / "logs"); });
  return {config, options, process, make, process.group->size()};
}

/// Says which rows the test in metrics.jsonl was on.
fs::path test_record(const RunFolder& folder) { return folder.root() / "logs/tested"; }

bool owes_test(const RunPlan& plan, const RunFolder& folder) {
  if (plan.workload.data.test.empty()) return false;
  return !ends_with_test(folder.metrics()) || !fs::exists(test_record(folder)) ||
         read_file(test_record(folder)) != plan.workload.data.test.front().data->fingerprint();
}

/// Scores final/ as it is on the disk. Returns false if a signal cut that short.
bool test_final(const RunPlan& plan, const Process& process, const Progress& progress, ParameterStore& store,
                std::optional<MetricsLogger>& logger) {
  const RunFolder folder(plan.config.save_folder);
  const Evaluator evaluator(plan.config, process, plan.workload, "test");
  if (!evaluator.has_sets()) return true;
  store.on_rank_zero([&] { plan.workload.storage->load_final(folder.final_model(), store.model_tensors()); });
  store.broadcast_loaded();
  CallbackList callbacks(*process.group, store.local(), plan.timeline.total_steps(),
                         plan.timeline.steps_per_epoch());
  callbacks.move_to(progress);
  const auto scores =
      evaluator.run(store, callbacks, BatchPartitioner::most_auto_tokens(process.device.gpu() != nullptr),
                    is_stop_requested);
  if (scores && logger) {
    fs::remove(test_record(folder));  // so that a kill before the new one leaves the test to be done again
    logger->evaluation(progress.step, *scores, "test");
    replace_card(folder.final_model(), make_model_card(plan, read_final_state(folder)));
    write_file_atomically(test_record(folder), plan.workload.data.test.front().data->fingerprint());
  }
  return scores.has_value();
}

/// Rank 0 has the run folder's lock, and the `status`.
int train_in_folder(const Config& config, const RunOptions& options, Process& process,
                    const MakeWorkload& make, std::optional<StatusFile>& status) {
  Group& group = *process.group;
  const RunFolder folder(config.save_folder);
  const bool is_rank_zero = group.is_rank_zero();
  const std::function<void()> drop_rescue = collect_rescues(config, process);
  const RunPlan plan = plan_privately(config, options, process, make);
  if (status) status->change([&](RunStatus& it) { it.total_steps = plan.timeline.total_steps(); });
  if (plan.finished) drop_rescue();
  if (plan.finished && !group.any(is_rank_zero && owes_test(plan, folder))) {
    if (is_rank_zero) tidy_finished_run(folder);
    group.barrier();
    return exit_done;
  }

  // Under a loss scale, a NaN in backward is an ordinary overflow.
  if (options.debug && plan.config.precision != Precision::amp_fp16) enable_anomaly_detection();
  activity::enter("loading the weights");
  const std::unique_ptr<ParameterStore> store =
      plan.finished
          ? make_scoring_store(plan.config, plan.workload, process, plan.start, folder.final_model())
          : make_training_store(plan, process);
  std::optional<MetricsLogger> logger;
  if (plan.finished && is_rank_zero) logger.emplace(plan, group.size(), *status);
  const auto [progress, is_trained] =
      plan.finished ? std::pair(plan.start.state.progress, true)
                    : load_and_train(plan, process, options.history, *store, logger, status, drop_rescue);
  const bool completed = is_trained && test_final(plan, process, progress, *store, logger);
  if (!completed && is_rank_zero) {
    const bool acts_again = config.save_overwrite || !config.autoresume || !options.resume.empty();
    log::info("Stopped. To continue, run {}",
              acts_again ? "lockstep train " + folder.config().string() +
                               (config.train_loader.source.paths.empty() ? " with this --worker" : "")
                         : "the same command");
  }
  // Before the barrier, as the first rank to exit may get the others killed.
  if (logger) logger->close(progress.step, completed);
  group.barrier();
  return completed ? exit_done : exit_stopped;
}

}  // namespace

std::unique_ptr<ParameterStore> make_training_store(const RunPlan& plan, const Process& process) {
  const Device& device = process.device;
  const Execution& execution = device.execution();
  const auto require_fit = [&] {
    const auto [limit, name] = device.memory_limit();
    const MemoryTarget target{execution, device.gpu() != nullptr, execution.keeps_narrow_weights(),
                              process.sharding->shards().size()};
    require_memory(plan, target, limit, name);
  };
  ModelStorage& storage = *plan.workload.storage;
  if (process.group->is_rank_zero() &&
      !storage.choose_forms({plan.start, execution.product_type, {}, /*may_download=*/false})) {
    require_fit();
    storage.choose_forms({plan.start, execution.product_type});
  }
  share_forms(plan.workload.tensors, *process.group);
  require_fit();
  const bool sends_bf16 = plan.config.gradient_dtype == GradientDtype::bf16;
  return std::make_unique<ParameterStore>(
      plan.workload.tensors, *process.sharding,
      StoreOptions{.device = device,
                   .execution = execution,
                   .shards_blocks = plan.config.model.shard != ShardScope::none,
                   .sums_whole_gradients = !plan.workload.callbacks.empty(),  // which may read them
                   .sent_gradient_type = sends_bf16 ? at::kBFloat16 : at::kFloat});
}

std::unique_ptr<ParameterStore> make_scoring_store(const Config& config, const Workload& workload,
                                                   const Process& process, const ResumePoint& start,
                                                   const fs::path& final_model) {
  const Execution& execution = process.device.execution();
  if (process.group->is_rank_zero())
    workload.storage->choose_forms({start, execution.product_type, final_model});
  share_forms(workload.tensors, *process.group);
  return std::make_unique<ParameterStore>(
      workload.tensors, *process.sharding,
      StoreOptions{.device = process.device,
                   .execution = execution,
                   .trains = false,
                   .shards_blocks = config.model.shard != ShardScope::none});
}

int run_training(const Config& config, const RunOptions& options, Process& process,
                 const MakeWorkload& make) {
  const std::vector<std::string> hosts = process.group->gather_texts(host_name());
  const RunFolder folder(config.save_folder);
  std::optional<File> lock;
  std::optional<StatusFile> status;
  if (process.group->is_rank_zero()) {
    lock = folder.lock(options.history.launch());
    status.emplace(folder, StatusFile::Writer::rank_zero);
    status->change([&](RunStatus& it) {
      for (const std::string& host : hosts) it.ranks.push_back({static_cast<int>(it.ranks.size()), host});
    });
  }
  try {
    const int exit_status = train_in_folder(config, options, process, make, status);
    if (status) status->end(exit_status);
    return exit_status;
  } catch (const std::exception& error) {
    if (status) status->end(exit_failure, split(error.what(), '\n').front());
    throw;
  }
}

void run_evaluation(Config config, Process& process, const MakeWorkload& make) {
  Group& group = *process.group;
  check_consistency(group, shared_keys(config));
  if (config.load_path.empty()) {
    config.load_path = RunFolder(config.save_folder).final_model();
    if (group.is_rank_zero() && !fs::exists(config.load_path))
      throw InputError(
          "there is no {} to evaluate; finish the run, or name a checkpoint with load_path=FOLDER",
          config.load_path);
  }
  settle_batch_size(config, group.size(), config.global_train_batch_size);
  const std::string record = group.broadcast_text(group.is_rank_zero() ? read_record(config.load_path) : "");
  const std::optional<RunState> trained = parse_run_state(record, config.load_path);
  settle_inference_precision(config, process.device, trained);
  const Workload workload = make_agreed_workload(
      make, {.config = config, .process = process, .start = {}, .evaluating = true, .trained = trained});
  const std::unique_ptr<ParameterStore> store = make_scoring_store(config, workload, process, {});
  const Evaluator evaluator(config, process, workload, "eval");
  if (!evaluator.has_sets()) throw InputError("this worker has no data set to evaluate on");
  store->on_rank_zero([&] { workload.storage->load_first_weights(store->model_tensors()); });
  store->broadcast_loaded();
  evaluator.prepare_objective(*store);
  CallbackList callbacks(group, store->local(), 0, 0);
  const auto scores =
      evaluator.run(*store, callbacks, BatchPartitioner::most_auto_tokens(process.device.gpu() != nullptr),
                    [] { return false; });
  if (group.is_rank_zero()) std::puts(("{" + format_members(scores->row) + "}").c_str());
  group.barrier();
}

}  // namespace lockstep
