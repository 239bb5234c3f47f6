#pragma once

#include <optional>

#include "worker/tasks/contrastive/rows.hpp"

// Which texts are the same, and which match. Neither is ever a query's negative.
namespace lockstep {

/// A query and one of its positives, by their TextRules::identity().
struct Match {
  std::uint64_t query;
  std::uint64_t positive;

  auto operator<=>(const Match&) const = default;
};

/// The matches of all of a data set's queries that have several positives. It is kept in the token cache.
class KnownMatches {
 public:
  explicit KnownMatches(const PairRows& rows);

  std::span<const Match> of(std::uint64_t query) const;

 private:
  CacheEntry entry_;
  std::span<const Match> sorted_;
};

/// The texts of some samples. Each has a slot: first come all queries, then all positives, and then each
/// sample's negatives. Equal texts have one number.
struct TextSlots {
  /// Two texts for each sample, of which no two count as equal.
  explicit TextSlots(std::int64_t count);
  /// `known` may be null if these rows are all that there are.
  TextSlots(const PairRows& pairs, std::span<const std::int64_t> rows, const KnownMatches* known);

  std::int64_t size() const { return std::ssize(text_in); }
  /// The slot of a sample's query (0), positive (1) or negatives (from 2).
  std::int64_t slot(std::int64_t sample, std::int64_t text) const {
    return text < 2 ? text * samples + sample : first_negative[sample] + text - 2;
  }

  std::int64_t samples;
  std::vector<std::int64_t> first_negative;  ///< [samples]
  std::vector<std::int64_t> text_in;         ///< by slot
  // By a text's number, each sorted:
  std::vector<std::vector<std::int64_t>> slots_of;
  std::vector<std::vector<std::int64_t>> positives_of;
  std::vector<std::vector<std::int64_t>> queries_of;  ///< that have it as a positive
  std::vector<double> grades;                         ///< [samples] for graded pairs, and otherwise empty
};

}  // namespace lockstep
