#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

// Names, addresses and interfaces: which of this host's addresses a job should use.
namespace lockstep {

inline constexpr const char* loopback_address = "127.0.0.1";
inline constexpr const char* every_address = "0.0.0.0";

std::string host_name();

/// The numeric address of a name, IPv4 if it has both. Nothing if it does not resolve.
std::optional<std::string> resolve(const std::string& name);

bool is_loopback(const std::string& address);

struct Interface {
  std::string name;
  std::string address;
  int prefix_bits = 0;

  bool shares_subnet_with(const std::string& other) const;
};

/// One entry per address of each interface that is up, IPv4 first; without loopback and link-local ones.
std::vector<Interface> network_interfaces();

/// The interface that has `address`: "lo" for loopback. Nothing for another host's address.
std::optional<std::string> interface_of(const std::string& address);

/// The address of the first interface in GLOO_SOCKET_IFNAME, if that is set.
std::optional<std::string> chosen_interface_address();

/// Where to listen so that other hosts reach this one as `name`. Many systems resolve their own name to
/// loopback, and then it is GLOO_SOCKET_IFNAME's address, or the only interface's, or else every_address.
std::optional<std::string> serving_address(const std::string& name);

/// The one of `own` whose subnet holds the most of other hosts' addresses. A bridge that has the same address
/// on every host, as Docker's does, leads to none of them.
std::optional<std::string> best_shared_address(std::span<const Interface> own,
                                               std::span<const std::string> others);

}  // namespace lockstep
