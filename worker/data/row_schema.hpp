#pragma once

#include <memory>

#include "common/config/config.hpp"
#include "worker/data/documents.hpp"
#include "worker/data/token_row.hpp"
#include "worker/tokenizer/tokenizer.hpp"

// All that the data pipeline knows of a task: what to read from a file, and how that becomes token rows.
namespace lockstep {

struct CorpusNotes;
struct LabelScheme;

/// What a file's rows hold.
struct RowShape {
  RowFormat format = RowFormat::text;
  std::size_t texts = 1;  ///< 0 if they have fields instead

  std::vector<std::string> ignored_keys{};  ///< of a chat's turns
  std::string reading{};  ///< for the log: what is taken from which column, if the schema words that itself

  bool is_one_text() const { return format == RowFormat::text && texts == 1; }
};

struct RowLengths {
  std::int64_t row = 0;    ///< max_seq_len
  std::int64_t piece = 0;  ///< of a document; no more than `row`
};

/// Makes the token rows of one loader's files.
class RowEncoder {
 public:
  using Take = std::function<void(const TokenRow&)>;
  /// In a blank_row(), an id that is still to be drawn.
  static constexpr std::int32_t any_token = -1;

  virtual ~RowEncoder() = default;

  /// All that the rows depend on beside the files and the tokenizer, the task's name first, for a cache's
  /// key.
  virtual std::string description() const = 0;
  /// Throws an InputError if the lengths leave such rows no room.
  virtual void require_room(const RowShape& shape) const = 0;
  /// Comes before a file's rows, and may refuse it. `loader` is the config's section.
  virtual void begin_file(const FileSummary& /*file*/, const RowShape& /*shape*/,
                          const std::string& /*loader*/) {}
  /// Several threads may call this at once. A fault is a table::BadRow, without the row's place.
  virtual TokenRow encode(const RowShape& shape, const Passage& passage) const = 0;
  /// Gets what encode() gave, in order, and hands over the token rows that this completes. By default that is
  /// the same row, unless it has no tokens.
  virtual void assemble(const RowShape& shape, const Passage& passage, const TokenRow& tokens,
                        const Take& take);

  /// For `path: synthetic`, a row that gives the model `length` tokens. By default they are all `any_token`.
  virtual TokenRow blank_row(std::int64_t length) const;
  /// The least such length that leaves the task something to learn.
  virtual std::int64_t shortest_blank_row() const { return 1; }
};

class RowSchema {
 public:
  virtual ~RowSchema() = default;

  /// Whether rows have labels. If not, their texts are documents to learn from; see ReadRequest.
  virtual bool has_labels() const = 0;
  /// Whether the training files are sources that are weighed by their effect on val_loader's rows.
  virtual bool weighs_files() const { return false; }

  /// Whether a row's first text is a query, so that a holdout must keep the rows of one query together.
  virtual bool has_queries(const CorpusNotes& /*notes*/, const LabelScheme& /*labels*/) const {
    return false;
  }

  /// May ask for more than one or two texts and their label.
  virtual void adapt(ReadRequest& /*request*/) const {}
  /// What the rows of a file opened by `request` hold. Throws an InputError if the task cannot use them.
  virtual RowShape shape_of(const FileSummary& file, const ReadRequest& request) const;
  /// Whether the encoder reads the column with this key, if adapt() has the request watch it.
  virtual bool honours(const RowShape& /*shape*/, std::string_view /*key*/) const { return false; }
  /// For a watched field: why training would be wrong without it, as in "holds negatives". Empty if it would
  /// not.
  virtual std::string objection(const FileSummary& /*file*/, const RowShape& /*shape*/,
                                const OtherField& /*field*/) const {
    return {};
  }
  /// It may keep references to the config and the tokenizer.
  virtual std::unique_ptr<RowEncoder> make_encoder(const Config& config, const Tokenizer& tokenizer,
                                                   RowLengths lengths) const = 0;

  /// Why a new run must not learn from this row, or nothing. By default, the first objection to one of its
  /// fields.
  virtual std::string refusal(const std::string& section, const FileSummary& file, const RowShape& shape,
                              const Row& row) const;

  /// For a file of the loader in `section`, without the callbacks.
  ReadRequest request_for(const std::string& section, const ReadConfig& read) const;
};

// What the encoders share.

/// Throw an InputError unless `length` is more than the `special` tokens, or a piece has at least `least`.
void require_room_beside(std::int64_t special, std::int64_t length);
void require_pieces_of(std::int64_t least, const RowLengths& lengths);

/// A row's one or two texts with their special tokens, cut to `length`.
Encoding encode_texts(const Tokenizer& tokenizer, std::span<const std::string> texts, std::int64_t length);

/// The tokens of a passage, without those of its context and with no special ones.
std::vector<std::int32_t> encode_passage(const Tokenizer& tokenizer, const Passage& passage);

}  // namespace lockstep
