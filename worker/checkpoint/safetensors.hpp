#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>

#include "worker/checkpoint/safetensors_header.hpp"
#include "worker/parameters/parameter.hpp"

namespace lockstep {

/// A safetensors file. Opening it checks the header against the file's size.
class SafetensorsFile {
 public:
  using Entry = SafetensorsEntry;

  explicit SafetensorsFile(const fs::path& path);

  const fs::path& path() const { return file_.path(); }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Fills `target`, which must have the stored shape, from any type of its kind: floating-point or whole.
  void read_into(const std::string& name, const at::Tensor& target) const;
  /// Fills a piece from its part of the stored tensor.
  void read_into(const Piece& piece) const;
  /// The type of a tensor that it has; nothing for one that LibTorch lacks.
  std::optional<at::ScalarType> type_of(const std::string& name) const;
  /// That tensor's bytes, whatever its type and shape.
  at::Tensor read_bytes(const std::string& name) const;

 private:
  File file_;
  std::map<std::string, Entry> entries_;
};

/// Such as model.safetensors.index.json, for model.safetensors.
inline std::string index_of(const std::string& file) { return file + ".index.json"; }
/// Whether it is a safetensors file, or the index of some.
inline bool is_tensor_file(std::string_view name) {
  return name.ends_with(".safetensors") || name.ends_with(index_of(".safetensors"));
}
/// The files that an index lists.
std::set<std::string> shard_names(const fs::path& index);

/// A safetensors file, or the shards that stand for it if there is an index beside its place.
class ShardedFile {
 public:
  explicit ShardedFile(fs::path path);

  /// The one that has this tensor.
  const SafetensorsFile& file_of(const std::string& name) const;

 private:
  fs::path path_;
  std::vector<SafetensorsFile> files_;
};

/// For tensors that are never whole in memory, by name: `count` of their rows from the `first` on.
using RowSources = std::map<std::string, std::function<at::Tensor(std::int64_t first, std::int64_t count)>>;

/// Passes on a tensor's values in order, a few megabytes at a time. If it has a source, they are that one's.
void for_each_piece(const NamedTensor& named, const RowSources& sources,
                    const std::function<void(const at::Tensor&)>& take);

/// Passes the bytes of a safetensors file with these tensors to `write`, piece by piece.
void write_safetensors(std::span<const NamedTensor> tensors,
                       const std::function<void(std::string_view)>& write, const RowSources& sources = {});

}  // namespace lockstep
