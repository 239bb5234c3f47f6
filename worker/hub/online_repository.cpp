#include "worker/hub/online_repository.hpp"

#include "common/errors.hpp"
#include "common/log.hpp"
#include "worker/hub/cache.hpp"
#include "worker/hub/client.hpp"
#include "worker/hub/download.hpp"
#include "worker/hub/names.hpp"

namespace lockstep::hub {
namespace {

/// A file that is needed anyway, and that mirrors which lack the hub's API still serve.
const char* probed_file(Kind kind) { return kind == Kind::model ? "config.json" : "README.md"; }

/// What went wrong with a request, and what to do about it.
std::string explain(const FileFacts& facts, const Address& address, const Client& client) {
  const std::string host = client.host();
  const std::string token_advice = client.token_advice("access");
  const bool is_model = address.kind == Kind::model;
  switch (facts.verdict) {
    case LookupStatus::gated:
      return fmt::format("'{}' is a gated {}: accept its terms at {}/{}, and {}", address.id,
                         is_model ? "model" : "data set", host, repository_path(address), token_advice);
    case LookupStatus::no_revision:
      return fmt::format("'{}' has no revision '{}'; choose a branch, tag or full commit hash from {}/{}",
                         address.id, address.revision, host, repository_path(address));
    case LookupStatus::no_repository:
    case LookupStatus::no_file:
    case LookupStatus::not_found:
      return fmt::format("'{}' is neither {} at {} ({}); check its spelling or, if it is private, {}",
                         address.id, is_model ? "a folder nor a model" : "a file, a folder nor a data set",
                         host, facts.reason, token_advice);
    case LookupStatus::rate_limited:
      return fmt::format("cannot get '{}': {}", address.id, client.explain_rate_limit(facts.reason));
    case LookupStatus::unreachable:
      return fmt::format(
          "cannot reach {} for '{}' ({}); check the network, HTTPS_PROXY and SSL_CERT_FILE, or give a local "
          "folder",
          host, address.id, facts.reason);
    default:
      return fmt::format(
          "{} does not serve {} of '{}' ({}); check the name, HF_ENDPOINT and any proxy, or {}", host,
          address.file.empty() ? "the list of files" : address.file, address.id, facts.reason, token_advice);
  }
}

bool may_pass(LookupStatus verdict) {
  return verdict == LookupStatus::unreachable || verdict == LookupStatus::rate_limited;
}

/// A commit on a hub that has answered. If it stops answering, that is a failure and not a missing file.
class OnlineRepository : public Repository {
 public:
  using Answers = std::map<std::string, FileFacts>;

  OnlineRepository(Client client, Cache cache, const Address& probe, std::string commit, Answers answers)
      : client_(std::move(client)),
        cache_(std::move(cache)),
        kind_(probe.kind),
        id_(probe.id),
        revision_(probe.revision),
        commit_(std::move(commit)),
        answers_(std::move(answers)) {}

  std::optional<fs::path> fetch(const std::string& file) override {
    if (!contains(file)) return std::nullopt;
    auto path = cache_.find_file(commit_, file);
    if (!path) {
      const FileFacts& facts = ask(file);
      const File lock = cache_.lock_blob(facts.etag);
      const fs::path blob = cache_.blob(facts.etag);
      if (!fs::exists(blob)) download(client_, {kind_, id_, commit_, file}, facts, blob);
      path = cache_.link(commit_, file, facts.etag);
    }
    cache_.note_commit(revision_, commit_);
    return path;
  }

  bool contains(const std::string& file) override {
    check_file_name(file);
    if (cache_.find_file(commit_, file)) return true;
    if (cache_.known_absent(commit_, file)) return false;
    const LookupStatus verdict = ask(file).verdict;
    if (verdict == LookupStatus::no_file) cache_.note_absent(commit_, file);
    if (verdict == LookupStatus::not_found) cache_.note_mirror_lacks(commit_, file);
    return verdict == LookupStatus::found;
  }

