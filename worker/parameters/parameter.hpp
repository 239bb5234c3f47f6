#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/callback.hpp"
#include "worker/ops/master.hpp"

namespace lockstep {

/// How a parameter starts when no file has it.
struct Init {
  enum class Kind { constant, normal, uniform, sinusoid, given };

  Kind kind = Kind::constant;
  double value = 0;                        ///< the constant, the deviation, or the bound on either side
  std::optional<std::int64_t> zero_row{};  ///< an embedding's padding row
  double cutoff = 0;                       ///< of a normal one, in deviations; 0 for none
};

/// What loading does when a file lacks the parameter or has another shape for it.
enum class Role {
  body,             ///< it must be there, in this shape
  vocabulary,       ///< it must be there, and rows that it lacks start fresh
  head,             ///< it starts fresh if it is not there
  output,           ///< as head; it also starts fresh when the outputs have another meaning
  vocabulary_head,  ///< as head, and rows that it lacks start fresh
  adapter,          ///< it always starts fresh
};

struct Parameter {
  at::Tensor value;
  /// Its names in a saved model. Several names split the rows evenly: a fused QKV has three.
  std::vector<std::string> names;
  Init init;
  Role role = Role::body;
  std::int64_t block = -1;               ///< the transformer block that it is in, if any
  bool frozen = false;                   ///< for the whole run
  bool transposed = false;               ///< a linear layer's weight that is stored [in, out]
  std::vector<std::string> aliases{};    ///< other names that a file may have for it, as for a tied weight
  bool is_tied = false;                  ///< the model uses it under those names too
  std::shared_ptr<NarrowCopy> narrow{};  ///< null in a user's module
  /// If a saved model has it in a subfolder's model.safetensors too, as sentence-transformers has a Dense
  /// module's `linear.weight` and `linear.bias`: that subfolder.
  std::string module_folder{};
  bool is_table = false;                     ///< an embedding, whose rows are looked up
  std::shared_ptr<CompactMatrix> compact{};  ///< null unless it is a matrix that may be kept so
  std::shared_ptr<Loan> loan{};              ///< likewise

  Master master() const { return {value, narrow, compact, loan}; }
  bool is_compact() const { return master().is_compact(); }
  /// These are what `model.shard` is for, and if they are frozen `model.quantization`.
  bool is_block_matrix() const { return block >= 0 && value.dim() == 2 && role != Role::adapter; }

  // Outside a pass, a sharded matrix's memory is read and written only through these two, one matrix at a
  // time and within ShardedTensors::serve_during().

  /// Makes its memory hold its values.
  void fetch() const;
  /// Makes what `write` puts into its memory its values.
  void fill(const std::function<void()>& write) const;
};

/// Gives the compact ones their memory, and returns the others.
std::vector<Parameter> allocate_compact(std::span<const Parameter> parameters, at::Device device,
                                        const Kernels& kernels);

/// A tensor that has a shape and a type, and no memory for its values.
at::Tensor placeholder(at::IntArrayRef shape, at::ScalarType type = at::kFloat);

/// `tensor`, which is shaped like the parameter, as one view per saved name.
std::vector<NamedTensor> split_by_name(const Parameter& parameter, const at::Tensor& tensor);

/// What one rank has of a named tensor: consecutive elements, and perhaps none.
struct Piece {
  std::string name;
  std::vector<std::int64_t> shape;  ///< of the whole
  at::Tensor values;                ///< [n]
  std::int64_t first = 0;           ///< the element that they begin with
};

/// `values` [n] stand for the parameter's elements from the `first` on, and may go past its end. Returns a
/// piece for each saved name, to which it adds `suffix`.
std::vector<Piece> split_by_name(const Parameter& parameter, const at::Tensor& values, std::int64_t first,
                                 const std::string& suffix = "");

/// An uninitialised tensor for data on its way to or from the disk. It is outside the pool, so that it counts
/// toward no budget and its memory goes back to the system.
at::Tensor host_tensor(at::IntArrayRef shape, at::ScalarType type);

/// Fills `part` with values that depend only on the seed and its name.
void initialise(const NamedTensor& part, const Init& init, std::int64_t seed);

}  // namespace lockstep
