#pragma once

#include <span>

#include "worker/hub/repository.hpp"
#include "worker/parameters/parameter.hpp"

namespace lockstep {

struct PretrainedOptions {
  std::string origin;  ///< the folder or hub id, for messages
  std::string prefix;  ///< of the body's names, which the file may leave out
  /// False if a stored output layer was trained for other labels, and must start fresh.
  bool keep_outputs = true;
  /// The rows that the stored word embeddings have, or 0 to take the file's word. Any more start fresh.
  std::int64_t vocabulary_rows = 0;
  std::int64_t seed = 0;
  bool needs_all = false;    ///< a missing head is an error too
  bool only_frozen = false;  ///< the others are left as they are, for a checkpoint to fill
};

/// Only downloads the weights, and checks their headers.
void fetch_pretrained(Repository& repository, const std::string& origin);

/// Fills the parameters from a Hugging Face model's safetensors, whole or sharded, or from a PEFT adapter and
/// the model that it names. Logs which start fresh and which stored ones go unused. A missing weight of the
/// body, or a frozen one, is an error.
void load_pretrained(Repository& repository, std::span<const Parameter> parameters,
                     const PretrainedOptions& options);

}  // namespace lockstep
