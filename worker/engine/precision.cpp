#include "worker/engine/precision.hpp"

#include "common/log.hpp"

namespace lockstep {
namespace {

void choose_for_training(Config& config, Process& process, const RunState& stored) {
  const bool is_stored = !stored.keys.empty();
  if (is_stored) {
    config.precision = precision_of(stored);
  } else {
    config.precision = process.group->any(!process.device.has_bf16()) ? Precision::fp32 : Precision::amp_bf16;
  }
  if (process.device.gpu() != nullptr || config.precision != Precision::fp32)
    log::info("Precision: {}{}", config.precision, is_stored ? ", as at the run's start" : "");
  process.device.set_precision(config);
}

void choose_for_inference(Config& config, Device& device, const std::optional<RunState>& trained) {
  const Precision wanted = trained ? precision_of(*trained) : Precision::amp_bf16;
  const bool has_it = wanted == Precision::amp_fp16 ? device.gpu() != nullptr : device.has_bf16();
  config.precision = has_it ? wanted : Precision::fp32;
  if (device.gpu() != nullptr) log::info("Precision: {}", config.precision);
  device.set_precision(config);
}

}  // namespace

void settle_training_precision(Config& config, Process& process, const RunState& stored) {
  if (config.precision == Precision::automatic) choose_for_training(config, process, stored);
  process.device.prove_kernels();
}

void settle_inference_precision(Config& config, Device& device, const std::optional<RunState>& trained) {
  if (config.precision == Precision::automatic) choose_for_inference(config, device, trained);
  device.prove_kernels();
}

}  // namespace lockstep
