#include "common/rank_environment.hpp"

#include <array>

#include "common/errors.hpp"
#include "common/slurm.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr int most_ranks = 1 << 20;

std::optional<int> integer_variable(const char* name, int low, int high) {
  const auto text = environment_variable(name);
  if (!text) return std::nullopt;
  const auto value = parse_integer(*text);
  if (!value || *value < low || *value > high) {
    throw InputError("the environment variable {} must be a whole number from {} to {}, not '{}'", name, low,
                     high, *text);
  }
  return static_cast<int>(*value);
}

struct Family {
  LaunchMethod launch_method;
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_world_size;  ///< null if it takes more than one variable
};

constexpr std::array<Family, 4> families{
    {{LaunchMethod::torchrun, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
     {LaunchMethod::open_mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
      "OMPI_COMM_WORLD_LOCAL_SIZE"},
     {LaunchMethod::pmi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
     {LaunchMethod::slurm, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", nullptr}}};

/// The number of the srun step that this process is a task of. The shells of sbatch, salloc and `srun --pty`
/// have a task's variables too, but what is typed there is started once.
std::optional<std::int64_t> slurm_step() {
  constexpr std::int64_t first_special_step = 0xfffffff0;
  const auto step = parse_integer(environment_variable("SLURM_STEP_ID").value_or(""));
  const bool is_task = step && *step >= 0 && *step < first_special_step;
  return is_task && !environment_variable("SLURM_PTY_PORT") ? step : std::nullopt;
}

bool applies(const Family& family) {
  if (!environment_variable(family.rank)) return false;
  // `srun --mpi=pmi2` sets PMI_RANK without the rest of that family.
  if (family.launch_method == LaunchMethod::pmi)
    return environment_variable(family.local_rank) || !slurm_step();
  return family.launch_method != LaunchMethod::slurm || slurm_step();
}

void complete_from_slurm(RankEnvironment& place) {
  const auto counts = slurm::expand_counts(environment_variable("SLURM_STEP_TASKS_PER_NODE").value_or("1"));
  place.local_world_size =
      counts.at(integer_variable("SLURM_NODEID", 0, static_cast<int>(counts.size()) - 1).value_or(0));
  const auto hosts = environment_variable("SLURM_STEP_NODELIST");
  if (hosts && place.local_world_size < place.world_size)
    place.master_addr = slurm::expand_hosts(*hosts).front();
  // Below the range that the kernel hands out, and different for jobs and steps that run side by side.
  const std::int64_t job = parse_integer(environment_variable("SLURM_JOB_ID").value_or("")).value_or(0);
  place.master_port = 20000 + static_cast<int>((job * 101 + *slurm_step()) % 9000);
}

RankEnvironment read_family(const Family& family) {
  RankEnvironment place{.launch_method = family.launch_method};
  const auto required = [&](const char* name, int low, int high) {
    const auto value = integer_variable(name, low, high);
    if (!value) throw InputError("the environment variable {} is set, but {} is not", family.rank, name);
    return *value;
  };
  place.world_size = required(family.world_size, 1, most_ranks);
  place.rank = required(family.rank, 0, place.world_size - 1);
  place.local_rank = integer_variable(family.local_rank, 0, place.world_size - 1).value_or(0);
  if (place.world_size == 1) return place;

  if (family.launch_method == LaunchMethod::slurm) {
    complete_from_slurm(place);
  } else {
    place.local_world_size = integer_variable(family.local_world_size, 1, place.world_size).value_or(1);
  }
  if (family.launch_method == LaunchMethod::open_mpi) return place;
  if (family.launch_method == LaunchMethod::pmi && place.local_world_size < place.world_size &&
      !environment_variable("MASTER_ADDR")) {
    throw InputError("under an MPI other than Open MPI, set MASTER_ADDR to rank 0's host, and MASTER_PORT");
  }
  place.master_addr = environment_variable("MASTER_ADDR").value_or(place.master_addr);
  constexpr int usual_port = 29500;
  place.master_port = integer_variable("MASTER_PORT", 1, 65535)
                          .value_or(place.master_port > 0 ? place.master_port : usual_port);
  if (family.launch_method != LaunchMethod::torchrun) return place;
  place.store_fd = integer_variable("LOCKSTEP_STORE_FD", 0, most_ranks);
  place.agent_store = environment_variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  return place;
}

}  // namespace

RankEnvironment RankEnvironment::read() {
  for (const Family& family : families) {
    if (applies(family)) return read_family(family);
  }
  return {};
}

Variables RankEnvironment::variables() const {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(world_size)},
          {"LOCAL_RANK", std::to_string(local_rank)},
          {"LOCAL_WORLD_SIZE", std::to_string(local_world_size)},
          {"MASTER_ADDR", master_addr},
          {"MASTER_PORT", std::to_string(master_port)},
          {"TORCHELASTIC_USE_AGENT_STORE", agent_store ? "True" : "False"},
          {"LOCKSTEP_STORE_FD", store_fd ? std::to_string(*store_fd) : ""}};
}

}  // namespace lockstep
