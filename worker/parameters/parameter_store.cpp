#include "worker/parameters/parameter_store.hpp"

#include <sstream>

namespace lockstep {

std::vector<CompactMatrix*> ModelTensors::matrices() const {
  std::vector<CompactMatrix*> all;
  for (const auto* parameters : {&trained, &frozen}) {
    for (const Parameter& parameter : *parameters) {
      if (parameter.compact) all.push_back(parameter.compact.get());
    }
  }
  return all;
}

void share_forms(const ModelTensors& tensors, Group& group) {
  std::ostringstream own;
  for (const CompactMatrix* matrix : tensors.matrices())
    own << static_cast<int>(matrix->form.type) << ' ' << matrix->form.is_nf4 << ' ' << matrix->form.low_rank
        << ' ';
  std::istringstream shared(group.broadcast_text(own.str()));
  for (CompactMatrix* matrix : tensors.matrices()) {
    int type = 0;
    shared >> type >> matrix->form.is_nf4 >> matrix->form.low_rank;
    matrix->form.type = static_cast<at::ScalarType>(type);
  }
}

}  // namespace lockstep
