#pragma once

#include "lockstep/worker.hpp"
#include "worker/checkpoint/run_state.hpp"
#include "worker/distributed/group.hpp"
#include "worker/engine/signals.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// Calls a run's callbacks, and is what they see of it.
class CallbackList final : public Run {
 public:
  CallbackList(Group& group, const FlatParameters& parameters, std::int64_t total_steps,
               std::int64_t steps_per_epoch)
      : group_(group),
        parameters_(parameters),
        total_steps_(total_steps),
        steps_per_epoch_(steps_per_epoch) {}

  /// `key` names its state in checkpoints. Ranks must add the same callbacks that are `heard_after_steps`,
  /// whose requests cost each step a second vote.
  void add(std::string key, std::shared_ptr<Callback> callback, bool heard_after_steps = false);

  void move_to(const Progress& progress) { progress_ = progress; }
  void fire(Event event);
  /// Returns `row` with what the callbacks have logged.
  const Metrics& fire(Event event, Metrics row);

  /// This rank's, since the last call.
  Requests take_requests() { return std::exchange(requests_, {}); }
  /// A collective: all ranks' requests, with `own` among them.
  Requests vote(const Requests& own);
  /// The same at the end of a step, where most runs need none.
  Requests vote_after_step() { return heard_after_steps_ ? vote({}) : Requests{}; }

  std::map<std::string, std::string> states() const;
  void restore(const std::map<std::string, std::string>& states);

  int rank() const override { return group_.rank(); }
  int world_size() const override { return group_.size(); }
  std::int64_t step() const override { return progress_.step; }
  std::int64_t total_steps() const override { return total_steps_; }
  std::int64_t steps_per_epoch() const override { return steps_per_epoch_; }
  const Metrics& metrics() const override { return row_; }
  void log(const std::string& name, double value) override;
  std::vector<NamedTensor> parameters() const override {
    note_change(parameters_.values());  // a write through data() would not count itself
    return parameters_.named_views(parameters_.values());
  }
  std::vector<NamedTensor> gradients() const override;
  double loss_scale() const override { return progress_.adapted.factor(); }
  void request_stop() override { requests_.finish = true; }
  void request_save() override { requests_.save = true; }
  void request_evaluation() override { requests_.evaluate = true; }

 private:
  Group& group_;
  const FlatParameters& parameters_;
  std::int64_t total_steps_;
  std::int64_t steps_per_epoch_;
  std::vector<std::pair<std::string, std::shared_ptr<Callback>>> callbacks_;
  bool heard_after_steps_ = false;
  Progress progress_;
  Metrics row_;
  std::map<std::string, double> logged_;
  Requests requests_;
};

}  // namespace lockstep
