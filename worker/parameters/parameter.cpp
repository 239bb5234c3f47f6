#include "worker/parameters/parameter.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/zeros.h>
#include <c10/core/CPUAllocator.h>

#include "common/checksum.hpp"
#include "common/random.hpp"

namespace lockstep {
namespace {

/// The fixed position table of "Attention Is All You Need": sines in even columns, cosines in odd ones.
at::Tensor sinusoid(std::int64_t rows, std::int64_t columns) {
  const at::Tensor column = at::arange(columns, at::kDouble);
  const at::Tensor odd = column.remainder(2);
  const at::Tensor angles = at::arange(rows, at::kDouble).outer(at::pow(1e-4, column.sub(odd).div(columns)));
  return angles.cos().where(odd.eq(1), angles.sin());
}

/// Drawn on the host, so that every device starts from the same weights.
at::Tensor draw(const NamedTensor& part, const Init& init, std::int64_t seed) {
  const auto key = derive_key(stream_key(seed, Stream::fresh_weights), Checksum().add(part.name).value());
  const at::Generator generator = at::detail::createCPUGenerator(key);
  const at::Tensor values = at::zeros(part.tensor.sizes());
  if (init.kind == Init::Kind::uniform) return values.uniform_(-init.value, init.value, generator);
  if (init.cutoff == 0) return values.normal_(0, init.value, generator);
  // The inverse of the normal distribution function, over the share that lies within the cutoff.
  const double share = std::erf(init.cutoff / std::numbers::sqrt2);
  const at::Tensor standard = values.uniform_(-share, share, generator).erfinv_().mul_(std::numbers::sqrt2);
  return standard.clamp_(-init.cutoff, init.cutoff).mul_(init.value);
}

}  // namespace

void Parameter::fetch() const {
  if (master().is_sharded()) loan->fetch();
}

void Parameter::fill(const std::function<void()>& write) const {
  master().is_sharded() ? loan->fill(write) : write();
}

std::vector<NamedTensor> split_by_name(const Parameter& parameter, const at::Tensor& tensor) {
  if (tensor.dim() == 0) return {{parameter.names.front(), tensor.detach()}};
  const std::vector<at::Tensor> views = tensor.detach().chunk(std::ssize(parameter.names));
  std::vector<NamedTensor> parts;
  parts.reserve(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) parts.push_back({parameter.names[i], views[i]});
  return parts;
}

std::vector<Piece> split_by_name(const Parameter& parameter, const at::Tensor& values, std::int64_t first,
                                 const std::string& suffix) {
  std::vector<Piece> pieces;
  for (std::int64_t start = 0; const auto& [name, whole] : split_by_name(parameter, parameter.value)) {
    const auto place_of = [&](std::int64_t element) {
      return std::clamp<std::int64_t>(element - first, 0, values.numel());
    };
    const std::int64_t end = start + whole.numel();
    pieces.push_back({name + suffix, whole.sizes().vec(), values.slice(0, place_of(start), place_of(end)),
                      std::clamp(first, start, end) - start});
    start = end;
  }
  return pieces;
}

std::vector<Parameter> allocate_compact(std::span<const Parameter> parameters, at::Device device,
                                        const Kernels& kernels) {
  std::vector<Parameter> others;
  for (const Parameter& parameter : parameters)
    parameter.is_compact() ? parameter.compact->allocate(device, kernels) : others.push_back(parameter);
  return others;
}

at::Tensor placeholder(at::IntArrayRef shape, at::ScalarType type) {
  return at::zeros({}, type).expand(shape).variable_data();
}

at::Tensor host_tensor(at::IntArrayRef shape, at::ScalarType type) {
  const c10::DispatchKeySet on_cpu(c10::DispatchKey::CPU);
  return at::detail::empty_generic(shape, c10::GetDefaultCPUAllocator(), on_cpu, type, std::nullopt);
}

void initialise(const NamedTensor& part, const Init& init, std::int64_t seed) {
  const at::Tensor& tensor = part.tensor;
  switch (init.kind) {
    case Init::Kind::constant:
      tensor.fill_(init.value);
      break;
    case Init::Kind::normal:
    case Init::Kind::uniform:
      tensor.copy_(draw(part, init, seed));
      break;
    case Init::Kind::given:
      break;
    case Init::Kind::sinusoid:
      tensor.copy_(sinusoid(tensor.size(0), tensor.size(1)));
      break;
  }
  if (init.zero_row) tensor.select(0, *init.zero_row).zero_();
}

}  // namespace lockstep
