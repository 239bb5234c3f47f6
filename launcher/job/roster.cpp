#include "launcher/job/roster.hpp"

#include <algorithm>
#include <numeric>

#include "common/text.hpp"

namespace lockstep::launcher {
namespace {

std::string node_range(const Hello& hello) {
  return hello.min_nodes == hello.max_nodes ? std::to_string(hello.max_nodes)
                                            : fmt::format("{}:{}", hello.min_nodes, hello.max_nodes);
}

}  // namespace

std::string Member::describe() const {
  return node_rank < 0 ? hello.host : fmt::format("node {} ({})", node_rank, hello.host);
}

std::optional<std::string> find_objection(const Hello& hello, const std::vector<Member>& members,
                                          const JobRules& rules) {
  if (members.empty()) return std::nullopt;
  const Hello& host = members.front().hello;
  const auto differs = [&](std::string_view what, const std::string& theirs, const std::string& ours) {
    return fmt::format("{} is {} on {}, but {} on node 0 ({})", what, theirs, hello.host, ours, host.host);
  };
  if (hello.job != host.job) return differs("--rdzv-id", "'" + hello.job + "'", "'" + host.job + "'");
  if (hello.version != host.version) return differs("Lockstep's version", hello.version, host.version);
  if (hello.command != host.command) return differs("the command", hello.command, host.command);
  for (const auto& [name, value] : hello.settings) {
    const auto ours = host.settings.find(name);
    if (ours != host.settings.end() && ours->second != value) return differs(name, value, ours->second);
  }
  if (node_range(hello) != node_range(host)) return differs("--nnodes", node_range(hello), node_range(host));
  if (hello.workers < 1 || hello.workers > most_workers || hello.node_rank < -1 ||
      hello.node_rank >= rules.max_nodes) {
    return "its number of workers or its node rank is out of range";
  }
  for (const Member& member : members) {
    if (hello.node_rank < 0 || member.hello.node_rank != hello.node_rank) continue;
    return fmt::format("--node-rank {} is taken by {}", hello.node_rank, member.hello.host);
  }
  return std::nullopt;
}

void assign_node_ranks(std::vector<Member>& members, const JobRules& rules) {
  std::ranges::stable_sort(members, {}, [&](const Member& it) {
    return it.hello.node_rank < 0 ? rules.max_nodes : it.hello.node_rank;
  });
  for (int rank = 0; rank < std::ssize(members); ++rank)
    members[rank].node_rank = rank < rules.max_nodes ? rank : -1;
}

std::string describe_shortfall(const std::vector<Member>& members, const JobRules& rules) {
  std::vector<std::string> hosts;
  std::vector<int> missing(rules.max_nodes);
  std::iota(missing.begin(), missing.end(), 0);
  for (const Member& member : members) {
    hosts.push_back(member.hello.host);
    std::erase(missing, member.hello.node_rank);
  }
  std::string text =
      fmt::format("only {} of {} came ({})", members.size(), counted(rules.min_nodes, "node"), join(hosts));
  if (std::ssize(missing) + std::ssize(members) == rules.max_nodes) {
    text += fmt::format("; missing: node{} {}", missing.size() > 1 ? "s" : "", format_ranges(missing));
  }
  return text;
}

}  // namespace lockstep::launcher
