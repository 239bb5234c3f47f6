#include "worker/commands/doctor.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/arange.h>
#include <c10/util/ScopeExit.h>
#include <torch/version.h>

#include "common/activity.hpp"
#include "common/build_info.hpp"
#include "common/errors.hpp"
#include "common/gpus.hpp"
#include "common/text.hpp"
#include "worker/commands/device_check.hpp"
#include "worker/distributed/mpi_bootstrap.hpp"
#include "worker/distributed/rendezvous.hpp"
#include "worker/engine/passes.hpp"

namespace lockstep {
namespace {

/// At once, so that a hang or a crash leaves the findings before it.
void print_finding(const Group& group, const std::string& line) {
  if (group.is_rank_zero()) std::puts(line.c_str());
  std::fflush(stdout);
}

std::string describe_build() {
  std::vector<std::string> parts = gpu_libraries();
  const bool has_gpu_support = !parts.empty();
  parts.insert(parts.end(), {"Gloo", mpi_version()});
  std::erase(parts, "");
  return fmt::format("Lockstep {} with {}{}", version(), join(parts),
                     has_gpu_support ? "" : "; no GPU support");
}

/// The variables that steer CUDA and the collectives.
std::vector<std::string> steering_variables() {
  std::vector<std::string> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    for (const char* prefix : {"CUDA_VISIBLE_DEVICES=", "GLOO_", "NCCL_", "PYTORCH_", "TORCH_NCCL_"}) {
      if (std::string_view(*entry).starts_with(prefix)) found.emplace_back(*entry);
    }
  }
  std::ranges::sort(found);
  return found;
}

std::string describe_rank(const Group& group, const Device& device) {
  utsname system{};
  ::uname(&system);
  const std::string address = group.rendezvous() != nullptr ? group.rendezvous()->address : "";
  std::vector<std::string> interfaces;
  for (const Interface& it : network_interfaces()) interfaces.push_back(it.name + " " + it.address);
  std::string text = fmt::format(
      "rank {}: {}, Linux {}, cpu ({}), {}, LibTorch {}; {}; interfaces: {}", group.rank(), host_name(),
      system.release, at::get_cpu_capability(), counted(at::get_num_threads(), "thread"), TORCH_VERSION,
      address.empty() ? "alone" : "uses " + interface_of(address).value_or("?") + " " + address,
      interfaces.empty() ? "only loopback" : join(interfaces));
  if (const Gpu* const gpu = device.gpu()) {
    const Gpu::Facts& facts = gpu->facts();
    text += fmt::format("\n  {}, compute capability {}.{}, {}", device.describe(), facts.capability / 10,
                        facts.capability % 10, facts.driver);
  }
  if (const auto variables = steering_variables(); !variables.empty()) text += "\n  " + join(variables, " ");
  return text;
}

/// Fails on all ranks, if any has a `failure` to name.
void require_health(Group& group, const std::string& failure) {
  std::vector<std::string> failures = group.gather_texts(failure);
  std::erase(failures, "");
  if (!failures.empty()) fail_together(group, Failure("{}", join(failures, "; ")));
}

void check_each_device(Group& group, Device& device) {
  activity::enter("checking the device");
  const bool has_unusable_gpus = is_cuda_build() && count_gpus() > 0 && device.gpu() == nullptr;
  require_health(
      group,
      has_unusable_gpus
          ? fmt::format(
                "CUDA cannot use the GPUs of {}; check nvidia-smi, and that the driver is new enough for {}",
                host_name(), gpu_libraries().front())
          : "");
  std::vector<std::string> lines;
  std::vector<std::string> failed;
  for (const auto& [name, passed, detail] : check_device(device)) {
    lines.push_back(
        fmt::format("rank {}: {}: {} ({})", group.rank(), name, passed ? "ok" : "FAILED", detail));
    if (!passed) failed.push_back(name);
  }
  for (const std::string& text : group.gather_texts(join(lines, "\n"))) print_finding(group, text);
  require_health(group, failed.empty() ? ""
                                       : fmt::format("{} on {} does not train as the reference does: {}",
                                                     device.describe(), host_name(), join(failed)));
}

/// The median time of an all-reduce of `bytes`, whose result is checked each time.
double time_all_reduce(Group& group, at::Device device, std::int64_t bytes, int rounds) {
  // Small whole numbers, whose sums are exact. They differ by place, rank and round, so no stale one fits.
  const at::Tensor pattern =
      at::arange(bytes / 4, at::TensorOptions(at::kInt).device(device)).remainder(251).to(at::kFloat);
  const auto offset_of = [](int rank) { return 1 + rank % 13; };
  int offsets = 0;
  for (int rank = 0; rank < group.size(); ++rank) offsets += offset_of(rank);

  std::vector<double> seconds;
  bool is_right = true;
  for (int round = 0; round < rounds; ++round) {
    const at::Tensor values = pattern.add(offset_of(group.rank()) + round);
    values[0].item();  // waits for the device
    group.barrier();
    const auto began = std::chrono::steady_clock::now();
    group.all_reduce(values);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    is_right = is_right && values.equal(pattern.add(round).mul(group.size()).add(offsets));
  }
  require_health(group, is_right ? ""
                                 : fmt::format("an all-reduce of {} over {} gave a wrong sum on {}",
                                               format_bytes(bytes), group.backend(), host_name()));
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

void check_all_reduce(Group& group, const Device& device) {
  activity::enter("checking the all-reduce");
  const double latency = time_all_reduce(group, device, 4, 21);
  const std::int64_t bytes = usual_bucket_bytes;
  const double seconds = time_all_reduce(group, device, bytes, 5);
  if (group.size() == 1) return print_finding(group, "One rank has no all-reduce to time");
  // As nccl-tests has it: the rate on each link of a ring, which does not depend on the number of ranks.
  const double bus_bandwidth = static_cast<double>(bytes) / seconds * 2 * (group.size() - 1) / group.size();
  print_finding(
      group,
      fmt::format("all-reduce over {}: ok ({:.2f} ms for one number, {:.1f} ms for a {} bucket; "
                  "bus bandwidth {:.2f} GB/s)",
                  group.backend(), 1e3 * latency, 1e3 * seconds, format_bytes(bytes), bus_bandwidth / 1e9));
}

}  // namespace

void run_doctor(Process& process, const RankEnvironment& place) {
  // NCCL starts last: after a CUDA error, its watchdog would end the process before it has named the check.
  Config config;
  config.backend = Backend::gloo;
  process.set_up(config, place, /*debug=*/false);
  {
    print_finding(*process.group, "For a bug report, paste this block:\n```\n" + describe_build());
    const auto close_block = c10::make_scope_exit([&] { print_finding(*process.group, "```"); });
    for (const std::string& text : process.group->gather_texts(describe_rank(*process.group, process.device)))
      print_finding(*process.group, text);
    try {
      check_each_device(*process.group, process.device);
      activity::enter("starting NCCL");
      if (process.device.gpu() != nullptr) process.start_nccl();
      check_all_reduce(*process.group, process.device);
    } catch (const c10::Error& error) {
      print_finding(*process.group,
                    fmt::format("FAILED while {}: {}", activity::current().phase, error.msg()));
      throw;
    } catch (const std::exception& error) {
      print_finding(*process.group, fmt::format("FAILED: {}", error.what()));
      throw;
    }
  }
  print_finding(*process.group, process.device.gpu() != nullptr
                                    ? "All checks passed."
                                    : "All checks passed, on the CPU. No GPU was checked.");
  process.group->barrier();
}

}  // namespace lockstep
