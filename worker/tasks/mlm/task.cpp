#include "common/errors.hpp"
#include "common/random.hpp"
#include "worker/tasks/language_modelling.hpp"

namespace lockstep {
namespace {

/// A piece of a text, or a pair, with the special tokens and their token types.
class MaskedRows final : public RowEncoder {
 public:
  MaskedRows(const Tokenizer& tokenizer, RowLengths lengths, bool splits)
      : tokenizer_(tokenizer),
        lengths_(lengths),
        splits_(splits),
        cutter_(lengths.piece - tokenizer.special_token_count(/*pair=*/false), splits) {}

  std::string description() const override {
    return fmt::format("mlm {} {} {}", lengths_.row, lengths_.piece, splits_);
  }

  void require_room(const RowShape& shape) const override {
    const std::int64_t special = tokenizer_.special_token_count(shape.texts == 2);
    require_room_beside(special, lengths_.row);
    if (shape.is_one_text()) require_pieces_of(special + 1, lengths_);
  }

  TokenRow encode(const RowShape& shape, const Passage& passage) const override {
    if (shape.is_one_text()) return {encode_passage(tokenizer_, passage)};
    return TokenRow::of(encode_texts(tokenizer_, passage.row.texts, lengths_.row));
  }

  void assemble(const RowShape& shape, const Passage& passage, const TokenRow& tokens,
                const Take& take) override {
    if (!shape.is_one_text()) {
      if (std::ssize(tokens.ids) > tokenizer_.special_token_count(/*pair=*/true)) take(tokens);
      return;
    }
    cutter_.add(tokens.ids, passage.is_last, [&](std::span<const std::int32_t> ids, bool is_truncated) {
      if (ids.empty()) return;
      Encoding piece = tokenizer_.wrap(ids);
      piece.truncated = is_truncated;
      take(TokenRow::of(std::move(piece)));
    });
  }

  TokenRow blank_row(std::int64_t length) const override {
    return TokenRow::of(
        tokenizer_.wrap(std::vector(length - tokenizer_.special_token_count(/*pair=*/false), any_token)));
  }
  std::int64_t shortest_blank_row() const override {
    return tokenizer_.special_token_count(/*pair=*/false) + 1;
  }

 private:
  const Tokenizer& tokenizer_;
  RowLengths lengths_;
  bool splits_;
  PieceCutter cutter_;
};

/// A row weighs as much as it has masked tokens. In evaluation, its masks come from the seed and its number.
class MaskedDataset final : public StoredDataset {
 public:
  MaskedDataset(TokenStore store, Masker masker, std::int64_t seed)
      : StoredDataset(std::move(store)),
        masker_(std::move(masker)),
        evaluation_key_(stream_key(seed, Stream::evaluation_masks)) {}

  Batch batch(const Draw& draw) const override {
    return make_language_batch(draw, [&](std::size_t i) {
      const std::int64_t row = draw.rows[i];
      const auto ids = store().ids(row);
      const auto types = store().column(token_columns::token_types, row);
      Encoding input{{ids.begin(), ids.end()}, {types.begin(), types.end()}};
      Targets targets =
          masker_.apply(input.ids, draw.keys.empty() ? derive_key(evaluation_key_, row) : draw.keys[i]);
      return std::pair(std::move(input), std::move(targets));
    });
  }

  double weight(std::int64_t row) const override {
    return drawn_weight(row, derive_key(evaluation_key_, row));
  }

  double drawn_weight(std::int64_t row, std::uint64_t key) const override {
    return static_cast<double>(masker_.count(store().ids(row), key));
  }

 private:
  Masker masker_;
  std::uint64_t evaluation_key_;
};

class MlmTask final : public Task {
 public:
  Backbone backbone() const override { return Backbone::encoder; }
  bool has_labels() const override { return false; }

  std::unique_ptr<RowEncoder> make_encoder(const Config& config, const Tokenizer& tokenizer,
                                           RowLengths lengths) const override {
    return std::make_unique<MaskedRows>(tokenizer, lengths,
                                        config.mlm.long_documents == LongDocuments::split);
  }

  ModelUsage usage(const TaskContext& /*context*/) const override {
    return pipeline_usage("fill-mask", R"(f"This is a {pipe.tokenizer.mask_token}.")");
  }

  TaskParts build(const TaskContext& context) const override {
    const auto make_dataset = [context](const TokenStore& store, bool trains) {
      const MlmConfig& mlm = context.config.mlm;
      Masker masker(context.inputs.model.tokenizer, trains ? mlm.probability : mlm.eval_probability);
      return std::make_shared<MaskedDataset>(store, std::move(masker), context.config.seed);
    };
    return build_language_model(context, make_dataset, "use more rows, or raise mlm.eval_probability");
  }

  Evidence recognise(const FileSummary& file, std::span<const Row> /*rows*/) const override {
    return file.columns.size() == 1 ? Evidence::only_text : Evidence::none;
  }
  RecipeRules recipe_rules(const FileSummary& /*file*/, std::span<const Row> /*rows*/) const override {
    return {.models = masked_language_models()};
  }

  bool has_trained(ModelDescription& description) const override {
    return description.is_language_model() && !description.embedder() &&
           !description.architecture().is_decoder;
  }

  std::unique_ptr<Predictor> make_predictor(const PredictorContext& context) const override {
    throw InputError(
        "{} is a masked language model, which has nothing to predict for a row; first train it with task: "
        "classification, or with task: contrastive for embeddings",
        model_origin(context.config));
  }
};

}  // namespace

const Task& mlm_task() {
  static const MlmTask task;
  return task;
}

}  // namespace lockstep
