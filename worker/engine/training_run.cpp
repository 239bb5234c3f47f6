#include "worker/engine/training_run.hpp"

#include <boost/scope/defer.hpp>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/rounding.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/folder_setup.hpp"
#include "worker/engine/best.hpp"
#include "worker/engine/briefing.hpp"
#include "worker/engine/rescue.hpp"

namespace lockstep {
namespace {

Schedule make_schedule(const Config& config, const Timeline& timeline) {
  const std::int64_t warmup = timeline.steps_for(config.scheduler.t_warmup);
  if (warmup > timeline.total_steps()) {
    log::warning("the warm-up takes {} steps and the run only {}, so the rate never reaches optimizer.lr",
                 warmup, timeline.total_steps());
  }
  return {config.scheduler, config.optimizer.lr, warmup, timeline.total_steps(),
          timeline.steps_for(config.scheduler.t_decay)};
}

/// The most checkpoints that will be on the disk at once, as far as that is known.
std::int64_t most_checkpoints(const Config& config, const Timeline& timeline) {
  const std::int64_t best = config.save_best.metric.empty() ? 0 : 1;
  const Interval& interval = config.save_interval.every;
  if (!interval) return best;
  const std::int64_t keep = config.save_num_checkpoints_to_keep;
  if (interval->unit == TimeUnit::seconds) return best + std::max<std::int64_t>(1, keep + 1);
  const std::int64_t period = std::max<std::int64_t>(1, timeline.steps_for(*interval));
  const std::int64_t saves = std::min<std::int64_t>(divide_up(timeline.total_steps(), period), 1 << 20);
  return best + (keep < 0 ? saves : std::min(saves, keep + 1));
}

void say_what_is_redone(const RunFolder& folder, const ResumePoint& start) {
  const std::int64_t first = start.state.progress.step + 1;
  const std::int64_t last = last_logged_step(folder.metrics());
  if (last < first || start.overwrites) return;
  const std::string steps =
      first == last ? fmt::format("step {}", last) : fmt::format("steps {} to {}", first, last);
  if (start.kind == ResumePoint::Kind::chosen) return log::info("Doing {} again", steps);
  log::warning(
      "doing {} again, as {}", steps,
      first == 1 ? "there is no checkpoint" : fmt::format("the newest checkpoint is of step {}", first - 1));
}

/// The first change to the run folder. Returns the run's lineage.
std::string prepare_folder(const RunPlan& plan, Snapshot& snapshot) {
  const Config& config = plan.config;
  const ResumePoint& start = plan.start;
  const Workload& workload = plan.workload;
  const RunFolder folder(config.save_folder);
  std::int64_t left_out = 0;
  for (const Parameter& frozen : workload.tensors.frozen) {
    if (!workload.tensors.saves_frozen)
      left_out += frozen.value.numel() * (config.save_dtype == SaveDtype::fp32 ? 4 : 2);
  }
  check_space(folder, snapshot, most_checkpoints(config, plan.timeline), left_out);
  std::string lineage = settle_lineage(folder, start);
  prepare_run_folder(start, config);
  say_what_is_redone(folder, start);
  const std::int64_t step = start.state.progress.step;
  if (step > 0 && !fs::exists(folder.checkpoint(step))) {
    // A run that starts from another folder's checkpoint must find it here after a kill.
    snapshot.state.best = start.state.best;
    save_checkpoint(folder, snapshot, -1);
  }
  bring_best_along(start, folder);
  snapshot.state.best = inherit_best(config.save_best, start.state.best, folder,
                                     rows_behind(config.save_best.metric, config, workload));
  activity::note_checkpoint(step);
  return lineage;
}

/// A collective: those of the ranks whose save_folder is rank 0's, and not only one of the same name.
std::vector<int> find_disk_sharers(Group& group, const RunFolder& folder) {
  if (group.size() == 1) return {0};
  const fs::path mark = folder.root() / "logs" / group.broadcast_text(".seen-" + unique_token());
  if (group.is_rank_zero()) {
    fs::create_directories(mark.parent_path());
    File::create(mark);
  }
  const boost::scope::defer_guard tidy([&] {
    if (std::error_code ignored; group.is_rank_zero()) fs::remove(mark, ignored);
  });
  group.barrier();
  std::error_code unseen;
  std::vector<int> sharers;
  for (int rank = 0; const std::string& answer : group.gather_texts(fs::exists(mark, unseen) ? "seen" : "")) {
    if (!answer.empty()) sharers.push_back(rank);
    ++rank;
  }
  return sharers;
}

/// A collective of the first replica. Its ranks read their own pieces, if they resume from a checkpoint in a
/// folder that they share, and which rank 0 has therefore checked. Returns what is left for rank 0 to load.
Loaded load_own_pieces(const TrainingRun& run, bool all_share_disk) {
  const fs::path own = RunFolder(run.config.save_folder).checkpoint(run.progress.step);
  std::error_code missing;
  const bool resumes_there = run.group.is_rank_zero() && fs::equivalent(run.plan.start.folder, own, missing);
  if (!run.sharding.is_split() || !run.sharding.shards().any(all_share_disk && resumes_there))
    return Loaded::all;
  load_checkpoint(own, run.views, Loaded::own_pieces);
  return Loaded::whole_ones;
}

/// A collective of the first replica. With whole weights, a checkpoint has the same files on any layout.
Writers choose_writers(const TrainingRun& run, std::vector<int> disk_sharers) {
  if (!run.store.shards_blocks()) return {};
  const std::vector<std::string> hosts = run.sharding.shards().gather_texts(host_name());
  const bool are_several = disk_sharers.size() > 1;
  return {std::move(disk_sharers), static_cast<int>(std::ranges::count(hosts, host_name())), are_several};
}

/// A collective. Only rank 0 has seen how private the model is.
void share_privacy(Group& group) {
  const std::string own = std::to_string(static_cast<int>(withheld_permissions()));
  withhold_permissions(static_cast<fs::perms>(std::stoi(group.broadcast_text(own))));
}

}  // namespace

Snapshot view_state(const RunPlan& plan, ParameterStore& store, std::vector<NamedTensor> optimizer_state) {
  Snapshot snapshot{{}, store.model_tensors(), std::move(optimizer_state), {}, store.auxiliary_tensors()};
  plan.workload.storage->choose_weights(snapshot);
  snapshot.take_shards_from(store.sharded());
  return snapshot;
}

void read_first_state(const RunPlan& plan, Snapshot& snapshot, Loaded which) {
  const Config& config = plan.config;
  const ResumePoint& start = plan.start;
  const Timeline& timeline = plan.timeline;
  const Workload& workload = plan.workload;
  ModelStorage& storage = *workload.storage;
  snapshot.files = storage.files();
  snapshot.state = {
      .progress = start.state.progress,
      .owes_evaluation = start.state.owes_evaluation,
      .total_steps = timeline.total_steps(),
      .max_duration = to_string(config.max_duration),
      .keys = result_keys(config),
      .data_fingerprint = workload.data.fingerprint,
      .model_commit = start.kind == ResumePoint::Kind::fresh ? storage.commit() : start.state.model_commit,
      .best = {},
      .components = {},
      .callbacks = start.state.callbacks,
      .reading = workload.data.schema,
      .base_model =
          start.kind == ResumePoint::Kind::fresh ? workload.card.base_model : start.state.base_model};
  if (start.kind == ResumePoint::Kind::fresh) {
    if (!config.load_path.empty()) log::info("Starting from the weights in {}", config.load_path);
    storage.load_first_weights(snapshot.weights);
    storage.prepare_checkpoints(snapshot, start);
  } else {
    storage.prepare_checkpoints(snapshot, start);
    load_checkpoint(start.folder, snapshot, which);
    log::info("Resuming after step {} from {}", start.state.progress.step, start.folder.string());
  }
}

TrainingRun::TrainingRun(const RunPlan& run_plan, const Process& own_process, ParameterStore& parameter_store,
                         std::optional<MetricsLogger>& metrics_logger)
    : plan(run_plan),
      config(plan.config),
      process(own_process),
      group(*process.group),
      sharding(*process.sharding),
      device(process.device),
      store(parameter_store),
      optimizer(config.optimizer, store.local(), device.kernels()),
      schedule(make_schedule(config, plan.timeline)),
      scaler(config),
      batches(plan.training),
      evaluator(config, process, plan.workload, "eval"),
      callbacks(group, store.local(), plan.timeline.total_steps(), plan.timeline.steps_per_epoch()),
      views(view_state(plan, store, store.add_state(optimizer.state().pieces()))),
      logger(metrics_logger),
      progress(plan.start.state.progress) {
  if (plan.validation) validation_batches.emplace(*plan.validation);
  check_watched_metrics(config, evaluator.metric_names());
  group.barrier();  // rank 0 must not touch the run folder before all have their memory
}

void TrainingRun::load(const JobHistory& history, std::optional<StatusFile>& status) {
  callbacks.move_to(progress);
  callbacks.fire(Event::before_load);
  Loaded left = Loaded::all;
  if (sharding.is_in_first_replica()) {
    const RunFolder folder(config.save_folder);
    const std::vector<int> sharers = find_disk_sharers(sharding.shards(), folder);
    left = load_own_pieces(*this, std::ssize(sharers) == sharding.shards().size());
    writer.emplace(folder, config.save_num_checkpoints_to_keep, choose_writers(*this, sharers),
                   [&metrics = logger] { metrics->sync(); });
  }
  Snapshot snapshot = views;
  std::string lineage;
  store.on_rank_zero([&] { read_first_state(plan, snapshot, left); });
  store.broadcast_loaded();
  for (auto& [name, content] : evaluator.prepare_objective(store)) snapshot.files[name] = std::move(content);
  store.on_rank_zero([&] {
    lineage = prepare_folder(plan, snapshot);
    history.mark_prepared(RunFolder(config.save_folder));
    write_briefing(plan.workload, device, snapshot);
    logger.emplace(plan, group.size(), *status);
    checkpointer.emplace(plan, TimeLimit(config.time_limit, history.age()), *logger, *writer, snapshot);
  });
  group.barrier();  // a first save may take longer than NCCL waits
  for (const at::Tensor& buffer : optimizer.state().all()) {
    if (progress.step > 0 && buffer.numel() > 0) sharding.replicas().broadcast(buffer);
  }
  share_privacy(group);
  if (sharding.replicas().size() > 1) {
    if (auto appointed = Standby::appoint(plan, process, std::move(snapshot), lineage))
      standby.emplace(std::move(*appointed));
  }
  callbacks.restore(plan.start.state.callbacks);
  callbacks.fire(Event::after_load);
}

void TrainingRun::load_to_replay() {
  callbacks.move_to(progress);
  callbacks.fire(Event::before_load);
  read_first_state(plan, views);
  store.broadcast_loaded();
  evaluator.prepare_objective(store);
  callbacks.restore(plan.start.state.callbacks);
  callbacks.fire(Event::after_load);
}

double TrainingRun::rate(double peak) const {
  Schedule own = schedule;
  own.peak = peak;
  const auto& factor = plan.workload.rate_factor;
  return own.rate(next.step) * (factor ? factor(next.step, schedule.total_steps) : 1);
}

}  // namespace lockstep
