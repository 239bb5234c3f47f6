#include "worker/distributed/rendezvous.hpp"

#include <numeric>
#include <thread>

#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/sockets.hpp"
#include "common/text.hpp"

// Under torchrun the master's port is its own store, which anybody can write to and which outlives a restart.
// There rank 0 only says where its store is, and the others ask again until that answers.
namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;
using Bytes = std::vector<std::uint8_t>;

constexpr std::chrono::seconds rendezvous_timeout{900};
constexpr const char* endpoint_key = "lockstep/store";

/// False if it does not come true in time.
bool poll(const std::function<bool()>& condition,
          std::chrono::milliseconds longest_pause = std::chrono::milliseconds(20)) {
  const Clock::time_point deadline = Clock::now() + rendezvous_timeout;
  for (std::chrono::milliseconds pause{1}; !condition(); pause = std::min(pause * 2, longest_pause)) {
    if (activity::is_abandoned()) throw LostPeer("gave up waiting for another rank");
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

std::string await_value(StoreClient& client, const std::string& key) {
  std::optional<std::string> value;
  if (!poll([&] { return (value = client.find(key)).has_value(); }))
    throw LostPeer("not all ranks met within {} s", rendezvous_timeout.count());
  return value.value_or("");
}

/// What Gloo and NCCL exchange their addresses through.
class ProvedStore final : public c10d::Store {
 public:
  ProvedStore(std::shared_ptr<StoreServer> server, std::shared_ptr<StoreClient> client)
      : Store(rendezvous_timeout), server_(std::move(server)), client_(std::move(client)) {}

  c10::intrusive_ptr<Store> clone() override { return c10::make_intrusive<ProvedStore>(server_, client_); }
  void set(const std::string& key, const Bytes& value) override { client_->set(key, text_of(value)); }
  Bytes compareSet(const std::string& key, const Bytes& expected, const Bytes& value) override {
    return bytes_of(client_->exchange(key, text_of(expected), text_of(value)).value_or(text_of(expected)));
  }
  Bytes get(const std::string& key) override { return bytes_of(await_value(*client_, key)); }
  std::int64_t add(const std::string& key, std::int64_t amount) override { return client_->add(key, amount); }
  bool deleteKey(const std::string& key) override { return client_->erase(key); }
  bool check(const std::vector<std::string>& keys) override {
    return std::ranges::all_of(keys, [&](const std::string& key) { return client_->find(key).has_value(); });
  }
  std::int64_t getNumKeys() override { return client_->count(); }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) await_value(*client_, key);
  }
  void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& /*timeout*/) override {
    wait(keys);
  }

 private:
  static std::string text_of(const Bytes& bytes) { return {bytes.begin(), bytes.end()}; }
  static Bytes bytes_of(const std::string& text) { return {text.begin(), text.end()}; }

  std::shared_ptr<StoreServer> server_;
  std::shared_ptr<StoreClient> client_;
};

bool is_one_node(const RankEnvironment& place) { return place.local_world_size == place.world_size; }

/// Where rank 0 listens. A scheduler may make its name known only after the ranks have started.
std::string await_master(const RankEnvironment& place) {
  std::optional<std::string> address;
  const auto resolves = [&] {
    address = is_one_node(place) ? resolve(place.master_addr) : serving_address(place.master_addr);
    return address.has_value();
  };
  if (!resolves()) log::info("Waiting for the name '{}' to resolve", place.master_addr);
  if (!address && !poll(resolves, std::chrono::milliseconds(500)))
    throw InputError("MASTER_ADDR '{}' did not resolve within {} s", place.master_addr,
                     rendezvous_timeout.count());
  return address.value_or("");
}

std::string dialled(const std::string& address) {
  return address == every_address ? loopback_address : address;
}

/// Null unless torchrun has one.
c10::intrusive_ptr<c10d::Store> open_agents_store(const RankEnvironment& place) {
  if (!place.agent_store) return {};
  c10d::TCPStoreOptions options;
  options.port = static_cast<std::uint16_t>(place.master_port);
  options.waitWorkers = false;
  options.timeout = rendezvous_timeout;
  return c10::make_intrusive<c10d::TCPStore>(resolve(place.master_addr).value_or(place.master_addr), options);
}

struct Connection {
  std::shared_ptr<StoreServer> server;
  std::shared_ptr<StoreClient> client;
  std::string master;  ///< the address that this rank has reached
};

