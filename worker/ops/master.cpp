#include "worker/ops/master.hpp"

namespace lockstep {

void NarrowCopy::keep(at::Tensor buffer, at::Tensor room) {
  buffer_ = std::move(buffer);
  values_ = std::move(room);
  version_ = -1;
}

at::Tensor Master::as(at::ScalarType type) const {
  if (loan && loan->narrow.defined()) return loan->narrow.to(type);
  const at::Tensor stored = values.detach();
  const bool is_kept = narrow && narrow->buffer_.defined() && c10::elementSize(type) < values.itemsize();
  if (is_kept && !narrow->values_.defined()) narrow->values_ = stored.new_empty(stored.sizes(), type);
  if (!is_kept || narrow->values_.scalar_type() != type) return stored.to(type);
  const std::int64_t version = values._version() + narrow->buffer_._version();
  if (version != narrow->version_) narrow->values_.copy_(stored);
  narrow->version_ = version;
  return narrow->values_;
}

// variable_data() has a version counter of its own.
void Master::set_rows(const at::Tensor& ids, const at::Tensor& rows) const {
  values.variable_data().index_copy_(0, ids, rows);
  if (narrow && narrow->values_.defined())
    narrow->values_.variable_data().index_copy_(0, ids, rows.to(narrow->values_.scalar_type()));
}

}  // namespace lockstep
