#include "worker/checkpoint/checkpoint_writer.hpp"

#include <algorithm>
#include <sstream>
#include <thread>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/host_memory.hpp"
#include "common/log.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

/// A writer's list of its files, with their sizes and checksums, which it leaves last.
std::string receipt_of(std::size_t writer) { return fmt::format(".written-{}", writer); }

/// Asks for the folder's entries, as a network's file system may remember that a name was missing.
bool has_entry(const fs::path& folder, const std::string& name) {
  return std::ranges::any_of(fs::directory_iterator(folder), [&](const fs::directory_entry& entry) {
    return entry.path().filename() == name;
  });
}

void copy_to_host(std::vector<TensorFile>& files, const Snapshot& snapshot) {
  std::vector<NamedTensor> sharded;
  for (TensorFile& file : files) {
    for (auto& [name, tensor] : file.tensors) {
      const at::Tensor live = std::exchange(tensor, host_tensor(tensor.sizes(), tensor.scalar_type()));
      snapshot.piece_of(name) != nullptr ? sharded.push_back({name, tensor}) : download(live, tensor);
    }
  }
  snapshot.sharded->read(sharded);
}

}  // namespace

CheckpointWriter::CheckpointWriter(RunFolder folder, std::int64_t keep, Writers writers,
                                   std::function<void()> before_commit)
    : folder_(std::move(folder)),
      keep_(keep),
      writers_(std::move(writers)),
      before_commit_(std::move(before_commit)) {}

CheckpointWriter::~CheckpointWriter() { is_ending_ = true; }

void CheckpointWriter::write(Group& group, const Snapshot& snapshot, Timing timing) {
  wait(group);
  const auto place = std::ranges::find(writers_.ranks, group.rank());
  const bool writes = place != writers_.ranks.end();
  Part part{.writer = static_cast<std::size_t>(place - writers_.ranks.begin()), .state = snapshot.state};
  std::int64_t& step = part.state.progress.step;
  if (group.is_rank_zero() && timing != Timing::skipped)
    part.folder = std::make_unique<StagedFolder>(folder_.checkpoint(step));
  int order = static_cast<int>(timing);
  std::istringstream(group.broadcast_text(fmt::format("{} {}", step, order))) >> step >> order;
  timing = static_cast<Timing>(order);
  if (timing == Timing::skipped) return;

  CheckpointFiles files(snapshot, static_cast<int>(writers_.ranks.size()));
  if (writes) part.tensors = std::move(files.by_writer[part.writer]);
  part.files = snapshot.files;
  part.files.merge(files.indexes);
  const bool copies = timing == Timing::background && has_room_to_copy(part);
  snapshot.sharded->serve_during(group, [&] {
    if (copies) return copy_to_host(part.tensors, snapshot);
    part.sources = snapshot.computed;
    if (writes) write_tensors(part);
  });
  if (!writes) return;
  // Moved out again, so that its memory is free as soon as it is written.
  writing_ = std::async(std::launch::async, [this, copies, held = std::move(part)]() mutable {
    Part own = std::move(held);
    if (copies) write_tensors(own);
    if (own.folder) commit(own);
  });
  if (timing == Timing::at_once) wait_for_own();
}

// Linux would kill the worker rather than refuse it the copy.
bool CheckpointWriter::has_room_to_copy(const Part& part) const {
  std::int64_t bytes = 0;
  for (const TensorFile& file : part.tensors) bytes += bytes_of(file.tensors);
  return writers_.may_copy && bytes * writers_.on_this_host <= HostMemory::detect().available / 2;
}

void CheckpointWriter::write_tensors(Part& part) const {
  const Staging folder(folder_.checkpoint(part.state.progress.step));
  part.written = write_tensor_files(folder, std::exchange(part.tensors, {}), part.sources);
  if (part.writer == 0) return;
  std::string receipt;
  for (const auto& [name, file] : part.written)
    receipt += fmt::format("{} {} {}\n", name, file.bytes, file.checksum);
  write_file_atomically(folder.path() / receipt_of(part.writer), receipt);
}

// In a job that is failing, the other writers get about twice the time that this one took.
Components CheckpointWriter::await_other_parts(const Part& part) const {
  const Clock::time_point deadline = Clock::now() + (Clock::now() - part.began) + 1s;
  const fs::path& folder = part.folder->path();
  Components written;
  for (std::size_t writer = 1; writer < writers_.ranks.size(); ++writer) {
    for (auto pause = 1ms; !has_entry(folder, receipt_of(writer)); pause = std::min(2 * pause, 100ms)) {
      if (is_ending_ && Clock::now() > deadline)
        throw LostPeer("rank {} has not written its part of the checkpoint", writers_.ranks[writer]);
      std::this_thread::sleep_for(pause);
    }
    std::istringstream receipt(read_file(folder / receipt_of(writer)));
    for (std::string name; receipt >> name;) receipt >> written[name].bytes >> written[name].checksum;
    fs::remove(folder / receipt_of(writer));
  }
  return written;
}

void CheckpointWriter::commit(Part& part) {
  part.state.components = await_other_parts(part);
  part.state.components.merge(part.written);
  before_commit_();
  commit_checkpoint(folder_, *part.folder, part.state, part.files, keep_);
  const std::chrono::duration<double> taken = Clock::now() - part.began;
  longest_seconds_ = std::max(longest_seconds_.load(), taken.count());
  activity::note_checkpoint(part.state.progress.step);
  log::info("Saved {}", folder_.checkpoint(part.state.progress.step).string());
}

// Rank 0 waits in the barrier, where it would notice a lost writer.
void CheckpointWriter::wait(Group& group) {
  if (!group.is_rank_zero()) wait_for_own();
  group.barrier();
  wait_for_own();
}

void CheckpointWriter::check() {
  if (writing_.valid() && writing_.wait_for(0s) == std::future_status::ready) wait_for_own();
}

void CheckpointWriter::wait_for_own() {
  if (writing_.valid()) writing_.get();
}

}  // namespace lockstep