Connection serve_store(const RankEnvironment& place, const Secret& secret) {
  std::string address = await_master(place);
  const auto agent = open_agents_store(place);
  // torchrun's store may be on another host than rank 0.
  const bool is_elsewhere = agent && address != every_address && !interface_of(address);
  if (is_elsewhere) address = address_toward(address).value_or(address);
  if (agent && is_one_node(place)) address = loopback_address;
  BoundSocket listening = place.store_fd ? BoundSocket{Descriptor(*place.store_fd), place.master_port}
                                         : listen_on(address, agent ? 0 : place.master_port);
  const auto server = std::make_shared<StoreServer>(std::move(listening.socket), secret);
  const auto client = std::make_shared<StoreClient>(dialled(address), listening.port, secret);
  client->set("world size", std::to_string(place.world_size));
  if (agent)
    agent->set(endpoint_key,
               fmt::format("{} {}", listening.port, is_elsewhere || is_one_node(place) ? address : ""));
  return {server, client, dialled(address)};
}

Connection reach_store(const RankEnvironment& place, const Secret& secret) {
  Connection connection;
  std::string obstacle;
  const auto agent = open_agents_store(place);
  const auto connects = [&] {
    const std::vector<std::string> told = split(agent ? agent->get_to_str(endpoint_key) : "", ' ');
    const auto port = static_cast<int>(parse_integer(told.front()).value_or(place.master_port));
    connection.master = told.size() > 1 && !told[1].empty() ? told[1] : dialled(await_master(place));
    try {
      connection.client = std::make_shared<StoreClient>(connection.master, port, secret);
    } catch (const OtherSecret& refusal) {
      throw InputError("rank 0 at {}; {}", refusal.what(), advise_on_secret("rank 0's host"));
    } catch (const Failure& failure) {
      obstacle = failure.what();
    }
    return connection.client != nullptr;
  };
  if (!poll(connects, std::chrono::milliseconds(100)))
    throw LostPeer("rank 0 did not answer within {} s: {}", rendezvous_timeout.count(), obstacle);
  return connection;
}

std::string hello_key(int rank) { return fmt::format("hello/{}", rank); }

/// Tells all the master's address as a rank on another host sees it, if there is one, and a key.
void welcome_others(const Connection& connection, int world_size) {
  std::string master = loopback_address;
  std::vector<int> missing(world_size - 1);
  std::iota(missing.begin(), missing.end(), 1);
  const bool complete = poll([&] {
    std::erase_if(missing, [&](int rank) {
      const std::optional<std::string> seen = connection.client->find(hello_key(rank));
      if (seen && !is_loopback(*seen)) master = *seen;
      return seen.has_value();
    });
    return missing.empty();
  });
  if (!complete) {
    throw Failure("rank(s) {} did not reach rank 0 within {} s", format_ranges(missing),
                  rendezvous_timeout.count());
  }
  connection.server->stop_listening();
  connection.client->set("welcome", master + " " + Secret::random().text());
}

void say_hello(const Connection& connection, const RankEnvironment& place) {
  StoreClient& client = *connection.client;
  if (const std::string size = await_value(client, "world size"); size != std::to_string(place.world_size))
    throw InputError("the world size is {} here, but {} on rank 0 at {}", place.world_size, size,
                     connection.master);
  if (client.add(fmt::format("claims/{}", place.rank), 1) > 1)
    throw InputError("rank {} of the job at {} is taken by another worker", place.rank, connection.master);
  client.set(hello_key(place.rank), connection.master);
}

/// Never this host's name, which may resolve to loopback.
std::string own_address(const RankEnvironment& place, const std::string& master) {
  if (is_one_node(place)) return loopback_address;
  if (auto chosen = chosen_interface_address()) return *chosen;
  return address_toward(master).value_or(loopback_address);
}

}  // namespace

Rendezvous meet(const RankEnvironment& place) {
  const activity::Waiting waiting;
  const Secret secret = place.secret.empty() ? Secret::of_user() : Secret(place.secret);
  const Connection connection = place.rank == 0 ? serve_store(place, secret) : reach_store(place, secret);
  place.rank == 0 ? welcome_others(connection, place.world_size) : say_hello(connection, place);
  const std::vector<std::string> welcome = split(await_value(*connection.client, "welcome"), ' ');
  return {connection.client, c10::make_intrusive<ProvedStore>(connection.server, connection.client),
          own_address(place, is_loopback(connection.master) ? welcome.at(0) : connection.master),
          Secret(welcome.at(1))};
}

}  // namespace lockstep
