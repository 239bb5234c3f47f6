#pragma once

#include <deque>

#include "worker/checkpoint/stored_nf4.hpp"
#include "worker/hub/repository.hpp"

namespace lockstep {

/// The model that a PEFT adapter folder was trained on.
struct AdapterBase {
  std::string name;
  std::unique_ptr<Repository> repository;
};

/// Nothing unless the repository has an adapter and no weights of its own.
std::optional<AdapterBase> open_adapter_base(Repository& repository, const std::string& origin);

/// A repository whose model.safetensors is this file.
std::unique_ptr<Repository> open_weights_file(const fs::path& file);

/// The file in a parameter's `module_folder`, and the name that it has there.
std::string module_file(const Parameter& parameter);
std::string name_in_module(const Parameter& parameter);

/// A pretrained model's tensors: in one file, in shards, or those of another model with adapters on top.
class StoredWeights {
 public:
  /// Downloads the files and checks their headers. A name is found with or without the body's `prefix`. If
  /// the caller `quantizes` the final/ of a QLoRA run, which would round away what that has learned, it gets
  /// that run's base and adapter.
  StoredWeights(Repository& repository, const std::string& origin, std::string prefix,
                bool quantizes = false);

  /// Takes the parameter from its `module_folder`, if the repository has weights there.
  void add_module(Repository& repository, const std::string& origin, const Parameter& parameter);

  bool has_adapters() const { return !adapters_.empty(); }
  /// Whether an adapter of Lockstep 0.1 is among them, whose run drew the rows of a grown table.
  bool expects_drawn_rows() const { return expects_drawn_rows_; }

  /// Whether one of them was trained on the base in NF4, and so belongs on that.
  bool expects_nf4() const { return expects_nf4_; }

  /// Of all the files, as base_checksum.txt has it.
  std::string checksum() const;

  /// Null if there is no such tensor.
  const std::vector<std::int64_t>* shape_of(const std::string& name) const;

  /// Of a tensor that there is. Its low rank is that of all its adapters together.
  MatrixForm form_of(const std::string& name) const;

  /// Fills `target`, with the adapters merged. A `transposed` weight is stored [in, out]. With `as_nf4`, the
  /// adapters are added to what NF4 makes of it.
  void read_into(const std::string& name, const at::Tensor& target, bool transposed, bool as_nf4 = false);
  /// Fills one part of a compact matrix. If that has no room for the adapters, they are merged.
  void read_into(const std::string& name, const CompactMatrix& matrix, std::int64_t part, bool transposed);

  bool has_trained_tokens(const std::string& name) const { return tokens_.contains(plain_name(name)); }
  /// Writes the rows that adapters have trained into a table, which may have grown since read_into().
  void read_trained_tokens(const std::string& name, const at::Tensor& table) const;

  /// Whether an adapter has replaced this tensor whole, as it does its `modules_to_save`.
  bool is_replaced(const std::string& name) const;

  /// Takes the tensor off the list of unread ones.
  void skip(const std::string& name) { unread_.erase(plain_name(name)); }

  /// Without the prefixes that a file may or may not have.
  std::string plain_name(std::string name) const;

  /// The stored names of the weights that nobody has read, but for buffers, which are computed.
  std::vector<std::string> unread() const;

 private:
  struct Stored {
    const SafetensorsFile* file;
    std::string name;
    bool is_from_adapter = false;
    std::optional<StoredNf4> nf4{};
  };
  /// Adds scale * B A to a weight.
  struct LowRank {
    const SafetensorsFile* file;
    std::string module;  ///< before `.lora_A.weight`
    std::int64_t rank;
    double scale;
  };

  struct TokenRows {
    const SafetensorsFile* file;
    std::string name;
    std::vector<std::int64_t> ids;
  };

  void open(Repository& repository, const std::string& origin, int depth);
  void add_file(const fs::path& path);
  void add_adapter(Repository& repository, const std::string& origin);
  /// Joins the tensors of each matrix that is stored in NF4, which may lie in several files.
  void gather_nf4();

  /// These two leave out the adapters. `weight` and `shape` are [outputs, inputs].
  void read_base(const std::string& name, const at::Tensor& weight, bool transposed) const;
  Nf4Blocks read_nf4(const std::string& name, at::IntArrayRef shape, bool transposed) const;
  /// Passes on each adapter's A [rank, inputs], B [outputs, rank] and scale.
  void for_each_adapter(const std::string& name, at::IntArrayRef shape,
                        const std::function<void(const at::Tensor&, const at::Tensor&, double)>& take) const;

  std::string prefix_;
  std::deque<SafetensorsFile> files_;
  std::map<std::string, Stored> unread_;  ///< by plain name
  std::multimap<std::string, LowRank> adapters_;
  std::multimap<std::string, TokenRows> tokens_;
  bool expects_drawn_rows_ = false;
  bool quantizes_;
  bool expects_nf4_ = false;
  bool passes_over_merged_ = false;  ///< it has opened the adapter in a final/, and not the merged weights
};

}  // namespace lockstep
