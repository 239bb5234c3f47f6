#pragma once

#include "launcher/job/protocol.hpp"
#include "launcher/job/rules.hpp"

namespace lockstep::launcher {

/// A node that has joined. Node 0's id is 0.
struct Member {
  int id = 0;
  Hello hello;
  int node_rank = -1;  ///< in the current attempt; -1 for a spare
  bool running = false;
  bool is_on_trial = false;  ///< it came after the start, and has not yet taken a step
  int leaving = 0;           ///< the signal that it got

  /// "node 1 (node-b)".
  std::string describe() const;
};

/// Why a node cannot join `members`, the first of which is node 0, if it cannot.
std::optional<std::string> find_objection(const Hello& hello, const std::vector<Member>& members,
                                          const JobRules& rules);

/// Gives node ranks to as many members as the job takes: by the ranks that they asked for, then by arrival.
void assign_node_ranks(std::vector<Member>& members, const JobRules& rules);

/// Who is there and, as far as that is known, who is missing.
std::string describe_shortfall(const std::vector<Member>& members, const JobRules& rules);

}  // namespace lockstep::launcher
