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

bool Weight::is_decoded(at::ScalarType type) const {
  if (is_compact()) return !stored_.compact->holds(type);
  return is_sharded() && type != at::kFloat && !stored_.loan->narrow.defined();
}

void Weight::gather() const {
  if (is_sharded()) stored_.loan->gather();
}

std::vector<Weight> Weight::strips(at::ScalarType type, at::Device device) const {
  if (type != at::kFloat) return {*this};  // as a sum over strips would be rounded to 16 bits after each
  // A CPU's strip is still in the cache when it is multiplied.
  const std::int64_t values = device.is_cpu() ? 1 << 20 : 1 << 26;
  const std::int64_t size = std::max<std::int64_t>(values / inputs() / 256, 1) * 256;
  std::vector<Weight> all;
  for (std::int64_t first = 0; first < count_; first += size)
    all.push_back(part(first, std::min(size, count_ - first)));
  return all;
}

at::Tensor Weight::operand(at::ScalarType type) const {
  return is_compact() ? stored_.compact->rows(first_, count_, type) : part_of(stored_.as(type));
}

at::Tensor Weight::narrow_operand() const {
  if (!is_compact()) return {};
  const at::ScalarType type = stored_.compact->form.type;
  return stored_.compact->holds(type) ? operand(type) : at::Tensor();
}

at::Tensor Weight::lookup(const at::Tensor& ids) const {
  if (!is_compact()) return part_of(parameter()).index_select(0, ids);
  return operand(stored_.compact->form.type).index_select(0, ids).to(at::kFloat);
}

}  // namespace lockstep
