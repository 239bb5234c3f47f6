#include "worker/data/token_store.hpp"

#include <algorithm>
#include <future>

#include "common/activity.hpp"
#include "common/checksum.hpp"
#include "common/errors.hpp"

namespace lockstep {
namespace {

std::vector<Encoding> encode_rows(std::span<const LabelledRow> rows, const Tokenizer& tokenizer,
                                  std::int64_t max_length) {
  std::vector<Encoding> encodings;
  encodings.reserve(rows.size());
  for (const LabelledRow& row : rows) {
    std::optional<std::string_view> second;
    if (row.texts.size() > 1) second = row.texts[1];
    encodings.push_back(tokenizer.encode(row.texts[0], second, max_length));
    activity::tick();
  }
  return encodings;
}

}  // namespace

TokenStore::TokenStore(const LabelledRows& table, std::vector<float> targets, const Tokenizer& tokenizer,
                       std::int64_t max_length, int threads)
    : targets_(std::move(targets)) {
  const std::span rows(table.rows);
  std::vector<std::future<std::vector<Encoding>>> parts;
  for (int part = 0; part < threads; ++part) {
    const std::size_t begin = rows.size() * part / threads;
    const std::size_t end = rows.size() * (part + 1) / threads;
    parts.push_back(std::async(threads > 1 ? std::launch::async : std::launch::deferred, encode_rows,
                               rows.subspan(begin, end - begin), std::cref(tokenizer), max_length));
  }
  for (auto& part : parts) {
    for (const Encoding& encoding : part.get()) {
      if (encoding.ids.empty()) {
        throw InputError("{}:{}: this row has no tokens", table.path.string(),
                         rows[offsets_.size() - 1].line);
      }
      ids_.insert(ids_.end(), encoding.ids.begin(), encoding.ids.end());
      segments_.insert(segments_.end(), encoding.segments.begin(), encoding.segments.end());
      offsets_.push_back(std::ssize(ids_));
      truncated_rows_ += encoding.truncated ? 1 : 0;
    }
  }
}

std::string TokenStore::fingerprint() const {
  return Checksum()
      .add_array(std::span(offsets_))
      .add_array(std::span(ids_))
      .add_array(std::span(segments_))
      .add_array(std::span(targets_))
      .hex();
}

}  // namespace lockstep
