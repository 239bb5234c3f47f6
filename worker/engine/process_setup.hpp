#pragma once

#include "worker/device/device.hpp"
#include "worker/distributed/sharding.hpp"

namespace lockstep {

/// One rank's share of the hardware, and its link to the others.
struct Process {
  Device device;
  std::unique_ptr<Group> group;
  int local_rank = 0;
  std::unique_ptr<Sharding> sharding{};  ///< of `group`, from set_up()

  /// Sets up LibTorch, takes a device, meets the other ranks, and shares out the cores. If it fails, the
  /// connections stay open for as long as this lives.
  void set_up(const Config& config, const RankEnvironment& place, bool debug);
  /// A collective, which set_up() calls unless the config asks for Gloo.
  void start_nccl();
};

/// For NCCL, which takes one rank per GPU. `gpus` has each rank's host and GPU, in words.
void require_own_gpus(std::span<const std::string> gpus);

}  // namespace lockstep
