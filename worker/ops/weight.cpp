#include "worker/ops/weight.hpp"

namespace lockstep {

Weight::Weight(Master stored, bool transposed)
    : stored_(std::move(stored)), transposed_(transposed), count_(parameter().size(transposed ? 1 : 0)) {}

Weight Weight::part(std::int64_t first, std::int64_t count) const {
  TORCH_CHECK(first >= 0 && count >= 0 && first + count <= count_, "a weight with ", count_,
              " outputs has no ", count, " from ", first, " on");
  Weight result = *this;
  result.first_ += first;
  result.count_ = count;
  return result;
}

at::Tensor Weight::part_of(const at::Tensor& whole) const {
  return part_of_vector(transposed_ ? whole.t() : whole);
}

at::Tensor Weight::part_of_vector(const at::Tensor& whole) const {
  return count_ == whole.size(0) ? whole : whole.narrow(0, first_, count_);
}

void Weight::add(const at::Tensor& change, double scale) const {
  part_of(parameter().detach()).add_(change, scale);
}

}  // namespace lockstep
