#pragma once

#include <any>
#include <memory>

#include "worker/device/device.hpp"
#include "worker/models/model.hpp"
#include "worker/parameters/flat_parameters.hpp"
#include "worker/table/rows.hpp"
#include "worker/tasks/model_source.hpp"

// What `lockstep predict` needs of each kind of model.
namespace lockstep {

/// A row, as its model reads it.
struct PredictionRequest {
  std::vector<Encoding> inputs;
  std::int64_t tokens = 0;  ///< that it takes in a micro-batch
  std::int64_t number = 0;  ///< of the row in the whole input, from 0
  std::any extra{};         ///< whatever else predict() needs of the row
};

using Prediction = std::vector<Cell>;

class Predictor {
 public:
  virtual ~Predictor() = default;

  /// May ask for more than a row's texts.
  virtual void adapt(ReadRequest& /*request*/) const {}
  /// Comes before any row, with the first file. Returns the names of the columns that a prediction has.
  virtual std::vector<std::string> start(const FileSummary& file, const ReadConfig& read) = 0;
  /// A fault in the row is a table::BadRow without its place.
  virtual PredictionRequest encode(const Row& row, const RowPlaces& places) = 0;
  /// How many micro-batches' requests predict() gets in one call, for it to batch as it sees fit.
  virtual std::int64_t micro_batches_at_once() const { return 1; }
  /// After running out of memory, it is called again with fewer.
  virtual std::vector<Prediction> predict(std::span<const PredictionRequest> requests) = 0;
  /// Ends the last line of the log, as "2 cut to max_seq_len" does.
  virtual std::string finish() const = 0;
};

/// What a Predictor is made from. The device outlives it.
struct PredictorContext {
  const Config& config;  ///< with the model's task
  const Device& device;
  const ModelSource& source;
  const std::optional<RunState>& trained;  ///< the record of the model's training, if it has one

  InputSchema schema() const { return trained ? trained->reading : InputSchema{}; }
  /// The config, with the max_seq_len of that training unless it sets one.
  Config with_trained_length() const;
  /// Gives the model's parameters memory on the device, and their weights. Keep the result while it runs.
  FlatParameters load(const OpenedModel& opened, const Model& model) const;
};

// What the predictors share.

/// One or two texts, cut to the model's length.
Encoding encode_input(const OpenedModel& model, std::span<const std::string> texts);

/// The inputs of all requests, end to end.
PackedTokens pack_inputs(std::span<const PredictionRequest> requests, const Device& device);

/// As contiguous fp32 on the host. A Failure if any is not finite.
at::Tensor fetch_finite(const at::Tensor& outputs);

std::span<const float> row_of(const at::Tensor& fetched, std::int64_t row);

}  // namespace lockstep
