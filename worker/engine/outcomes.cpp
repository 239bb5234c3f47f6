#include "worker/engine/outcomes.hpp"

#include <algorithm>

#include "common/errors.hpp"

namespace lockstep {

OutcomeLayout::OutcomeLayout(std::vector<Outcome> others) : outcomes_(std::move(others)) {
  outcomes_.insert(outcomes_.begin(), {"loss"});
}

at::Tensor OutcomeLayout::join(const std::vector<NamedTensor>& values) const {
  std::int64_t width = 0;
  for (const Outcome& outcome : outcomes_) width += outcome.width;
  const at::Tensor& first = values.at(0).tensor;
  at::Tensor all = first.new_zeros({first.size(0), width}, at::kDouble);
  for (const auto& [name, value] : values) {
    const at::Tensor place = columns(all, name);
    place.copy_(value.reshape(place.sizes()));
  }
  return all;
}

at::Tensor OutcomeLayout::columns(const at::Tensor& outcomes, std::string_view name) const {
  for (std::int64_t first = 0; const Outcome& outcome : outcomes_) {
    if (outcome.name == name) return outcomes.narrow(1, first, outcome.width);
    first += outcome.width;
  }
  throw Failure("the objective has no outcome named '{}'", name);
}

std::int64_t OutcomeLayout::width() const {
  std::int64_t all = 0;
  for (const Outcome& outcome : outcomes_) all += outcome.width;
  return all;
}

std::vector<std::string> OutcomeLayout::target_classes() const {
  const auto target = std::ranges::find(outcomes_, "target", &Outcome::name);
  return target == outcomes_.end() ? std::vector<std::string>{} : target->classes;
}

std::int64_t count_samples(const Dataset& data) {
  const auto* joint = dynamic_cast<const JointlyScored*>(&data);
  return joint != nullptr ? joint->samples() : data.size();
}

}  // namespace lockstep
