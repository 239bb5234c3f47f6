#include "common/secret.hpp"

#include <gmock/gmock.h>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {
namespace {

using State = Handshake::State;

/// Lets two ends talk, and returns all that the caller has sent.
std::vector<std::string> shake_hands(Handshake& caller, Handshake& listener) {
  std::vector<std::string> sent;
  for (std::string line = caller.opening(); !line.empty();) {
    sent.emplace_back(trim(line));
    line = caller.hear(trim(listener.hear(sent.back())));
  }
  return sent;
}

Handshake end_of(const std::string& secret, Handshake::Side side, const std::string& channel = "store") {
  return {Secret(secret), channel, side};
}

TEST(Secrets, SignAsRfc4231Says) {
  EXPECT_EQ(Secret("Jefe").sign("what do ya want for nothing?"),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST(Secrets, AreProvedOnlyByTheSameSecretOnTheSameChannel) {
  for (const auto& [secret, channel, state] : {std::tuple{"ours", "store", State::proved},
                                               {"theirs", "store", State::refused},
                                               {"ours", "heartbeat", State::refused}}) {
    Handshake caller = end_of(secret, Handshake::Side::caller, channel);
    Handshake listener = end_of("ours", Handshake::Side::listener);
    shake_hands(caller, listener);
    EXPECT_EQ(caller.state(), state);
    EXPECT_EQ(listener.state(), state);
  }
}

TEST(Secrets, AProofCountsOnceAndInOneDirection) {
  Handshake caller = end_of("ours", Handshake::Side::caller);
  Handshake listener = end_of("ours", Handshake::Side::listener);
  Handshake later = end_of("ours", Handshake::Side::listener);
  for (const std::string& line : shake_hands(caller, listener)) later.hear(line);
  EXPECT_EQ(later.state(), State::refused);

  Handshake echoed = end_of("ours", Handshake::Side::caller);
  echoed.hear(trim(echoed.hear(trim(echoed.opening()))));
  EXPECT_EQ(echoed.state(), State::refused);
}

TEST(Secrets, TheUsersIsMadeOnceAndKeptFromOthers) {
  const Scratch scratch;
  const ScopedVariable unset(secret_variable, "");
  const ScopedVariable folder("XDG_CONFIG_HOME", scratch.path());
  const std::string first = Secret::of_user().text();
  EXPECT_EQ(first.size(), 64);
  EXPECT_EQ(Secret::of_user().text(), first);
  const fs::path file = scratch / "lockstep/secret";
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(file, fs::perms::others_read, fs::perm_options::add);
  EXPECT_THAT(Secret::of_user, ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("chmod 600")));
}

}  // namespace
}  // namespace lockstep::test
