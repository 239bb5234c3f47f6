#include "worker/engine/step_passes.hpp"

#include <algorithm>

#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include "common/activity.hpp"
#include "common/text.hpp"
#include "worker/engine/passes.hpp"
#include "worker/ops/pooled_memory.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {

StepPasses::StepPasses(TrainingRun& run, const Step& training, const Step& validation)
    : run_(run),
      training_(training),
      validation_(validation),
      names_(run.plan.workload.objective->terms()),
      terms_(at::zeros({1 + std::ssize(names_)}, at::TensorOptions(at::kDouble).device(run.device))) {
  names_.insert(names_.begin(), "train/loss");
}

at::Tensor StepPasses::gather(std::int64_t width,
                              const std::function<at::Tensor(const MicroBatch&)>& compute) {
  if (!std::exchange(may_gather_, false))
    throw InputError("Passes::gather() may be called only once in a step, and before backward()");
  at::Tensor all = reserve({training_.samples, width});
  sum(all, [&] {
    for (const MicroBatch& micro : training_.micro_batches) {
      activity::enter("forward", step());
      seed_generators(micro, run_.device);
      all.index_copy_(0, upload(micro.places, all.device()), compute(micro).detach().to(at::kFloat));
    }
  });
  report_shortage();
  return all;
}

at::Tensor StepPasses::reserve(at::IntArrayRef shape) {
  try {
    const MemoryBudget budget(run_.device.host_budget());
    return at::zeros(shape, terms_.options().dtype(at::kFloat));
  } catch (const c10::Error& error) {
    if (!is_out_of_memory(error)) throw;
    // It has nothing to join the sum with, and smaller micro-batches would not help.
    throw OutOfMemory(
        "out of memory for the {} that each worker keeps of the whole global batch; lower "
        "global_train_batch_size",
        format_bytes(c10::multiply_integers(shape) * std::int64_t{sizeof(float)}));
  }
}

// A rank that runs out of memory still joins this sum and the later ones. The others go on with wrong values,
// until the agreement has all of them redo the step.
void StepPasses::sum(const at::Tensor& reserved, const std::function<void()>& fill) {
  if (!may_sum_) throw InputError("Passes::sum() may be called only before backward()");
  try {
    const MemoryBudget budget(run_.device.host_budget());
    activity::enter("forward", step());
    if (!shortage_) fill();
  } catch (const c10::Error& error) {
    if (!is_out_of_memory(error)) throw;
    shortage_ = std::current_exception();
  }
  activity::enter("the all-reduce", step());
  run_.store.finish_passes();
  // Not all_reduce_async(): behind a dead peer, the kernels that use the sum would fill the queue and block
  // the host.
  run_.group.all_reduce(reserved);
}

void StepPasses::report_shortage() const {
  if (shortage_) std::rethrow_exception(shortage_);
}

void StepPasses::backward(const MicroBatch& micro, const std::function<at::Tensor()>& loss, bool last) {
  if (std::exchange(is_over_, last)) throw InputError("Passes::backward() was called after the last pass");
  may_gather_ = may_sum_ = false;
  report_shortage();
  const MemoryBudget budget(run_.device.host_budget());
  CallbackList& callbacks = run_.callbacks;
  activity::enter("forward", step());
  seed_generators(micro, run_.device);
  callbacks.fire(Event::before_loss);
  const at::Tensor value = loss();
  callbacks.fire(Event::after_loss);

  activity::enter("backward", step());
  callbacks.fire(Event::before_backward);
  if (value.requires_grad())
    run_.store.backward(run_.scaler.is_enabled() ? value.mul(callbacks.loss_scale()) : value, last);
  callbacks.fire(Event::after_backward);
}

void StepPasses::add(const std::string& term, const at::Tensor& part) {
  const auto found = std::ranges::find(names_, term);
  if (found == names_.end()) throw InputError("'{}' is added to, but is not among Objective::terms()", term);
  terms_[found - names_.begin()].add_(part.detach().reshape({}));
}

void StepPasses::add_once(const std::string& term, const at::Tensor& whole) {
  if (run_.group.is_rank_zero()) add(term, whole);
}

}  // namespace lockstep
