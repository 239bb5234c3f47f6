#include "launcher/net/host.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>

#include "common/addresses.hpp"
#include "launcher/job/coordinator.hpp"

namespace lockstep::launcher {
namespace {

/// A caller that tries again and again must not fill the console.
constexpr std::size_t most_refusals_shown = 10;

class Host final : public Uplink {
 public:
  Host(EventLoop& loop, Terms terms, std::string address, Descriptor listening)
      : terms_(std::move(terms)),
        address_(std::move(address)),
        coordinator_(terms_.rules, {[this](int id, const Order& order) { deliver(id, order); },
                                    [this] { return open_attempt(); }}) {
    if (listening.get() >= 0) {
      gate_.emplace(loop, std::move(listening), terms_.secret, launcher_channel,
                    std::bind_front(&Host::greet, this), std::bind_front(&Host::note_refusal, this));
    }
    coordinator_.admit(0, introduce(terms_, 0));
  }

  void send(const Report& report) override { pass_on(0, report); }

  void advance(double seconds) override {
    since_ping_ += seconds;
    const bool pings = since_ping_ >= ping_interval(terms_.rendezvous);
    if (pings) since_ping_ = 0;
    std::vector<int> silent;
    for (auto& [id, guest] : guests_) {
      if (pings) guest.link->send(encode(Order(Ping{})));
      guest.silence += seconds;
      if (guest.silence > terms_.rendezvous.silence_timeout) silent.push_back(id);
    }
    for (const int id : silent)
      drop(id, fmt::format("it was silent for {} s", terms_.rendezvous.silence_timeout));
    coordinator_.advance(seconds);
    receive_newcomers(seconds);
  }

  std::vector<WorkerStatus> statuses() const override {
    std::vector<WorkerStatus> all;
    for (const auto& [id, ranks] : statuses_) all.insert(all.end(), ranks.begin(), ranks.end());
    return all;
  }

  bool is_needed() const override { return !guests_.empty(); }
  int store_socket() const override { return store_.socket.get(); }

 private:
  struct Guest {
    /// One that comes after the job's start is a member only once it has shown that it has the data.
    enum class Stage { unchecked, checking, member };

    std::unique_ptr<Link> link;
    Hello hello;
    Stage stage = Stage::unchecked;
    double silence = 0;
    double checking_seconds = 0;
  };

  void note_refusal(const std::string& address) {
    if (refused_.size() < most_refusals_shown && refused_.insert(address).second)
      log::warning("refused a launcher at {}, which has another secret", address);
  }

  /// A node that comes back, or is started again after a power cut, may be here before its old link times
  /// out.
  bool replaces(const Hello& hello, const Guest& old) const {
    const bool same_place = hello.node_rank >= 0 && hello.node_rank == old.hello.node_rank &&
                            hello.job == old.hello.job && hello.command == old.hello.command &&
                            hello.settings == old.hello.settings;
    return hello.token == old.hello.token ||
           (same_place && old.silence > 5 * ping_interval(terms_.rendezvous));
  }

  void greet(std::unique_ptr<Link> link, std::string_view line) {
    std::optional<Report> report = decode_report(line);
    auto* hello = report ? std::get_if<Hello>(&*report) : nullptr;
    if (hello == nullptr) return;
    const auto old =
        std::ranges::find_if(guests_, [&](const auto& it) { return replaces(*hello, it.second); });
    if (old != guests_.end()) drop(old->first, "it has connected anew");

    const int id = ++last_id_;
    link->take_over({[this, id](std::string_view text) { hear(id, text); },
                     [this, id](const std::string& reason) { drop(id, reason); }});
    link->send(encode(Order(Ping{})));
    guests_[id] = {std::move(link), *hello};
    const bool is_newcomer =
        terms_.briefing && coordinator_.has_started() && !admitted_.contains(hello->token);
    if (!is_newcomer || coordinator_.objection_to(*hello)) admit(id);
  }

  void admit(int id) {
    Guest& guest = guests_.at(id);
    guest.stage = Guest::Stage::member;
    if (coordinator_.admit(id, guest.hello)) {
      admitted_.insert(guest.hello.token);
    } else {
      guests_.erase(id);
    }
  }

