#include "worker/tasks/user_module/objective.hpp"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/nn/module.h>

namespace lockstep {
namespace {

struct Autocast {
  at::DeviceType device;
  at::ScalarType type;

  at::Tensor operator()(const std::function<at::Tensor()>& forward) const {
    if (type == at::kFloat) return forward();
    at::autocast::set_autocast_dtype(device, type);
    at::autocast::set_autocast_enabled(device, true);
    const auto leave = c10::make_scope_exit([&] {
      at::autocast::set_autocast_enabled(device, false);
      at::autocast::clear_cache();
    });
    return forward();
  }
};

/// Only the forward passes are under autocast.
class CastPasses final : public Passes {
 public:
  CastPasses(Passes& inner, Autocast cast) : inner_(inner), cast_(cast) {}

  std::int64_t step() const override { return inner_.step(); }
  std::int64_t total_steps() const override { return inner_.total_steps(); }
  const Step& training() const override { return inner_.training(); }
  const Step& validation() const override { return inner_.validation(); }
  at::Tensor gather(std::int64_t width,
                    const std::function<at::Tensor(const MicroBatch&)>& compute) override {
    return inner_.gather(width,
                         [&](const MicroBatch& micro) { return cast_([&] { return compute(micro); }); });
  }
  at::Tensor reserve(at::IntArrayRef shape) override { return inner_.reserve(shape); }
  void sum(const at::Tensor& reserved, const std::function<void()>& fill) override {
    inner_.sum(reserved, [&] {
      cast_([&] {
        fill();
        return reserved;
      });
    });
  }
  void backward(const MicroBatch& micro, const std::function<at::Tensor()>& loss, bool last) override {
    inner_.backward(micro, [&] { return cast_(loss); }, last);
  }
  void add(const std::string& term, const at::Tensor& part) override { inner_.add(term, part); }
  void add_once(const std::string& term, const at::Tensor& whole) override { inner_.add_once(term, whole); }

 private:
  Passes& inner_;
  Autocast cast_;
};

class ModuleObjective final : public Objective {
 public:
  ModuleObjective(const Experiment& experiment, Autocast cast)
      : module_(experiment.module), inner_(experiment.objective), cast_(cast) {}

  at::Tensor losses(const Batch& batch) override { return inner_->losses(batch); }
  void run(Passes& passes) override {
    set_mode(/*training=*/true);
    CastPasses cast(passes, cast_);
    inner_->run(cast);
  }
  std::vector<std::string> terms() const override { return inner_->terms(); }
  at::Tensor outcomes(const Batch& batch) override {
    set_mode(/*training=*/false);
    return cast_([&] { return inner_->outcomes(batch); });
  }
  void settle(const at::Tensor& outcomes) override { inner_->settle(outcomes); }
  Metrics score(const at::Tensor& outcomes) override { return inner_->score(outcomes); }

 private:
  void set_mode(bool training) {
    if (std::exchange(training_, training) != training) module_->train(training);
  }

  std::shared_ptr<torch::nn::Module> module_;
  std::shared_ptr<Objective> inner_;
  Autocast cast_;
  std::optional<bool> training_;
};

}  // namespace

std::shared_ptr<Objective> make_module_objective(const Experiment& experiment, at::DeviceType device,
                                                 at::ScalarType type) {
  return std::make_shared<ModuleObjective>(experiment, Autocast{device, type});
}

}  // namespace lockstep
