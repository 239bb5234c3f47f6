#include "worker/table/text_file.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/compression.hpp"
#include "worker/table/decoding.hpp"
#include "worker/table/limits.hpp"
#include "worker/text/utf8.hpp"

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

class TextFile::Decoded : public ByteStream {
 public:
  Decoded(TextFile& file, std::unique_ptr<ByteStream> bytes) : file_(file), bytes_(std::move(bytes)) {}

  std::string_view next() override {
    while (true) {
      const std::string_view chunk = bytes_->next();
      if (file_.encoding_.empty() && is_ascii(chunk)) return chunk;
      if (file_.encoding() == utf8) return chunk;
      if (!converter_) converter_.emplace(file_.encoding());
      const std::string_view converted = converter_->convert(chunk);
      if (!converted.empty() || chunk.empty()) return converted;
    }
  }

 private:
  TextFile& file_;
  std::unique_ptr<ByteStream> bytes_;
  std::optional<Converter> converter_;
};

TextFile::TextFile(const ByteSource& source, Reading& reading) : source_(source), reading_(reading) {
  if (const std::string& name = reading.config().encoding; name != "auto" && !name.empty()) {
    const auto known = find_encoding(name);
    if (!known) {
      throw InputError("{}: unknown encoding '{}'; use auto, or one such as utf-8, utf-16le or windows-1251",
                       reading.key("encoding"), name);
    }
    encoding_ = *known;
  }
  encoding_ = marked_encoding(first_bytes(*open_unpacked(source), 4)).value_or(encoding_);
  is_declared_ = !encoding_.empty();
}

TextWindow TextFile::open(const Progress& progress) {
  auto bytes = open_unpacked(source_, progress);
  if (is_declared_) return {with_unified_lines(std::make_unique<Decoded>(*this, std::move(bytes))), reading_};
  // Line ends are the same bytes in both encodings that may be detected, and a joined file's mark is no text.
  return {std::make_unique<Decoded>(*this, with_unified_lines(std::move(bytes))), reading_};
}

const std::string& TextFile::encoding() {
  if (!encoding_.empty()) return encoding_;
  const auto line = windows_1252_evidence(*with_unified_lines(open_unpacked(source_)));
  if (line) {
    reading_.warn("{}:{}: not UTF-8, so the file is read as Windows-1252; if that is wrong, set {}",
                  reading_.file(), *line, reading_.key("encoding"));
  }
  return encoding_ = line ? "Windows-1252" : utf8;
}

void TextFile::check(std::string_view cell, std::int64_t place) const {
  if (cell.find('\0') != std::string_view::npos) {
    throw BadRow("{}: found a NUL byte, as in a binary or damaged file; correct that row",
                 reading_.where(place));
  }
  const std::size_t valid = valid_length(cell);
  if (valid == cell.size()) return;
  const std::string fault = encoding_ == utf8 ? fmt::format("byte 0x{:02X} is not valid UTF-8",
                                                            static_cast<unsigned char>(cell[valid]))
                                              : "invalid or truncated " + encoding_;
  throw BadRow("{}: {}; correct that row, save the file as UTF-8, or set {}", reading_.where(place), fault,
               reading_.key("encoding"));
}

}  // namespace lockstep::table
