#pragma once

#include "common/config/config.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// An optimizer's state for what this rank owns of the flat buffers. A segment has it in fp32, or under 8-bit
/// AdamW as codes and scales. Each buffer has only the segments of its kind, end to end.
class StateBuffers {
 public:
  /// With the fp32 ones first. Only 8-bit AdamW has the last four.
  enum Buffer { first, second, first_codes, second_codes, first_scales, second_scales };

  /// It starts as zeros, and keeps a reference to the parameters.
  StateBuffers(const OptimizerConfig& config, const FlatParameters& parameters);

  /// As in bitsandbytes under the Trainer, small tensors and embeddings keep fp32.
  static bool is_8bit(const OptimizerConfig& config, const Parameter& parameter);
  /// Of the state for one of that parameter's values.
  static double bytes_per_value(const OptimizerConfig& config, const Parameter& parameter);

  const std::vector<at::Tensor>& all() const { return buffers_; }
  bool is_8bit_at(std::int64_t element) const { return segment_at(element).is_8bit; }
  /// The part of a buffer for an owned range whose segments are all of its kind. In 8 bits, that has whole
  /// blocks.
  at::Tensor part(std::size_t buffer, const FlatRange& range) const;
  /// The first buffer's values for any range within one segment, in fp32.
  at::Tensor first_values(const FlatRange& range) const;

  /// The buffers as pieces of tensors named `<parameter>.<buffer>`, which no layout of the flat buffers
  /// changes. Codes and scales are of whole blocks, under a fused parameter's first name.
  std::vector<Piece> pieces() const;

 private:
  /// What this rank owns of a segment.
  struct Place {
    std::int64_t begin;   ///< in the flat buffers
    std::int64_t before;  ///< how many owned elements of segments of its kind lie before it
    bool is_8bit;
  };

  const Place& segment_at(std::int64_t element) const;

  OptimizerConfig config_;
  const FlatParameters& parameters_;
  std::vector<std::string> names_;
  std::vector<Place> places_;  ///< in order
  std::vector<at::Tensor> buffers_;
};

}  // namespace lockstep
