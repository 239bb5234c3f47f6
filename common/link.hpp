#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/secret.hpp"
#include "common/sockets.hpp"

// Only a few files include Asio, which is slow to compile.
namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace lockstep {

using EventLoop = boost::asio::io_context;

/// A TCP connection that carries lines, once both ends have proved a secret. It may be destroyed in its own
/// handlers, and calls none after that.
class Link {
 public:
  struct Handlers {
    std::function<void(std::string_view line)> heard;
    std::function<void(const std::string& reason)> closed;
  };

  /// The reason for closing if the two ends have different secrets.
  static constexpr std::string_view other_secret = "it has another secret";

  /// Starts to connect. Lines may be sent at once, and wait for the proof.
  Link(EventLoop& loop, const std::string& address, int port, Handshake handshake, Handlers handlers);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  /// Closes, once what was sent has left.
  ~Link();

  /// `line` ends with its line feed.
  void send(std::string_view line);
  /// For a link that a Gate has passed on.
  void take_over(Handlers handlers);

  std::string own_address() const;
  std::string peer_address() const;

 private:
  friend class Gate;
  struct State;
  explicit Link(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Accepts connections, and passes each on with its first line after the proof. Until then a stranger gets a
/// short line at a time, and one of a limited number of places.
class Gate {
 public:
  using Greeter = std::function<void(std::unique_ptr<Link> link, std::string_view first_line)>;
  /// Gets the address of a caller with another secret.
  using Refusal = std::function<void(const std::string& address)>;

  Gate(EventLoop& loop, Descriptor listening, Secret secret, std::string channel, Greeter greet,
       Refusal refused = {});
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

 private:
  struct State;
  static void accept(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_;
};

}  // namespace lockstep
