#include "worker/checkpoint/stored_nf4.hpp"

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_nesting.hpp"
#include "common/rounding.hpp"
#include "worker/ops/fused/nf4.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t nested_block = 256;

at::Tensor read_vector(const StoredTensor& stored, std::int64_t size, at::ScalarType type) {
  at::Tensor vector = host_tensor({size}, type);
  stored.file->read_into(stored.name, vector);
  return vector;
}

}  // namespace

StoredNf4::StoredNf4(StoredTensor codes,
                     const std::function<std::optional<StoredTensor>(std::string_view)>& take)
    : codes_(std::move(codes)),
      scales_(take(".absmax")),
      scale_levels_(take(".nested_quant_map")),
      scales_of_scales_(take(".nested_absmax")) {
  take(".quant_map");  // NF4's levels are fixed
  const StoredTensor stored_state = take(state_suffix).value();
  const at::Tensor bytes = stored_state.file->read_bytes(stored_state.name);
  const std::string text(static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes());
  refuse_deep_json(text, stored_state.file->path());
  try {
    const auto state = nlohmann::json::parse(text);
    if (state.at("blocksize") != fused::nf4_block ||
        state.value("nested_blocksize", nested_block) != nested_block)
      refuse("has other blocks than of 64 values and 256 scales, which are all that Lockstep reads");
    state.at("shape").get_to(shape_);
    if (state.at("dtype") == "bfloat16") type_ = at::kBFloat16;
    if (state.at("dtype") == "float16") type_ = at::kHalf;
    if (scales_of_scales_) scale_offset_ = state.at("nested_offset");
  } catch (const nlohmann::json::exception& error) {
    refuse(std::string("has a damaged quant_state: ") + error.what());
  }
  if (!scales_ || scale_levels_.has_value() != scales_of_scales_.has_value()) refuse("lacks its scales");
  const auto is_size = [](std::int64_t size) { return size > 0 && size < std::int64_t{1} << 31; };
  if (shape_.size() != 2 || !std::ranges::all_of(shape_, is_size) ||
      codes_.file->entries().at(codes_.name).bytes != (shape_[0] * shape_[1] + 1) / 2)
    refuse("does not have the shape that its quant_state gives");
}

void StoredNf4::refuse(const std::string& fault) const {
  throw InputError("{}: '{}' is in NF4, but {}", codes_.file->path().string(), codes_.name, fault);
}

at::Tensor StoredNf4::read_scales(std::int64_t blocks) const {
  if (!scales_of_scales_) return read_vector(*scales_, blocks, at::kFloat);
  const at::Tensor factors = read_vector(*scales_of_scales_, divide_up(blocks, nested_block), at::kFloat);
  return read_vector(*scale_levels_, 256, at::kFloat)
      .index_select(0, read_vector(*scales_, blocks, at::kByte).to(at::kInt))
      .mul_(factors.repeat_interleave(nested_block).narrow(0, 0, blocks))
      .add_(scale_offset_);
}

Nf4Blocks StoredNf4::read() const {
  const std::int64_t blocks = (shape_[0] * shape_[1] + fused::nf4_block - 1) / fused::nf4_block;
  const at::Tensor stored = codes_.file->read_bytes(codes_.name);
  const at::Tensor codes = host_tensor({blocks, fused::nf4_block / 2}, at::kByte).zero_();
  codes.view({-1}).narrow(0, 0, stored.numel()).copy_(stored);
  return {codes, read_scales(blocks)};
}

}  // namespace lockstep
