#include "worker/data/selection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <ranges>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/random.hpp"
#include "common/text.hpp"
#include "worker/data/permutation.hpp"

namespace lockstep {
namespace {

/// Sorts rows into the groups that a holdout keeps in proportion.
class Strata {
 public:
  explicit Strata(const TokenStore& store) : store_(store), class_counts_(store.class_counts()) {
    if (!class_counts_.empty()) return;
    constexpr std::int64_t most_sampled = 10'000;
    constexpr std::int64_t most_bands = 10;
    std::vector<float> values(std::min(most_sampled, store.rows()));
    for (std::int64_t index = 0; float& value : values)
      value = store.targets(permute(index++, store.rows(), 0))[0];
    std::ranges::sort(values);
    const std::int64_t bands = std::min(most_bands, store.rows() / 2);
    for (std::int64_t band = 1; band < bands; ++band) edges_.push_back(values[values.size() * band / bands]);
  }

  std::size_t count() const { return std::max(class_counts_.size(), edges_.size()) + 1; }

  std::size_t of(std::int64_t row) const {
    const std::span<const float> targets = store_.targets(row);
    if (class_counts_.empty()) return std::ranges::upper_bound(edges_, targets[0]) - edges_.begin();
    if (targets.empty()) return class_counts_.size();
    const auto rows_of = [&](float id) { return class_counts_[static_cast<std::size_t>(id)]; };
    return static_cast<std::size_t>(std::ranges::min(targets, {}, rows_of));
  }

 private:
  const TokenStore& store_;
  std::span<const std::int64_t> class_counts_;
  std::vector<float> edges_;  ///< between the bands of a regression's values
};

/// How many rows each stratum gives up: its share rounded down, and one more for those that this cost most.
std::vector<std::int64_t> apportion(const std::vector<std::int64_t>& sizes, double fraction,
                                    std::uint64_t key) {
  const std::int64_t rows = std::reduce(sizes.begin(), sizes.end());
  std::int64_t missing = std::max<std::int64_t>(1, std::llround(fraction * static_cast<double>(rows)));
  std::vector<std::int64_t> quotas(sizes.size());
  std::priority_queue<std::tuple<double, std::uint64_t, std::size_t>> claims;  // the key breaks ties
  for (std::size_t stratum = 0; stratum < sizes.size(); ++stratum) {
    if (sizes[stratum] == 0) continue;
    const double share = fraction * static_cast<double>(sizes[stratum]);
    quotas[stratum] = std::min(static_cast<std::int64_t>(share), sizes[stratum] - 1);
    missing -= quotas[stratum];
    if (quotas[stratum] + 1 < sizes[stratum])
      claims.emplace(share - static_cast<double>(quotas[stratum]), derive_key(key, stratum), stratum);
  }
  for (; missing > 0 && !claims.empty(); --missing, claims.pop()) ++quotas[std::get<2>(claims.top())];
  return quotas;
}

/// What a holdout keeps whole: a row with a label, or all pieces of a document.
struct Unit {
  std::int64_t first_row;
  std::size_t original;  ///< the first unit that has the same tokens, or the same query
};

std::vector<Unit> find_units(const TokenStore& store, bool has_labels, bool by_query) {
  std::vector<Unit> units;
  std::vector<std::pair<std::uint64_t, std::size_t>> hashes;
  for (std::int64_t row = 0; row < store.rows(); ++row) {
    if (has_labels || row == 0 || store.document(row) != store.document(row - 1)) {
      hashes.emplace_back(0, units.size());
      units.push_back({row, units.size()});
    }
    std::uint64_t& hash = hashes.back().first;
    if (by_query) {
      hash = store.first_text(row);
    } else {
      for (const std::int32_t id : store.ids(row)) hash = derive_key(hash, id);
    }
    activity::tick();
  }
  std::ranges::sort(hashes);
  for (std::size_t at = 1; at < hashes.size(); ++at) {
    if (hashes[at].first == hashes[at - 1].first)
      units[hashes[at].second].original = units[hashes[at - 1].second].original;
  }
  return units;
}

/// Whether each unit is held out. With `joins_copies` only originals are drawn, and their copies follow them.
std::vector<bool> draw_units(const std::vector<Unit>& units, const std::optional<Strata>& strata,
                             double fraction, std::uint64_t key, bool joins_copies) {
  const auto is_drawn = [&](std::size_t unit) { return !joins_copies || units[unit].original == unit; };
  const auto stratum_of = [&](std::size_t unit) { return strata ? strata->of(units[unit].first_row) : 0; };
  std::vector<std::int64_t> sizes(strata ? strata->count() : 1);
  for (std::size_t unit = 0; unit < units.size(); ++unit) sizes[stratum_of(unit)] += is_drawn(unit) ? 1 : 0;
  const std::vector<std::int64_t> quotas = apportion(sizes, fraction, key);
  std::vector<std::int64_t> seen(sizes.size());
  std::vector<bool> held(units.size());
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    const std::size_t stratum = stratum_of(unit);
    held[unit] = is_drawn(unit) ? permute(seen[stratum]++, sizes[stratum],
                                          strata ? derive_key(key, stratum) : key) < quotas[stratum]
                                : static_cast<bool>(held[units[unit].original]);
    activity::tick();
  }
  return held;
}

/// Whether each row is held out.
std::vector<bool> draw_holdout(const TokenStore& store, double fraction, std::int64_t seed,
                               const std::string& config_key, bool by_query) {
  const bool has_labels = store.has_target_lists() || !store.targets(0).empty();
  const std::vector<Unit> units = find_units(store, has_labels, by_query);
  const std::optional<Strata> strata = has_labels ? std::optional<Strata>(store) : std::nullopt;
  const std::uint64_t key = stream_key(seed, Stream::held_out);
  // Stored runs have the plain draw, so it stands unless it parts copies.
  std::vector<bool> held = draw_units(units, strata, fraction, key, /*joins_copies=*/false);
  const auto is_parted = [&](std::size_t unit) { return held[unit] != held[units[unit].original]; };
  if (std::ranges::any_of(std::views::iota(std::size_t{0}, units.size()), is_parted))
    held = draw_units(units, strata, fraction, key, /*joins_copies=*/true);
  if (std::ranges::count(held, true) == 0) {
    if (by_query)
      throw InputError("{}: nothing can be held out, as all rows of {} have the same first text", config_key,
                       store.corpus().origin());
    if (has_labels)
      throw InputError("{}: no row can be held out, as {} has no class with two rows of different texts",
                       config_key, store.corpus().origin());
    throw InputError(
        "{}: nothing can be held out, as the rows of {} are all of one document; train_loader.sample_by cuts "
        "plain text into lines or paragraphs",
        config_key, store.corpus().origin());
  }
  std::vector<bool> rows;
  for (std::size_t unit = 0; unit < units.size(); ++unit)
    rows.resize(unit + 1 < units.size() ? units[unit + 1].first_row : store.rows(), held[unit]);
  return rows;
}

void check_weights(const std::vector<CorpusFile>& files, const std::map<std::string, double>& weights) {
  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), &CorpusFile::name);
  std::ranges::sort(names);
  for (const auto& [name, weight] : weights) {
    if (std::ranges::binary_search(names, name)) continue;
    throw InputError("train_loader.weights names '{}'{}, but the files are {}", name,
                     did_you_mean(name, names), abridged_list(names));
  }
  for (const std::string& name : names) {
    if (!weights.contains(name))
      throw InputError("train_loader.weights has none for '{}'; 0 leaves it out", name);
  }
}

}  // namespace

