#pragma once

#include <memory>

#include "common/config/config.hpp"
#include "worker/data/documents.hpp"
#include "worker/prompts/row_format.hpp"
#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep {

/// What a file's rows hold.
struct RowShape {
  RowFormat format = RowFormat::text;
  std::size_t texts = 1;

  bool is_one_text() const { return format == RowFormat::text && texts == 1; }
};

struct RowLengths {
  std::int64_t row = 0;    ///< max_seq_len
  std::int64_t piece = 0;  ///< of a document; no more than `row`
};

/// Makes one task's token rows, which TokenStore describes, of a file's rows.
class RowEncoder {
 public:
  using Take = std::function<void(const Encoding&)>;

  virtual ~RowEncoder() = default;

  /// All that the rows depend on beside the files and the tokenizer, for a cache's key.
  virtual std::string description() const = 0;
  /// Throws an InputError if the lengths leave such rows no room.
  virtual void require_room(const RowShape& shape) const = 0;
  /// Several threads may call this at once. A fault is a table::BadRow, without the row's place.
  virtual Encoding encode(const RowShape& shape, const Passage& passage) const = 0;
  /// Gets what encode() gave, in order, and hands over the token rows that this completes.
  virtual void assemble(const RowShape& shape, const Passage& passage, const Encoding& encoding,
                        const Take& take) = 0;
};

/// For config.task. It keeps a reference to the tokenizer.
std::unique_ptr<RowEncoder> make_row_encoder(const Config& config, const Tokenizer& tokenizer,
                                             RowLengths lengths);

}  // namespace lockstep
