#include "common/addresses.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "common/errors.hpp"
#include "common/files.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

using Bytes = std::array<unsigned char, sizeof(in6_addr)>;

int family_of(const std::string& address) {
  return address.find(':') == std::string::npos ? AF_INET : AF_INET6;
}

Bytes bytes_of(const std::string& address) {
  Bytes bytes{};
  ::inet_pton(family_of(address), address.c_str(), bytes.data());
  return bytes;
}

std::string text_of(const sockaddr& address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  ::getnameinfo(&address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

bool is_ipv4(const std::string& address) { return family_of(address) == AF_INET; }

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<std::string> resolve(const std::string& name) {
  addrinfo* found = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, nullptr, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET) return text_of(*entry->ai_addr);
  }
  return text_of(*found->ai_addr);
}

bool is_loopback(const std::string& address) { return address.starts_with("127.") || address == "::1"; }

bool Interface::shares_subnet_with(const std::string& other) const {
  const Bytes ours = bytes_of(address);
  const Bytes theirs = bytes_of(other);
  for (int bit = 0; bit < prefix_bits; ++bit) {
    if (((ours.at(bit / 8) ^ theirs.at(bit / 8)) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return family_of(address) == family_of(other);
}

std::vector<Interface> network_interfaces() {
  ifaddrs* found = nullptr;
  if (::getifaddrs(&found) != 0) throw Failure("cannot list the network interfaces: {}", errno_text());
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(found, ::freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = found; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || (entry->ifa_flags & IFF_UP) == 0) continue;
    Interface interface{entry->ifa_name, text_of(*entry->ifa_addr)};
    for (const unsigned char byte : bytes_of(text_of(*entry->ifa_netmask))) {
      interface.prefix_bits += std::popcount(byte);
    }
    const bool link_local =
        interface.address.starts_with("fe80:") || interface.address.starts_with("169.254.");
    if (!link_local && !is_loopback(interface.address)) interfaces.push_back(std::move(interface));
  }
  std::ranges::stable_partition(interfaces, is_ipv4, &Interface::address);
  return interfaces;
}

std::optional<std::string> interface_of(const std::string& address) {
  if (is_loopback(address)) return "lo";
  for (const Interface& interface : network_interfaces()) {
    if (interface.address == address) return interface.name;
  }
  return std::nullopt;
}

std::optional<std::string> chosen_interface_address() {
  const auto names = environment_variable("GLOO_SOCKET_IFNAME");
  if (!names) return std::nullopt;
  const std::string name = split(*names, ',').front();
  if (name == "lo") return loopback_address;
  std::vector<std::string> known{"lo"};
  for (const Interface& interface : network_interfaces()) {
    if (interface.name == name) return interface.address;
    if (std::ranges::count(known, interface.name) == 0) known.push_back(interface.name);
  }
  throw InputError("GLOO_SOCKET_IFNAME names '{}', but {} has addresses only on {}", name, host_name(),
                   join(known));
}

std::optional<std::string> serving_address(const std::string& name) {
  std::optional<std::string> address = resolve(name);
  if (!address || !is_loopback(*address) || is_loopback(name) || name == "localhost") return address;
  if (auto chosen = chosen_interface_address()) return chosen;
  std::vector<Interface> interfaces = network_interfaces();
  std::erase_if(interfaces, [](const Interface& it) { return !is_ipv4(it.address); });
  if (interfaces.empty()) return address;
  return interfaces.size() == 1 ? interfaces.front().address : every_address;
}

std::optional<std::string> best_shared_address(std::span<const Interface> own,
                                               std::span<const std::string> others) {
  const auto reach = [&](const Interface& interface) -> std::ptrdiff_t {
    if (std::ranges::count(others, interface.address) > 0) return -1;
    return std::ranges::count_if(others, [&](const auto& it) { return interface.shares_subnet_with(it); });
  };
  if (own.empty()) return std::nullopt;
  return std::ranges::max_element(own, {}, reach)->address;
}

}  // namespace lockstep
