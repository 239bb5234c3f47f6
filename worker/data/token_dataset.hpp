#pragma once

#include "lockstep/dataset.hpp"
#include "worker/data/token_store.hpp"
#include "worker/ops/packed_tokens.hpp"
#include "worker/tokenizer/encoding.hpp"

namespace lockstep {

/// One row's tokens.
struct Sample {
  std::span<const std::int32_t> ids;
  std::span<const std::uint8_t> token_types{};  ///< empty if all are 0
};

/// What the dropout of some samples is keyed by. Without samples there is no dropout.
struct DropoutKeys {
  DropoutKeys() = default;
  /// With a sample for each of its rows.
  DropoutKeys(const Draw& draw);

  /// Adds a sample for row `i` of a training draw. Each `input` of a row has a key and a place of its own.
  void add(const Draw& draw, std::size_t i, std::int64_t input = 0);

  std::vector<std::uint64_t> keys;
  SamplePlaces places;
};

/// Lays samples end to end.
PackedTokens pack(std::span<const Sample> samples, const DropoutKeys& dropout, at::Device device);

PackedTokens pack(std::span<const Encoding> inputs, const DropoutKeys& dropout, at::Device device);

/// The rows of a store. Each task has its own kind of batch.
class StoredDataset : public Dataset {
 public:
  explicit StoredDataset(TokenStore store) : store_(std::move(store)) {}

  std::int64_t size() const final { return store_.rows(); }
  std::int64_t length(std::int64_t row) const override { return store_.length(row); }
  std::string fingerprint() const final { return store_.fingerprint(); }

 protected:
  const TokenStore& store() const { return store_; }

 private:
  TokenStore store_;
};

}  // namespace lockstep
