#pragma once

#include <map>

#include "worker/data/batch_plan.hpp"
#include "worker/data/token_store.hpp"

// Which rows a run uses, and how often. Saved runs depend on these choices.
namespace lockstep {

/// `count` rows chosen by the seed, in their order; all if there are no more. A smaller sample is part of a
/// larger one.
TokenStore sample_rows(const TokenStore& store, std::optional<std::int64_t> count, std::int64_t seed);

struct Holdout {
  TokenStore rest;
  TokenStore held;
};

/// Sets `fraction` of the rows apart, at least one, with each class as near its share as whole rows allow,
/// and never a class's last row. Regression takes ten bands of values for classes, and multi-label each row's
/// rarest class. Without labels it is that share of the documents, each with all its pieces. Copies of a text
/// stay on one side, and `by_query` so do all rows with the same first text. `key` is for messages.
Holdout hold_out(const TokenStore& store, double fraction, std::int64_t seed, const std::string& key,
                 bool by_query = false);

/// The rows of `store` whose documents have a piece in `other`, which is of the same files.
TokenStore same_documents(const TokenStore& store, const TokenStore& other);

/// The shares for `train_loader.weights`, which must name each of the store's files. None for no weights.
std::vector<MixtureComponent> mix_files(const TokenStore& store,
                                        const std::map<std::string, double>& weights);

/// The first step by which the plan has had that many tokens. A long count is made once, and cached.
std::int64_t steps_for_tokens(const TokenStore& store, const BatchPlan& plan, std::int64_t tokens);

}  // namespace lockstep
