#include "tests/simulated/dispatch.hpp"

#include <algorithm>

#include <torch/library.h>

#include "tests/simulated/counts.hpp"
#include "tests/simulated/kernels.hpp"
#include "tests/simulated/memory.hpp"
#include "tests/simulated/settings.hpp"
#include "tests/simulated/stream.hpp"

namespace lockstep::simulated {
namespace {

/// `value`, with `change` applied to each defined tensor in it.
c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(map_tensors(item, change));
  return list;
}

/// One op on the device, from its arguments to its results.
class Launch {
 public:
  Launch(const c10::OperatorHandle& op, const torch::jit::Stack& given)
      : name_(c10::toString(op.operator_name())), call_{op, {}} {
    for (std::size_t index = 0; index < given.size(); ++index)
      call_.arguments.push_back(lower_argument(op.schema().arguments()[index], given[index]));
    if (name_ == "aten::copy_") return;
    // An op whose result, or its size, depends on the data must read from the device.
    const bool indexes_by_number = name_.starts_with("aten::index.") && !has_mask_;
    if (op.hasTag(at::Tag::data_dependent_output) ||
        (op.hasTag(at::Tag::dynamic_output_shape) && !indexes_by_number))
      read_back();
  }

  torch::jit::Stack run(const torch::jit::Stack& given) {
    if (name_ == "aten::copy_") count_copy(given[0].toTensor(), given[1].toTensor(), given[2].toBool());
    torch::jit::Stack results;
    {
      const c10::impl::ExcludeDispatchKeyGuard only_kernels(
          c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
      const auto stand_in = stand_ins().find(name_);
      results = is_left_out() ? torch::jit::Stack{written_}
                              : (stand_in != stand_ins().end() ? stand_in->second : run_cpu_kernel)(call_);
    }
    for (const auto& [device, host] : operands_) follow_resize(device, host);
    for (std::size_t index = 0; index < results.size(); ++index) {
      const c10::AliasInfo* const alias = call_.op.schema().returns()[index].alias_info();
      const bool is_written = alias != nullptr && alias->isWrite();
      if (alias != nullptr && !is_written) is_view_ = true;
      results[index] =
          map_tensors(results[index], [&](const at::Tensor& host) { return raise(host, is_written); });
    }
    if (!is_view_ && !name_.starts_with("aten::empty")) count_op(name_, bytes_);
    return results;
  }

 private:
  struct Operand {
    at::Tensor device;
    at::Tensor host;
  };

  c10::IValue lower_argument(const c10::Argument& declared, const c10::IValue& value) {
    if (value.isDevice()) {
      require_own(value.toDevice());
      return c10::Device(c10::kCPU);
    }
    if (declared.name() == "generator") {
      TORCH_CHECK(value.isNone() || value.toGenerator() == device_generator(), name_,
                  " got the CPU's generator");
      return device_generator();
    }
    const std::int64_t before = bytes_;
    c10::IValue lowered = map_tensors(value, [&](const at::Tensor& tensor) { return lower(tensor); });
    if (!value.isTensor() || declared.alias_info() == nullptr || !declared.alias_info()->isWrite())
      return lowered;
    written_ = lowered.toTensor();
    const bool only_writes = declared.is_out() || name_ == "aten::copy_" || name_ == "aten::zero_" ||
                             name_.starts_with("aten::fill_");
    if (!only_writes) bytes_ += bytes_ - before;
    return lowered;
  }

  /// See Settings::only_counts.
  bool is_left_out() const {
    constexpr std::int64_t large = 1 << 16;
    return settings().only_counts && written_.defined() && written_.is_floating_point() &&
           written_.numel() >= large && call_.op.schema().returns().size() == 1;
  }

  void require_own(c10::Device device) const {
    TORCH_CHECK(!device.has_index() || device == own_device(), name_, " was sent to ", device,
                ", but this process has ", own_device());
  }

  at::Tensor lower(const at::Tensor& tensor) {
    bytes_ += static_cast<std::int64_t>(std::min(tensor.nbytes(), tensor.storage().nbytes()));
    has_mask_ = has_mask_ || tensor.scalar_type() == at::kBool;
    if (!tensor.is_cpu()) return operands_.emplace_back(tensor, host_view(tensor)).host;
    // CUDA's element-wise kernels take one number from the host as a parameter.
    const bool is_number = tensor.dim() == 0 && (tensor.unsafeGetTensorImpl()->is_wrapped_number() ||
                                                 call_.op.hasTag(at::Tag::pointwise));
    TORCH_CHECK(is_number || name_ == "aten::copy_", name_, " got tensors on two devices, cpu and ",
                own_device());
    return tensor;
  }

  at::Tensor raise(const at::Tensor& host, bool is_written) {
    for (const Operand& operand : operands_) {
      if (is_written && operand.host.is_same(host)) return operand.device;
    }
    if (is_written) return host;  // of a copy to the host
    for (const Operand& operand : operands_) {
      if (operand.host.is_alias_of(host)) return device_view(host, operand.device);
    }
    bytes_ += static_cast<std::int64_t>(host.nbytes());
    return device_view(host);
  }

  void read_back() const {
    synchronize(name_);
    count_read_back();
  }

  void count_copy(const at::Tensor& target, const at::Tensor& source, bool non_blocking) const {
    if (target.is_cpu()) {
      TORCH_CHECK(!non_blocking, "the simulated device has no copy to the host that does not block");
      read_back();
    } else if (source.is_cpu() && !(non_blocking && is_pinned(source))) {
      synchronize("a copy from pageable memory");
      count_blocking_upload();
    }
  }

  std::string name_;
  Call call_;
  std::vector<Operand> operands_;
  at::Tensor written_;  ///< on the host, if the op writes an argument
  std::int64_t bytes_ = 0;
  bool has_mask_ = false;
  bool is_view_ = false;
};

void run_on_device(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const torch::jit::Stack given = torch::jit::pop(*stack, op.schema().arguments().size());
  std::ranges::move(Launch(op, given).run(given), std::back_inserter(*stack));
}

}  // namespace

// One fallback for the whole key would not do: composite kernels, which CUDA overrides, would win over it.
void register_kernels() {
  static torch::Library& library =
      *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    const std::string text = c10::toString(name);
    if (op && text.starts_with("aten::") &&
        (op->hasKernelForDispatchKey(c10::DispatchKey::CPU) || stand_ins().contains(text)))
      library.impl(text.c_str(), torch::CppFunction::makeFromBoxedFunction<&run_on_device>());
  }
}

}  // namespace lockstep::simulated
