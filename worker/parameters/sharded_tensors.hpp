#pragma once

#include <map>
#include <span>

#include "worker/distributed/group.hpp"
#include "worker/parameters/parameter.hpp"

namespace lockstep {

/// Named tensors that are spread over a group's ranks. For loading and saving, any rank can read or write any
/// of their elements while the others serve it. They go through host memory, a few megabytes at a time.
class ShardedTensors {
 public:
  /// All ranks must add the same names. Returns a placeholder for the whole.
  NamedTensor add(Piece piece);
  /// This rank's piece, or null if no such tensor is sharded.
  const Piece* find(const std::string& name) const;

  /// A collective. Each rank does its own `work`, and then serves the others until all have done theirs.
  void serve_during(Group& group, const std::function<void()>& work);

  // Only for such work. The tensors are contiguous and of the stored type, on any device.

  /// Fills `target` with the elements from the `first` on.
  void read(const std::string& name, std::int64_t first, const at::Tensor& target);
  /// Fills whole tensors, in an order that keeps the ranks from all asking the same one at once.
  void read(std::span<const NamedTensor> targets);
  void write(const std::string& name, std::int64_t first, const at::Tensor& source);

 private:
  enum Action : std::int64_t { none, reads, writes };
  /// What a rank does in one round, with some bytes of one tensor.
  struct Request {
    Action action = none;
    std::int64_t tensor = 0;
    std::int64_t first_byte = 0;
    at::Tensor bytes{};
  };

  std::vector<Request> cut(Action action, const std::string& name, std::int64_t first,
                           const at::Tensor& tensor) const;
  /// A collective. Returns whether any rank has asked for anything.
  bool take_round(const Request& own);

  std::vector<Piece> pieces_;
  std::map<std::string, std::int64_t> numbers_;
  Group* group_ = nullptr;
  at::Tensor extents_;  ///< [ranks, tensors, 2]: where each piece begins and ends, in bytes
};

}  // namespace lockstep
