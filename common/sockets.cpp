#include "common/sockets.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>

#include "common/errors.hpp"

namespace lockstep {
namespace {

/// A new socket, and the endpoint that it is for.
class Socket {
 public:
  Socket(const std::string& address, int port, int type) {
    addrinfo hints{};
    hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
    hints.ai_socktype = type;
    addrinfo* found = nullptr;
    if (::getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
      throw InputError("'{}' is not an IP address", address);
    }
    endpoint_.reset(found);
    descriptor_ = Descriptor(::socket(found->ai_family, type | SOCK_CLOEXEC, 0));
  }

  template <typename Value>
  void set(int level, int option, const Value& value) const {
    ::setsockopt(descriptor_.get(), level, option, &value, sizeof value);
  }
  bool bind() const {
    set(SOL_SOCKET, SO_REUSEADDR, 1);
    return ::bind(descriptor_.get(), endpoint_->ai_addr, endpoint_->ai_addrlen) == 0;
  }
  bool listen() const { return bind() && ::listen(descriptor_.get(), SOMAXCONN) == 0; }
  bool connect() const {
    return ::connect(descriptor_.get(), endpoint_->ai_addr, endpoint_->ai_addrlen) == 0;
  }

  std::pair<std::string, int> own_endpoint() const {
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* own = reinterpret_cast<sockaddr*>(&storage);
    std::array<char, NI_MAXHOST> host{};
    std::array<char, NI_MAXSERV> port{};
    if (::getsockname(descriptor_.get(), own, &size) != 0 ||
        ::getnameinfo(own, size, host.data(), host.size(), port.data(), port.size(),
                      NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
      throw Failure("cannot read a socket's address: {}", errno_text());
    }
    return {host.data(), std::stoi(port.data())};
  }
  BoundSocket take() {
    const int port = own_endpoint().second;
    return {std::move(descriptor_), port};
  }

 private:
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> endpoint_{nullptr, ::freeaddrinfo};
  Descriptor descriptor_;
};

[[noreturn]] void refuse(const std::string& address, int port) {
  throw InputError("cannot listen on {} port {}: {}", address, port, errno_text());
}

}  // namespace

BoundSocket listen_on(const std::string& address, int port) {
  Socket socket(address, port, SOCK_STREAM);
  if (!socket.listen()) refuse(address, port);
  return socket.take();
}

std::optional<BoundSocket> try_to_listen_on(const std::string& address, int port) {
  Socket socket(address, port, SOCK_STREAM);
  if (socket.listen()) return socket.take();
  if (errno != EADDRINUSE) refuse(address, port);
  return std::nullopt;
}

BoundSocket reserve_port(const std::string& address, int port) {
  Socket socket(address, port, SOCK_STREAM);
  if (!socket.bind()) refuse(address, port);
  return socket.take();
}

Descriptor connect_to(const std::string& address, int port, int seconds) {
  Socket socket(address, port, SOCK_STREAM);
  socket.set(SOL_SOCKET, SO_SNDTIMEO, timeval{seconds, 0});
  if (!socket.connect()) {
    throw Failure("cannot connect to {} port {}: {}", address, port,
                  errno == EINPROGRESS ? "no answer" : errno_text());
  }
  socket.set(SOL_SOCKET, SO_SNDTIMEO, timeval{0, 0});
  socket.set(IPPROTO_TCP, TCP_NODELAY, 1);
  return socket.take().socket;
}

std::optional<std::string> address_toward(const std::string& address) {
  const Socket socket(address, 9, SOCK_DGRAM);
  return socket.connect() ? std::optional(socket.own_endpoint().first) : std::nullopt;
}

}  // namespace lockstep
