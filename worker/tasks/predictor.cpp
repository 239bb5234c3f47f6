#include "worker/tasks/predictor.hpp"

#include "common/text.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {

std::unique_ptr<Predictor> Task::make_predictor(const PredictorContext& context) const {
  throw InputError("{} was trained for task: {}, which has nothing to predict for a row",
                   model_origin(context.config), context.config.task);
}

Config PredictorContext::with_trained_length() const {
  Config result = config;
  if (trained && !result.max_seq_len) result.max_seq_len = parse_integer(trained->keys.at("max_seq_len"));
  return result;
}

FlatParameters PredictorContext::load(const OpenedModel& opened, const Model& model) const {
  choose_first_forms(config, source, opened, model.parameters(),
                     {.all_are_frozen = true, .product_type = device.execution().product_type});
  FlatParameters parameters(allocate_compact(model.parameters(), device, device.kernels()), device,
                            {.trained = false});
  load_first_weights(config, source, opened, model.parameters(), {.needs_all = true});
  parameters.keep_narrow_copies(device.execution());
  return parameters;
}

Encoding encode_input(const OpenedModel& model, std::span<const std::string> texts) {
  require_room_beside(model.tokenizer.special_token_count(/*pair=*/texts.size() > 1), model.max_length);
  Encoding encoding = encode_texts(model.tokenizer, texts, model.max_length);
  if (encoding.ids.empty()) throw table::BadRow("this row has no tokens");
  return encoding;
}

PackedTokens pack_inputs(std::span<const PredictionRequest> requests, const Device& device) {
  std::vector<Sample> samples;
  for (const PredictionRequest& request : requests) {
    for (const Encoding& input : request.inputs) samples.push_back({input.ids, input.token_types});
  }
  return pack(samples, {}, device);
}

at::Tensor fetch_finite(const at::Tensor& outputs) {
  at::Tensor fetched = outputs.to(at::kCPU, at::kFloat).contiguous();
  if (!fetched.isfinite().all().is_nonzero())
    throw Failure("the model gives NaN or infinity; nothing was written");
  return fetched;
}

std::span<const float> row_of(const at::Tensor& fetched, std::int64_t row) {
  return {fetched[row].const_data_ptr<float>(), static_cast<std::size_t>(fetched.size(1))};
}

}  // namespace lockstep
