#include "common/line_socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "common/sockets.hpp"

namespace lockstep {

LineSocket::LineSocket(const std::string& address, int port, const Secret& secret, const std::string& channel,
                       std::chrono::milliseconds patience)
    : socket_(connect_to(address, port, /*seconds=*/10)) {
  constexpr std::size_t longest_proof = 256;
  Handshake handshake(secret, channel, Handshake::Side::caller);
  send(handshake.opening());
  while (handshake.state() == Handshake::State::waiting) {
    const std::optional<std::string> line = receive(patience, longest_proof);
    if (!line) throw Failure("{} port {} does not answer", address, port);
    send(handshake.hear(*line));
  }
  if (handshake.state() == Handshake::State::refused)
    throw OtherSecret("{} port {} has another secret", address, port);
  if (handshake.state() == Handshake::State::foreign)
    throw Failure("what answers at {} port {} is not this version of Lockstep", address, port);
}

void LineSocket::send(std::string_view line) {
  while (!line.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL));
    if (count < 0) return;
    line.remove_prefix(count);
  }
}

std::optional<std::string> LineSocket::receive(std::chrono::milliseconds patience, std::size_t longest) {
  while (pending_.find('\n') == std::string::npos) {
    pollfd ready{socket_.get(), POLLIN, 0};
    if (TEMP_FAILURE_RETRY(::poll(&ready, 1, static_cast<int>(patience.count()))) <= 0) return std::nullopt;
    std::array<char, 4096> buffer{};
    const ssize_t count = TEMP_FAILURE_RETRY(::recv(socket_.get(), buffer.data(), buffer.size(), 0));
    if (count <= 0) throw Failure("the connection has closed");
    pending_.append(buffer.data(), count);
    if (std::min(pending_.size(), pending_.find('\n')) > longest) throw Failure("the answer is too long");
  }
  const std::size_t end = pending_.find('\n');
  std::string line = pending_.substr(0, end);
  pending_.erase(0, end + 1);
  return line;
}

void LineSocket::close() { ::shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace lockstep
