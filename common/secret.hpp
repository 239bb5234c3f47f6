#pragma once

#include <string>
#include <string_view>

// What the processes of a job prove to each other before they tell or obey anything.
namespace lockstep {

inline constexpr const char* secret_variable = "LOCKSTEP_SECRET";

class Secret {
 public:
  explicit Secret(std::string text) : text_(std::move(text)) {}

  /// The user's: LOCKSTEP_SECRET, or else the file lockstep/secret in the config folder, which is made on
  /// first use. Refuses a file that others can read.
  static Secret of_user();
  /// For processes that can hand it to each other.
  static Secret random();

  /// HMAC-SHA256, in hexadecimal. It is also a secret of its own for what `message` names.
  std::string sign(std::string_view message) const;
  bool has_signed(std::string_view message, std::string_view signature) const;
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

/// For a process that `peer`, such as "node 0", has refused: what to copy where.
std::string advise_on_secret(std::string_view peer);

/// One end of a challenge in both directions, as lines. The caller proves the secret first, so a stranger who
/// calls gets nothing to guess it from.
class Handshake {
 public:
  enum class Side { caller, listener };
  enum class State {
    waiting,
    proved,
    refused,  ///< the two ends have different secrets
    foreign,  ///< the other end speaks another protocol
  };

  /// A proof for one `channel` is none for another.
  Handshake(Secret secret, std::string channel, Side side);

  /// What the caller sends first.
  std::string opening() const;
  /// Takes a line without its line feed, and returns what to send, which may be nothing.
  std::string hear(std::string_view line);
  State state() const { return state_; }

 private:
  std::string claim_of(Side side) const;

  Secret secret_;
  std::string channel_;
  Side side_;
  std::string own_nonce_;
  std::string other_nonce_;
  State state_ = State::waiting;
};

}  // namespace lockstep
