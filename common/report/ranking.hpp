#pragma once

#include "common/report/sweep_results.hpp"

namespace lockstep::report {

/// NaN if there is no finite value.
double median(std::vector<double> values);

/// The trials that have the same parameters.
struct Standing {
  std::vector<const TrialResult*> trials;

  /// Over those that succeeded.
  std::vector<double> values(double TrialResult::* field = &TrialResult::value) const;
};

/// A sweep's trials, which must outlive it, compared.
struct Ranking {
  Ranking(const SweepRecord& record, const std::vector<TrialResult>& trials);

  /// The headings, then a row for each standing.
  std::vector<std::vector<std::string>> table() const;
  /// "6 of 8 trials: 5 ok, 1 out of memory".
  std::string tally() const;
  /// The first trial of the first standing, if any succeeded.
  const TrialResult* best() const;
  std::string format(double value) const;

  const SweepRecord& sweep;
  /// By their medians, the best first. Those of which a repeat failed come after all others with a result.
  std::vector<Standing> standings;
  std::vector<std::size_t> varied;  ///< the places of the parameters that differ between trials
};

/// "out of memory".
std::string in_words(TrialStatus status);

}  // namespace lockstep::report