TokenStore sample_rows(const TokenStore& store, std::optional<std::int64_t> count, std::int64_t seed) {
  if (!count || *count >= store.rows()) return store;
  const std::uint64_t key = stream_key(seed, Stream::row_sample);
  return store.subset(fmt::format("sample {} {}", *count, seed), [&] {
    return [&](std::int64_t row) { return permute(row, store.rows(), key) < *count; };
  });
}

Holdout hold_out(const TokenStore& store, double fraction, std::int64_t seed, const std::string& key,
                 bool by_query) {
  std::vector<bool> is_held;
  const auto side = [&](bool held) {
    return store.subset(fmt::format("holdout {} {} {} {}", fraction, seed, held, by_query), [&] {
      if (is_held.empty()) is_held = draw_holdout(store, fraction, seed, key, by_query);
      return [&](std::int64_t row) { return is_held[row] == held; };
    });
  };
  return {side(false), side(true)};
}

TokenStore same_documents(const TokenStore& store, const TokenStore& other) {
  Checksum documents;
  for (std::int64_t row = 0; row < other.rows(); ++row) {
    const auto [file, place] = other.document(row);
    documents.add(fmt::format("{}:{} ", file, place));
  }
  return store.subset("documents " + documents.hex(), [&] {
    return [&, next = std::int64_t{0}](std::int64_t row) mutable {
      while (next < other.rows() && other.document(next) < store.document(row)) ++next;
      return next < other.rows() && other.document(next) == store.document(row);
    };
  });
}

std::vector<MixtureComponent> mix_files(const TokenStore& store,
                                        const std::map<std::string, double>& weights) {
  if (weights.empty()) return {};
  const std::vector<CorpusFile>& files = store.corpus().notes().files;
  check_weights(files, weights);
  double largest = 0;
  for (const auto& [name, weight] : weights) largest = std::max(largest, weight);
  double sum = 0;
  for (const auto& [name, weight] : weights) sum += weight / largest;

  constexpr double whole = 1 << 30;
  std::vector<MixtureComponent> mix;
  for (std::size_t file = 0; file < files.size(); ++file) {
    const double weight = weights.at(files[file].name);
    if (weight == 0) continue;
    const std::int64_t first = store.first_row_of(file);
    const std::int64_t rows = store.first_row_of(file + 1) - first;
    if (rows == 0) {
      throw InputError(
          "train_loader.weights draws from '{}', but max_rows, fraction or on_bad_row leave it no row",
          files[file].name);
    }
    mix.push_back({first, rows, std::max<std::int64_t>(1, std::llround(weight / largest / sum * whole))});
  }
  return mix;
}

std::int64_t steps_for_tokens(const TokenStore& store, const BatchPlan& plan, std::int64_t tokens) {
  const std::int64_t epochs = plan.has_whole_epochs() ? tokens / store.tokens() : 0;
  const std::int64_t rest = tokens - epochs * store.tokens();
  const auto count = [&] {
    return plan.steps_for_tokens(rest, epochs * plan.steps_per_epoch(),
                                 [&](std::int64_t row) { return store.length(row); });
  };
  constexpr std::int64_t rows_worth_caching = 100'000;
  if (rest / (store.tokens() / store.rows()) < rows_worth_caching) return count();
  try {
    const CacheKey key{{"steps", store.fingerprint(), plan.description(), std::to_string(tokens)}, {}};
    const CacheEntry entry =
        store.cache().open(key, [&](EntryWriter& writer) { writer.array("steps").add(count()); });
    return entry.array<std::int64_t>("steps").front();
  } catch (const InputError& read_only) {
    log::debug("{}", read_only.what());
    return count();
  }
}

}  // namespace lockstep
