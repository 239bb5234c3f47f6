#include "worker/engine/plan.hpp"

#include "common/activity.hpp"
#include "common/log.hpp"
#include "common/random.hpp"
#include "common/rounding.hpp"
#include "common/text.hpp"
#include "worker/engine/precision.hpp"

namespace lockstep {
namespace {

/// Gives every rank the record of rank 0's checkpoint, if it has one.
void share_record(Group& group, ResumePoint& start) {
  const std::string record =
      group.broadcast_text(start.kind == ResumePoint::Kind::fresh ? "" : format_run_state(start.state));
  if (!group.is_rank_zero() && !record.empty()) start.state = *parse_run_state(record, "rank 0's checkpoint");
}

ResumePoint agree_on_start(Config& config, const RunOptions& options, Process& process, int world_size) {
  Group& group = *process.group;
  check_consistency(group, shared_keys(config));
  activity::enter("opening the model");
  ResumePoint start =
      group.is_rank_zero() ? choose_resume_point(config, options.resume, options.history) : ResumePoint{};
  share_record(group, start);
  const auto saved = start.state.keys.find("global_train_batch_size");
  settle_batch_size(config, world_size,
                    saved != start.state.keys.end() ? parse_integer(saved->second) : std::nullopt);
  settle_training_precision(config, process, start.state);
  return start;
}

BatchPlan plan_batches(const Config& config, const Workload& workload) {
  return BatchPlan({.rows = workload.data.train.data->size(),
                    .batch_size = *config.global_train_batch_size,
                    .seed = config.seed,
                    .shuffle = config.train_loader.shuffle,
                    .drop_last = config.train_loader.drop_last,
                    .mix = workload.data.mix,
                    .most_steps = config.train_subset_num_batches});
}

BatchPartitioner make_partitioner(const Config& config, const Workload& workload, const Process& process,
                                  int world_size) {
  const Device& device = process.device;
  const at::ScalarType type = device.execution().product_type;
  // Ranks must agree on the split, also where only some of their GPUs have flash attention.
  const bool keeps_places_close = process.group->any(device.kernels().uses_flash_attention(type));
  BatchPartitioner partitioner{world_size, config.device_train_microbatch_size,
                               workload.cost.attention_parity, device.kernels().pads_attention(type),
                               keeps_places_close};
  const std::int64_t share = divide_up(*config.global_train_batch_size, world_size);
  if (partitioner.micro_batch_size > share) {
    log::warning(
        "device_train_microbatch_size is lowered from {} to {}, a worker's share of the global batch",
        *partitioner.micro_batch_size, share);
    partitioner.micro_batch_size = share;
  }
  return partitioner;
}

/// Its batches are as large as the training's, and have an order and keys of their own.
std::optional<BatchSource> plan_validation(const Config& config, const Workload& workload,
                                           const BatchSource& training) {
  const auto& data = workload.data.validation.data;
  if (!data) return std::nullopt;
  const auto seed = static_cast<std::int64_t>(stream_key(config.seed, Stream::validation) >> 1);
  const BatchPlan plan({.rows = data->size(),
                        .batch_size = *config.global_train_batch_size,
                        .seed = seed,
                        .shuffle = config.train_loader.shuffle});
  return BatchSource{*data, plan, training.partitioner, training.rank, training.device, seed};
}

std::int64_t count_steps(const WorkloadData& data, const BatchPlan& plan, std::int64_t tokens) {
  if (data.steps_for_tokens) return data.steps_for_tokens(plan, tokens);
  return plan.steps_for_tokens(tokens, 0, [&](std::int64_t row) { return data.train.data->length(row); });
}

}  // namespace

Facts facts_of(const Workload& workload) {
  const WorkloadData& data = workload.data;
  Facts facts;
  const auto add = [&](const NamedData& set, const std::string& fingerprint) {
    facts["the data in " + set.origin] =
        fmt::format("{} rows with the checksum {}", set.data->size(), fingerprint);
  };
  if (data.train.data) add(data.train, data.fingerprint);
  if (const NamedData& set = data.validation; set.data) add(set, set.data->fingerprint());
  for (const auto* sets : {&data.eval, &data.test}) {
    for (const NamedData& set : *sets) add(set, set.data->fingerprint());
  }
  std::int64_t weights = 0;
  for (const Parameter& parameter : workload.tensors.trained) weights += parameter.value.numel();
  facts["the number of weights"] = std::to_string(weights);
  facts["the number of callbacks"] = std::to_string(workload.callbacks.size());
  return facts;
}

// Each rank reads the data itself, perhaps from its own node's copy.
Workload make_agreed_workload(const MakeWorkload& make, const WorkloadRequest& request) {
  Workload workload = make(request);
  check_consistency(*request.process.group, facts_of(workload));
  return workload;
}

RunPlan::RunPlan(Config given, const RunOptions& options, Process& process, const MakeWorkload& make,
                 int world_size)
    : config(std::move(given)),
      start(agree_on_start(config, options, process, world_size)),
      workload(make_agreed_workload(
          make, {config, process, start, start.state.progress.step > 0, false, options.debug})),
      training{*workload.data.train.data,
               plan_batches(config, workload),
               make_partitioner(config, workload, process, world_size),
               process.group->rank(),
               process.device,
               config.seed},
      validation(plan_validation(config, workload, training)),
      timeline(config.max_duration, training.plan,
               [this](std::int64_t tokens) { return count_steps(workload.data, training.plan, tokens); }),
      finished(process.group->any(
          check_continuation(start, config, workload.data.fingerprint, timeline.total_steps()))) {
  // A longer run, or --resume, goes on past an early end.
  if (timeline.total_steps() != start.state.total_steps || !options.resume.empty())
    start.state.progress.ended_early = false;
}

}  // namespace lockstep
