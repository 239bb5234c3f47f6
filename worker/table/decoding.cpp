#include "worker/table/decoding.hpp"

#include <algorithm>
#include <array>

#include <utf8proc.h>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep::table {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

/// Windows-1252 from 0x80 to 0x9F, with 0 for unassigned bytes. Its other bytes are their own code points.
constexpr std::array<char16_t, 32> windows_1252 = {
    0x20AC, 0,      0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
    0x2039, 0x0152, 0,      0x017D, 0,      0,      0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
    0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0,      0x017E, 0x0178};

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

void append_utf8(std::string& text, std::int32_t code_point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code_point, bytes.data()));
}

/// Also drops byte-order marks from the starts of lines. A lone CR ends lines if it ends the first one, and
/// is text otherwise.
std::string unify_line_ends(std::string text) {
  const std::size_t first = text.find_first_of("\r\n");
  const std::size_t after_first = text.find_first_not_of('\r', first);
  const bool cr_ends_lines = after_first == std::string::npos || text[after_first] != '\n';

  std::size_t size = 0;
  for (const char letter : text) {
    // Several CRs come before an LF when CRLF was written through Windows' text mode.
    while (letter == '\n' && size > 0 && text[size - 1] == '\r') --size;
    text[size++] = letter;
    // Files that were joined end to end keep their marks.
    const std::string_view done(text.data(), size);
    if (letter == utf8_mark.back() && done.ends_with(utf8_mark)) {
      const std::size_t start = size - utf8_mark.size();
      if (start == 0 || done[start - 1] == '\n' || done[start - 1] == '\r') size = start;
    }
  }
  text.resize(size);
  if (cr_ends_lines) std::ranges::replace(text, '\r', '\n');
  return text;
}

std::int64_t line_at(std::string_view text, std::size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

std::string from_utf16(std::string_view bytes, const fs::path& path) {
  const std::size_t high = bytes.starts_with("\xFE\xFF") ? 0 : 1;
  std::string text;
  const auto damaged = [&] {
    return InputError("{}:{}: invalid or truncated UTF-16; save the file again, as UTF-8", path.string(),
                      line_at(unify_line_ends(text), std::string::npos));
  };
  const auto take_unit = [&] {
    if (bytes.size() < 2) throw damaged();
    const int unit =
        static_cast<unsigned char>(bytes[high]) << 8 | static_cast<unsigned char>(bytes[1 - high]);
    bytes.remove_prefix(2);
    return unit;
  };
  while (!bytes.empty()) {
    int code_point = take_unit();
    if (code_point >= 0xD800 && code_point <= 0xDFFF) {
      const int low = take_unit();
      if (code_point >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) throw damaged();
      code_point = 0x10000 + ((code_point - 0xD800) << 10) + (low - 0xDC00);
    }
    append_utf8(text, code_point);
  }
  return text;
}

struct Utf8Census {
  std::int64_t sequences = 0;  ///< valid characters beyond ASCII
  std::int64_t bad_bytes = 0;
  std::size_t first_bad = 0;
};

Utf8Census count_utf8(std::string_view text) {
  Utf8Census census;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (is_ascii(text[at])) continue;
    utf8proc_int32_t code_point = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&text[at]),
                                         static_cast<utf8proc_ssize_t>(text.size() - at), &code_point);
    if (length > 0) {
      ++census.sequences;
      at += length - 1;
    } else if (census.bad_bytes++ == 0) {
      census.first_bad = at;
    }
  }
  return census;
}

/// Western text has its accents among ASCII letters; Cyrillic, Greek or CJK code pages have whole words
/// without one.
bool looks_western(std::string_view text) {
  std::int64_t beyond_ascii = 0;
  std::int64_t deep_in_a_run = 0;
  int run = 0;
  for (const char byte : text) {
    run = is_ascii(byte) ? 0 : run + 1;
    beyond_ascii += run > 0;
    deep_in_a_run += run > 3;
  }
  return deep_in_a_run * 8 <= beyond_ascii;
}

InputError not_utf8(std::string_view text, std::size_t offset, const fs::path& path) {
  return InputError("{}:{}: byte 0x{:02X} is not valid UTF-8; correct that line, or save the file as UTF-8",
                    path.string(), line_at(text, offset), static_cast<unsigned char>(text[offset]));
}

std::string from_windows_1252(std::string_view bytes, const fs::path& path) {
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const auto byte = static_cast<unsigned char>(bytes[at]);
    const int code_point = byte >= 0x80 && byte <= 0x9F ? windows_1252[byte - 0x80] : byte;
    if (code_point == 0) throw not_utf8(bytes, at, path);
    append_utf8(text, code_point);
  }
  return text;
}

}  // namespace

std::string decode(std::string bytes, const fs::path& path) {
  const bool declares_utf8 = bytes.starts_with(utf8_mark);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) bytes = from_utf16(bytes, path);
  if (bytes.ends_with('\x1A')) bytes.pop_back();  // DOS's end of file, which `copy a+b` still writes
  std::string text = unify_line_ends(std::move(bytes));

  if (const std::size_t nul = text.find('\0'); nul != std::string::npos) {
    throw InputError(
        "{}:{}: found a NUL byte, as in a binary or damaged file, UTF-32, or UTF-16 without a byte-order "
        "mark; "
        "save the file as UTF-8 text",
        path.string(), line_at(text, nul));
  }
  const Utf8Census census = count_utf8(text);
  if (census.bad_bytes == 0) return text;

  // Windows-1252 forms valid UTF-8 only by rare accident.
  const bool partly_utf8 = declares_utf8 || census.sequences * 100 > census.bad_bytes;
  if (partly_utf8 || !looks_western(text)) throw not_utf8(text, census.first_bad, path);
  std::string converted = from_windows_1252(text, path);
  log::warning("{}:{}: not UTF-8, so the file is read as Windows-1252; if that is wrong, save it as UTF-8",
               path.string(), line_at(text, census.first_bad));
  return converted;
}

std::string_view trim_blanks(std::string_view text) {
  static constexpr std::array blanks = {"\u00A0"sv, "\u200B"sv, "\u202F"sv, "\u3000"sv, "\uFEFF"sv};
  while (true) {
    text = trim(text);
    const std::size_t size = text.size();
    for (const std::string_view blank : blanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
    if (text.size() == size) return text;
  }
}

}  // namespace lockstep::table
