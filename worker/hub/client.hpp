#pragma once

#include <cstdint>
#include <string>

#include "worker/http/http.hpp"
#include "worker/hub/listing.hpp"
#include "worker/hub/names.hpp"
#include "worker/hub/settings.hpp"

namespace lockstep::hub {

struct Address {
  Kind kind = Kind::model;
  std::string id;
  std::string revision;
  std::string file;
};

enum class LookupStatus {
  found,
  no_file,
  no_revision,
  no_repository,  ///< or a private one, which the hub does not tell apart
  gated,
  not_found,     ///< a bare 404, as mirrors give: the file, the revision or the repository is missing
  refused,       ///< another answer that trying again would not change
  rate_limited,  ///< still, after the waits that are allowed
  unreachable,   ///< no answer, or one that a later try may better
};

/// What the hub says about a file. Commit and etag are safe as file names.
struct FileFacts {
  LookupStatus verdict = LookupStatus::unreachable;
  std::string reason;     ///< the status or the network's error, for messages
  std::string commit;     ///< set if found; the hub, but no mirror, also sets it for no_file
  std::string etag;       ///< set if found; for a file in LFS it is the SHA-256
  std::int64_t size = 0;  ///< set if found
};

/// Speaks the hub's protocol. The token goes to the endpoint and to no other host.
class Client {
 public:
  explicit Client(Settings settings) : settings_(std::move(settings)) {}

  const Settings& settings() const { return settings_; }
  /// The endpoint as messages may show it.
  std::string host() const { return http::origin(settings_.endpoint); }

  /// How to get a token with `what`, for messages.
  std::string token_advice(std::string_view what) const;
  /// That the hub limits the rate, and what to do.
  std::string explain_rate_limit(const std::string& reason) const;

  /// Asks about a file, trying again after passing faults.
  FileFacts describe(const Address& address) const;
  /// Asks once, and waits for a few seconds at most.
  FileFacts describe_quickly(const Address& address) const;

  /// Requests the content from `offset` on, which a server may answer with all of it. `sink` gets the
  /// bodies of successful responses only.
  http::Response get(const Address& address, std::int64_t offset, const http::BodySink& sink) const;

  /// Lists all files at the address's revision. With any verdict but `found`, `listing` is incomplete.
  FileFacts list(const Address& address, Listing& listing) const;

 private:
  http::Response head(const Address& address, std::chrono::seconds timeout) const;
  /// A GET that follows redirects, and leaves the last URL in `request`.
  http::Response follow(http::Request& request) const;
  http::Response send(http::Request request) const;
  std::string url(const Address& address) const;

  Settings settings_;
};

/// Where a repository is below the endpoint: `org/model` or `datasets/org/name`.
std::string repository_path(const Address& address);

/// Whether to try again after attempt number `attempt`, from 1. If so it first sleeps: longer each time, or
/// as long as the server asked. The sleep counts as progress.
bool wait_to_retry(int attempt, const http::Response& response);

/// The status or the network's error, with the pause that a rate limit asks for.
std::string reason_of(const http::Response& response);

}  // namespace lockstep::hub
