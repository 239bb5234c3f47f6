#pragma once

#include "common/errors.hpp"
#include "worker/data/batch_source.hpp"
#include "worker/distributed/group.hpp"

// What training and evaluation share around a forward pass.
namespace lockstep {

/// So that what a module draws from LibTorch's generators is the same after a resume.
void seed_generators(const MicroBatch& micro, at::Device device);

/// The tokens that `auto` micro-batches may have in a second try at a step that ran out of memory. 0 if they
/// cannot get smaller, as their size is fixed or each is one sample.
std::int64_t halve_micro_batches(const BatchSource& source, const Step& step, std::int64_t tokens);

/// Advice for a step that ran out of memory and whose micro-batches cannot shrink.
std::string advise_on_memory(const BatchSource& source);

/// For a failure that all ranks know of. None leaves before rank 0 knows too, which would otherwise take
/// it for a lost peer and save the broken model.
[[noreturn]] void fail_together(Group& group, const Failure& failure);

}  // namespace lockstep
