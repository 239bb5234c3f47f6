#include "worker/checkpoint/checkpoint_writer.hpp"

#include "common/activity.hpp"
#include "common/host_memory.hpp"
#include "common/log.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {

void CheckpointWriter::start(Snapshot snapshot) {
  wait();
  // Linux would kill the worker rather than refuse it the copy.
  if (bytes_of(snapshot) > HostMemory::detect().available / 2) return write(snapshot);
  const auto copy = [](std::vector<NamedTensor>& tensors) {
    for (auto& [name, tensor] : tensors) {
      const at::Tensor host = host_tensor(tensor.sizes(), tensor.scalar_type());
      download(std::exchange(tensor, host), host);
    }
  };
  copy(snapshot.weights);
  copy(snapshot.auxiliary);
  if (!snapshot.optimizer_state.is_copy) copy(snapshot.optimizer_state.tensors);
  // Moved out again, so that its memory is free as soon as it is written.
  writing_ = std::async(std::launch::async,
                        [this, held = std::move(snapshot)]() mutable { write(Snapshot(std::move(held))); });
}

void CheckpointWriter::write_now(const Snapshot& snapshot) {
  wait();
  write(snapshot);
}

void CheckpointWriter::check() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) wait();
}

void CheckpointWriter::wait() {
  if (writing_.valid()) writing_.get();
}

void CheckpointWriter::write(const Snapshot& snapshot) {
  const auto began = std::chrono::steady_clock::now();
  before_commit_();
  save_checkpoint(folder_, snapshot, keep_);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  longest_seconds_ = std::max(longest_seconds_.load(), taken.count());
  activity::note_checkpoint(snapshot.state.progress.step);
  log::info("Saved {}", folder_.checkpoint(snapshot.state.progress.step).string());
}

}  // namespace lockstep
