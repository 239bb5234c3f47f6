#include "worker/tasks/contrastive/matches.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "common/activity.hpp"

namespace lockstep {
namespace {

template <typename T>
void sort_distinct(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

void write_matches(EntryWriter& entry, const PairRows& rows) {
  std::vector<Match> all(rows.store().rows());
  for (std::int64_t row = 0; Match& match : all) {
    const std::vector<TextTokens> texts = rows.texts(row++);
    match = {rows.rules(0).identity(texts[0]), rows.rules(1).identity(texts[1])};
    activity::tick();
  }
  sort_distinct(all);
  ArrayWriter& matches = entry.array("matches");
  for (std::size_t at = 0; at < all.size(); ++at) {
    const auto shares_query = [&](std::size_t other) {
      return other < all.size() && all[other].query == all[at].query;
    };
    if (shares_query(at + 1) || (at > 0 && shares_query(at - 1))) matches.add(all[at]);
  }
}

}  // namespace

KnownMatches::KnownMatches(const PairRows& rows)
    : entry_(rows.store().cache().open(
          {{"matches", rows.store().fingerprint(), rows.rules(0).description(), rows.rules(1).description()},
           {}},
          [&](EntryWriter& entry) { write_matches(entry, rows); })),
      sorted_(entry_.array<Match>("matches")) {}

std::span<const Match> KnownMatches::of(std::uint64_t query) const {
  return std::ranges::equal_range(sorted_, query, {}, &Match::query);
}

TextSlots::TextSlots(std::int64_t count)
    : samples(count),
      first_negative(count, 2 * count),
      text_in(2 * count),
      slots_of(2 * count),
      positives_of(2 * count),
      queries_of(2 * count) {
  std::iota(text_in.begin(), text_in.end(), 0);
}

TextSlots::TextSlots(const PairRows& pairs, std::span<const std::int64_t> rows, const KnownMatches* known)
    : samples(std::ssize(rows)), text_in(2 * samples) {
  std::unordered_map<std::uint64_t, std::int64_t> numbers;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::vector<TextTokens> texts = pairs.texts(rows[sample]);
    first_negative.push_back(size());
    text_in.resize(size() + texts.size() - 2);
    for (std::int64_t text = 0; text < std::ssize(texts); ++text) {
      const std::uint64_t identity = pairs.rules(text).identity(texts[text]);
      text_in[slot(sample, text)] = numbers.try_emplace(identity, std::ssize(numbers)).first->second;
    }
    if (pairs.is_graded()) grades.push_back(pairs.grade(rows[sample]));
  }
  for (auto* lists : {&slots_of, &positives_of, &queries_of}) lists->resize(numbers.size());
  for (std::int64_t at = 0; at < size(); ++at) slots_of[text_in[at]].push_back(at);
  for (std::int64_t sample = 0; sample < samples; ++sample)
    positives_of[text_in[sample]].push_back(text_in[slot(sample, 1)]);
  for (const auto& [identity, query] : numbers) {
    if (known == nullptr || positives_of[query].empty()) continue;
    for (const Match& match : known->of(identity)) {
      if (const auto found = numbers.find(match.positive); found != numbers.end())
        positives_of[query].push_back(found->second);
    }
  }
  for (std::int64_t query = 0; query < std::ssize(positives_of); ++query) {
    sort_distinct(positives_of[query]);
    for (const std::int64_t positive : positives_of[query]) queries_of[positive].push_back(query);
  }
}

}  // namespace lockstep
