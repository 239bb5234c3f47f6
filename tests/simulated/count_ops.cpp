// Usage: count-ops [MODEL [TOKENS [SAMPLES]]]
// Counts the ops of one micro-batch in bf16, forward and backward, on the simulated device. Prints a line of
// JSON for each model, or for the one that is named.
#include <cstdio>

#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <nlohmann/json.hpp>

#include "tests/simulated/counts.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/device/device.hpp"
#include "worker/models/classifier.hpp"
#include "worker/models/description.hpp"
#include "worker/models/language_model.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep::simulated {
namespace {

struct CountedModel {
  std::string name;
  std::string config;
  std::int64_t target_every;  ///< one token in so many is predicted; 0 for a classifier
};

std::vector<CountedModel> counted_models() {
  const std::string bert = R"({"model_type": "bert"})";
  return {{"bert-base", bert, 0},
          {"bert-base-mlm", bert, 7},
          {"mosaic-bert-base", R"({"model_type": "mosaic_bert"})", 0},
          {"modernbert-base", R"({"model_type": "modernbert", "classifier_pooling": "mean"})", 0},
          {"llama-3.2-1b",
           R"({"model_type": "llama", "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
               "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256,
               "tie_word_embeddings": true, "max_position_embeddings": 131072})",
           1}};
}

PackedTokens equal_samples(std::int64_t tokens, std::int64_t samples, std::int64_t vocabulary,
                           at::Device device) {
  std::vector<Encoding> rows(samples);
  for (std::int64_t token = 0; token < tokens; ++token)
    rows[token % samples].ids.push_back(static_cast<std::int32_t>(token * 7919 % vocabulary));
  DropoutKeys dropout;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    dropout.keys.push_back(sample);
    dropout.places.places.push_back(2 * sample);  // as one of two workers has them
  }
  return pack(rows, dropout, device);
}

/// Of the second micro-batch, as the first makes the weights' copies in 16 bits.
std::map<std::string, OpCount> count_pass(const Model& model, const Device& device,
                                          const std::function<at::Tensor()>& losses) {
  FlatParameters parameters(model.parameters(), device);
  parameters.keep_narrow_copies(device.execution());
  for (int pass = 0; pass < 2; ++pass) {
    take_op_counts();
    losses().sum().backward();
  }
  return take_op_counts();
}

std::map<std::string, OpCount> count_model(const CountedModel& counted, std::int64_t count,
                                           std::int64_t samples, const Device& device) {
  const Architecture architecture = ModelDescription(counted.config, {}, counted.name).architecture();
  const PackedTokens tokens = equal_samples(count, samples, architecture.vocab_size, device);
  if (counted.target_every == 0) {
    const Classifier model(architecture, 2);
    return count_pass(model, device, [&] { return model.forward(tokens, device.execution()); });
  }
  const LanguageModel model(architecture);
  const at::Tensor rows = at::arange(0, count, counted.target_every, tokens.ids.options());
  const at::Tensor targets = tokens.ids.index_select(0, rows);
  return count_pass(model, device,
                    [&] { return model.score(tokens, rows, targets, device.execution()).losses; });
}

bool is_product_or_attention(const std::string& op) {
  return std::ranges::any_of(std::array{"aten::mm", "aten::addmm", "aten::bmm", "cublas::", "aten::_flash"},
                             [&](const char* start) { return op.starts_with(start); });
}

}  // namespace
}  // namespace lockstep::simulated

int main(int count, char** arguments) {
  using namespace lockstep;
  ::setenv("LOCKSTEP_SIMULATED_ONLY_COUNTS", "1", 1);
  const std::int64_t tokens = count > 2 ? std::stoll(arguments[2]) : 16'384;
  const std::int64_t samples = count > 3 ? std::stoll(arguments[3]) : 128;
  Config config;
  config.device = DeviceChoice::gpu;
  config.precision = Precision::amp_bf16;
  config.fused_kernels = true;
  const Device device(config, 0, false);
  keep_backward_on_this_thread();
  at::set_num_threads(1);
  for (const simulated::CountedModel& model : simulated::counted_models()) {
    if (count > 1 && model.name != arguments[1]) continue;
    std::int64_t ops = 0;
    std::int64_t bytes = 0;
    nlohmann::json by_op;
    for (const auto& [op, counted] : simulated::count_model(model, tokens, samples, device)) {
      ops += counted.calls;
      bytes += simulated::is_product_or_attention(op) ? 0 : counted.bytes;
      by_op[op] = {{"calls", counted.calls}, {"bytes", counted.bytes}};
    }
    const nlohmann::json line{{"model", model.name}, {"ops", ops}, {"bytes", bytes}, {"by_op", by_op}};
    std::puts(line.dump().c_str());
  }
}
