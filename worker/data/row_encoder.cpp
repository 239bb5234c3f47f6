#include "worker/data/row_encoder.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "worker/prompts/prompter.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

using Ids = std::vector<std::int32_t>;

void require_room_beside(std::int64_t special, std::int64_t length) {
  if (length <= special)
    throw InputError("max_seq_len is {}, which leaves no room beside the {} special tokens", length, special);
}

void require_pieces_of(std::int64_t least, const RowLengths& lengths) {
  if (lengths.piece >= least) return;
  throw InputError("max_seq_len{} is {}, but a row needs at least {} tokens",
                   lengths.piece < lengths.row ? " times algorithms.alibi.train_sequence_length_scaling" : "",
                   lengths.piece, least);
}

/// The tokens of a passage, without those of its context.
Ids encode_passage(const Tokenizer& tokenizer, const Passage& passage) {
  const std::string_view text = passage.row.texts[0];
  Ids ids = tokenizer.encode_plain(text);
  if (passage.context == 0) return ids;
  const Ids context = tokenizer.encode_plain(text.substr(0, passage.context));
  const auto [own, unmatched] = std::ranges::mismatch(ids, context);
  if (unmatched != context.end())
    return tokenizer.encode_plain(text.substr(passage.context));  // a word was split
  return {own, ids.end()};
}

Encoding encode_sample(const Tokenizer& tokenizer, const Row& row, std::int64_t length) {
  std::optional<std::string_view> second;
  if (row.texts.size() > 1) second = row.texts[1];
  return tokenizer.encode(row.texts.at(0), second, length);
}

class ClassifiedRows : public RowEncoder {
 public:
  ClassifiedRows(const Tokenizer& tokenizer, std::int64_t length) : tokenizer_(tokenizer), length_(length) {}

  std::string description() const override { return fmt::format("classification {}", length_); }

  void require_room(const RowShape& shape) const override {
    require_room_beside(tokenizer_.special_token_count(shape.texts == 2), length_);
  }

  Encoding encode(const RowShape& /*shape*/, const Passage& passage) const override {
    Encoding encoding = encode_sample(tokenizer_, passage.row, length_);
    if (encoding.ids.empty()) throw table::BadRow("this row has no tokens");
    return encoding;
  }

  void assemble(const RowShape& /*shape*/, const Passage& /*passage*/, const Encoding& encoding,
                const Take& take) override {
    take(encoding);
  }

 private:
  const Tokenizer& tokenizer_;
  std::int64_t length_;
};

class MaskedRows : public RowEncoder {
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

  Encoding encode(const RowShape& shape, const Passage& passage) const override {
    if (shape.is_one_text()) return {encode_passage(tokenizer_, passage), {}};
    return encode_sample(tokenizer_, passage.row, lengths_.row);
  }

  void assemble(const RowShape& shape, const Passage& passage, const Encoding& encoding,
                const Take& take) override {
    if (!shape.is_one_text()) {
      if (std::ssize(encoding.ids) > tokenizer_.special_token_count(/*pair=*/true)) take(encoding);
      return;
    }
    cutter_.add(encoding.ids, passage.is_last, [&](std::span<const std::int32_t> ids, bool is_truncated) {
      if (ids.empty()) return;
      Encoding piece = tokenizer_.wrap(ids);
      piece.truncated = is_truncated;
      take(piece);
    });
  }

 private:
  const Tokenizer& tokenizer_;
  RowLengths lengths_;
  bool splits_;
  PieceCutter cutter_;
};

class ContrastedRows : public RowEncoder {
 public:
  ContrastedRows(const Tokenizer& tokenizer, std::int64_t length) : tokenizer_(tokenizer), length_(length) {}

  std::string description() const override { return fmt::format("contrastive {}", length_); }

  // The halves of one text are read together, and a pair's texts each alone.
  void require_room(const RowShape& shape) const override {
    require_room_beside(tokenizer_.special_token_count(shape.is_one_text()), length_);
  }

