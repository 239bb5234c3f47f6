#pragma once

#include <set>
#include <string>
#include <string_view>

/// What the path of a file, from the top of its data set, says about it.
namespace lockstep::sources {

/// `jsonl` for `a/b.JSONL.gz`; empty unless it is a format of data.
std::string format_of(const std::string& path);

/// The file's name without the endings of its format and compression.
std::string stem_of(const std::string& path);

/// Whether it describes data, or is left over from work on it: a README, dataset_info.json, cache-*.arrow.
bool is_side_file(const std::string& path);

/// `train`, `validation`, `eval` or `test` for a word that means it, such as `Dev`; else empty.
std::string usual_split(std::string_view word);

struct Naming {
  /// Several if the path is in doubt, as `train_test.csv` and `train/test.csv` are.
  std::set<std::string> splits;
  std::string folder;  ///< above the first name that holds a split; ends in a slash, or is empty
};

Naming splits_named_in(const std::string& path);

}  // namespace lockstep::sources
