#pragma once

#include "worker/engine/training_run.hpp"

namespace lockstep {

/// One try at a step's passes on this rank.
class StepPasses final : public Passes {
 public:
  StepPasses(TrainingRun& run, const Step& training, const Step& validation);

  /// This rank's part of `train/loss` and of the objective's terms: fp64, on the device.
  const at::Tensor& terms() const { return terms_; }
  /// Throws the error of a sum() that ran out of memory, if one did.
  void report_shortage() const;

  std::int64_t step() const override { return run_.callbacks.step(); }
  std::int64_t total_steps() const override { return run_.callbacks.total_steps(); }
  const Step& training() const override { return training_; }
  const Step& validation() const override { return validation_; }
  at::Tensor gather(std::int64_t width, const std::function<at::Tensor(const MicroBatch&)>& compute) override;
  at::Tensor reserve(at::IntArrayRef shape) override;
  void sum(const at::Tensor& reserved, const std::function<void()>& fill) override;
  void backward(const MicroBatch& micro, const std::function<at::Tensor()>& loss, bool last) override;
  void add(const std::string& term, const at::Tensor& part) override;
  void add_once(const std::string& term, const at::Tensor& whole) override;

 private:
  TrainingRun& run_;
  const Step& training_;
  const Step& validation_;
  std::vector<std::string> names_;
  at::Tensor terms_;
  bool may_gather_ = true;
  bool may_sum_ = true;
  bool is_over_ = false;
  std::exception_ptr shortage_;
};

}  // namespace lockstep
