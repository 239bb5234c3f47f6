#include "worker/models/layers.hpp"

#include <cmath>

#include <ATen/ops/arange.h>

namespace lockstep {
namespace {

/// Adapters number their dropout from here, so that the other masks are the same with and without them.
constexpr std::uint32_t first_adapter_site = 1U << 30;

std::vector<std::string> with_suffix(std::vector<std::string> modules, const char* suffix) {
  for (std::string& name : modules) name += suffix;
  return modules;
}

}  // namespace

Pass pass_over(const PackedTokens& tokens, const ReadRows& rows, const Execution& execution) {
  return {execution.kernels, rows.of(tokens.dropout_keys), execution.product_type,
          execution.recomputes_blocks};
}

at::Tensor Linear::operator()(const at::Tensor& x, const Pass& pass) const {
  return adapt(linear(x, weight, bias, pass), x, pass);
}

Biased Linear::product(const at::Tensor& x, const Pass& pass) const {
  if (!bias.values.defined() || !pass.kernels->fuses_bias(pass.product_type)) return {(*this)(x, pass)};
  return {adapt(linear(x, weight, {}, pass), x, pass), weight.part_of_vector(bias.values)};
}

at::Tensor Linear::adapt(at::Tensor y, const at::Tensor& x, const Pass& pass) const {
  for (const Adapter& adapter : adapters) y = adapter.add_to(y, weight, x, pass);
  return y;
}

std::pair<at::Tensor, at::Tensor> apply_both(const Linear& first, const Linear& second, const at::Tensor& x,
                                             const Pass& pass) {
  const Tensors both =
      linear(x, std::array{Affine{first.weight, first.bias}, Affine{second.weight, second.bias}}, pass);
  return {first.adapt(both[0], x, pass), second.adapt(both[1], x, pass)};
}

Linear Linear::part(std::int64_t first, std::int64_t count) const {
  return {weight.part(first, count), bias, adapters};
}

Lookup Embedding::rows(const at::Tensor& ids) const {
  if (table.is_compact()) return {table.lookup(ids), at::arange(ids.size(0), ids.options())};
  return {table.parameter(), ids, padding_row};
}

Linear LayerFactory::linear(const std::vector<std::string>& modules, std::int64_t in, std::int64_t out,
                            const LinearOptions& options) {
  const bool transposed = block_ >= 0 && architecture_.transposed_weights;
  const std::int64_t rows = out * std::ssize(modules);
  Linear layer{
      Weight(parameter(with_suffix(modules, ".weight"), {transposed ? in : rows, transposed ? rows : in},
                       normal(options.deviation), options.role),
             transposed)};
  parameters_.back().module_folder = options.module_folder;
  if (options.bias) {
    layer.bias = parameter(with_suffix(modules, ".bias"), {rows}, {}, options.role);
    parameters_.back().module_folder = options.module_folder;
  }
  for (std::int64_t first = 0; const std::string& module : modules) {
    linear_modules_.push_back(module);
    if (lora_.adapts(module, block_ >= 0))
      layer.adapters.push_back(adapter(module, layer.weight.part(first, out)));
    first += out;
  }
  return layer;
}

Adapter LayerFactory::adapter(const std::string& module, const Weight& weight) {
  const std::int64_t in = weight.inputs();
  const LoraConfig& lora = architecture_.lora;
  const std::string name = lora_.saved_name(module);
  const Init kaiming{Init::Kind::uniform, 1 / std::sqrt(static_cast<double>(in))};
  adapters_.push_back(
      {.module = module,
       .weight = weight,
       .a = Weight(parameter({name + ".lora_A.weight"}, {lora.rank, in}, kaiming, Role::adapter)),
       .b = Weight(parameter({name + ".lora_B.weight"}, {weight.outputs(), lora.rank}, {}, Role::adapter)),
       .scale = lora.alpha / static_cast<double>(lora.rank),
       .dropout = {lora.dropout, first_adapter_site + static_cast<std::uint32_t>(adapters_.size())}});
  return adapters_.back();
}

std::optional<TrainedTokens> LayerFactory::train_tokens(const std::string& module, const Weight& table) {
  const auto& ids = architecture_.trained_tokens;
  if (!ids || ids->empty() || !parameters_.back().frozen) return std::nullopt;
  parameters_.back().compact.reset();  // which would round the rows that are written to it
  const std::string name = lora_.saved_name(module) + ".token_adapter.trainable_tokens_delta";
  return trained_tokens_.emplace_back(
      module, table, *ids, parameter({name}, {std::ssize(*ids), table.inputs()}, {}, Role::adapter).values);
}

void LayerFactory::tie(const at::Tensor& tensor) {
  for (Parameter& parameter : parameters_) parameter.is_tied |= parameter.value.is_same(tensor);
}

Norm LayerFactory::norm(const std::string& module, Role role, std::optional<std::int64_t> width) {
  const Architecture& a = architecture_;
  const std::int64_t size = width.value_or(a.hidden_size);
  Norm norm{parameter({module + ".weight"}, {size}, {.value = a.norms_add_one ? 0.0 : 1.0}, role).values,
            {},
            a.norm_eps,
            a.rms_norm,
            a.norms_add_one};
  if (a.biases.norm && !a.rms_norm) norm.bias = parameter({module + ".bias"}, {size}, {}, role).values;
  return norm;
}

Master LayerFactory::parameter(std::vector<std::string> names, at::IntArrayRef shape, const Init& init,
                               Role role, std::vector<std::string> aliases) {
  parameters_.push_back({.value = placeholder(shape),
                         .names = std::move(names),
                         .init = init,
                         .role = role,
                         .block = block_,
                         .aliases = std::move(aliases),
                         .narrow = std::make_shared<NarrowCopy>()});
  Parameter& made = parameters_.back();
  made.frozen = lora_.freezes(made);
  if (shape.size() == 2 && role != Role::adapter) {
    made.transposed = block_ >= 0 && architecture_.transposed_weights;
    made.compact = std::make_shared<CompactMatrix>(std::ssize(made.names), shape[made.transposed ? 1 : 0],
                                                   shape[made.transposed ? 0 : 1]);
    made.loan = std::make_shared<Loan>();
  }
  if (made.frozen && !shared_.empty()) {
    const Parameter& twin = shared_.at(parameters_.size() - 1);
    made.value = twin.value;
    made.narrow = twin.narrow;
    made.compact = twin.compact;
    made.loan = twin.loan;
  }
  return made.master();
}

Embedding LayerFactory::table(const std::string& module, std::int64_t rows, const Init& init, Role role,
                              std::vector<std::string> aliases, std::optional<std::int64_t> width) {
  const Weight weight(parameter({module + ".weight"}, {rows, width.value_or(architecture_.hidden_size)}, init,
                                role, std::move(aliases)));
  parameters_.back().is_table = true;
  return {weight, init.zero_row};
}

Init LayerFactory::normal(std::optional<double> deviation, std::optional<std::int64_t> zero_row) const {
  const InitStd& init_std = architecture_.init_std;
  return {Init::Kind::normal, deviation.value_or(init_std.usual), zero_row, init_std.cutoff};
}

}  // namespace lockstep
