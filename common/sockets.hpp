#pragma once

#include <optional>
#include <string>

#include "common/files.hpp"

// TCP sockets at numeric addresses; addresses.hpp resolves names.
namespace lockstep {

struct BoundSocket {
  Descriptor socket;
  int port = 0;
};

/// Listens on `address` alone. Port 0 picks a free one; a busy one is an InputError.
BoundSocket listen_on(const std::string& address, int port);

/// Like listen_on(), but gives nothing if the port is busy.
std::optional<BoundSocket> try_to_listen_on(const std::string& address, int port);

/// Keeps other jobs from picking a port, while a program that sets SO_REUSEADDR can still listen on it.
BoundSocket reserve_port(const std::string& address, int port);

/// A connected socket, or a Failure within `seconds`.
Descriptor connect_to(const std::string& address, int port, int seconds);

/// The address of this host that packets to `address` leave from, if there is a route. Nothing is sent.
std::optional<std::string> address_toward(const std::string& address);

}  // namespace lockstep
