#pragma once

#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep {

/// The tokens of one sample that a language model's head is to predict.
struct Targets {
  std::vector<std::int64_t> positions;  ///< where the head reads, rising
  std::vector<std::int64_t> ids;
};

/// BERT's masking, as a pure function of a sample's key and the position. Saved runs depend on it.
class Masker {
 public:
  /// Refuses a tokenizer with no mask token. `view` tells apart several maskings of one sample.
  Masker(const Tokenizer& tokenizer, double probability, int view = 0);

  std::int64_t count(std::span<const std::int32_t> ids, std::uint64_t key) const;
  /// Of the chosen tokens, 80% become the mask token and 10% a random one.
  Targets apply(std::span<std::int32_t> ids, std::uint64_t key) const;

 private:
  /// Calls `take(position, bits)` for each chosen token.
  void choose(std::span<const std::int32_t> ids, std::uint64_t key, const auto& take) const;

  std::vector<bool> is_special_;  ///< by id
  std::int32_t mask_id_ = 0;
  std::uint64_t threshold_;
  int view_;
};

}  // namespace lockstep
