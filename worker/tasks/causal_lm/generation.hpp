#pragma once

#include "worker/device/device.hpp"
#include "worker/models/language_model.hpp"

namespace lockstep {

/// A text that is being continued.
struct Draft {
  std::vector<std::int32_t> ids;  ///< the prompt's, then the new ones
  std::int64_t most_ids = 0;
  bool has_ended = false;  ///< by a token that stops it, which is not among the ids
};

/// From the logits that follow the draft with that number: its next token, or nothing to end it.
using ChooseToken =
    std::function<std::optional<std::int32_t>(std::size_t draft, std::span<const float> logits)>;

/// Continues the drafts, at most `most_rows` at a time, with a cache of their keys and values. One that is
/// complete leaves the batch, and the next joins it. Only the first `vocabulary` tokens get logits.
void generate(const LanguageModel& model, const Device& device, std::span<Draft> drafts,
              std::int64_t most_rows, std::int64_t vocabulary, const ChooseToken& choose);

}  // namespace lockstep
