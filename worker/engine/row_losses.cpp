#include "worker/engine/row_losses.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>

#include "common/activity.hpp"
#include "common/text.hpp"
#include "worker/engine/passes.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

/// [samples], by place.
at::Tensor losses_by_place(const Workload& workload, const Step& step, at::Device device) {
  const at::NoGradGuard no_gradients;
  if (workload.sample_losses) return workload.sample_losses(step).to(at::kDouble).cpu();
  at::Tensor all = at::zeros({step.samples}, at::kDouble);
  for (const MicroBatch& micro : step.micro_batches) {
    activity::tick();
    seed_generators(micro, device);
    all.index_copy_(0, upload(micro.places, at::kCPU),
                    workload.objective->losses(micro.batch).to(at::kDouble).cpu());
  }
  return all;
}

}  // namespace

std::vector<RowLoss> compute_row_losses(const RunPlan& plan, std::int64_t step,
                                        std::int64_t micro_batch_tokens) {
  BatchSource whole = plan.training;
  whole.partitioner.world_size = 1;
  whole.rank = 0;
  const Step batches = whole.step(step, micro_batch_tokens);
  const at::Tensor losses = losses_by_place(plan.workload, batches, whole.device);
  const std::vector<double> weights =
      plan.workload.sample_losses ? std::vector(batches.rows.size(), 1.0) : whole.weights(step);
  const double total = std::reduce(weights.begin(), weights.end());
  std::vector<RowLoss> rows;
  for (const double loss : std::span(losses.const_data_ptr<double>(), weights.size())) {
    const double weight = weights[rows.size()];
    rows.push_back(
        {batches.rows[rows.size()], weight > 0 ? loss / weight : loss, total > 0 ? loss / total : loss});
  }
  std::ranges::stable_sort(rows, std::greater{},
                           [](const RowLoss& row) { return std::isfinite(row.part) ? row.part : INFINITY; });
  return rows;
}

std::string inspect_command(const Config& config, std::int64_t step) {
  return fmt::format("lockstep inspect {} --step {}{}", shell_word(config.save_folder), step,
                     config.train_loader.source.paths.empty() ? " --worker PROGRAM" : "");
}

}  // namespace lockstep
