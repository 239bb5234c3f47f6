#pragma once

#include "worker/card/model_card.hpp"

namespace lockstep {

/// The YAML that the Hugging Face Hub reads, between its two lines of dashes. It names no licence.
std::string front_matter(const ModelCard& card);

/// Whether a metric is among a card's results: no count, spread of the loss or score of a single class.
bool is_card_result(const std::string& metric);

}  // namespace lockstep
