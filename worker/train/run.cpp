#include "worker/train/run.hpp"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>

#include "common/cores.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/checkpoint/pretrained.hpp"
#include "worker/objectives/classification.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/pooled_memory.hpp"
#include "worker/train/folder_setup.hpp"
#include "worker/train/inputs.hpp"
#include "worker/train/trainer.hpp"

namespace lockstep {
namespace {

/// Rows that evaluation deals out at a time, for each rank. A request to stop waits for that many.
constexpr std::int64_t evaluation_rows_per_rank = 32;

/// The leader's progress, on every rank.
Progress share(Group& group, const Progress& progress) {
  const at::Tensor counts = at::tensor({progress.step, progress.samples, progress.tokens}, at::kLong);
  group.broadcast(counts);
  const auto* values = counts.const_data_ptr<std::int64_t>();
  return {values[0], values[1], values[2]};
}

/// Each rank reads the data itself, and a file may change between their reads.
void require_same_data(Group& group, const Inputs& inputs) {
  const FileSet own{{"train_loader", inputs.train.fingerprint()},
                    {"eval_loader", inputs.eval ? inputs.eval->fingerprint() : ""}};
  FileSet leaders = own;
  group.broadcast_files(leaders);
  for (const auto& [loader, fingerprint] : own) {
    if (leaders.at(loader) == fingerprint) continue;
    throw InputError("rank {} read other data from {}.path than rank 0 did", group.rank(), loader);
  }
  group.barrier();
}

Schedule make_schedule(const Config& config, const Timeline& timeline) {
  const std::int64_t warmup = timeline.steps_for(config.scheduler.t_warmup);
  if (warmup > timeline.total_steps()) {
    log::warning("the warm-up takes {} steps and the run only {}, so the rate never reaches optimizer.lr",
                 warmup, timeline.total_steps());
  }
  return {config.scheduler, config.optimizer.lr, warmup, timeline.total_steps()};
}

void load_first_weights(const Config& config, const ModelSource& source, const Inputs& inputs,
                        std::span<const Parameter> parameters) {
  if (source.repository && config.model.use_pretrained) {
    return load_pretrained(*source.repository, parameters,
                           {.origin = config.model.pretrained_model_name,
                            .prefix = inputs.architecture.names.prefix,
                            .keep_outputs = inputs.keeps_head,
                            .vocabulary_rows = inputs.stored_vocab_size,
                            .seed = config.seed});
  }
  log::info("All weights start fresh");
  for (const Parameter& parameter : parameters) {
    for (const NamedTensor& part : split_by_name(parameter, parameter.value))
      initialise(part, parameter.init, config.seed);
  }
}

/// The most checkpoints that will be on the disk at once, as far as that is known.
std::int64_t most_checkpoints(const Config& config, const Timeline& timeline) {
  if (!config.save_interval) return 0;
  const std::int64_t keep = config.save_num_checkpoints_to_keep;
  if (config.save_interval->unit == TimeUnit::seconds) return std::max<std::int64_t>(1, keep + 1);
  const std::int64_t period = std::max<std::int64_t>(1, timeline.steps_for(*config.save_interval));
  const std::int64_t saves = std::min<std::int64_t>((timeline.total_steps() + period - 1) / period, 1 << 20);
  return keep < 0 ? saves : std::min(saves, keep + 1);
}

/// The leader's last preparations: fills the snapshot's tensors, and only then touches the run folder.
void begin_run(const Config& config, const Start& start, const ModelSource& source, const Inputs& inputs,
               const Classifier& model, const Timeline& timeline, Snapshot& snapshot) {
  snapshot.state = {
      .progress = start.state.progress,
      .owes_evaluation = start.state.owes_evaluation,
      .total_steps = timeline.total_steps(),
      .max_duration = to_string(config.max_duration),
      .keys = result_keys(config),
      .data_fingerprint = inputs.train.fingerprint(),
      .model_commit = source.repository ? source.repository->commit() : start.state.model_commit,
      .components = {}};
  if (start.kind == Start::Kind::fresh) {
    load_first_weights(config, source, inputs, model.parameters());
  } else {
    load_checkpoint(start.folder, snapshot);
    log::info("Resuming after step {} from {}", start.state.progress.step, start.folder.string());
  }
  const RunFolder folder(config.save_folder);
  check_space(folder, snapshot, most_checkpoints(config, timeline));
  prepare_run_folder(start, config);
  // A run that starts from another folder's checkpoint must find it here after a kill.
  const std::int64_t step = start.state.progress.step;
  if (step > 0 && !fs::exists(folder.checkpoint(step))) save_checkpoint(folder, snapshot, -1);
}

}  // namespace

void prepare_process(const RankEnvironment& place, const RunOptions& options) {
  pool_cpu_tensors();
  // oneDNN compiles a kernel for each new shape, and nearly every packed batch has one.
  at::globalContext().setUserEnabledMkldnn(false);
  const auto given = parse_integer(environment_variable("OMP_NUM_THREADS").value_or(""));
  at::set_num_threads(
      given > 0 ? static_cast<int>(*given)
                : share_of_cores(Cores::detect(), place.local_rank, place.local_world_size).threads);
  if (options.debug) enable_anomaly_detection();
  log::info("Rank {} of {}: cpu, {} thread{}", place.rank, place.world_size, at::get_num_threads(),
            at::get_num_threads() == 1 ? "" : "s");
}

int run_training(const Config& config, const RunOptions& options, Group& group) {
  const at::Device device = at::kCPU;
  const RunFolder folder(config.save_folder);
  const bool leader = group.is_leader();
  const std::optional<File> lock = leader ? std::optional(folder.lock()) : std::nullopt;
  const Start start = leader ? choose_start(config, options.resume) : Start{};
  ModelSource source = leader ? open_model_source(config, start) : ModelSource{};
  group.broadcast_files(source.files);
  const Progress progress = share(group, start.state.progress);

  const Inputs inputs =
      read_inputs(config, source.files, progress.step > 0, options.debug ? 1 : at::get_num_threads());
  require_same_data(group, inputs);
  const Dealer dealer = make_dealer(config, inputs, group.size());
  const BatchSource training{inputs.train, training_plan(config, inputs), dealer, group.rank(), device,
                             config.seed};
  const Timeline timeline(config.max_duration, training.plan, inputs.train);
  const bool finished = check_continuation(start, config, inputs.train.fingerprint(), timeline.total_steps());
  if (group.any(finished)) {
    log::info("This run is finished. The model is in {}", folder.final_model().string());
    group.barrier();
    return exit_done;
  }

  const Classifier model(inputs.architecture, inputs.labels.outputs());
  const FlatParameters parameters(model.parameters(), device);
  Optimizer optimizer(config.optimizer, config.clipping, parameters);
  std::optional<Recorder> recorder;
  if (leader) {
    Snapshot snapshot{inputs.files, parameters.named_views(parameters.values()), optimizer.named_state(), {}};
    begin_run(config, start, source, inputs, model, timeline, snapshot);
    recorder.emplace(config, timeline, std::move(snapshot));
  }
  group.broadcast(parameters.values());
  if (progress.step > 0) {
    for (const at::Tensor& buffer : optimizer.state()) group.broadcast(buffer);
  }

  std::optional<BatchSource> evaluation;
  if (inputs.eval) {
    const BatchPlan plan(
        {.rows = inputs.eval->rows(), .batch_size = evaluation_rows_per_rank * group.size()});
    evaluation.emplace(*inputs.eval, plan, dealer, group.rank(), device, std::nullopt);
  }
  const Classification objective(model, inputs.labels.outputs(), config.fused_kernels);
  const Trainer trainer{.group = group,
                        .training = training,
                        .evaluation = evaluation ? &*evaluation : nullptr,
                        .objective = objective,
                        .parameters = parameters,
                        .optimizer = optimizer,
                        .schedule = make_schedule(config, timeline),
                        .recorder = recorder ? &*recorder : nullptr};
  const bool completed = trainer.train(progress);
  if (!completed) {
    const bool acts_again = config.save_overwrite || !config.autoresume || !options.resume.empty();
    log::info("Stopped. To continue, run {}",
              acts_again ? "lockstep train " + folder.config().string() : "the same command");
  }
  group.barrier();
  return completed ? exit_done : exit_stopped;
}

}  // namespace lockstep
