#pragma once

#include <chrono>
#include <optional>

#include "common/errors.hpp"
#include "common/files.hpp"
#include "common/secret.hpp"

namespace lockstep {

/// The other end has another secret.
class OtherSecret : public Failure {
 public:
  using Failure::Failure;
};

/// The blocking way to call a Gate. One thread may send while another receives.
class LineSocket {
 public:
  /// Returns once both ends have proved the secret. A Failure if that takes longer than `patience`, of which
  /// connecting gets 10 s.
  LineSocket(const std::string& address, int port, const Secret& secret, const std::string& channel,
             std::chrono::milliseconds patience);

  /// `line` ends with its line feed. A closed connection is left for receive() to report.
  void send(std::string_view line);
  /// A line without its line feed, or nothing if none comes in time. A Failure if the connection has closed.
  std::optional<std::string> receive(std::chrono::milliseconds patience,
                                     std::size_t longest = std::string::npos);
  /// Also ends a receive() that is under way.
  void close();

 private:
  Descriptor socket_;
  std::string pending_;
};

}  // namespace lockstep
