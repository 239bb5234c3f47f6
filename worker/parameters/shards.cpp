#include "worker/parameters/shards.hpp"

#include "worker/parameters/buckets.hpp"

namespace lockstep {

void Shards::exchange(const at::Tensor& values) const {
  if (!is_split()) return;
  group_.all_gather(values);
  note_change(values);
}

std::vector<at::Tensor> Shards::make_whole(const std::vector<at::Tensor>& own) const {
  if (!is_split()) return own;
  std::vector<at::Tensor> whole(group_.is_rank_zero() ? own.size() : 0);
  for (at::Tensor& buffer : whole)
    buffer = host_tensor({own.front().numel() * count_}, own.front().scalar_type());
  return whole;
}

void Shards::for_each_bucket(const at::Tensor& own,
                             const std::function<void(int, std::int64_t, const at::Tensor&)>& move) const {
  const std::int64_t size = own.numel();
  const at::Tensor carrier =
      own.new_empty({std::min(size, GradientBuckets::default_bytes / own.element_size())});
  for (int rank = 0; rank < count_; ++rank) {
    for (std::int64_t offset = 0; offset < size; offset += carrier.numel()) {
      move(rank, offset, carrier.narrow(0, 0, std::min(carrier.numel(), size - offset)));
    }
  }
}

void Shards::distribute(const std::vector<at::Tensor>& whole, const std::vector<at::Tensor>& own) const {
  for (std::size_t buffer = 0; buffer < own.size(); ++buffer) {
    if (!is_split()) {
      group_.broadcast(own[buffer]);
      continue;
    }
    for_each_bucket(own[buffer], [&](int rank, std::int64_t offset, const at::Tensor& carrier) {
      if (group_.is_rank_zero())
        carrier.copy_(Slice{rank, count_}.of(whole[buffer]).narrow(0, offset, carrier.numel()));
      group_.broadcast(carrier);
      if (rank == group_.rank()) own[buffer].narrow(0, offset, carrier.numel()).copy_(carrier);
    });
  }
}

std::vector<at::Tensor> Shards::collect(const std::vector<at::Tensor>& own) const {
  std::vector<at::Tensor> whole = make_whole(own);
  for (std::size_t buffer = 0; is_split() && buffer < own.size(); ++buffer) {
    for_each_bucket(own[buffer], [&](int rank, std::int64_t offset, const at::Tensor& carrier) {
      if (rank == group_.rank()) carrier.copy_(own[buffer].narrow(0, offset, carrier.numel()));
      group_.broadcast_from(rank, carrier);
      if (group_.is_rank_zero())
        Slice{rank, count_}.of(whole[buffer]).narrow(0, offset, carrier.numel()).copy_(carrier);
    });
  }
  // A broadcast that its sender has aborted may still end here, with stale data. Such a sender never arrives.
  if (is_split()) group_.barrier();
  return whole;
}

}  // namespace lockstep
