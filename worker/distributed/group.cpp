#include "worker/distributed/group.hpp"

#include <ATen/ops/zeros.h>

#include "common/errors.hpp"
#include "worker/distributed/gloo_group.hpp"
#include "worker/distributed/mpi_bootstrap.hpp"

namespace lockstep {
namespace {

class SingleRank final : public Group {
 public:
  SingleRank() : Group(0, 1) {}
  Wait all_reduce_async(const at::Tensor& /*tensor*/) override {
    return [] {};
  }
  void broadcast_from(int /*rank*/, const at::Tensor& /*tensor*/) override {}
};

std::int64_t broadcast_count(Group& group, std::int64_t count, int rank = 0) {
  const at::Tensor value = at::zeros({1}, at::kLong).fill_(count);
  group.broadcast_from(rank, value);
  return value.item<std::int64_t>();
}

// A collective that is given up on may still write, so its tensor owns its memory.
char* letters_of(const at::Tensor& bytes) { return static_cast<char*>(bytes.data_ptr()); }

}  // namespace

std::string Group::broadcast_text(const std::string& text, int rank) {
  const std::int64_t size = broadcast_count(*this, std::ssize(text), rank);
  if (size == 0) return {};
  const at::Tensor bytes = at::zeros({size}, at::kByte);
  text.copy(letters_of(bytes), size);
  broadcast_from(rank, bytes);
  return {letters_of(bytes), bytes.nbytes()};
}

Group::Wait Group::all_gather_async(const at::Tensor& tensor) {
  for (int rank = 0; rank < size_; ++rank) broadcast_from(rank, slice_of(tensor, rank));
  return [] {};
}

void Group::all_to_all(const at::Tensor& /*received*/, const std::vector<std::int64_t>& /*received_sizes*/,
                       const at::Tensor& /*sent*/, const std::vector<std::int64_t>& /*sent_sizes*/) {
  throw Failure("this group of ranks has no all-to-all");
}

std::unique_ptr<Group> Group::split(const Subgroup& /*subgroup*/) {
  throw Failure("this group of ranks cannot be split");
}

void Group::broadcast_files(FileSet& files) {
  std::vector<std::pair<std::string, std::string>> entries(files.begin(), files.end());
  entries.resize(broadcast_count(*this, std::ssize(entries)));
  files.clear();
  for (auto& [name, content] : entries) {
    name = broadcast_text(name);
    files[name] = broadcast_text(content);
  }
}

std::vector<std::string> Group::gather_texts(const std::string& own) {
  const at::Tensor sizes = at::zeros({size_}, at::kLong);
  const std::span lengths(sizes.data_ptr<std::int64_t>(), size_);
  lengths[rank_] = std::ssize(own);
  all_reduce(sizes);
  const std::int64_t width = std::ranges::max(lengths) + 1;
  const at::Tensor bytes = at::zeros({size_, width}, at::kByte);
  own.copy(letters_of(bytes) + rank_ * width, own.size());
  all_reduce(bytes);
  std::vector<std::string> texts(size_);
  for (int rank = 0; rank < size_; ++rank)
    texts[rank].assign(letters_of(bytes) + rank * width, lengths[rank]);
  return texts;
}

bool Group::any(bool yes) {
  const at::Tensor votes = at::zeros({1}).fill_(yes ? 1 : 0);
  all_reduce(votes);
  return votes.is_nonzero();
}

std::unique_ptr<Group> make_lone_group() { return std::make_unique<SingleRank>(); }

std::unique_ptr<Group> join_group(const RankEnvironment& place) {
  if (place.world_size == 1) return make_lone_group();
  return join_gloo_group(place.launch_method == LaunchMethod::open_mpi ? meet_through_mpi(place) : place);
}

}  // namespace lockstep
