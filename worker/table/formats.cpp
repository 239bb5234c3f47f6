#include "worker/table/formats.hpp"

#include <algorithm>
#include <array>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/columnar.hpp"
#include "worker/table/compression.hpp"
#include "worker/table/layout.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

using namespace std::string_view_literals;

/// A kind of file that is not read, known by some of its first bytes.
struct ForeignFormat {
  std::string_view signature;
  std::string_view advice;
  std::size_t offset = 0;
};

constexpr std::string_view tar_advice = "a tar archive; unpack it with `tar xf`";
constexpr std::string_view twice_advice = "compressed twice; unpack it once";

constexpr auto foreign_formats = std::to_array<ForeignFormat>({
    {"PK\x03\x04", "a spreadsheet or a zip archive; export the sheet as CSV UTF-8, or unpack the archive"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook; export the sheet as CSV UTF-8"},
    {"\x1F\x8B", twice_advice},
    {"\x28\xB5\x2F\xFD", twice_advice},
    {"\xFD\x37zXZ", "compressed with xz; unpack it with unxz"},
    {"1AY&SY", "compressed with bzip2; unpack it with bunzip2", 4},
    {"ustar\0"sv, tar_advice, 257},
    {"ustar  \0"sv, tar_advice, 257},
    {"SQLite format 3\0"sv, "an SQLite database; export the table as CSV"},
    {"version https://git-lfs", "a Git LFS pointer; get its content with `git lfs pull`"},
});

/// In lower case, and under any of compression's.
std::string extension_of(const std::string& file) {
  const fs::path path = lowercase(file);
  const fs::path last = path.extension();
  return last == ".gz" || last == ".zst" || last == ".zstd" ? path.stem().extension() : last;
}

/// Whether `text` starts with `bracket` and then, after any white space, one of `followers`.
bool opens_with(std::string_view text, char bracket, std::string_view followers) {
  return text.starts_with(bracket) && trim(text.substr(1)).find_first_of(followers) == 0;
}

/// The start of the text, from its first line that is not blank.
std::string read_head(TextFile& file) {
  constexpr std::size_t size = std::size_t{64} << 10;
  TextWindow window = file.preview();
  while (true) {
    while (window.text().size() < size && window.grow()) continue;
    const std::string_view text = window.text().substr(0, size);
    const std::string_view head = trim_blanks(text);
    if (text.size() < size || head.size() > size / 2) return std::string(head);
    const std::size_t blanks = head.empty() ? text.size() : head.data() - text.data();
    if (blanks == 0) return std::string(head);
    window.consume(blanks);
  }
}

/// Whether the keys or the file's name say that it has columns.
bool is_declared_table(const ColumnChoice& choice, const ReadContext& reading) {
  return choice.label_use == LabelUse::required || reading.config().delimiter != "auto" ||
         reading.config().header == AutoFlag::yes ||
         is_one_of(extension_of(reading.file()), {".csv", ".tsv", ".tab", ".psv"});
}

/// Whether a file that may be prose starts as a table does.
bool looks_like_table(const Layout& layout, const ColumnChoice& choice) {
  if (layout.names.size() < 2) return false;
  if (!layout.has_header)
    return layout.delimiter == '\t' || (!choice.texts.empty() && choice.highest_number() > 1U);
  if (layout.names_texts && layout.names_label) return true;
  return !layout.has_title && (layout.names_texts || (layout.names_label && layout.delimiter == '\t'));
}

/// Whether the first line names columns. Any later line of a book or a program may happen to look as if it
/// did.
bool starts_with_header(std::string_view head, const ColumnChoice& choice) {
  std::string line(head.substr(0, head.find('\n')));
  std::erase(line, '"');
  return std::ranges::any_of("\t,;|"sv, [&](char delimiter) {
    const std::vector<std::string> names = split(line, delimiter);
    return names.size() > 1 && (has_text_columns(names, choice) || choice.highest_number() > 1U ||
                                (delimiter == '\t' && has_label_column(names, choice)));
  });
}

}  // namespace

void refuse_foreign_format(const ByteSource& source) {
  const std::string start = first_bytes(*open_unpacked(source), 512);
  for (const auto& [signature, advice, offset] : foreign_formats) {
    if (start.size() > offset && start.substr(offset).starts_with(signature)) {
      throw InputError("{} is {}", source.name(), advice);
    }
  }
  if (is_columnar(start)) {
    throw InputError("{} is Parquet or Arrow inside an archive; unpack it with gunzip or unzstd",
                     source.name());
  }
}

std::unique_ptr<Table> open_text_table(TextFile& file, const ColumnChoice& choice, ReadContext& reading) {
  const std::string head = read_head(file);
  const std::string extension = extension_of(reading.file());
  const bool named_json = is_one_of(extension, {".json", ".jsonl", ".ndjson"});
  const bool is_table = is_declared_table(choice, reading);
  const SampleBy sample_by = reading.config().sample_by;
  if (head.empty()) {
    if (choice.has_documents && sample_by == SampleBy::file && !is_table && !named_json)
      return open_plain_text(file, choice, reading);
    throw InputError("{} is empty; check {}", reading.file(), reading.key("path"));
  }
  const bool has_nul = head.substr(0, head.find('\n')).find('\0') != std::string_view::npos;
  if (sample_by != SampleBy::automatic && extension == ".txt" && !is_table && !has_nul)
    return open_plain_text(file, choice, reading);
  if (choice.has_word_lists && is_one_of(extension, {".conll", ".conllu", ".iob", ".iob2", ".bio"}) &&
      !has_nul)
    return open_conll(file, choice, reading);
  if (opens_with(head, '[', is_table ? "{[]\"" : "{") || (named_json && head.starts_with('['))) {
    return open_json(file, /*is_array=*/true, choice, reading);
  }
  if (named_json && (head.starts_with("//") || head.starts_with("```")) &&
      head.find("\n[") != std::string_view::npos) {
    throw InputError("{} starts with `{}`, which is not JSON; delete what is around the array",
                     reading.file(), excerpt(head.substr(0, head.find('\n'))));
  }
  const bool objects_below_a_comment = named_json && head.find("\n{\"") != std::string_view::npos;
  if (opens_with(head, '{', "\"'}") || objects_below_a_comment) {
    return open_json(file, /*is_array=*/false, choice, reading);
  }
  if (has_nul) {
    throw InputError(
        "{}: found a NUL byte in the first line, as in a binary file, or UTF-16 without a byte-order mark; "
        "save the file as UTF-8 text, or set {}",
        reading.file(), reading.key("encoding"));
  }
  if (head.starts_with('<') && is_one_of(extension, {".xls", ".xlsx", ".fods"})) {
    throw InputError("{} is a spreadsheet; export the sheet as CSV UTF-8", reading.file());
  }
  if (choice.has_word_lists && !named_json && extension != ".csv" && looks_like_conll(head, choice))
    return open_conll(file, choice, reading);
  if (is_table || !choice.has_documents || starts_with_header(head, choice)) {
    const Layout layout = detect_layout(file, choice, reading);
    if (is_table || looks_like_table(layout, choice)) return open_delimited(file, layout, choice, reading);
  }
  if (named_json) return open_json(file, /*is_array=*/false, choice, reading);
  return open_plain_text(file, choice, reading);
}

}  // namespace lockstep::table
