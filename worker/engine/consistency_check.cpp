#include "worker/engine/consistency_check.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr char separator = '\0';

std::string value_of(const Facts& facts, const std::string& name) {
  const auto found = facts.find(name);
  return found == facts.end() ? "unset" : found->second;
}

}  // namespace

std::string describe_differences(const Facts& found, const Facts& expected) {
  Facts all = expected;
  all.insert(found.begin(), found.end());
  std::vector<std::string> differences;
  for (const auto& [name, unused] : all) {
    if (value_of(found, name) != value_of(expected, name))
      differences.push_back(
          fmt::format("{} is {}, not {}", name, value_of(found, name), value_of(expected, name)));
  }
  return join(differences, "; ");
}

void check_consistency(std::span<const RankFacts> ranks) {
  std::map<Facts, int> votes;
  for (const RankFacts& rank : ranks) ++votes[rank.facts];
  if (votes.size() == 1) return;
  const auto usual =
      std::ranges::max_element(ranks, {}, [&](const RankFacts& it) { return votes.at(it.facts); });
  const auto odd = std::ranges::find_if(ranks, [&](const RankFacts& it) { return it.facts != usual->facts; });
  throw InputError("rank {} ({}) differs from rank {} ({}): {}", odd - ranks.begin(), odd->host,
                   usual - ranks.begin(), usual->host, describe_differences(odd->facts, usual->facts));
}

void check_consistency(Group& group, const Facts& own) {
  std::string record = host_name();
  for (const auto& [name, value] : own) record += separator + name + separator + value;
  std::vector<RankFacts> ranks;
  for (const std::string& gathered : group.gather_texts(record)) {
    const std::vector<std::string> words = split(gathered, separator);
    Facts& facts = ranks.emplace_back(RankFacts{words.front(), {}}).facts;
    for (std::size_t word = 2; word < words.size(); word += 2) facts[words[word - 1]] = words[word];
  }
  check_consistency(ranks);
}

}  // namespace lockstep
