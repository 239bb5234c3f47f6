#pragma once

#include "common/run_events.hpp"
#include "worker/data/batch_source.hpp"
#include "worker/engine/callback_list.hpp"
#include "worker/engine/workload.hpp"

namespace lockstep {

struct Scores {
  Metrics metrics;  ///< as NAME, or as SET/NAME for a set that has one
  Metrics row;      ///< the same in full, with what callbacks have logged
  std::vector<std::pair<std::string, ClassPairCounts>> confusions;  ///< by their metrics' prefix
};

/// Scores some data sets, with each row counted exactly once. All ranks must make the same calls.
class Evaluator {
 public:
  /// `kind` is `eval` or `test`. The workload's tensors must be on the device.
  Evaluator(const Config& config, const Process& process, const Workload& workload, std::string kind);

  bool has_sets() const { return !sets_.empty(); }
  /// The full names of the metrics that it will give.
  std::vector<std::string> metric_names() const;

  /// Nothing if `must_stop` says so on any rank. It is asked between batches.
  std::optional<Scores> run(ParameterStore& store, CallbackList& callbacks, std::int64_t micro_batch_tokens,
                            const std::function<bool()>& must_stop) const;

  /// Calls the workload's prepare_objective, if it has one.
  FileSet prepare_objective(ParameterStore& store) const;

 private:
  struct Set {
    std::string prefix;  ///< empty, or its name and a slash
    BatchSource source;
    std::int64_t samples;
    const JointlyScored* joint;  ///< null if each row is a sample
  };

  at::Tensor outcomes_of(const MicroBatch& micro) const;
  BatchSource source_of(const Dataset& data, std::int64_t rows) const;
  std::int64_t width_of(const Dataset& data) const;
  void fill_in(const BatchSource& source, std::int64_t number, std::int64_t& tokens, CallbackList* callbacks,
               const at::Tensor& outcomes) const;
  /// Every row's, on the host; nothing if the ranks must stop. `callbacks` may be null.
  std::optional<at::Tensor> gather_outcomes(const BatchSource& source, std::int64_t width,
                                            ParameterStore& store, CallbackList* callbacks,
                                            std::int64_t& tokens,
                                            const std::function<bool()>& must_stop) const;
  Metrics score(const Set& set, const at::Tensor& outcomes, std::int64_t samples) const;

  const Process& process_;
  const Workload& workload_;
  std::string kind_;
  BatchPartitioner partitioner_;
  std::vector<Set> sets_;
  std::int64_t width_ = 0;  ///< of the outcomes
};

}  // namespace lockstep
