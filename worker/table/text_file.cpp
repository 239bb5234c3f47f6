#include "worker/table/text_file.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/compression.hpp"
#include "worker/table/decoding.hpp"
#include "worker/table/limits.hpp"

namespace lockstep::table {

std::string_view TextWindow::text() const {
  return std::string_view(buffer_).substr(start_, max_row_bytes + 1);
}

bool TextWindow::is_full() const { return buffer_.size() - start_ > max_row_bytes; }

bool TextWindow::grow() {
  if (is_full()) return false;
  buffer_.erase(0, std::exchange(start_, 0));
  const std::size_t before = buffer_.size();
  while (buffer_.size() <= std::min(2 * before, max_row_bytes)) {
    const std::string_view chunk = stream_->next();
    if (chunk.empty()) break;
    buffer_ += chunk;
  }
  return buffer_.size() > before;
}

std::optional<std::string_view> TextWindow::take_line(std::int64_t place) {
  std::size_t end = text().find('\n');
  while (end == std::string_view::npos && grow()) end = text().find('\n');
  if (end == std::string_view::npos && is_full()) throw too_long(place);
  if (text().empty()) return std::nullopt;
  const std::string_view line = text().substr(0, end);
  consume(std::min(line.size() + 1, text().size()));
  return line;
}

InputError TextWindow::too_long(std::int64_t place) const {
  return InputError(
      "{}: this row is longer than the limit of {} MiB; split it, or check that the file is whole",
      reading_.where(place), max_row_bytes >> 20);
}

/// Counts the lines of a pass, to name the one with a bad byte.
class TextFile::Pass : public ByteStream {
 public:
  Pass(const TextFile& file, std::unique_ptr<Decoder> decoder)
      : file_(file), decoder_(*decoder), lines_(with_unified_lines(std::move(decoder))) {}

  std::string_view next() override {
    const std::string_view chunk = lines_->next();
    if (chunk.empty() && decoder_.bad_byte()) throw file_.not_text(*decoder_.bad_byte(), line_);
    line_ += std::ranges::count(chunk, '\n');
    return chunk;
  }

 private:
  const TextFile& file_;
  const Decoder& decoder_;  ///< owned by `lines_`
  std::unique_ptr<ByteStream> lines_;
  std::int64_t line_ = 1;
};

TextFile::TextFile(const ByteSource& source, const ReadContext& reading)
    : source_(source), reading_(reading) {
  const std::string& name = reading.config().encoding;
  const std::string named = name == "auto" || name.empty() ? std::string(utf8) : name;
  if (!is_known_encoding(named)) {
    throw InputError(
        "{}: unknown encoding '{}'; use iconv's name for it, such as utf-8, latin1, windows-1252 or cp932",
        reading.key("encoding"), name);
  }
  const std::optional<std::string> marked = marked_encoding(first_bytes(*open_unpacked(source), 4));
  // Each iconv has its own idea of the usual order.
  if (!marked && is_one_of(lowercase(name), {"utf-16", "utf-32"})) {
    throw InputError("{0} has no byte-order mark; set {1} to {2}le or {2}be", reading.file(),
                     reading.key("encoding"), lowercase(name));
  }
  encoding_ = marked.value_or(named);
  is_marked_ = marked.has_value();
}

TextWindow TextFile::open(const Progress& progress) const {
  auto decoder = std::make_unique<Decoder>(open_unpacked(source_, progress), encoding_);
  return {std::make_unique<Pass>(*this, std::move(decoder)), reading_};
}

// No BadRow: to skip such rows of a file in another encoding would leave out all those with an accent.
InputError TextFile::not_text(unsigned char byte, std::int64_t line) const {
  const std::string fault =
      fmt::format("{}:{}: byte 0x{:02X} is not valid {}", reading_.file(), line, byte, encoding_);
  if (is_marked_) {
    return InputError("{}, which the byte-order mark declares whatever {} says; correct that line", fault,
                      reading_.key("encoding"));
  }
  return InputError("{}; set {} to the file's encoding, such as windows-1252 or cp932, or correct that line",
                    fault, reading_.key("encoding"));
}

void TextFile::check(std::string_view cell, std::int64_t place) const {
  if (cell.find('\0') != std::string_view::npos) {
    throw BadRow("{}: found a NUL byte, as in a binary or damaged file; correct that row",
                 reading_.where(place));
  }
}

}  // namespace lockstep::table
