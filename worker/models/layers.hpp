#pragma once

#include "worker/models/architecture.hpp"
#include "worker/ops/dropout.hpp"
#include "worker/ops/linear.hpp"
#include "worker/parameters/parameter.hpp"

namespace lockstep {

struct Linear {
  at::Tensor weight;  ///< [out, in]
  at::Tensor bias;    ///< [out]

  at::Tensor operator()(const at::Tensor& x, const Pass& pass) const {
    return (*this)(x, {0, bias.size(0)}, pass);
  }
  at::Tensor operator()(const at::Tensor& x, Outputs outputs, const Pass& pass) const {
    return linear(x, weight, bias, outputs, pass);
  }
};

struct LayerNorm {
  at::Tensor weight;
  at::Tensor bias;
  double eps = 0;

  at::Tensor operator()(const at::Tensor& x) const;
};

struct Embedding {
  at::Tensor table;  ///< [rows, hidden]
  std::optional<std::int64_t> padding_row;

  at::Tensor operator()(const at::Tensor& ids, const Pass& pass) const {
    return embedding(table, ids, padding_row, pass);
  }
};

at::Tensor activate(const at::Tensor& x, Activation activation);

/// Makes a model's layers, in the order of the forward pass, and collects their parameters. These have a
/// shape but no storage of their own until FlatParameters gives them some.
class LayerFactory {
 public:
  explicit LayerFactory(const Architecture& architecture) : architecture_(architecture) {}

  /// Several `modules` make one layer with `out` outputs for each.
  Linear linear(const std::vector<std::string>& modules, std::int64_t in, std::int64_t out,
                Role role = Role::body);
  LayerNorm norm(const std::string& module);
  Embedding embedding(const std::string& module, std::int64_t rows, const Init& init, Role role = Role::body);
  Dropout dropout(double probability) { return {probability, dropout_sites_++}; }

  Init normal(std::optional<std::int64_t> zero_row = {}) const {
    return {Init::Kind::normal, architecture_.init_deviation, zero_row};
  }
  const Architecture& architecture() const { return architecture_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }

 private:
  at::Tensor add(std::vector<std::string> modules, const char* suffix, at::IntArrayRef shape,
                 const Init& init, Role role);

  Architecture architecture_;
  std::vector<Parameter> parameters_;
  std::uint32_t dropout_sites_ = 0;
};

}  // namespace lockstep