  Encoding encode(const RowShape& shape, const Passage& passage) const override {
    const std::vector<std::string>& texts = passage.row.texts;
    if (passage.context > 0 || std::ranges::any_of(texts, is_blank)) return {};
    if (!shape.is_one_text()) return encode_both(texts[0], texts[1]);

    const std::string_view text = texts[0];
    std::vector<std::size_t> ends{0};
    while (ends.size() <= most_characters && ends.back() < text.size())
      ends.push_back(ends.back() + std::max<std::size_t>(1, character_length(text.substr(ends.back()))));
    const std::size_t middle = ends[(ends.size() - 1) / 2];
    Encoding encoding = encode_both(text.substr(0, middle), text.substr(middle, ends.back() - middle));
    encoding.truncated = encoding.truncated || ends.back() < text.size();
    return encoding;
  }

  void assemble(const RowShape& /*shape*/, const Passage& /*passage*/, const Encoding& encoding,
                const Take& take) override {
    if (!encoding.ids.empty()) take(encoding);
  }

 private:
  static constexpr std::size_t most_characters = 10'000;
  static_assert(4 * most_characters <= PassageSplitter::least_bytes, "the first passage has them all");

  Encoding encode_both(std::string_view first, std::string_view second) const {
    const std::int64_t room = length_ - tokenizer_.special_token_count(/*pair=*/false);
    Encoding both;
    for (std::uint8_t segment = 0; const std::string_view text : {first, second}) {
      const Ids ids = tokenizer_.encode_plain(text);
      both.ids.insert(both.ids.end(), ids.begin(), ids.begin() + std::min(room, std::ssize(ids)));
      both.segments.resize(both.ids.size(), segment++);
      both.truncated = both.truncated || std::ssize(ids) > room;
    }
    return both;
  }

  const Tokenizer& tokenizer_;
  std::int64_t length_;
};

class CausalRows : public RowEncoder {
 public:
  CausalRows(const CausalLmConfig& config, const Tokenizer& tokenizer, RowLengths lengths)
      : tokenizer_(tokenizer),
        prompter_(config, tokenizer),
        lengths_(lengths),
        splits_(config.long_documents == "split"),
        cutter_(lengths.piece, splits_) {}

  std::string description() const override {
    return fmt::format("causal {} {} {} {}", lengths_.row, lengths_.piece, splits_, prompter_.description());
  }

  void require_room(const RowShape& shape) const override {
    require_pieces_of(shortest_row, shape.is_one_text() ? lengths_ : RowLengths{lengths_.row, lengths_.row});
  }

  Encoding encode(const RowShape& shape, const Passage& passage) const override {
    if (shape.is_one_text()) return {encode_document(passage), {}};
    std::vector<std::string> cells(passage.row.fields.size());
    std::ranges::transform(passage.row.fields, cells.begin(), &Cell::text);
    Encoding encoding = prompter_.encode(shape.format, cells);
    if (std::ssize(encoding.ids) > lengths_.row) {
      encoding.ids.resize(lengths_.row);
      encoding.segments.resize(lengths_.row);
      encoding.truncated = true;
    }
    return encoding;
  }

  void assemble(const RowShape& shape, const Passage& passage, const Encoding& encoding,
                const Take& take) override {
    if (!shape.is_one_text()) return take(encoding);
    cutter_.add(encoding.ids, passage.is_last, [&](std::span<const std::int32_t> ids, bool is_truncated) {
      if (std::ssize(ids) < shortest_row) return;
      Encoding piece{{ids.begin(), ids.end()}, std::vector<std::uint8_t>(ids.size(), 1), is_truncated};
      piece.segments.front() = 0;
      take(piece);
    });
  }

 private:
  /// One token to read, and one to predict.
  static constexpr std::int64_t shortest_row = 2;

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

std::unique_ptr<RowEncoder> make_row_encoder(const Config& config, const Tokenizer& tokenizer,
                                             RowLengths lengths) {
  if (config.is_causal()) return std::make_unique<CausalRows>(config.causal_lm, tokenizer, lengths);
  if (config.task == "contrastive") return std::make_unique<ContrastedRows>(tokenizer, lengths.row);
  if (config.task == "mlm")
    return std::make_unique<MaskedRows>(tokenizer, lengths, config.mlm.long_documents == "split");
  return std::make_unique<ClassifiedRows>(tokenizer, lengths.row);
}

}  // namespace lockstep
