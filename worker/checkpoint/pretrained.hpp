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
  /// The rows that the stored word embeddings have, or 0 to take the file's word. Any more start as their
  /// mean.
  std::int64_t vocabulary_rows = 0;
  std::int64_t seed = 0;
  /// For each output, its place in the stored output layer. Empty if that has the same order.
  std::vector<std::int64_t> output_order{};
  /// How the names of the blocks' weights start, if the file must have none there that the model lacks.
  std::vector<std::string> whole_modules{};
  bool draws_new_rows = false;  ///< as a LoRA run of 0.1 did, and must again when it resumes
  bool needs_all = false;       ///< a missing head is an error too
  bool only_frozen = false;     ///< the others are left as they are, for a checkpoint to fill
  bool quantizes = false;       ///< see `model.quantization`
};

/// Which of a model's matrices are never updated, and so may be compact.
struct FormOptions {
  bool all_are_frozen = false;  ///< as nothing is trained or saved; otherwise only the `frozen` ones are
  at::ScalarType product_type = at::kFloat;
};

/// Only downloads the weights, and checks their headers.
void fetch_pretrained(Repository& repository, const std::string& origin);

/// Gives each such matrix the smallest form that changes no result, or NF4 if that is asked for. It downloads
/// the weights, and reads their headers.
void choose_forms(Repository& repository, std::span<const Parameter> parameters,
                  const PretrainedOptions& options, const FormOptions& use);

/// What that would choose for a matrix that is `stored` so, before anything is downloaded.
MatrixForm form_for(const Parameter& parameter, MatrixForm stored, bool quantizes, const FormOptions& use);

/// Fills the parameters from a Hugging Face model's safetensors, whole or sharded, or from a PEFT adapter and
/// the model that it names. Logs which start fresh and which stored ones go unused. A missing weight of the
/// body, or a frozen one, is an error.
void load_pretrained(Repository& repository, std::span<const Parameter> parameters,
                     const PretrainedOptions& options);

}  // namespace lockstep
