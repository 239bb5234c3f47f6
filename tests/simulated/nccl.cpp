#include "tests/simulated/nccl.hpp"

#include <thread>

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "common/activity.hpp"
#include "common/text.hpp"
#include "tests/simulated/counts.hpp"
#include "tests/simulated/memory.hpp"
#include "tests/simulated/settings.hpp"
#include "tests/simulated/stream.hpp"

namespace lockstep::simulated {
namespace {

using WorkPointer = c10::intrusive_ptr<c10d::Work>;

class StreamWork final : public c10d::Work {
 public:
  /// `deliver` brings the result to its place, which no kernel may read before the wait.
  explicit StreamWork(WorkPointer gloo, std::function<void()> deliver = {})
      : gloo_(std::move(gloo)), deliver_(std::move(deliver)) {}

  bool isCompleted() override { return gloo_->isCompleted() && gloo_->isSuccess(); }

  /// NCCL's only makes later kernels wait. Here they run at once, so the host waits in their place.
  bool wait(std::chrono::milliseconds /*timeout*/) override {
    while (!gloo_->isCompleted() && !activity::is_abandoned())
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    if (!isCompleted()) set_stream_stuck(true);
    if (isCompleted() && deliver_) std::exchange(deliver_, {})();
    return true;
  }

 private:
  WorkPointer gloo_;
  std::function<void()> deliver_;
};

at::Tensor collective_operand(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.device() == own_device() && tensor.is_contiguous(),
              "NCCL takes only contiguous tensors of its device");
  return host_view(tensor);
}

class StreamBackend final : public c10d::Backend {
 public:
  StreamBackend(const c10::intrusive_ptr<c10d::Store>& store, int rank, int world_size)
      : Backend(rank, world_size) {
    const auto options = c10d::ProcessGroupGloo::Options::create();
    const std::string exact_name = environment_variable("NCCL_SOCKET_IFNAME").value();
    options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForInterface(
        exact_name.substr(exact_name.starts_with('=') ? 1 : 0)));
    gloo_ = c10::make_intrusive<c10d::ProcessGroupGloo>(store, rank, world_size, options);
  }

  WorkPointer allreduce(std::vector<at::Tensor>& tensors, const c10d::AllreduceOptions& options) override {
    std::vector operands{collective_operand(tensors.at(0))};
    const bool is_stale =
        settings().fault == Fault::stale_sums && (current_step() == fault_step || current_step() == 0);
    if (is_stale) operands[0] = operands[0].clone();
    return c10::make_intrusive<StreamWork>(gloo_->allreduce(operands, options));
  }

  WorkPointer broadcast(std::vector<at::Tensor>& tensors, const c10d::BroadcastOptions& options) override {
    std::vector operands{collective_operand(tensors.at(0))};
    return c10::make_intrusive<StreamWork>(gloo_->broadcast(operands, options));
  }

  WorkPointer _allgather_base(at::Tensor& whole, at::Tensor& own,
                              const c10d::AllgatherOptions& options) override {
    std::vector<std::vector<at::Tensor>> parts{collective_operand(whole).chunk(getSize())};
    std::vector operands{collective_operand(own).clone()};
    return c10::make_intrusive<StreamWork>(gloo_->allgather(parts, operands, options));
  }

  WorkPointer _reduce_scatter_base(at::Tensor& own, at::Tensor& whole,
                                   const c10d::ReduceScatterOptions& /*options*/) override {
    std::vector sums{collective_operand(whole).clone()};
    const WorkPointer work = gloo_->allreduce(sums);
    // As with NCCL, the other ranks' parts get no sum.
    return c10::make_intrusive<StreamWork>(
        work,
        [target = collective_operand(own), sum = sums[0].chunk(getSize())[getRank()]] { target.copy_(sum); });
  }

  c10d::ErrorType getError() override { return c10d::ErrorType::SUCCESS; }
  void abort() override { set_stream_stuck(false); }

 private:
  c10::intrusive_ptr<c10d::Backend> gloo_;
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> connect_backend(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                                  int world_size) {
  return c10::make_intrusive<StreamBackend>(store, rank, world_size);
}

}  // namespace lockstep::simulated
