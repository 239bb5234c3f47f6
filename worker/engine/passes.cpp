#include "worker/engine/passes.hpp"

#include "common/log.hpp"
#include "lockstep/objective.hpp"
#include "worker/ops/dropout.hpp"

namespace lockstep {

void Objective::run(Passes& passes) {
  const Step& step = passes.training();
  for (const MicroBatch& micro : step.micro_batches) {
    const auto part = [&] {
      const at::Tensor each = losses(micro.batch);
      if (each.dim() != 1 || each.size(0) != std::ssize(micro.rows)) {
        throw InputError(
            "Objective::losses() must give one loss for each of the {} samples, but gives the shape {}",
            micro.rows.size(), c10::str(each.sizes()));
      }
      at::Tensor loss = each.to(at::kFloat).sum().div(step.weight > 0 ? step.weight : 1);
      passes.add("train/loss", loss);
      return loss;
    };
    passes.backward(micro, part, &micro == &step.micro_batches.back());
  }
}

void seed_generators(const MicroBatch& micro, at::Device device) {
  seed_generator(at::kCPU, micro.seed);
  if (!device.is_cpu()) seed_generator(device, micro.seed);
}

void fail_together(Group& group, const Failure& failure) {
  try {
    group.barrier();
  } catch (const LostPeer& gone) {
    log::debug("{}", gone.what());
  }
  throw failure;
}

std::int64_t halve_micro_batches(const BatchSource& source, const Step& step, std::int64_t tokens) {
  std::int64_t largest = 0;
  for (const MicroBatch& batch : step.micro_batches) {
    if (batch.rows.size() > 1) largest = std::max(largest, batch.tokens);
  }
  return source.partitioner.micro_batch_size ? 0 : std::min(largest, tokens) / 2;
}

std::string advise_on_memory(const BatchSource& source) {
  if (source.partitioner.micro_batch_size > 1) return "lower device_train_microbatch_size, or set it to auto";
  return "one sample is too much, so lower max_seq_len, turn on model.gradient_checkpointing, or shard "
         "the model over more workers";
}

}  // namespace lockstep
