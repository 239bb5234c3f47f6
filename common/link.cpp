#include "common/link.hpp"

#include <fcntl.h>

#include <array>
#include <list>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

namespace lockstep {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

namespace {

constexpr std::size_t longest_unproved_line = 256;
constexpr std::size_t longest_line = 256 << 20;  // it may hold a tokenizer's files
constexpr std::size_t most_strangers = 256;

void keep_from_workers(tcp::socket& socket) { ::fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC); }

tcp protocol_of(int socket) {
  int family = AF_INET;
  socklen_t size = sizeof family;
  ::getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  return family == AF_INET ? tcp::v4() : tcp::v6();
}

}  // namespace

struct Link::State : std::enable_shared_from_this<State> {
  State(tcp::socket opened, Handshake proof) : socket(std::move(opened)), handshake(std::move(proof)) {}

  bool is_proved() const { return handshake.state() == Handshake::State::proved; }

  void begin() {
    connected = true;
    error_code ignored;
    std::ignore = socket.set_option(tcp::no_delay(true), ignored);
    read();
    write();
  }

  void read() {
    socket.async_read_some(
        asio::buffer(buffer), [self = shared_from_this()](error_code error, std::size_t count) {
          if (error)
            return self->fail(error == asio::error::eof ? "it closed the connection" : error.message());
          self->take({self->buffer.data(), count});
          if (self->open) self->read();
        });
  }

  void take(std::string_view bytes) {
    while (open && !bytes.empty()) {
      const std::size_t end = bytes.find('\n');
      line.append(bytes.substr(0, end));
      if (line.size() > (is_proved() ? longest_line : longest_unproved_line))
        return fail("it sent an oversized message");
      if (end == std::string_view::npos) return;
      bytes.remove_prefix(end + 1);
      const auto heard = handlers.heard;  // a copy, as it may replace itself
      is_proved() ? heard(std::exchange(line, {})) : shake_hands(std::exchange(line, {}));
    }
  }

  void shake_hands(std::string_view text) {
    queued += handshake.hear(text);
    if (is_proved()) queued += std::exchange(held_back, {});
    write();
    if (handshake.state() == Handshake::State::foreign)
      return fail("what answers there is not this version of Lockstep");
    if (handshake.state() != Handshake::State::refused) return;
    open = false;  // and the socket closes once the refusal has left
    std::exchange(handlers, {}).closed(std::string(other_secret));
    write();
  }

  /// A write's error is left for the reader, which may still have the peer's last lines to take.
  void write() {
    if (!connected || !writing.empty()) return;
    if (queued.empty()) {
      if (!open) close();
      return;
    }
    writing = std::exchange(queued, {});
    asio::async_write(socket, asio::buffer(writing), [self = shared_from_this()](error_code, std::size_t) {
      self->writing.clear();
      self->write();
    });
  }

  void fail(const std::string& reason) {
    close();
    if (std::exchange(open, false)) std::exchange(handlers, {}).closed(reason);
  }

  void close() {
    error_code ignored;
    std::ignore = socket.close(ignored);
  }

  tcp::socket socket;
  Handshake handshake;
  Handlers handlers;
  bool connected = false;
  bool open = true;
  std::array<char, 4096> buffer{};
  std::string line;
  std::string writing;
  std::string queued;
  std::string held_back;  ///< until the other end has proved the secret
};

Link::Link(EventLoop& loop, const std::string& address, int port, Handshake handshake, Handlers handlers)
    : state_(std::make_shared<State>(tcp::socket(loop), std::move(handshake))) {
  state_->queued = state_->handshake.opening();
  state_->handlers = std::move(handlers);
  const tcp::endpoint peer(asio::ip::make_address(address), static_cast<asio::ip::port_type>(port));
  state_->socket.async_connect(peer, [state = state_](error_code error) {
    // Dialling a free port of the kernel's own range over and over ends in a connection to oneself.
    if (!error && state->socket.local_endpoint(error) == state->socket.remote_endpoint(error)) {
      std::ignore = state->socket.set_option(asio::socket_base::linger(true, 0), error);
      error = asio::error::connection_refused;
    }
    error ? state->fail(error.message()) : state->begin();
  });
  keep_from_workers(state_->socket);
}

Link::~Link() {
  state_->open = false;
  state_->handlers = {};
  if (state_->writing.empty()) state_->close();
}

void Link::send(std::string_view line) {
  if (!state_->open) return;
  (state_->is_proved() ? state_->queued : state_->held_back) += line;
  state_->write();
}

void Link::take_over(Handlers handlers) { state_->handlers = std::move(handlers); }

std::string Link::own_address() const {
  error_code ignored;
  return state_->socket.local_endpoint(ignored).address().to_string();
}

std::string Link::peer_address() const {
  error_code ignored;
  return state_->socket.remote_endpoint(ignored).address().to_string();
}

struct Gate::State {
  tcp::acceptor acceptor;
  asio::steady_timer pause;
  Secret secret;
  std::string channel;
  Greeter greet;
  Refusal refused;
  std::list<std::unique_ptr<Link>> strangers{};
};

Gate::Gate(EventLoop& loop, Descriptor listening, Secret secret, std::string channel, Greeter greet,
           Refusal refused) {
  const tcp protocol = protocol_of(listening.get());
  state_ =
      std::make_shared<State>(tcp::acceptor(loop, protocol, listening.release()), asio::steady_timer(loop),
                              std::move(secret), std::move(channel), std::move(greet), std::move(refused));
  state_->acceptor.non_blocking(true);
  accept(state_);
}

Gate::~Gate() {
  ::shutdown(state_->acceptor.native_handle(), SHUT_RDWR);  // as the launcher may have the socket too
  error_code ignored;
  std::ignore = state_->acceptor.close(ignored);
  state_->strangers.clear();
}

// Not async_accept(), which would leave a socket open to a fork() until its handler runs.
void Gate::accept(const std::shared_ptr<State>& state) {
  state->acceptor.async_wait(tcp::acceptor::wait_read, [state](error_code error) {
    if (error || !state->acceptor.is_open()) return;
    tcp::socket socket = state->acceptor.accept(error);
    if (error) {  // out of descriptors, perhaps, which would make this spin
      state->pause.expires_after(std::chrono::milliseconds(error == asio::error::would_block ? 0 : 100));
      return state->pause.async_wait([state](error_code) { accept(state); });
    }
    keep_from_workers(socket);
    auto& strangers = state->strangers;
    if (strangers.size() >= most_strangers) strangers.pop_front();
    const auto link = std::make_shared<Link::State>(
        std::move(socket), Handshake(state->secret, state->channel, Handshake::Side::listener));
    const auto place = strangers.insert(strangers.end(), std::unique_ptr<Link>(new Link(link)));
    link->handlers = {[gate = state.get(), place](std::string_view line) {
                        std::unique_ptr<Link> known = std::move(*place);
                        gate->strangers.erase(place);
                        gate->greet(std::move(known), line);
                      },
                      [gate = state.get(), place](const std::string& reason) {
                        if (reason == Link::other_secret && gate->refused)
                          gate->refused((*place)->peer_address());
                        gate->strangers.erase(place);
                      }};
    link->begin();
    accept(state);
  });
}

}  // namespace lockstep
