// A user's worker with all that makes a module hard to train in parallel, and a callback that tells what it
// sees.
#include <csignal>
#include <filesystem>
#include <fstream>

#include <torch/nn/module.h>
#include <lockstep/worker.hpp>

namespace {

using lockstep::Event;

struct Network : torch::nn::Module, lockstep::Objective {
  Network(double probability, bool has_norm) : dropout(probability), normalises(has_norm) {
    register_parameter("again", tied);
    register_parameter("unused", at::ones({3}));
  }

  at::Tensor losses(const lockstep::Batch& batch) override {
    at::Tensor x = batch.tensors[0].matmul(frozen).matmul(tied);
    if (normalises) x = at::batch_norm(x, {}, {}, mean, variance, is_training(), 0.1, 1e-5, false).sub(mean);
    if (is_training()) passes.add_(1);
    x = at::dropout(x.tanh(), dropout, is_training()).matmul(tied.t()).add(bias);
    return x.sub(batch.tensors[0]).square().mean(1);
  }

  // With validation data, a sample's loss is scaled by the whole batch's spread, and the second batch's is
  // added.
  void run(lockstep::Passes& step) override {
    if (step.validation().samples == 0) return Objective::run(step);
    const at::Tensor spread =
        step.gather(4, [](const lockstep::MicroBatch& micro) { return micro.batch.tensors[0]; }).std();
    step.add_once("spread", spread);
    for (const lockstep::Step* part : {&step.training(), &step.validation()}) {
      for (const lockstep::MicroBatch& micro : part->micro_batches) {
        const auto loss = [&] {
          at::Tensor value = losses(micro.batch).sum().div(spread).div(part->weight);
          step.add("train/loss", value);
          return value;
        };
        step.backward(micro, loss, /*last=*/false);
      }
    }
  }
  std::vector<std::string> terms() const override { return {"spread"}; }

  double dropout;
  bool normalises;
  at::Tensor frozen = register_parameter("frozen", at::randn({4, 4}), /*requires_grad=*/false);
  at::Tensor tied = register_parameter("tied", at::randn({4, 6}).mul(0.3));
  at::Tensor bias = register_parameter("bias", at::zeros({4}));
  at::Tensor mean = register_buffer("mean", at::zeros({6}));
  at::Tensor variance = register_buffer("variance", at::ones({6}));
  at::Tensor passes = register_buffer("passes", at::zeros({}, at::kLong));
};

/// Writes each event's number to events-RANK. At the given steps the last rank asks for things, changes a
/// weight's last bit or forgets its state, and rank 0 dies if there is a file called `crash`.
struct Witness : lockstep::Callback {
  explicit Witness(lockstep::UserKeys& user)
      : save_at(user.integer("at.save", 0)),
        evaluate_at(user.integer("at.evaluate", 0)),
        stop_at(user.integer("at.stop", 0)),
        drift_at(user.integer("at.drift", 0)),
        crash_at(user.integer("at.crash", 0)),
        forget_at(user.integer("at.forget", 0)) {}

  void on(Event event, lockstep::Run& run) override {
    std::ofstream("events-" + std::to_string(run.rank()), std::ios::app) << static_cast<int>(event) << ' ';
    if (event != Event::step_end) return;
    seen.push_back('\xff');
    run.log("steps \"seen\"", static_cast<double>(seen.size()));
    if (run.rank() == 0 && run.step() == crash_at && std::filesystem::remove("crash")) std::raise(SIGKILL);
    if (run.rank() != run.world_size() - 1) return;
    if (run.step() == save_at) run.request_save();
    if (run.step() == evaluate_at) run.request_evaluation();
    if (run.step() == stop_at) run.request_stop();
    if (run.step() == drift_at) run.parameters().front().tensor.data().view(at::kInt)[0][0].add_(1);
    if (run.step() == forget_at) seen.clear();
  }
  std::string state() const override { return seen; }
  void restore(const std::string& state) override { seen = state; }

  std::int64_t save_at, evaluate_at, stop_at, drift_at, crash_at, forget_at;
  std::string seen;
};

}  // namespace

int main(int argc, char** argv) {
  lockstep::run_worker(argc, argv, [](lockstep::UserKeys& user) {
    const auto network = std::make_shared<Network>(user.number("dropout", 0), user.flag("normalises", false));
    const auto points = [](std::int64_t count, std::int64_t broken = -1) {
      const at::Tensor rows = at::randn({count, 4});
      if (broken >= 0) rows[broken].fill_(NAN);
      return lockstep::tensor_dataset({rows});
    };
    return lockstep::Experiment{.module = network,
                                .objective = network,
                                .train = points(user.integer("rows", 24), user.integer("broken_row", -1)),
                                .eval = {{"near", points(5)}},
                                .test = points(7),
                                .callbacks = {std::make_shared<Witness>(user)},
                                .validation = user.flag("validates", false) ? points(11) : nullptr};
  });
}
