#include "launcher/commands/node_options.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "common/build_info.hpp"
#include "common/cores.hpp"
#include "common/gpus.hpp"
#include "common/text.hpp"

namespace lockstep::launcher {
namespace {

constexpr int most_nodes = 1 << 16;
constexpr int highest_port = 65535;
constexpr const char* usual_signals = "SIGTERM,SIGINT,SIGHUP,SIGQUIT";

/// `use_gpus` is whether the workers could.
int count_workers(const std::optional<std::string>& flag, bool training, bool use_gpus) {
  const int gpus = use_gpus ? count_gpus() : 0;
  if (!flag) return training ? std::max(1, gpus) : 1;
  const std::string& text = *flag;
  if ((text == "gpu" || text == "auto") && gpus > 0) return gpus;
  if (text == "gpu") {
    throw InputError("--nproc-per-node gpu: {}",
                     use_gpus ? "no NVIDIA GPU is visible on " + host_name()
                     : is_cuda_build()
                         ? "the config has device: cpu"
                         : "this build has no GPU support; `make install-cuda` installs one that has");
  }
  if (parse_number(text)) return to_integer(text, "--nproc-per-node", 1, most_workers);
  if (text != "cpu" && text != "auto")
    throw InputError("--nproc-per-node must be a number, cpu, gpu or auto, not '{}'", text);
  const Cores cores = Cores::detect();
  if (training) return count_threads(cores, 1, 1);
  std::size_t logical = 0;
  for (const std::vector<int>& core : cores.physical) logical += core.size();
  return std::max(1, static_cast<int>(logical));
}

std::vector<int> read_signals(const std::string& list) {
  constexpr std::array<std::pair<std::string_view, int>, 8> known{{{"SIGTERM", SIGTERM},
                                                                   {"SIGINT", SIGINT},
                                                                   {"SIGHUP", SIGHUP},
                                                                   {"SIGQUIT", SIGQUIT},
                                                                   {"SIGUSR1", SIGUSR1},
                                                                   {"SIGUSR2", SIGUSR2},
                                                                   {"SIGALRM", SIGALRM},
                                                                   {"SIGXCPU", SIGXCPU}}};
  std::vector<int> signals;
  for (const std::string& name : split(list, ',')) {
    const auto* const found = std::ranges::find(known, trim(name), [](const auto& it) { return it.first; });
    if (found == known.end())
      throw InputError("--signals-to-handle cannot handle '{}'; it takes names such as SIGUSR1", name);
    signals.push_back(found->second);
  }
  return signals;
}

void read_node_range(const std::string& text, JobRules& rules) {
  const std::vector<std::string> ends = split(text, ':');
  if (ends.size() > 2) throw InputError("--nnodes must be N or MIN:MAX, not '{}'", text);
  rules.min_nodes = to_integer(ends.front(), "--nnodes", 1, most_nodes);
  rules.max_nodes = to_integer(ends.back(), "the maximum of --nnodes", rules.min_nodes, most_nodes);
}

/// `host`, `host:port`, `[::1]:port`.
void read_endpoint(const std::string& text, Rendezvous& rendezvous) {
  const std::size_t colon = text.rfind(':');
  const bool has_port = colon != std::string::npos && (text.find(':') == colon || text[colon - 1] == ']');
  rendezvous.host = has_port ? text.substr(0, colon) : text;
  if (has_port)
    rendezvous.port = to_integer(text.substr(colon + 1), "the port of --rdzv-endpoint", 0, highest_port);
  std::erase_if(rendezvous.host, [](char letter) { return letter == '[' || letter == ']'; });
}

void read_rendezvous_settings(const std::string& text, NodeOptions& options) {
  // torchrun's store and its calls into it have no counterpart here.
  const std::vector<std::string> without_effect{"close_timeout", "heartbeat_timeout", "read_timeout",
                                                "use_libuv"};
  std::optional<double> interval;
  std::optional<double> attempts;
  for (const std::string& item : split(text, ',')) {
    const std::size_t equals = item.find('=');
    const std::string key(trim(item.substr(0, equals)));
    const std::string value = equals == std::string::npos ? "" : lowercase(trim(item.substr(equals + 1)));
    const std::string what = "--rdzv-conf " + key;
    if (key == "join_timeout" || key == "timeout") {
      options.rules.join_timeout = to_seconds(value, what);
    } else if (key == "last_call_timeout") {
      options.rules.last_call = to_seconds(value, what);
    } else if (key == "keep_alive_interval") {
      interval = to_seconds(value, what);
    } else if (key == "keep_alive_max_attempt") {
      attempts = to_integer(value, what, 1, 1 << 20);
    } else if (key == "is_host") {
      const bool yes = value == "1" || value == "true" || value == "t" || value == "yes" || value == "y";
      const bool no = value == "0" || value == "false" || value == "f" || value == "no" || value == "n";
      if (!yes && !no) throw InputError("{} must be true or false, not '{}'", what, value);
      options.rendezvous.is_host = yes;
    } else if (!key.empty() && std::ranges::count(without_effect, key) == 0 &&
               !(key == "store_type" && value == "tcp")) {
      throw InputError("--rdzv-conf {} is not supported", trim(item));
    }
  }
  if (interval || attempts)
    options.rendezvous.silence_timeout = std::max(1.0, interval.value_or(5) * attempts.value_or(3));
}

void read_rendezvous(const Flags& flags, NodeOptions& options) {
  JobRules& rules = options.rules;
  Rendezvous& rendezvous = options.rendezvous;
  read_node_range(flags.text("nnodes").value_or("1"), rules);
  const std::string endpoint = flags.text("rdzv-endpoint").value_or("");
  const bool on_arrival = !endpoint.empty() && !flags.has("node-rank");
  const std::string backend = flags.text("rdzv-backend").value_or(on_arrival ? "c10d" : "static");
  if (backend != "static" && backend != "c10d")
    throw InputError("--rdzv-backend {} is not supported; use c10d or static", backend);

  const bool alone = rules.max_nodes == 1;
  rules.id = flags.text("rdzv-id").value_or(alone ? unique_token() : "none");
  rendezvous.host = flags.text("master-addr").value_or(loopback_address);
  rendezvous.port = flags.integer("master-port", 0, highest_port)
                        .value_or(alone               ? 0
                                  : backend == "c10d" ? 29400
                                                      : 29500);
  if (!endpoint.empty()) read_endpoint(endpoint, rendezvous);
  if (alone && backend == "c10d") rendezvous.port = 0;  // that port is for launchers to meet at
  if (!alone && (rendezvous.port == 0 || rendezvous.host.empty())) {
    throw InputError("several nodes need a host and a port other than 0 to meet at");
  }
  if (backend == "static") rules.join_timeout = 900;
  read_rendezvous_settings(flags.text("rdzv-conf").value_or(""), options);
  if (backend == "static") {
    rendezvous.node_rank = flags.integer("node-rank", 0, rules.max_nodes - 1).value_or(0);
    rendezvous.is_host = rendezvous.node_rank == 0;
  }
  rendezvous.local_addr = flags.text("local-addr").value_or("");
}

/// Gloo would otherwise offer its peers the address of this host's name, which is often loopback.
std::optional<std::string> choose_interface(const Rendezvous& rendezvous, const Attempt& attempt) {
  if (environment_variable("GLOO_SOCKET_IFNAME")) return std::nullopt;
  if (attempt.nodes == 1) return "lo";
  const auto address =
      rendezvous.local_addr.empty() ? address_toward(attempt.master_addr) : resolve(rendezvous.local_addr);
  return address ? interface_of(*address) : std::nullopt;
}

}  // namespace

NodeOptions read_node_options(const Flags& flags, bool on_cpu) {
  NodeOptions options;
  JobRules& rules = options.rules;
  rules.command = name_of(flags.command());
  rules.training = flags.command() != Command::run;
  const bool may_use_gpus = !rules.training || (is_cuda_build() && !on_cpu);
  options.workers = count_workers(flags.text("nproc-per-node"), rules.training, may_use_gpus);
  options.uses_gpus = may_use_gpus && count_gpus() > 0;
  if (flags.has("standalone")) {
    read_node_range(flags.text("nnodes").value_or("1"), rules);
    if (rules.min_nodes > 1)
      throw InputError("--standalone is for one node, but --nnodes is {}", *flags.text("nnodes"));
    rules.max_nodes = 1;
    rules.id = unique_token();
  } else {
    read_rendezvous(flags, options);
  }
  rules.max_restarts = flags.integer("max-restarts", 0, 1 << 30).value_or(0);
  rules.hang_timeout = flags.seconds("hang-timeout")
                           .value_or(flags.command() == Command::doctor ? 120
                                     : rules.training                   ? 1800
                                                                        : 0);
  if (rules.hang_timeout > 0 && rules.hang_timeout < 1)
    throw InputError("--hang-timeout must be 0, or at least 1 second");
  constexpr const char* timeout_variable = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT";
  if (const auto text = environment_variable(timeout_variable))
    options.shutdown_timeout = to_seconds(*text, timeout_variable);
  options.shutdown_timeout = flags.seconds("shutdown-timeout").value_or(options.shutdown_timeout);
  options.stop_signals = read_signals(flags.text("signals-to-handle").value_or(usual_signals));
  if (rules.training) options.stop_signals.push_back(SIGUSR2);

  // These two have no effect, and are only checked.
  flags.seconds("monitor-interval");
  const std::string method = flags.text("start-method").value_or("spawn");
  if (method != "spawn" && method != "fork" && method != "forkserver") {
    throw InputError("--start-method must be spawn, fork or forkserver, not '{}'", method);
  }
  return options;
}

Variables worker_variables(const Flags& flags, const NodeOptions& options, const Attempt& attempt,
                           int local_rank, std::optional<int> store_fd) {
  const RankEnvironment place{.rank = attempt.first_rank + local_rank,
                              .world_size = attempt.world_size,
                              .local_rank = local_rank,
                              .local_world_size = options.workers,
                              .master_addr = attempt.master_addr,
                              .master_port = attempt.master_port,
                              .store_fd = store_fd};
  Variables variables = place.variables();
  variables.insert(
      {{secret_variable, attempt.secret},
       {"GROUP_RANK", std::to_string(attempt.node_rank)},
       {"GROUP_WORLD_SIZE", std::to_string(attempt.nodes)},
       {"ROLE_NAME", flags.text("role").value_or("default")},
       {"ROLE_RANK", std::to_string(place.rank)},
       {"ROLE_WORLD_SIZE", std::to_string(place.world_size)},
       {"TORCHELASTIC_RESTART_COUNT", std::to_string(attempt.restarts)},
       {"TORCHELASTIC_MAX_RESTARTS", std::to_string(attempt.max_restarts)},
       {"TORCHELASTIC_RUN_ID", options.rules.id},
       {"TORCHELASTIC_ERROR_FILE", ""},
       {"TORCHELASTIC_SIGNALS_TO_HANDLE", flags.text("signals-to-handle").value_or(usual_signals)},
       {"TORCH_NCCL_ASYNC_ERROR_HANDLING",
        environment_variable("TORCH_NCCL_ASYNC_ERROR_HANDLING").value_or("1")}});
  if (const auto interface = choose_interface(options.rendezvous, attempt))
    variables["GLOO_SOCKET_IFNAME"] = *interface;
  return variables;
}

}  // namespace lockstep::launcher