  /// Has them checked once rank 0 has written its briefing. Between attempts, none may come.
  void receive_newcomers(double seconds) {
    std::vector<int> ready;
    bool is_awaited = false;
    for (auto& [id, guest] : guests_) {
      if (guest.stage == Guest::Stage::checking) {
        guest.checking_seconds += seconds;
        is_awaited = is_awaited || guest.checking_seconds < terms_.rules.hang_timeout;
      }
      if (guest.stage != Guest::Stage::member && coordinator_.is_finished()) {
        guest.link->send(
            encode(Order(Finish{exit_bad_input, "node 0 turned this node away: the job has ended"})));
        guest.stage = Guest::Stage::member;
      }
      if (guest.stage != Guest::Stage::unchecked) continue;
      if (const std::optional<std::string> briefing = terms_.briefing()) {
        log::info("Checking the data on {} before it joins", guest.hello.host);
        guest.stage = Guest::Stage::checking;
        guest.link->send(encode(Order(Check{*briefing})));
      } else if (coordinator_.is_gathering()) {
        ready.push_back(id);
      }
    }
    for (const int id : ready) admit(id);
    if (is_awaited) coordinator_.wait_longer(seconds);
  }

  void hear_newcomer(int id, const Report& report) {
    if (const auto* leaving = std::get_if<Leaving>(&report)) {
      deliver(id, Finish{terms_.rules.status_after(leaving->signal)});
    } else if (const auto* ended = std::get_if<Ended>(&report)) {
      if (ended->failures.empty()) return admit(id);
      const ProcessFailure& failure = ended->failures.front();
      const std::string ending = failure.signal != 0 ? fmt::format("was killed by signal {}", failure.signal)
                                                     : fmt::format("exited with status {}", failure.status);
      coordinator_.turn_away(id,
                             fmt::format("on {}, {}", guests_.at(id).hello.host,
                                         failure.message.empty() ? "the worker " + ending : failure.message));
    } else {
      return;
    }
    guests_.erase(id);
  }

  void hear(int id, std::string_view line) {
    const std::optional<Report> report = decode_report(line);
    if (!report) return drop(id, "it sent a broken message");
    Guest& guest = guests_.at(id);
    guest.silence = 0;
    guest.stage == Guest::Stage::member ? pass_on(id, *report) : hear_newcomer(id, *report);
  }

  void pass_on(int id, Report report) {
    if (const auto* heard = std::get_if<WorkerStatuses>(&report)) statuses_[id] = heard->ranks;
    if (auto* ended = std::get_if<Ended>(&report)) {
      statuses_.erase(id);
      const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
      for (ProcessFailure& failure : ended->failures) failure.age -= now.count();
    }
    coordinator_.receive(id, report);
  }

  void drop(int id, const std::string& reason) {
    guests_.erase(id);
    statuses_.erase(id);
    coordinator_.lose(id, reason);
  }

  void deliver(int id, const Order& order) {
    if (id == 0) return terms_.obey(order);
    if (const auto guest = guests_.find(id); guest != guests_.end()) guest->second.link->send(encode(order));
  }

  /// The address at which the other nodes have reached this one.
  std::string address_in_use() const {
    if (address_ != every_address) return address_;
    for (const auto& [id, guest] : guests_) {
      if (!is_loopback(guest.link->own_address())) return guest.link->own_address();
    }
    return loopback_address;
  }

  /// Each attempt has a new store, so no rank can read an address that an earlier one left.
  Attempt open_attempt() {
    Attempt attempt{.master_addr = address_in_use()};
    const int port = gate_ ? 0 : terms_.rendezvous.port;
    if (port != 0) store_.socket = Descriptor();
    if (terms_.store_port != StorePort::none) {
      store_ =
          (terms_.store_port == StorePort::listening ? listen_on : reserve_port)(attempt.master_addr, port);
    }
    attempt.master_port = store_.port;
    attempt.number = terms_.number_attempt();
    return attempt;
  }

  Terms terms_;
  std::string address_;
  BoundSocket store_;
  std::map<int, Guest> guests_;
  std::map<int, std::vector<WorkerStatus>> statuses_;
  std::set<std::string> admitted_;  ///< the launchers' tokens
  std::set<std::string> refused_;   ///< addresses
  int last_id_ = 0;
  double since_ping_ = 0;
  std::optional<Gate> gate_;
  Coordinator coordinator_;
};

}  // namespace

std::unique_ptr<Uplink> become_host(EventLoop& loop, Uplink::Terms terms, std::string address,
                                    Descriptor listening) {
  return std::make_unique<Host>(loop, std::move(terms), std::move(address), std::move(listening));
}

}  // namespace lockstep::launcher
