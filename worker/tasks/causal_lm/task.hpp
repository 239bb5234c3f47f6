#pragma once

#include "worker/tasks/task.hpp"

namespace lockstep {

/// Next-token prediction on texts, instructions and chats. Its token rows have a loss mask, in which the
/// first token is never supervised.
class CausalLmTask : public Task {
 public:
  Backbone backbone() const override { return Backbone::decoder; }
  bool has_labels() const override { return false; }

  void adapt(ReadRequest& request) const override;
  RowShape shape_of(const FileSummary& file, const ReadRequest& request) const override;
  bool honours(const RowShape& shape, std::string_view key) const override;
  std::string objection(const FileSummary& file, const RowShape& shape,
                        const OtherField& field) const override;
  std::unique_ptr<RowEncoder> make_encoder(const Config& config, const Tokenizer& tokenizer,
                                           RowLengths lengths) const override;

  void prepare(const Config& config, OpenedModel& model, Opening opening) const override;
  TaskParts build(const TaskContext& context) const override;
  ModelUsage usage(const TaskContext& context) const override;

  std::string marks_meaning() const override { return "the supervised tokens"; }
  TokenMarks marks(const TokenStore& store, std::int64_t row,
                   const Architecture& architecture) const override;

  Evidence recognise(const FileSummary& file, std::span<const Row> rows) const override;
  RecipeRules recipe_rules(const FileSummary& file, std::span<const Row> rows) const override;

  bool has_trained(ModelDescription& description) const override;
  std::unique_ptr<Predictor> make_predictor(const PredictorContext& context) const override;
};

}  // namespace lockstep
