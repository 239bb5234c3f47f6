#include "worker/checkpoint/checkpoint_writer.hpp"

#include "common/activity.hpp"
#include "common/log.hpp"

namespace lockstep {

void CheckpointWriter::start(const Snapshot& snapshot) {
  wait();
  Snapshot copy = snapshot;
  for (std::vector<NamedTensor>* tensors : {&copy.weights, &copy.optimizer_state}) {
    for (NamedTensor& named : *tensors) {
      named.tensor = named.tensor.detach().to(at::kCPU, named.tensor.scalar_type(), false, /*copy=*/true);
    }
  }
  writing_ = std::async(std::launch::async, [this, copy = std::move(copy)] { write(copy); });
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
