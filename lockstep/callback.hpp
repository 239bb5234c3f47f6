#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

#include "lockstep/event.hpp"
#include "lockstep/metrics.hpp"

namespace lockstep {

struct NamedTensor {
  std::string name;
  at::Tensor tensor;
};

/// What a callback sees of a run, and what it can ask of it.
class Run {
 public:
  virtual ~Run() = default;

  virtual int rank() const = 0;
  virtual int world_size() const = 0;
  /// The step that is under way, from 1, or else the last one taken.
  virtual std::int64_t step() const = 0;
  virtual std::int64_t total_steps() const = 0;
  virtual std::int64_t steps_per_epoch() const = 0;

  /// The newest row of metrics: at step_end that step's, and at after_eval that evaluation's.
  virtual const Metrics& metrics() const = 0;
  /// Adds to that row, or at other events to the next. Only rank 0's values are kept.
  virtual void log(const std::string& name, double value) = 0;

  /// Views of the live tensors. The gradients are loss_scale() times too large.
  virtual std::vector<NamedTensor> parameters() const = 0;
  virtual std::vector<NamedTensor> gradients() const = 0;
  virtual double loss_scale() const = 0;

  // Any one rank may ask. All then act at the end of this step, or after this evaluation.
  /// Ends the run early, as finished.
  virtual void request_stop() = 0;
  virtual void request_save() = 0;
  virtual void request_evaluation() = 0;
};

class Callback {
 public:
  virtual ~Callback() = default;

  virtual void on(Event event, Run& run) = 0;

  /// Bytes for a checkpoint to keep. Rank 0's are saved, and given to all ranks before after_load. Another
  /// rank can save the last step in its place only if they are the same on all.
  virtual std::string state() const { return {}; }
  virtual void restore(const std::string& /*state*/) {}
};

}  // namespace lockstep
