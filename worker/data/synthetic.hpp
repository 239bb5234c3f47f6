#pragma once

#include "common/config/config.hpp"
#include "worker/data/corpus.hpp"
#include "worker/data/token_cache.hpp"

// `path: synthetic`, for measuring speed without a data set.
namespace lockstep {

bool is_synthetic(const LoaderConfig& loader);

/// `max_rows` rows, or 10,000, each of `length` random ids, or with `subset: varied` of up to that many. The
/// labels take turns among the classes that config.model asks for, two by default. For `task: reweight` they
/// are two sources, each with half the rows.
Corpus synthetic_corpus(const TokenCache& cache, const Config& config, const LoaderConfig& loader,
                        const Tokenizer& tokenizer, std::int64_t length);

}  // namespace lockstep
