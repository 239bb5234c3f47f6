#include "common/rank_environment.hpp"

#include "common/errors.hpp"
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

}  // namespace

RankEnvironment RankEnvironment::read() {
  RankEnvironment place;
  place.error_file = environment_variable("LOCKSTEP_ERROR_FILE").value_or("");
  if (!environment_variable("RANK")) return place;

  const auto required = [](const char* name, int low, int high) {
    const auto value = integer_variable(name, low, high);
    if (!value) throw InputError("the environment variable RANK is set, but {} is not", name);
    return *value;
  };
  place.world_size = required("WORLD_SIZE", 1, most_ranks);
  place.rank = required("RANK", 0, place.world_size - 1);
  place.local_world_size = integer_variable("LOCAL_WORLD_SIZE", 1, place.world_size).value_or(1);
  place.local_rank = integer_variable("LOCAL_RANK", 0, place.world_size - 1).value_or(0);
  if (place.world_size > 1) place.master_port = required("MASTER_PORT", 1, 65535);
  place.master_addr = environment_variable("MASTER_ADDR").value_or(place.master_addr);
  place.store_fd = integer_variable("LOCKSTEP_STORE_FD", 0, most_ranks);
  return place;
}

std::map<std::string, std::string> RankEnvironment::variables() const {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(world_size)},
          {"LOCAL_RANK", std::to_string(local_rank)},
          {"LOCAL_WORLD_SIZE", std::to_string(local_world_size)},
          {"MASTER_ADDR", master_addr},
          {"MASTER_PORT", std::to_string(master_port)},
          {"LOCKSTEP_STORE_FD", store_fd ? std::to_string(*store_fd) : ""},
          {"LOCKSTEP_ERROR_FILE", error_file}};
}

}  // namespace lockstep
