#include "worker/parameters/sharded_tensors.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include <ATen/ops/zeros.h>
#include <boost/scope/defer.hpp>

#include "common/errors.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t most_request_bytes = 8 << 20;

at::Tensor bytes_in(const at::Tensor& tensor) { return tensor.view({tensor.numel()}).view(at::kByte); }

/// What one side of an all-to-all has for each rank, and a buffer on the host for all of it.
class Parcels {
 public:
  explicit Parcels(int ranks) : sizes_(ranks) {}

  /// Adds those of a tensor's bytes from `begin` to `end` that are among the `held` ones, which start at
  /// `first`. Call it rank by rank.
  void add(int rank, const at::Tensor& held, std::int64_t first, std::int64_t begin, std::int64_t end) {
    const at::Tensor part =
        held.slice(0, std::max<std::int64_t>(begin - first, 0), std::max<std::int64_t>(end - first, 0));
    if (part.numel() == 0) return;
    parts_.push_back(part);
    sizes_[rank] += part.numel();
  }

  const std::vector<std::int64_t>& sizes() const { return sizes_; }
  at::Tensor make_buffer() const {
    return host_tensor({std::reduce(sizes_.begin(), sizes_.end())}, at::kByte);
  }

  void pack(const at::Tensor& buffer) const {
    for (std::int64_t offset = 0; const at::Tensor& part : parts_)
      offset += buffer.narrow(0, offset, part.numel()).copy_(part).numel();
  }
  void unpack(const at::Tensor& buffer) const {
    for (std::int64_t offset = 0; const at::Tensor& part : parts_)
      offset += part.copy_(buffer.narrow(0, offset, part.numel())).numel();
  }

 private:
  std::vector<at::Tensor> parts_;
  std::vector<std::int64_t> sizes_;
};

}  // namespace

NamedTensor ShardedTensors::add(Piece piece) {
  numbers_[piece.name] = std::ssize(pieces_);
  const Piece& added = pieces_.emplace_back(std::move(piece));
  return {added.name, placeholder(added.shape, added.values.scalar_type())};
}

const Piece* ShardedTensors::find(const std::string& name) const {
  const auto found = numbers_.find(name);
  return found == numbers_.end() ? nullptr : &pieces_[found->second];
}

void ShardedTensors::serve_during(Group& group, const std::function<void()>& work) {
  if (pieces_.empty()) return work();
  extents_ = at::zeros({group.size(), std::ssize(pieces_), 2}, at::kLong);
  auto extents = extents_.accessor<std::int64_t, 3>();
  for (std::int64_t tensor = 0; const Piece& piece : pieces_) {
    extents[group.rank()][tensor][0] = piece.first * piece.values.element_size();
    extents[group.rank()][tensor++][1] = (piece.first + piece.values.numel()) * piece.values.element_size();
  }
  group.all_reduce(extents_);
  group_ = &group;
  const boost::scope::defer_guard leave([&] { group_ = nullptr; });
  work();
  while (take_round({})) continue;
}

std::vector<ShardedTensors::Request> ShardedTensors::cut(Action action, const std::string& name,
                                                         std::int64_t first, const at::Tensor& tensor) const {
  if (group_ == nullptr) throw Failure("'{}' is sharded, and no other rank is serving it", name);
  std::vector<Request> requests;
  std::int64_t first_byte = first * tensor.element_size();
  for (const at::Tensor& bytes : bytes_in(tensor).split(most_request_bytes)) {
    requests.push_back({action, numbers_.at(name), first_byte, bytes});
    first_byte += bytes.numel();
  }
  return requests;
}

void ShardedTensors::read(const std::string& name, std::int64_t first, const at::Tensor& target) {
  for (const Request& request : cut(reads, name, first, target)) take_round(request);
}

void ShardedTensors::read(std::span<const NamedTensor> targets) {
  std::vector<Request> requests;
  for (const auto& [name, target] : targets)
    std::ranges::move(cut(reads, name, 0, target), std::back_inserter(requests));
  if (requests.empty()) return;
  std::ranges::shuffle(requests, std::mt19937(group_->rank()));
  for (const Request& request : requests) take_round(request);
}

void ShardedTensors::write(const std::string& name, std::int64_t first, const at::Tensor& source) {
  for (const Request& request : cut(writes, name, first, source)) take_round(request);
}

bool ShardedTensors::take_round(const Request& own) {
  Group& group = *group_;
  const at::Tensor table = at::zeros({group.size(), 4}, at::kLong);
  const auto asked = table.accessor<std::int64_t, 2>();
  if (own.action != none) {
    std::ranges::copy(std::array<std::int64_t, 4>{own.action, own.tensor, own.first_byte,
                                                  own.first_byte + own.bytes.numel()},
                      table[group.rank()].data_ptr<std::int64_t>());
  }
  group.all_reduce(table);
  if (!table.any().is_nonzero()) return false;

  const auto extents = extents_.accessor<std::int64_t, 3>();
  Parcels sent(group.size());
  Parcels received(group.size());
  for (int peer = 0; peer < group.size(); ++peer) {
    const auto serve = [&](Action action, Parcels& parcels) {
      if (asked[peer][0] != action) return;
      const std::int64_t tensor = asked[peer][1];
      parcels.add(peer, bytes_in(pieces_[tensor].values), extents[group.rank()][tensor][0], asked[peer][2],
                  asked[peer][3]);
    };
    const auto ask = [&](Action action, Parcels& parcels) {
      if (own.action != action) return;
      parcels.add(peer, own.bytes, own.first_byte, extents[peer][own.tensor][0],
                  extents[peer][own.tensor][1]);
    };
    // Between two ranks, what is read goes before what is written.
    serve(reads, sent);
    ask(writes, sent);
    ask(reads, received);
    serve(writes, received);
  }
  const at::Tensor outgoing = sent.make_buffer();
  const at::Tensor incoming = received.make_buffer();
  sent.pack(outgoing);
  group.all_to_all(incoming, received.sizes(), outgoing, sent.sizes());
  received.unpack(incoming);
  return true;
}

}  // namespace lockstep
