#include "worker/tasks/contrastive/rows.hpp"

#include <algorithm>
#include <cstring>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/tasks/contrastive/fields.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

constexpr std::uint8_t positive_mark = 1;
constexpr std::uint8_t negative_mark = 2;
/// Between encode() and assemble(), a row has all its positives, with this mark and the next in turn.
constexpr std::uint8_t listed_mark = 4;

/// A token row, text by text.
class MarkedRow {
 public:
  void add(TextTokens ids, std::uint8_t mark, bool is_truncated = false) {
    row_.ids.insert(row_.ids.end(), ids.begin(), ids.end());
    marks_.resize(row_.ids.size(), mark);
    row_.truncated = row_.truncated || is_truncated;
  }
  void add(const Encoding& text, std::uint8_t mark) { add(text.ids, mark, text.truncated); }

  TokenRow finish(std::optional<float> grade = std::nullopt) && {
    TokenRow row = std::move(row_).with(text_column, marks_);
    return grade ? std::move(row).with(grade_column, std::vector(marks_.size(), *grade)) : row;
  }

 private:
  TokenRow row_;
  std::vector<std::uint8_t> marks_;
};

/// Calls `take` with each run of tokens that have one mark.
template <typename Take>
void for_each_text(TextTokens ids, std::span<const std::uint8_t> marks, const Take& take) {
  for (std::size_t first = 0, end = 0; first < ids.size(); first = end) {
    while (end < ids.size() && marks[end] == marks[first]) ++end;
    take(ids.subspan(first, end - first), marks[first]);
  }
}

class ContrastedRows final : public RowEncoder {
 public:
  ContrastedRows(const Tokenizer& tokenizer, const EmbeddingModules& modules,
                 std::optional<std::int64_t> max_negatives, bool has_plain_pairs)
      : tokenizer_(tokenizer),
        length_(modules.max_length.value()),
        query_(tokenizer, modules, modules.query_prompt()),
        document_(tokenizer, modules, modules.document_prompt()),
        half_(tokenizer, modules, ""),
        max_negatives_(max_negatives.value_or(INT64_MAX)),
        has_plain_pairs_(has_plain_pairs) {}

  std::string description() const override {
    return fmt::format("contrastive {} {} {} {}", has_plain_pairs_, max_negatives_, query_.description(),
                       document_.description());
  }

  // The halves of one text are read together, and a pair's texts each alone.
  void require_room(const RowShape& shape) const override {
    require_room_beside(tokenizer_.special_token_count(shape.is_one_text()), length_);
  }

  void begin_file(const FileSummary& file, const RowShape& shape, const std::string& loader) override {
    file_ = file;
    const bool has_label = !file.label_column.empty();
    if (!first_) first_ = {file.places.file, shape.texts, has_label};
    if (shape.texts != first_->texts) {
      throw InputError("{} has {} in a row, but {} has {}; give {}.path only pairs, or only single texts",
                       file.places.file, counted(static_cast<std::int64_t>(shape.texts), "text"),
                       first_->name, first_->texts, loader);
    }
    if (has_label != first_->has_label) {
      throw InputError("{} has labels, but {} has none; give {}.path only pairs with labels, or only others",
                       has_label ? file.places.file : first_->name,
                       has_label ? first_->name : file.places.file, loader);
    }
  }

  TokenRow encode(const RowShape& shape, const Passage& passage) const override {
    const std::vector<std::string>& texts = passage.row.texts;
    if (passage.context > 0 || is_blank(texts[0])) return {};
    if (shape.is_one_text()) return encode_halves(texts[0]);
    if (!has_plain_pairs_) return encode_candidates(passage.row);
    if (is_blank(texts[1])) return {};
    MarkedRow pair;
    pair.add(query_.encode(texts[0]), 0);
    pair.add(document_.encode(texts[1]), positive_mark);
    return std::move(pair).finish();
  }

  void assemble(const RowShape& shape, const Passage& passage, const TokenRow& tokens,
                const Take& take) override {
    if (tokens.ids.empty()) return;
    const std::string& bytes = tokens.columns.front().bytes;
    const std::vector<std::uint8_t> marks(bytes.begin(), bytes.end());
    if (std::ranges::max(marks) < listed_mark) return RowEncoder::assemble(shape, passage, tokens, take);
    std::optional<float> grade;
    if (tokens.columns.size() > 1)
      std::memcpy(&grade.emplace(), tokens.columns[1].bytes.data(), sizeof(float));
    for_each_text(tokens.ids, marks, [&](TextTokens positive, std::uint8_t its_mark) {
      if (its_mark < listed_mark) return;
      MarkedRow row;
      for_each_text(tokens.ids, marks, [&](TextTokens text, std::uint8_t mark) {
        if (mark < listed_mark) row.add(text, mark);
        if (text.data() == positive.data()) row.add(text, positive_mark, tokens.truncated);
      });
      take(std::move(row).finish(grade));
    });
  }

