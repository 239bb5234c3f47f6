#include "worker/hub/client.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "common/activity.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep::hub {
namespace {

using namespace std::chrono_literals;

constexpr int most_redirects = 10;
/// How often a request is tried before a passing fault counts as a lasting one.
constexpr int most_attempts = 5;
/// The hub renews its quotas every five minutes.
constexpr std::chrono::minutes longest_rate_limit_wait{6};

LookupStatus judge(const http::Response& response) {
  if (response.is_rate_limited()) return LookupStatus::rate_limited;
  if (response.is_transient()) return LookupStatus::unreachable;
  const std::string code = response.header("x-error-code");
  if (code == "EntryNotFound") return LookupStatus::no_file;
  if (code == "RevisionNotFound") return LookupStatus::no_revision;
  if (code == "GatedRepo") return LookupStatus::gated;
  if (code == "RepoNotFound" || response.status == 401) return LookupStatus::no_repository;
  if (response.status == 404) return LookupStatus::not_found;
  return response.status == 200 || response.is_redirect() ? LookupStatus::found : LookupStatus::refused;
}

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

FileFacts read_facts(const http::Response& response) {
  // A redirect's own etag and length are those of its little body.
  const auto linked_or_own = [&](const std::string& linked, const std::string& own) {
    return response.headers.contains(linked) || response.is_redirect() ? response.header(linked)
                                                                       : response.header(own);
  };
  const std::string commit = response.header("x-repo-commit");
  FileFacts facts;
  facts.verdict = judge(response);
  facts.reason = reason_of(response);
  if (is_commit(commit)) facts.commit = commit;
  if (facts.verdict != LookupStatus::found) return facts;

  const std::string etag = bare_etag(linked_or_own("x-linked-etag", "etag"));
  const std::int64_t size = parse_integer(linked_or_own("x-linked-size", "content-length")).value_or(-1);
  if (facts.commit.empty() || !is_etag(etag) || size < 0) {
    facts.verdict = LookupStatus::refused;
    facts.reason += " without a valid commit, etag and size, which a hub would give";
    return facts;
  }
  facts.etag = etag;
  facts.size = size;
  return facts;
}

/// The URL in `Link: <URL>; rel="next"`, or nothing.
std::string next_page(const http::Response& response) {
  for (const std::string& link : split(response.header("link"), '<')) {
    const std::size_t end = link.find('>');
    if (link.find("next", end) != std::string::npos) return link.substr(0, end);
  }
  return "";
}

}  // namespace

std::string Client::token_advice(std::string_view what) const {
  if (settings_.withholds_token) return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, so that your token is sent";
  return settings_.token.empty()
             ? fmt::format("set HF_TOKEN to a token with {}", what)
             : fmt::format("check that the token in use (HF_TOKEN) is valid and has {}", what);
}

std::string Client::explain_rate_limit(const std::string& reason) const {
  return fmt::format("{} limits the rate of requests ({}); try again later{}", host(), reason,
                     settings_.token.empty() ? ", or " + token_advice("a quota of its own") : "");
}

FileFacts Client::describe(const Address& address) const {
  for (int attempt = 1;; ++attempt) {
    const http::Response response = head(address, settings_.answer_timeout);
    if (!wait_to_retry(attempt, response)) return read_facts(response);
  }
}

FileFacts Client::describe_quickly(const Address& address) const {
  return read_facts(head(address, std::min(settings_.answer_timeout, 5s)));
}

http::Response Client::head(const Address& address, std::chrono::seconds timeout) const {
  http::Request request{.url = url(address), .headers = {}, .timeout = timeout, .sink = {}};
  std::map<std::string, std::string> learned;  // from redirects, whose targets may be plain file servers
  for (int hop = 0;; ++hop) {
    http::Response response = send(request);
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (response.headers.contains(name)) learned.try_emplace(name, response.header(name));
    }
    if (!response.is_redirect() || learned.size() == 3 || hop == most_redirects) {
      for (const auto& [name, value] : learned) response.headers[name] = value;
      return response;
    }
    request.url = http::resolve(request.url, response.header("location"));
  }
}

http::Response Client::get(const Address& address, std::int64_t offset, const http::BodySink& sink) const {
  http::Request request{.url = url(address),
                        .headers = {},
                        .timeout = settings_.stall_timeout,
                        .sink = [&](const http::Response& response, std::string_view bytes) {
                          return response.status / 100 != 2 || sink(response, bytes);
                        }};
  if (offset > 0) request.headers["Range"] = "bytes=" + std::to_string(offset) + "-";
  return follow(request);
}

FileFacts Client::list(const Address& address, Listing& listing) const {
  std::string page;
  http::Request request{.url = settings_.endpoint +
                               (address.kind == Kind::model ? "/api/models/" : "/api/datasets/") +
                               address.id + "/tree/" + http::escape(address.revision) + "?recursive=true",
                        .headers = {},
                        .timeout = settings_.stall_timeout,
                        .sink = [&](const http::Response& response, std::string_view bytes) {
                          if (response.status == 200) page += bytes;
                          return true;
                        }};
  std::set<std::string> pages_read;
  for (int attempt = 1;;) {
    page.clear();
    const http::Response response = follow(request);
    activity::tick();
    if (wait_to_retry(attempt++, response)) continue;
    FileFacts facts;
    facts.verdict = judge(response);
    facts.reason = reason_of(response);
    if (facts.verdict != LookupStatus::found) return facts;
    if (!pages_read.insert(request.url).second || !add_page(listing, page)) {
      facts.verdict = LookupStatus::refused;
      facts.reason += " without a list of files, which a hub would give";
      return facts;
    }
    const std::string next = next_page(response);
    if (next.empty()) return facts;
    request.url = http::resolve(request.url, next);
    attempt = 1;
  }
}

http::Response Client::follow(http::Request& request) const {
  for (int hop = 0;; ++hop) {
    http::Response response = send(request);
    if (!response.is_redirect() || hop == most_redirects) return response;
    request.url = http::resolve(request.url, response.header("location"));
  }
}

http::Response Client::send(http::Request request) const {
  if (!settings_.token.empty() && http::origin(request.url) == host()) {
    request.headers["Authorization"] = "Bearer " + settings_.token;
  }
  return http::send(request);
}

std::string Client::url(const Address& address) const {
  return settings_.endpoint + "/" + repository_path(address) + "/resolve/" + http::escape(address.revision) +
         "/" + http::escape(address.file, "/");
}

std::string repository_path(const Address& address) {
  return (address.kind == Kind::model ? "" : "datasets/") + address.id;
}

bool wait_to_retry(int attempt, const http::Response& response) {
  if (attempt >= most_attempts || !response.is_transient()) return false;
  const auto asked = response.retry_after();
  std::chrono::milliseconds pause = asked ? std::min(*asked, 60s) : 125ms * (1 << attempt);
  if (response.is_rate_limited()) {
    const std::chrono::seconds wait = asked.value_or(1s * (1 << attempt));
    if (wait > longest_rate_limit_wait) return false;
    log::info("the hub limits the rate of requests; waiting {} s ({} of {})", wait.count(), attempt,
              most_attempts - 1);
    pause = wait;
  }
  for (; pause > 0ms; pause -= 250ms) {
    std::this_thread::sleep_for(std::min(pause, 250ms));
    activity::tick();
  }
  return true;
}

std::string reason_of(const http::Response& response) {
  const auto asked = response.retry_after();
  if (!response.is_rate_limited() || !asked) return response.reason();
  return fmt::format("{}, for another {} s", response.reason(), asked->count());
}

}  // namespace lockstep::hub
