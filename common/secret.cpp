#include "common/secret.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <spdlog/fmt/ranges.h>

#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/files.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

using Digest = std::array<unsigned char, 32>;

constexpr std::string_view greeting = "lockstep ";
constexpr std::string_view refusal = "refused";

std::string hex_of(const Digest& bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

bool is_digest(std::string_view text) {
  return text.size() == 2 * Digest().size() &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Empty if there is no home.
fs::path secret_file() {
  if (const auto folder = environment_variable("XDG_CONFIG_HOME"))
    return fs::path(*folder) / "lockstep/secret";
  const auto home = environment_variable("HOME");
  return home ? fs::path(*home) / ".config/lockstep/secret" : fs::path();
}

/// Nodes that share a home may do this at once, and all then have the first one's.
void create_secret_file(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const fs::path draft = path.string() + "." + unique_token();
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const std::string line = Secret::random().text() + "\n";
  const bool is_there =
      file.get() >= 0 && ::write(file.get(), line.data(), line.size()) == std::ssize(line) &&
      ::fsync(file.get()) == 0 && (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const std::string reason = errno_text();
  fs::remove(draft, ignored);
  if (!is_there)
    throw InputError("cannot make the secret {}: {}; set {} to the same random text on every node",
                     path.string(), reason, secret_variable);
}

}  // namespace

Secret Secret::of_user() {
  if (const auto given = environment_variable(secret_variable); given && !trim(*given).empty())
    return Secret(std::string(trim(*given)));
  const fs::path path = secret_file();
  if (path.empty())
    throw InputError("there is no HOME to keep a secret in; set {} to the same random text on every node",
                     secret_variable);
  if (std::error_code absent; !fs::exists(path, absent)) create_secret_file(path);
  const std::string text(trim(read_file(path)));
  if ((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none)
    throw InputError("{0} is open to other users, who could join your jobs with it; run chmod 600 {0}",
                     path.string());
  if (text.empty()) throw InputError("{} is empty; delete it, or copy another node's there", path.string());
  return Secret(text);
}

Secret Secret::random() {
  Digest bytes{};
  if (::RAND_bytes(bytes.data(), static_cast<int>(bytes.size())) != 1)
    throw Failure("OpenSSL has no random bytes");
  return Secret(hex_of(bytes));
}

std::string Secret::sign(std::string_view message) const {
  Digest digest{};
  if (::HMAC(::EVP_sha256(), text_.data(), static_cast<int>(text_.size()),
             reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(),
             nullptr) == nullptr)
    throw Failure("OpenSSL cannot compute an HMAC");
  return hex_of(digest);
}

bool Secret::has_signed(std::string_view message, std::string_view signature) const {
  const std::string expected = sign(message);
  return signature.size() == expected.size() &&
         ::CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) == 0;
}

std::string advise_on_secret(std::string_view peer) {
  if (environment_variable(secret_variable))
    return fmt::format("set {} to the same text here and on {}", secret_variable, peer);
  return fmt::format(
      "if that job is yours, copy ~/.config/lockstep/secret from {} to {} on {}, or set {} to the same text "
      "on both",
      peer, secret_file().string(), host_name(), secret_variable);
}

Handshake::Handshake(Secret secret, std::string channel, Side side)
    : secret_(std::move(secret)),
      channel_(std::move(channel)),
      side_(side),
      own_nonce_(Secret::random().text()) {}

std::string Handshake::opening() const { return fmt::format("{}{}\n", greeting, own_nonce_); }

std::string Handshake::claim_of(Side side) const {
  const bool calls = side_ == Side::caller;
  return fmt::format("{} of {}: {} {}", side == Side::caller ? "caller" : "listener", channel_,
                     calls ? own_nonce_ : other_nonce_, calls ? other_nonce_ : own_nonce_);
}

std::string Handshake::hear(std::string_view line) {
  const bool calls = side_ == Side::caller;
  const auto proof = [&] { return secret_.sign(claim_of(side_)) + "\n"; };
  if (other_nonce_.empty()) {
    if (!line.starts_with(greeting) || !is_digest(line.substr(greeting.size()))) {
      state_ = State::foreign;
      return {};
    }
    other_nonce_ = line.substr(greeting.size());
    return calls ? proof() : opening();
  }
  const bool is_proof = secret_.has_signed(claim_of(calls ? Side::listener : Side::caller), line);
  state_ = is_proof ? State::proved : State::refused;
  if (calls) return {};
  return is_proof ? proof() : fmt::format("{}\n", refusal);
}

}  // namespace lockstep
