#include "worker/distributed/mpi_bootstrap.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/secret.hpp"
#include "common/sockets.hpp"
#include "common/text.hpp"

// The ranks exchange their few words through MPI's name service, which mpirun carries, and not as messages:
// Open MPI's own TCP transport listens on every interface, and hangs between hosts that each have a Docker
// bridge.
namespace lockstep {
namespace {

using Text = std::array<char, MPI_MAX_PORT_NAME>;

std::string service(const std::string& topic) {
  return fmt::format("lockstep/{}/{}", environment_variable("PMIX_NAMESPACE").value_or(""), topic);
}

void publish(const std::string& topic, const std::string& text) {
  if (MPI_Publish_name(service(topic).c_str(), MPI_INFO_NULL, text.substr(0, Text().size() - 1).c_str()) !=
      MPI_SUCCESS) {
    throw Failure("cannot reach mpirun's name service; Lockstep is built for {}", mpi_version());
  }
}

std::vector<std::string> await_words(const std::string& topic) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(15);
  Text text{};
  while (MPI_Lookup_name(service(topic).c_str(), MPI_INFO_NULL, text.data()) != MPI_SUCCESS) {
    if (std::chrono::steady_clock::now() > deadline) throw LostPeer("MPI brought no word from {}", topic);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return split(text.data(), ' ');
}

std::vector<std::string> describe_host() {
  std::vector<std::string> words{host_name()};
  for (const Interface& interface : network_interfaces()) words.push_back(interface.address);
  return words;
}

std::vector<std::string> addresses_of_other_hosts(int world_size) {
  const std::vector<std::string> own = describe_host();
  std::vector<std::string> others;
  for (int rank = 1; rank < world_size; ++rank) {
    const std::vector<std::string> words = await_words(fmt::format("rank-{}", rank));
    if (words != own) others.insert(others.end(), words.begin() + 1, words.end());
  }
  return others;
}

void initialise_mpi() {
  ::setenv("OMPI_MCA_pml", "ob1", 1);
  ::setenv("OMPI_MCA_btl", "self,sm", 1);
  ::setenv("OMPI_MCA_coll", "basic,self,libnbc", 1);
  // Only RDMA needs Open MPI to rewrite the code of munmap(), and under ASan that overwrites mprotect() too.
  ::setenv("OMPI_MCA_memory", "^patcher", 1);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  for (MPI_Comm ranks : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
}

std::string choose_address(const std::vector<std::string>& others) {
  if (others.empty()) return loopback_address;
  if (auto chosen = chosen_interface_address()) return *chosen;
  // Among equals, as when every hop is routed, the one that the host's name stands for.
  std::vector<Interface> own = network_interfaces();
  const auto named = resolve(host_name());
  std::ranges::stable_partition(own, [&](const Interface& it) { return it.address == named; });
  if (auto best = best_shared_address(own, others)) return *best;
  throw InputError("{} has no network address for the other hosts to reach rank 0 at", host_name());
}

}  // namespace

RankEnvironment meet_through_mpi(RankEnvironment place) {
  const activity::Waiting waiting;
  initialise_mpi();
  if (place.rank == 0) {
    const bool one_host = place.local_world_size == place.world_size;
    place.master_addr =
        one_host ? loopback_address : choose_address(addresses_of_other_hosts(place.world_size));
    BoundSocket store = listen_on(place.master_addr, 0);
    place.master_port = store.port;
    place.store_fd = store.socket.release();
    place.secret = Secret::random().text();  // so that the hosts need share no file
    publish("rank-0", fmt::format("{} {} {}", place.master_addr, place.master_port, place.secret));
  } else {
    publish(fmt::format("rank-{}", place.rank), join(describe_host(), " "));
    const std::vector<std::string> words = await_words("rank-0");
    place.master_addr = words.at(0);
    place.master_port = std::stoi(words.at(1));
    place.secret = words.at(2);
  }
  MPI_Finalize();
  return place;
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return split(text.data(), ',').front();
}

}  // namespace lockstep
