#pragma once

#include <string>

#include "common/files.hpp"

namespace lockstep {

/// A listening TCP socket.
struct Listener {
  Descriptor socket;
  int port = 0;
};

/// Listens on `address` alone, never on every interface. Port 0 picks a free one.
Listener listen_on(const std::string& address, int port);

}  // namespace lockstep
