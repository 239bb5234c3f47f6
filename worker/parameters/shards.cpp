#include "worker/parameters/shards.hpp"

#include <numeric>

#include "worker/parameters/buckets.hpp"

namespace lockstep {

void Shards::exchange(const at::Tensor& values) const {
  if (!is_split()) return;
  group_.all_gather(values);
  note_change(values);
}

std::vector<std::int64_t> Shards::sizes_of(const at::Tensor& own) const {
  std::vector<std::int64_t> sizes;
  for (const std::string& size : group_.gather_texts(std::to_string(own.numel())))
    sizes.push_back(std::stoll(size));
  return sizes;
}

std::vector<at::Tensor> Shards::make_whole(const std::vector<at::Tensor>& own) const {
  if (!is_split()) return own;
  std::vector<at::Tensor> whole;
  for (const at::Tensor& buffer : own) {
    const std::vector<std::int64_t> sizes = sizes_of(buffer);
    if (group_.is_rank_zero())
      whole.push_back(host_tensor({std::reduce(sizes.begin(), sizes.end())}, buffer.scalar_type()));
  }
  return whole;
}

void Shards::for_each_bucket(const at::Tensor& own, const std::function<void(const Bucket&)>& move) const {
  const std::vector<std::int64_t> sizes = sizes_of(own);
  const at::Tensor carrier =
      own.new_empty({std::min(std::ranges::max(sizes), GradientBuckets::default_bytes / own.element_size())});
  std::int64_t start = 0;
  for (int rank = 0; rank < count_; start += sizes[rank++]) {
    for (std::int64_t offset = 0; offset < sizes[rank]; offset += carrier.numel())
      move({rank, offset, start + offset, carrier.slice(0, 0, sizes[rank] - offset)});
  }
}

void Shards::distribute(const std::vector<at::Tensor>& whole, const std::vector<at::Tensor>& own) const {
  for (std::size_t buffer = 0; buffer < own.size(); ++buffer) {
    if (!is_split()) {
      if (own[buffer].numel() > 0) group_.broadcast(own[buffer]);
      continue;
    }
    for_each_bucket(own[buffer], [&](const Bucket& it) {
      if (group_.is_rank_zero()) it.carrier.copy_(whole[buffer].narrow(0, it.in_whole, it.carrier.numel()));
      group_.broadcast(it.carrier);
      if (it.rank == group_.rank()) own[buffer].narrow(0, it.in_own, it.carrier.numel()).copy_(it.carrier);
    });
  }
}

std::vector<at::Tensor> Shards::collect(const std::vector<at::Tensor>& own) const {
  std::vector<at::Tensor> whole = make_whole(own);
  for (std::size_t buffer = 0; is_split() && buffer < own.size(); ++buffer) {
    for_each_bucket(own[buffer], [&](const Bucket& it) {
      if (it.rank == group_.rank()) it.carrier.copy_(own[buffer].narrow(0, it.in_own, it.carrier.numel()));
      group_.broadcast_from(it.rank, it.carrier);
      if (group_.is_rank_zero()) whole[buffer].narrow(0, it.in_whole, it.carrier.numel()).copy_(it.carrier);
    });
  }
  // A broadcast that its sender has aborted may still end here, with stale data. Such a sender never arrives.
  if (is_split()) group_.barrier();
  return whole;
}

}  // namespace lockstep
