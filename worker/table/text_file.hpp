#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "worker/table/bytes.hpp"
#include "worker/table/reading.hpp"

namespace lockstep::table {

/// The part of a text that a parser is at. One that runs into its end grows it, and starts the row again.
class TextWindow {
 public:
  TextWindow(std::unique_ptr<ByteStream> stream, const ReadContext& reading)
      : stream_(std::move(stream)), reading_(reading) {}

  /// From the first byte that is not consumed, and never more than the longest row and its line end. Valid
  /// until grow().
  std::string_view text() const;
  /// Whether text() is as long as it can get.
  bool is_full() const;
  /// About doubles text(). False if it is full, or reaches the end of the file.
  bool grow();
  void consume(std::size_t count) { start_ += count; }

  /// Consumes a line, and gives it without its end; nothing at the end of the file. `place` is for the error.
  std::optional<std::string_view> take_line(std::int64_t place);

  /// For a row that does not end in a full window.
  InputError too_long(std::int64_t place) const;

 private:
  std::unique_ptr<ByteStream> stream_;
  const ReadContext& reading_;
  std::string buffer_;
  std::size_t start_ = 0;
};

/// A source as text: unpacked, in UTF-8, and with "\n" at line ends. A pass throws InputError at a byte that
/// is not valid in the file's encoding.
class TextFile {
 public:
  TextFile(const ByteSource& source, const ReadContext& reading);

  /// Starts a pass that decides something before the rows are read.
  TextWindow preview() { return open({}); }
  /// Starts the pass that reads the rows, and reports its progress.
  TextWindow read() { return open(reading_.request.on_progress); }

  /// Throws BadRow if a cell that is used has a NUL.
  void check(std::string_view cell, std::int64_t place) const;

 private:
  class Pass;

  TextWindow open(const Progress& progress) const;
  InputError not_text(unsigned char byte, std::int64_t line) const;

  const ByteSource& source_;
  const ReadContext& reading_;
  std::string encoding_;
  bool is_marked_ = false;  ///< whether a byte-order mark declares the encoding
};

}  // namespace lockstep::table