  TokenRow blank_row(std::int64_t length) const override {
    length -= tokenizer_.special_token_count(/*pair=*/true);
    std::vector<std::uint8_t> texts(length, 1);
    std::fill_n(texts.begin(), length / 2, 0);
    return TokenRow{std::vector(length, any_token)}.with(text_column, texts);
  }
  std::int64_t shortest_blank_row() const override {
    return tokenizer_.special_token_count(/*pair=*/true) + 2;
  }

 private:
  struct FirstFile {
    std::string name;
    std::size_t texts;
    bool has_label;
  };

  static constexpr std::size_t most_characters = 10'000;
  static_assert(4 * most_characters <= PassageSplitter::least_bytes, "the first passage has them all");

  TokenRow encode_halves(std::string_view text) const {
    std::vector<std::size_t> ends{0};
    while (ends.size() <= most_characters && ends.back() < text.size())
      ends.push_back(ends.back() + std::max<std::size_t>(1, character_length(text.substr(ends.back()))));
    const std::size_t middle = ends[(ends.size() - 1) / 2];
    MarkedRow halves;
    halves.add(half_.encode(text.substr(0, middle)), 0);
    halves.add(half_.encode(text.substr(middle, ends.back() - middle)), positive_mark);
    halves.add({}, positive_mark, ends.back() < text.size());
    return std::move(halves).finish();
  }

  TokenRow encode_candidates(const Row& row) const {
    const auto [positives, negatives, grade] = pair_fields::candidates_of(file_, row);
    if (positives.empty() && !negatives.empty()) throw table::UnwantedRow("this query has no positive");
    MarkedRow all;
    all.add(query_.encode(row.texts[0]), 0);
    const auto add_texts = [&](const std::vector<std::string>& texts, std::uint8_t mark, std::int64_t most) {
      std::int64_t count = 0;
      for (auto text = texts.begin(); text != texts.end() && count < most; ++text) {
        const Encoding tokens = document_.encode(*text);
        if (!tokens.ids.empty()) all.add(tokens, static_cast<std::uint8_t>(mark + count++ % 2));
      }
      return count;
    };
    if (add_texts(positives, listed_mark, INT64_MAX) == 0) return {};
    add_texts(negatives, negative_mark, max_negatives_);
    return std::move(all).finish(file_.label_column.empty() ? std::nullopt : std::optional(grade));
  }

  const Tokenizer& tokenizer_;
  std::int64_t length_;
  TextRules query_;
  TextRules document_;
  TextRules half_;
  std::int64_t max_negatives_;
  bool has_plain_pairs_;
  FileSummary file_;
  std::optional<FirstFile> first_;
};

bool has_grades(const Corpus& corpus) {
  for (std::int64_t row = 0; corpus.has(grade_column) && row < corpus.rows(); ++row) {
    if (corpus.column(grade_column, row).front() != 1) return true;
    activity::tick();
  }
  return false;
}

bool has_halves(const TokenStore& store) { return store.corpus().notes().texts == 1; }

}  // namespace

std::unique_ptr<RowEncoder> make_contrastive_encoder(const Tokenizer& tokenizer,
                                                     const EmbeddingModules& modules,
                                                     std::optional<std::int64_t> max_negatives,
                                                     bool has_plain_pairs) {
  return std::make_unique<ContrastedRows>(tokenizer, modules, max_negatives, has_plain_pairs);
}

std::vector<TextTokens> texts_of(const TokenStore& store, std::int64_t row) {
  std::vector<TextTokens> texts(2);
  for_each_text(store.ids(row), store.column(text_column, row), [&](TextTokens text, std::uint8_t mark) {
    (mark < negative_mark ? texts[mark] : texts.emplace_back()) = text;
  });
  return texts;
}

PairRows::PairRows(TokenStore store, const Tokenizer& tokenizer, const EmbeddingModules& modules)
    : store_(std::move(store)),
      query_(tokenizer, modules, has_halves(store_) ? "" : modules.query_prompt()),
      document_(tokenizer, modules, has_halves(store_) ? "" : modules.document_prompt()),
      is_graded_(has_grades(store_.corpus())) {
  for (std::int64_t row = 0; is_graded_ && row < store_.rows(); ++row) {
    activity::tick();
    if (store_.column(text_column, row).back() < negative_mark) continue;
    throw InputError(
        "{}: this row has negatives, but '{}' grades the pairs; add one of the two to the loader's "
        "ignore_fields",
        store_.place(row), store_.corpus().notes().label_column);
  }
}

}  // namespace lockstep
