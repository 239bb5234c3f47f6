#include "common/listener.hpp"

#include <fcntl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "common/errors.hpp"

namespace lockstep {

Listener listen_on(const std::string& address, int port) {
  using boost::asio::ip::tcp;
  try {
    boost::asio::io_context context;
    const auto found = tcp::resolver(context).resolve(address, std::to_string(port));
    tcp::acceptor acceptor(context, found.begin()->endpoint());
    const int bound_port = acceptor.local_endpoint().port();
    Descriptor socket(acceptor.release());
    ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
    return {std::move(socket), bound_port};
  } catch (const boost::system::system_error& error) {
    throw InputError("cannot listen on {} port {}: {}", address, port, error.code().message());
  }
}

}  // namespace lockstep
