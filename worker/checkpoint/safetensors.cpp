#include "worker/checkpoint/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include <ATen/ops/empty.h>
#include <nlohmann/json.hpp>

#include "common/errors.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

using Length = std::array<char, 8>;
constexpr std::int64_t length_size = sizeof(Length);
constexpr std::uint64_t largest_header = 100'000'000;

constexpr std::array<std::pair<std::string_view, at::ScalarType>, 4> dtypes{
    {{"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}, {"F64", at::kDouble}}};

std::string read_header(const File& file) {
  const std::string path = file.path();
  Length length{};
  file.read_at(0, length);
  if (std::string_view(length.data(), length.size()) == "version ") {
    throw InputError("{} is a Git LFS pointer, not the weights; run `git lfs pull` in its folder", path);
  }
  const auto size = std::bit_cast<std::uint64_t>(length);
  if (size > largest_header) throw InputError("{} is not a safetensors file", path);
  std::string header(size, '\0');
  file.read_at(length_size, header);
  return header;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const fs::path& path) : file_(File::open(path)) {
  const std::string header = read_header(file_);
  const std::int64_t data_start = length_size + std::ssize(header);
  const std::int64_t data_size = file_.size() - data_start;
  try {
    const json table = json::parse(header);
    for (const auto& [name, entry] : table.get_ref<const json::object_t&>()) {
      if (name == "__metadata__") continue;
      const auto [begin, end] = entry.at("data_offsets").get<std::array<std::int64_t, 2>>();
      if (begin < 0 || end < begin)
        throw InputError("{} is damaged: '{}' has no valid offsets", path.string(), name);
      if (end > data_size) {
        throw InputError(
            "{} is truncated: it has {} bytes of data, but '{}' ends at {}; copy or download it again",
            path.string(), data_size, name, end);
      }
      entries_[name] = {entry.at("dtype"), entry.at("shape"), data_start + begin, end - begin};
    }
  } catch (const json::exception& error) {
    throw InputError("{} has a damaged safetensors header: {}", path.string(), error.what());
  }
}

void SafetensorsFile::read_into(const std::string& name, const at::Tensor& target) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw InputError("{} has no tensor '{}'", path().string(), name);
  const Entry& entry = found->second;
  const auto* const dtype = std::ranges::find(dtypes, entry.dtype, [](const auto& it) { return it.first; });
  if (dtype == dtypes.end()) {
    throw InputError("{}: '{}' has the type {}, but Lockstep trains only floating-point weights",
                     path().string(), name, entry.dtype);
  }
  if (target.sizes() != entry.shape) {
    throw InputError("{}: '{}' has the shape {}, but the model's config asks for {}", path().string(), name,
                     c10::str(at::IntArrayRef(entry.shape)), c10::str(target.sizes()));
  }
  if (entry.bytes != target.numel() * static_cast<std::int64_t>(at::elementSize(dtype->second))) {
    throw InputError("{} is damaged: the size of '{}' does not fit its shape", path().string(), name);
  }
  const bool direct = target.is_cpu() && target.is_contiguous() && target.scalar_type() == dtype->second;
  const at::Tensor stored = direct ? target : at::empty(target.sizes(), dtype->second);
  file_.read_at(entry.offset, {static_cast<char*>(stored.mutable_data_ptr()), stored.nbytes()});
  if (!direct) target.copy_(stored);
}

void write_safetensors(std::span<const NamedTensor> tensors,
                       const std::function<void(std::string_view)>& write) {
  json table{{"__metadata__", {{"format", "pt"}}}};
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* const dtype =
        std::ranges::find(dtypes, tensor.scalar_type(), [](const auto& it) { return it.second; });
    if (dtype == dtypes.end()) throw Failure("cannot save '{}': it is not a floating-point tensor", name);
    table[name] = {{"dtype", dtype->first},
                   {"shape", tensor.sizes().vec()},
                   {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string header = table.dump();
  header.append(-header.size() % length_size, ' ');  // aligns the data, for readers that map the file
  const auto length = std::bit_cast<Length>(std::uint64_t{header.size()});
  write({length.data(), length.size()});
  write(header);
  for (const NamedTensor& named : tensors) {
    const at::Tensor host = named.tensor.cpu().contiguous();
    write({static_cast<const char*>(host.const_data_ptr()), host.nbytes()});
  }
}

}  // namespace lockstep
