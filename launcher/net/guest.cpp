#include "launcher/net/guest.hpp"

#include "common/addresses.hpp"
#include "common/log.hpp"

namespace lockstep::launcher {
namespace {

/// The kernel's own retries come ever more rarely, and would miss a network that has come back.
constexpr double longest_dial = 5;

class Guest final : public Uplink {
 public:
  Guest(EventLoop& loop, Terms terms)
      : loop_(loop), terms_(std::move(terms)), hello_(introduce(terms_, terms_.rendezvous.node_rank)) {
    log::info("Joining node 0 at {}", endpoint());
    dial();
  }

  void send(const Report& report) override {
    if (const auto* leaving = std::get_if<Leaving>(&report)) leaving_ = leaving->signal;
    if (std::holds_alternative<Ended>(report)) running_ = false;
    if (link_ && answered_) return link_->send(encode(report));
    go_on_alone();
  }

  void advance(double seconds) override {
    silence_ += seconds;
    since_ping_ += seconds;
    if (!answered_ && !running_) searching_ += seconds;
    if (link_ && silence_ > (answered_ ? terms_.rendezvous.silence_timeout : longest_dial)) {
      lose(answered_ ? fmt::format("it was silent for {} s", terms_.rendezvous.silence_timeout)
                     : "no answer");
    }
    if (link_ && answered_ && since_ping_ >= ping_interval(terms_.rendezvous)) {
      since_ping_ = 0;
      link_->send(encode(Report(Ping{})));
    }
    if (!link_) go_on_alone();
    if (!link_ && !running_ && !finished_ && silence_ >= std::min(1.0, searching_ / 10)) dial();
  }

 private:
  std::string endpoint() const {
    return fmt::format("{} port {}", terms_.rendezvous.host, terms_.rendezvous.port);
  }

  void dial() {
    silence_ = 0;
    const auto address = locate_host(terms_.rendezvous);
    if (!address) {
      obstacle_ = "the name does not resolve";
      return;
    }
    link_.emplace(loop_, *address == every_address ? loopback_address : *address, terms_.rendezvous.port,
                  Handshake(terms_.secret, launcher_channel, Handshake::Side::caller),
                  Link::Handlers{[this](std::string_view line) { hear(line); },
                                 [this](const std::string& reason) { lose(reason); }});
    link_->send(encode(Report(hello_)));
  }

  void hear(std::string_view line) {
    std::optional<Order> order = decode_order(line);
    if (!order) return lose("what answers there is no Lockstep launcher");
    answered_ = true;
    silence_ = searching_ = 0;
    if (auto* start = std::get_if<Start>(&*order)) {
      Attempt& attempt = start->attempt;
      running_ = true;
      may_return_ = terms_.rules.is_elastic() || attempt.restarts < attempt.max_restarts;
      // Behind NAT, node 0 is not at the address that it knows of.
      if (const std::string seen = link_->peer_address(); !is_loopback(seen)) attempt.master_addr = seen;
    }
    running_ = running_ || std::holds_alternative<Check>(*order);
    finished_ = finished_ || std::holds_alternative<Finish>(*order);
    terms_.obey(*order);
  }

  void lose(const std::string& reason) {
    link_.reset();
    obstacle_ = reason;
    // A node that has been in the job goes on waiting, as anybody may have taken a lost node 0's port.
    if (reason == Link::other_secret && loss_.empty()) {
      return finish({exit_bad_input, fmt::format("node 0 at {} has another secret than this node; {}",
                                                 endpoint(), advise_on_secret("node 0"))});
    }
    if (!std::exchange(answered_, false) || finished_) return;
    loss_ = fmt::format("lost node 0 at {}: {}", endpoint(), reason);
    if (may_return_) log::warning("{}; waiting {} s for it to come back", loss_, terms_.rules.join_timeout);
    if (running_) terms_.obey(Stop{.abandon = true});
  }

  /// Without a coordinator, this node decides for itself when to give up.
  void go_on_alone() {
    if (running_ || finished_) return;
    if (!may_return_) return finish({exit_failure, loss_});
    if (leaving_ != 0) return finish({terms_.rules.status_after(leaving_)});
    if (searching_ < terms_.rules.join_timeout) return;
    finish({exit_failure, fmt::format("node 0 did not answer at {} within {} s: {}", endpoint(),
                                      terms_.rules.join_timeout, obstacle_)});
  }

  void finish(const Finish& order) {
    finished_ = true;
    link_.reset();
    terms_.obey(order);
  }

  EventLoop& loop_;
  Terms terms_;
  Hello hello_;
  std::optional<Link> link_;
  bool answered_ = false;
  bool running_ = false;
  bool may_return_ = true;
  bool finished_ = false;
  int leaving_ = 0;
  double silence_ = 0;
  double since_ping_ = 0;
  double searching_ = 0;
  std::string obstacle_ = "no answer";
  std::string loss_;
};

}  // namespace

std::unique_ptr<Uplink> become_guest(EventLoop& loop, Uplink::Terms terms) {
  return std::make_unique<Guest>(loop, std::move(terms));
}

}  // namespace lockstep::launcher
