#include "worker/device/device.hpp"

#include <algorithm>
#include <cstdlib>

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>

#include "common/addresses.hpp"
#include "common/build_info.hpp"
#include "common/errors.hpp"
#include "common/gpus.hpp"
#include "common/host_memory.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/ops/kernel_check.hpp"
#include "worker/ops/pooled_memory.hpp"

namespace lockstep {
namespace {

std::string why_no_gpu() {
  if (!is_cuda_build()) return "this build has no GPU support; `make install-cuda` installs one that has";
  if (count_gpus() > 0) return fmt::format("CUDA cannot use the GPUs of {}; check nvidia-smi", host_name());
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return fmt::format("no NVIDIA GPU is visible on {}{}", host_name(),
                     visible != nullptr ? fmt::format(" with CUDA_VISIBLE_DEVICES='{}'", visible) : "");
}

std::unique_ptr<Gpu> choose_gpu(const Config& config, int local_rank, bool debug) {
  if (config.device == DeviceChoice::cpu) return nullptr;
  // CUDA and cuBLAS read these as they start.
  if (debug) ::setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  if (config.deterministic) ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", 0);
  if (std::unique_ptr<Gpu> gpu = open_gpu(local_rank)) return gpu;
  if (config.device == DeviceChoice::gpu) throw InputError("device: gpu was asked for, but {}", why_no_gpu());
  if (config.backend == Backend::nccl)
    throw InputError("distributed.backend: nccl needs a GPU, but {}", why_no_gpu());
  if (local_rank == 0 && count_gpus() > 0) log::warning("computing on the CPU, as {}", why_no_gpu());
  return nullptr;
}

void choose_kernels(const Config& config) {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(config.precision == Precision::tf32);
  context.setAllowTF32CuDNN(config.precision == Precision::tf32);
  context.setDeterministicAlgorithms(config.deterministic, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
  // For a user's module: cuDNN plans each new shape, and nearly every batch has one.
  context.setSDPUseCuDNN(false);
}

}  // namespace

Execution choose_execution(const Config& config, const Kernels& fused, int capability) {
  Execution execution{config.fused_kernels ? &fused : &reference_kernels(),
                      config.model.gradient_checkpointing};
  const Precision precision = config.precision;
  if (precision == Precision::amp_bf16) execution.product_type = at::kBFloat16;
  if (precision == Precision::amp_fp16) execution.product_type = at::kHalf;
  if (capability == 0) return execution;
  if (capability < Gpu::ampere && precision == Precision::amp_bf16) {
    throw InputError(
        "amp_bf16 needs a GPU of compute capability 8.0, and this one has {}.{}; use amp_fp16 or fp32 for a "
        "new run. One that began in amp_bf16 goes on with a newer GPU or with device=cpu",
        capability / 10, capability % 10);
  }
  if (capability < Gpu::ampere && precision == Precision::tf32)
    log::warning("tf32 needs a GPU of compute capability 8.0; this one computes in fp32");
  return execution;
}

std::int64_t usable_bytes(std::int64_t available) {
  constexpr std::int64_t gibibyte = 1 << 30;
  return available - std::min(available / 4, std::clamp(available / 40, gibibyte, 2 * gibibyte));
}

bool is_out_of_memory(const c10::Error& error) {
  constexpr int cuda_error_memory_allocation = 2;
  if (const auto* from_cuda = dynamic_cast<const c10::AcceleratorError*>(&error))
    return from_cuda->get_error_code() == cuda_error_memory_allocation;
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         error.msg().find("CUBLAS_STATUS_ALLOC_FAILED") != std::string::npos;
}

Device::Device(const Config& config, int local_rank, bool debug)
    : gpu_(choose_gpu(config, local_rank, debug)), max_memory_(parse_bytes(config.max_memory)) {
  if (!gpu_ && ((config.precision == Precision::amp_bf16 && !cpu_multiplies_bf16()) ||
                config.precision == Precision::amp_fp16))
    log::warning("{} is slower than fp32 on most CPUs, often by far", config.precision);
  if (!gpu_ && config.precision == Precision::tf32) log::info("A CPU has no tf32, and computes in fp32");
  set_precision(config);
}

bool Device::has_bf16() const { return gpu_ && gpu_->facts().capability >= Gpu::ampere; }

void Device::set_precision(const Config& config) {
  execution_ = gpu_ ? choose_execution(config, gpu_->kernels(), gpu_->facts().capability)
                    : choose_execution(config, cpu_kernels(), 0);
  if (gpu_) choose_kernels(config);
}

void Device::prove_kernels() const {
  if (!gpu_ || execution_.kernels == &reference_kernels()) return;
  const auto began = std::chrono::steady_clock::now();
  const std::vector<std::string> wrong = find_wrong_kernels(execution_, *this);
  if (!wrong.empty()) {
    throw Failure(
        "on {} of {}, the kernel {}. Set fused_kernels: false to go on without Lockstep's kernels, and "
        "report this with the output of `lockstep doctor`",
        describe(), host_name(), join(wrong, "; the kernel "));
  }
  log::debug("the kernels agree with the reference, which took {:.2f} s",
             std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
}

std::pair<std::int64_t, std::string> Device::memory_limit() const {
  const std::int64_t usable =
      gpu_ ? usable_bytes(gpu_->free_bytes() + gpu_->reserved().current) : HostMemory::detect().total;
  if (max_memory_ && *max_memory_ <= usable) return {*max_memory_, "max_memory is"};
  return {usable, gpu_ ? describe() + " has room for" : host_name() + " has memory for"};
}

void Device::limit_gpu_memory() const {
  if (gpu_) gpu_->limit_memory(memory_limit().first);
}

Device::operator c10::Device() const {
  return gpu_ ? c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(gpu_->facts().index)) : c10::kCPU;
}

std::string Device::describe() const {
  if (!gpu_) return "cpu";
  const Gpu::Facts& facts = gpu_->facts();
  return fmt::format("GPU {} ({}, {})", facts.index, facts.name, format_bytes(facts.bytes));
}

std::int64_t Device::tensor_bytes() const {
  return gpu_ ? gpu_->allocated().current : lockstep::tensor_bytes();
}

std::int64_t Device::peak_tensor_bytes() const {
  return gpu_ ? gpu_->allocated().peak : lockstep::peak_tensor_bytes();
}

void Device::release_cache() const {
  if (gpu_) at::accelerator::emptyCache();
}

WorkTimer::WorkTimer(c10::Device device) : device_(device) { stop(); }

void WorkTimer::stop() {
  taken_ = std::chrono::steady_clock::now() - began_;
  if (device_.is_cpu()) return;
  // LibTorch's own default is an event without a time.
  events_.emplace_back(device_.type(), c10::EventFlag::BACKEND_DEFAULT)
      .record(at::accelerator::getCurrentStream(device_.index()));
}

double WorkTimer::seconds() const {
  return events_.empty() ? taken_.count() : events_.front().elapsedTime(events_.back()) / 1e3;
}

}  // namespace lockstep