  std::vector<std::string> list() override {
    std::optional<Listing> listing = cache_.find_listing(commit_);
    if (!listing) {
      const Address address{kind_, id_, commit_, ""};
      FileFacts facts = client_.list(address, listing.emplace());
      if (may_pass(facts.verdict)) throw Failure("{}", explain(facts, address, client_));
      if (facts.verdict == LookupStatus::not_found)
        facts.verdict = LookupStatus::refused;  // a mirror without the API
      if (facts.verdict != LookupStatus::found) throw InputError("{}", explain(facts, address, client_));
      cache_.note_listing(commit_, *listing);
    }
    cache_.note_commit(revision_, commit_);
    return names_in(*listing);
  }

  std::string commit() const override { return commit_; }

 private:
  /// The facts about a file, which say that it is there or that it is not.
  const FileFacts& ask(const std::string& file) {
    if (const auto known = answers_.find(file); known != answers_.end()) return known->second;
    const Address address{kind_, id_, commit_, file};
    const FileFacts facts = client_.describe(address);
    const LookupStatus verdict = facts.verdict;
    if (may_pass(verdict)) throw Failure("{}", explain(facts, address, client_));
    if (verdict != LookupStatus::found && verdict != LookupStatus::no_file &&
        verdict != LookupStatus::not_found) {
      throw InputError("{}", explain(facts, address, client_));
    }
    if (verdict == LookupStatus::found && facts.commit != commit_) {
      throw Failure(
          "{} offers {} of '{}' from commit {} when asked for {}; try again, or use another HF_ENDPOINT",
          client_.host(), file, id_, facts.commit, commit_);
    }
    return answers_[file] = facts;
  }

  Client client_;
  Cache cache_;
  Kind kind_;
  std::string id_;
  std::string revision_;
  std::string commit_;
  Answers answers_;
};

bool pins_commit(const FileFacts& facts) {
  return (facts.verdict == LookupStatus::found || facts.verdict == LookupStatus::no_file) &&
         !facts.commit.empty();
}

/// Asks under each id of the model, and leaves in `probe` the one that the hub knows.
FileFacts probe_hub(const Client& client, Address& probe, bool quickly) {
  const std::string given = probe.id;
  FileFacts facts;
  for (const std::string& id : known_ids(probe.kind, given)) {
    probe.id = id;
    facts = quickly ? client.describe_quickly(probe) : client.describe(probe);
    if (facts.verdict == LookupStatus::not_found && probe.revision != "main" &&
        pins_commit(client.describe_quickly({probe.kind, id, "main", probe.file}))) {
      facts.verdict = LookupStatus::no_revision;
    }
    const LookupStatus verdict = facts.verdict;
    if (verdict != LookupStatus::no_repository && verdict != LookupStatus::not_found &&
        verdict != LookupStatus::refused) {
      return facts;
    }
  }
  probe.id = given;
  return facts;
}

}  // namespace

std::unique_ptr<Repository> open_online_repository(Kind kind, const std::string& id,
                                                   const std::string& revision, const Settings& settings,
                                                   const std::optional<std::string>& cached_commit) {
  const Client client(settings);
  Address probe{kind, id, revision, probed_file(kind)};
  const FileFacts facts = probe_hub(client, probe, /*quickly=*/cached_commit.has_value());
  if (pins_commit(facts)) {
    if (is_commit(revision) && facts.commit != revision) {
      throw Failure("{} offers '{}' at commit {} when asked for {}; use another HF_ENDPOINT", client.host(),
                    id, facts.commit, revision);
    }
    return std::make_unique<OnlineRepository>(client, Cache::choose(settings.cache, kind, id, facts.commit),
                                              probe, facts.commit,
                                              OnlineRepository::Answers{{probe.file, facts}});
  }
  const bool is_limited = facts.verdict == LookupStatus::rate_limited;
  if (!cached_commit && is_limited) throw Failure("{}", explain(facts, probe, client));
  if (!cached_commit) throw InputError("{}", explain(facts, probe, client));
  log::warning("cannot get {} from {} ({}); using commit {:.8} from the cache", id, client.host(),
               facts.reason, *cached_commit);
  if (!is_limited) return nullptr;
  // The hub is there, so what the cache lacks is worth the wait.
  return std::make_unique<OnlineRepository>(client, Cache::choose(settings.cache, kind, id, *cached_commit),
                                            probe, *cached_commit, OnlineRepository::Answers{});
}

}  // namespace lockstep::hub
