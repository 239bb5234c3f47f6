#pragma once

#include <vector>

#include "lockstep/passes.hpp"
#include "worker/data/batch_partitioner.hpp"
#include "worker/data/batch_plan.hpp"

namespace lockstep {

/// Turns a step's number into this rank's micro-batches.
struct BatchSource {
  const Dataset& data;
  BatchPlan plan;
  BatchPartitioner partitioner;
  int rank = 0;
  at::Device device = at::kCPU;
  std::optional<std::int64_t> seed;  ///< of the samples' keys; empty in evaluation, which has none

  Step step(std::int64_t number, std::int64_t micro_batch_tokens = BatchPartitioner::auto_tokens) const;
  /// By place, what each sample adds to that step's weight.
  std::vector<double> weights(std::int64_t number) const;

 private:
  std::uint64_t key_of(std::int64_t number) const;
  double weight_of(std::int64_t row, std::uint64_t step_key, std::size_t place) const;
};

/// Holds one step ahead, so that it can be packed and sent while a GPU is busy with the one before.
class Prefetcher {
 public:
  explicit Prefetcher(const BatchSource& source) : source_(source) {}

  void prepare(std::int64_t number, std::int64_t micro_batch_tokens);
  Step take(std::int64_t number, std::int64_t micro_batch_tokens);

 private:
  const BatchSource& source_;
  std::pair<std::int64_t, std::int64_t> key_;
  Step step_;
};

}  // namespace lockstep
