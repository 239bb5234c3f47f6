#include <algorithm>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/prompts/prompter.hpp"
#include "worker/table/reading.hpp"
#include "worker/tasks/causal_lm/fields.hpp"
#include "worker/tasks/causal_lm/task.hpp"

namespace lockstep {
namespace {

class CausalRows final : public RowEncoder {
 public:
  CausalRows(const CausalLmConfig& config, const Tokenizer& tokenizer, RowLengths lengths)
      : tokenizer_(tokenizer),
        prompter_(config, tokenizer),
        lengths_(lengths),
        splits_(config.long_documents == LongDocuments::split),
        cutter_(lengths.piece, splits_) {}

  std::string description() const override {
    return fmt::format("causal {} {} {} {}", lengths_.row, lengths_.piece, splits_, prompter_.description());
  }

  void require_room(const RowShape& shape) const override {
    require_pieces_of(shortest_row, shape.is_one_text() ? lengths_ : RowLengths{lengths_.row, lengths_.row});
  }

  TokenRow encode(const RowShape& shape, const Passage& passage) const override {
    causal_fields::refuse_bad_answer(shape.format, passage.row);
    if (shape.is_one_text()) return {encode_document(passage)};
    std::vector<std::string> cells(passage.row.fields.size());
    std::ranges::transform(passage.row.fields, cells.begin(), &Cell::text);
    return join_rows(
        prompter_.encode_all(shape.format, cells, causal_fields::extras_of(passage.row, shape.ignored_keys)));
  }

  void assemble(const RowShape& shape, const Passage& passage, const TokenRow& tokens,
                const Take& take) override {
    if (!shape.is_one_text()) return take_rows(tokens, take);
    cutter_.add(tokens.ids, passage.is_last, [&](std::span<const std::int32_t> ids, bool is_truncated) {
      if (std::ssize(ids) >= shortest_row) take(supervise_all({{ids.begin(), ids.end()}, is_truncated}));
    });
  }

  TokenRow blank_row(std::int64_t length) const override {
    return supervise_all({std::vector(length, any_token)});
  }
  std::int64_t shortest_blank_row() const override { return shortest_row; }

 private:
  using Ids = std::vector<std::int32_t>;

  /// One token to read, and one to predict.
  static constexpr std::int64_t shortest_row = 2;

  /// Marks the last token of each row among those that encode() lays end to end.
  enum class RowEnd : std::uint8_t { none, whole, truncated };
  static constexpr TokenColumn<RowEnd> row_ends{"row_ends"};

  /// Cuts each to the length. After the first, one that this leaves nothing to learn is left out, and the row
  /// before it counts as truncated.
  TokenRow join_rows(const std::vector<SupervisedTokens>& rows) const {
    SupervisedTokens all;
    std::vector<RowEnd> ends;
    for (const auto& [ids, loss_mask] : rows) {
      const std::int64_t length = std::min(std::ssize(ids), lengths_.row);
      const bool is_truncated = length < std::ssize(ids);
      if (ends.empty() || !is_truncated || std::count(loss_mask.begin(), loss_mask.begin() + length, 1) > 0) {
        all.ids.insert(all.ids.end(), ids.begin(), ids.begin() + length);
        all.loss_mask.insert(all.loss_mask.end(), loss_mask.begin(), loss_mask.begin() + length);
        ends.resize(all.ids.size(), RowEnd::none);
      }
      ends.back() = is_truncated ? RowEnd::truncated : RowEnd::whole;
    }
    return TokenRow{std::move(all.ids)}.with(token_columns::loss_mask, all.loss_mask).with(row_ends, ends);
  }

  static void take_rows(const TokenRow& all, const Take& take) {
    const TokenRow::Column& loss_mask = all.columns[0];
    std::int64_t begin = 0;
    for (std::int64_t end = 1; end <= std::ssize(all.ids); ++end) {
      const auto mark = static_cast<RowEnd>(all.columns[1].bytes[end - 1]);
      if (mark == RowEnd::none) continue;
      take({{all.ids.begin() + begin, all.ids.begin() + end},
            mark == RowEnd::truncated,
            {{loss_mask.name, loss_mask.bytes.substr(begin, end - begin)}}});
      begin = end;
    }
  }

  static TokenRow supervise_all(TokenRow row) {
    std::vector<std::uint8_t> loss_mask(row.ids.size(), 1);
    loss_mask.front() = 0;
    return std::move(row).with(token_columns::loss_mask, loss_mask);
  }

  Ids encode_document(const Passage& passage) const {
    if (passage.context == 0) {
      Ids ids = prompter_.encode(RowFormat::text, passage.row.texts).ids;
      if (!passage.is_last) ids.pop_back();  // the end of the text
      return ids;
    }
    Ids ids = encode_passage(tokenizer_, passage);
    const std::int32_t end = prompter_.end_token(RowFormat::text);
    if (passage.is_last && (ids.empty() || ids.back() != end)) ids.push_back(end);
    return ids;
  }

  const Tokenizer& tokenizer_;
  Prompter prompter_;
  RowLengths lengths_;
  bool splits_;
  PieceCutter cutter_;
};

}  // namespace

void CausalLmTask::adapt(ReadRequest& request) const {
  request.watches = causal_fields::is_known;
  request.choose_fields = [read = request.config](std::span<const std::string> columns) {
    const RowFormat format = format_of(read, columns);
    return format == RowFormat::text || read.text_columns.empty() ? columns_of(format, columns)
                                                                  : read.text_columns;
  };
}

RowShape CausalLmTask::shape_of(const FileSummary& file, const ReadRequest& request) const {
  const ReadConfig& read = request.config;
  if (!file.field_columns.empty()) return {format_of(read, file.field_columns), 0, read.ignore_fields};
  RowShape shape = Task::shape_of(file, request);
  const auto key = [&](const char* leaf) { return table::full_key(request.loader, leaf); };
  if (format_of(read, {}) != RowFormat::text) {
    throw InputError("{} is plain text, but {} is {}; with `auto`, each file may have its own",
                     file.places.file, key("format"), read.format);
  }
  if (shape.texts > 1) {
    throw InputError(
        "{}: '{}' are two texts, but a language model's row has one; set {} to prompt and {} to a prompt and "
        "its completion, or join them with {}",
        file.places.file, join(file.text_columns, "' and '"), key("format"), key("text_columns"),
        key("text_template"));
  }
  return shape;
}

bool CausalLmTask::honours(const RowShape& shape, std::string_view key) const {
  return causal_fields::is_honoured(shape.format, key);
}

std::string CausalLmTask::objection(const FileSummary& file, const RowShape& shape,
                                    const OtherField& field) const {
  return causal_fields::objection(file, shape.format, field);
}

std::unique_ptr<RowEncoder> CausalLmTask::make_encoder(const Config& config, const Tokenizer& tokenizer,
                                                       RowLengths lengths) const {
  return std::make_unique<CausalRows>(config.causal_lm, tokenizer, lengths);
}

}  // namespace lockstep
