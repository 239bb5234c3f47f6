#include "worker/checkpoint/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include <c10/util/accumulate.h>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr std::int64_t piece_values = 1 << 22;

using Length = std::array<char, 8>;

constexpr auto dtypes = std::to_array<std::pair<std::string_view, at::ScalarType>>({{"F32", at::kFloat},
                                                                                    {"F16", at::kHalf},
                                                                                    {"BF16", at::kBFloat16},
                                                                                    {"F64", at::kDouble},
                                                                                    {"I64", at::kLong},
                                                                                    {"I32", at::kInt},
                                                                                    {"I16", at::kShort},
                                                                                    {"I8", at::kChar},
                                                                                    {"U8", at::kByte},
                                                                                    {"BOOL", at::kBool}});

}  // namespace

SafetensorsFile::SafetensorsFile(const fs::path& path)
    : file_(File::open(path)), entries_(read_safetensors_header(file_)) {}

void SafetensorsFile::read_into(const std::string& name, const at::Tensor& target) const {
  read_into({name, target.sizes().vec(), target.is_contiguous() ? target.view({target.numel()}) : target});
}

void SafetensorsFile::read_into(const Piece& piece) const {
  const std::string& name = piece.name;
  const at::Tensor& target = piece.values;
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw InputError("{} has no tensor '{}'", path().string(), name);
  const Entry& entry = found->second;
  const std::optional<at::ScalarType> type = type_of(name);
  if (!type || at::isFloatingType(*type) != target.is_floating_point()) {
    throw InputError("{}: '{}' has the type {}, but {}", path().string(), name, entry.dtype,
                     target.is_floating_point() ? "Lockstep trains only floating-point weights"
                                                : "the model's is whole numbers");
  }
  if (piece.shape != entry.shape) {
    throw InputError("{}: '{}' has the shape {}, but the model's config asks for {}", path().string(), name,
                     c10::str(at::IntArrayRef(entry.shape)), c10::str(at::IntArrayRef(piece.shape)));
  }
  if (entry.bytes !=
      c10::multiply_integers(piece.shape) * static_cast<std::int64_t>(at::elementSize(*type))) {
    throw InputError("{} is damaged: the size of '{}' does not fit its shape", path().string(), name);
  }
  const auto read = [&](std::int64_t first, const at::Tensor& part) {
    const bool direct = part.is_cpu() && part.is_contiguous() && part.scalar_type() == *type;
    const at::Tensor stored = direct ? part : host_tensor(part.sizes(), *type);
    file_.read_at(entry.offset + (piece.first + first) * stored.element_size(),
                  {static_cast<char*>(stored.mutable_data_ptr()), stored.nbytes()});
    if (!direct) part.copy_(stored);
  };
  if (!target.is_contiguous()) return read(0, target);
  for (std::int64_t first = 0; first < target.numel(); first += piece_values)
    read(first, target.slice(0, first, first + piece_values));
}

std::optional<at::ScalarType> SafetensorsFile::type_of(const std::string& name) const {
  const auto* const found =
      std::ranges::find(dtypes, entries_.at(name).dtype, [](const auto& it) { return it.first; });
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

at::Tensor SafetensorsFile::read_bytes(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  at::Tensor bytes = host_tensor({entry.bytes}, at::kByte);
  file_.read_at(entry.offset, {static_cast<char*>(bytes.mutable_data_ptr()), bytes.nbytes()});
  return bytes;
}

std::set<std::string> shard_names(const fs::path& index) {
  try {
    const auto shards = json::parse(read_file(index)).at("weight_map");
    std::set<std::string> names;
    for (const auto& name : shards) names.insert(name.get<std::string>());
    return names;
  } catch (const json::exception& error) {
    throw InputError("{} is damaged: {}", index.string(), error.what());
  }
}

ShardedFile::ShardedFile(fs::path path) : path_(std::move(path)) {
  if (std::error_code absent; !fs::exists(index_of(path_), absent)) {
    files_.emplace_back(path_);
    return;
  }
  for (const std::string& shard : shard_names(index_of(path_)))
    files_.emplace_back(path_.parent_path() / shard);
}

const SafetensorsFile& ShardedFile::file_of(const std::string& name) const {
  for (const SafetensorsFile& file : files_) {
    if (file.entries().contains(name)) return file;
  }
  throw InputError("{} has no tensor '{}'", (files_.size() == 1 ? path_ : path_.parent_path()).string(),
                   name);
}

void for_each_piece(const NamedTensor& named, const RowSources& sources,
                    const std::function<void(const at::Tensor&)>& take) {
  const at::Tensor& tensor = named.tensor;
  if (tensor.numel() == 0) return;
  const std::int64_t rows = tensor.dim() > 0 ? tensor.size(0) : 1;
  const std::int64_t most = std::max<std::int64_t>(piece_values / (tensor.numel() / rows), 1);
  const auto source = sources.find(named.name);
  for (std::int64_t first = 0; first < rows; first += most) {
    const std::int64_t count = std::min(most, rows - first);
    take(source != sources.end() ? source->second(first, count)
         : count == rows         ? tensor
                                 : tensor.narrow(0, first, count));
  }
}

void write_safetensors(std::span<const NamedTensor> tensors,
                       const std::function<void(std::string_view)>& write, const RowSources& sources) {
  json table{{"__metadata__", {{"format", "pt"}}}};
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* const dtype =
        std::ranges::find(dtypes, tensor.scalar_type(), [](const auto& it) { return it.second; });
    if (dtype == dtypes.end())
      throw Failure("cannot save '{}', which is {}", name, c10::toString(tensor.scalar_type()));
    table[name] = {{"dtype", dtype->first},
                   {"shape", tensor.sizes().vec()},
                   {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string header = table.dump();
  header.append(-header.size() % sizeof(Length), ' ');  // aligns the data, for readers that map the file
  const auto length = std::bit_cast<Length>(std::uint64_t{header.size()});
  write({length.data(), length.size()});
  write(header);
  for (const NamedTensor& named : tensors) {
    for_each_piece(named, sources, [&](const at::Tensor& piece) {
      const at::Tensor host = piece.to(named.tensor.scalar_type()).cpu().contiguous();
      write({static_cast<const char*>(host.const_data_ptr()), host.nbytes()});
    });
  }
}

}  // namespace lockstep
