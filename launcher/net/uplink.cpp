#include "launcher/net/uplink.hpp"

#include "common/addresses.hpp"
#include "common/build_info.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "launcher/net/guest.hpp"
#include "launcher/net/host.hpp"

namespace lockstep::launcher {
namespace {

bool is_here(const std::optional<std::string>& address) {
  return address && (*address == every_address || interface_of(*address));
}

std::string own_address(const std::string& name, const char* flag) {
  const auto address = resolve(name);
  if (is_here(address)) return *address;
  throw InputError(
      "{} {} is no address of {}, which is node 0; behind NAT or a service, give its own with --local-addr",
      flag, name, host_name());
}

/// A name for this host may be a service's, or loopback here and not elsewhere; --local-addr then decides.
std::string listening_address(const Rendezvous& rendezvous) {
  if (const auto address = locate_host(rendezvous); is_here(address)) return *address;
  return rendezvous.local_addr.empty() ? own_address(rendezvous.host, "the master address")
                                       : own_address(rendezvous.local_addr, "--local-addr");
}

/// Whether it can tell if it is node 0, and if so where to listen.
bool knows_its_role(const Rendezvous& rendezvous) {
  return rendezvous.is_host == false || (rendezvous.is_host && !rendezvous.local_addr.empty()) ||
         locate_host(rendezvous);
}

std::unique_ptr<Uplink> take_role(EventLoop& loop, Uplink::Terms terms) {
  const Rendezvous rendezvous = terms.rendezvous;
  if (!rendezvous.is_host.value_or(is_here(locate_host(rendezvous))))
    return become_guest(loop, std::move(terms));

  const std::string address = listening_address(rendezvous);
  auto listening =
      rendezvous.is_host ? listen_on(address, rendezvous.port) : try_to_listen_on(address, rendezvous.port);
  if (!listening) return become_guest(loop, std::move(terms));
  if (address == every_address) {
    log::warning(
        "'{}' is loopback on this host, so node 0 listens on every interface; choose one with --local-addr",
        rendezvous.host);
  }
  log::info("Node 0 is waiting for the others at {} port {}", address, listening->port);
  return become_host(loop, std::move(terms), address, std::move(listening->socket));
}

/// Stands in for an uplink until node 0's name resolves, which on Kubernetes comes after the pod's start.
class AwaitingName final : public Uplink {
 public:
  AwaitingName(EventLoop& loop, Terms terms) : loop_(loop), terms_(std::move(terms)) {
    log::info("Waiting for the name '{}' to resolve", terms_.rendezvous.host);
  }

  void send(const Report& report) override {
    if (uplink_) return uplink_->send(report);
    if (const auto* leaving = std::get_if<Leaving>(&report))
      end({terms_.rules.status_after(leaving->signal)});
  }

  void advance(double seconds) override {
    constexpr double pause = 0.25;
    if (uplink_) return uplink_->advance(seconds);
    waited_ += seconds;
    if (has_ended_ || waited_ < asked_at_ + pause) return;
    asked_at_ = waited_;
    if (knows_its_role(terms_.rendezvous)) {
      uplink_ = take_role(loop_, terms_);
    } else if (waited_ > terms_.rules.join_timeout) {
      end({exit_failure, fmt::format("node 0's name '{}' did not resolve within {} s", terms_.rendezvous.host,
                                     terms_.rules.join_timeout)});
    }
  }

  bool is_needed() const override { return uplink_ && uplink_->is_needed(); }
  std::vector<WorkerStatus> statuses() const override {
    return uplink_ ? uplink_->statuses() : Uplink::statuses();
  }
  int store_socket() const override { return uplink_ ? uplink_->store_socket() : -1; }

 private:
  void end(const Finish& finish) {
    has_ended_ = true;
    terms_.obey(finish);
  }

  EventLoop& loop_;
  Terms terms_;
  std::unique_ptr<Uplink> uplink_;
  double waited_ = 0;
  double asked_at_ = 0;
  bool has_ended_ = false;
};

}  // namespace

std::optional<std::string> locate_host(const Rendezvous& rendezvous) {
  const auto address = resolve(rendezvous.host);
  const bool names_this_host = address && is_loopback(*address);
  return names_this_host && !rendezvous.local_addr.empty() ? resolve(rendezvous.local_addr)
                                                           : serving_address(rendezvous.host);
}

Hello introduce(const Uplink::Terms& terms, int node_rank) {
  return {version(), terms.rules.id,        unique_token(),        host_name(),         terms.workers,
          node_rank, terms.rules.min_nodes, terms.rules.max_nodes, terms.rules.command, terms.rules.settings};
}

std::unique_ptr<Uplink> open_uplink(EventLoop& loop, Uplink::Terms terms) {
  if (terms.rules.max_nodes == 1) return become_host(loop, std::move(terms), loopback_address, Descriptor());
  if (knows_its_role(terms.rendezvous)) return take_role(loop, std::move(terms));
  return std::make_unique<AwaitingName>(loop, std::move(terms));
}

}  // namespace lockstep::launcher
