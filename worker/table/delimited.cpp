#include "worker/table/delimited.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/table/columns.hpp"
#include "worker/table/decoding.hpp"
#include "worker/table/layout.hpp"

namespace lockstep::table {
namespace {

bool is_blank(const Field& field) { return trim_blanks(field.raw).empty(); }

bool is_broken(const Field& field) { return field.form == Field::Form::broken; }

InputError broken_quote(const Record& record, const fs::path& path) {
  return InputError(
      "{}:{}: a field starts with a quote that does not close at its end; enclose the whole field in quotes, "
      "and write each quote inside it twice (\"\")",
      path.string(), record.line);
}

InputError wrong_width(const Record& record, const Layout& layout, const fs::path& path) {
  if (std::ranges::any_of(record.fields, is_broken)) return broken_quote(record, path);
  const std::size_t found = record.fields.size();
  const std::size_t expected = layout.header.fields.size();
  const char delimiter = layout.dialect.delimiter;
  const std::string culprit = found < expected    ? "a line break"
                              : delimiter == '\t' ? "a tab"
                                                  : fmt::format("'{}'", delimiter);
  return InputError(
      "{}:{}: {} field{}, but the header on line {} has {}; {}{} {}", path.string(), record.line, found,
      found == 1 ? "" : "s", layout.header.line, expected,
      found < expected ? "complete or delete the row, or " : "",
      layout.dialect.quoting ? "put double quotes around a text that holds" : "mend a text that holds",
      culprit);
}

/// Whether the two differ in width only by delimiters at the end of the wider one.
bool same_but_for_trailing_delimiters(const Record& a, const Record& b) {
  const std::size_t common = std::min(a.fields.size(), b.fields.size());
  return std::ranges::all_of(std::span(a.fields).subspan(common), is_blank) &&
         std::ranges::all_of(std::span(b.fields).subspan(common), is_blank);
}

/// Whether the file is typed as `text, label`, with a space that belongs to the delimiter.
bool has_padded_delimiters(const Layout& layout) {
  const std::string padded = {layout.dialect.delimiter, ' '};
  const auto rest = std::span(layout.header.fields).subspan(1);
  return layout.header.source.find(padded) != std::string_view::npos &&
         std::ranges::all_of(rest, [](const Field& field) {
           return field.form == Field::Form::enclosed || field.raw.empty() || field.raw.starts_with(' ');
         });
}

/// Whether a record names the table's columns, in any order, as where files were joined end to end.
bool is_header(const Record& record, const LabelledRows& table) {
  const auto named = [&](const std::string& name) {
    return std::ranges::any_of(record.fields, [&](const Field& field) {
      const std::string_view value = trim_blanks(field.raw);
      return value.size() == name.size() && lowercase(value) == lowercase(name);
    });
  };
  return named(table.label_column) && std::ranges::all_of(table.text_columns, named);
}

/// Spreadsheets write semicolons between fields where the comma is the decimal mark.
std::string with_decimal_point(const std::string& label) {
  std::string number = label;
  std::ranges::replace(number, ',', '.');
  return parse_number(number) ? number : label;
}

}  // namespace

LabelledRows read_delimited(std::string_view text, const ColumnChoice& choice, const fs::path& path) {
  const Layout layout = detect_layout(text, choice, path);
  const std::vector<std::string> names = layout.header.names();
  if (names.size() == 1) {
    throw InputError(
        "{}:{}: found the one column '{:.60}'; a text and a label are needed, with a tab, comma or semicolon "
        "between them",
        path.string(), layout.header.line, names[0]);
  }
  const Columns columns =
      choose_columns(names, choice, fmt::format("{}:{}", path.string(), layout.header.line));
  const bool padded = has_padded_delimiters(layout);

  LabelledRows table = start_table(path, names, columns);
  std::size_t first_width = 0;
  RecordReader reader = layout.rows();
  for (Record record; reader.next(record);) {
    if (is_header(record, table)) {
      if (lowercase(join(record.names())) != lowercase(join(names))) {
        throw InputError(
            "{}:{}: a second header, unlike that on line {}; give the whole file the same columns",
            path.string(), record.line, layout.header.line);
      }
      log::warning("{}:{}: skipping a repeat of the header", path.string(), record.line);
      continue;
    }
    // Trailing delimiters pass as a habit of the whole file. In one row alone they may be a shifted row's.
    const std::size_t width = record.fields.size();
    if (first_width == 0) first_width = width;
    if (width != names.size() &&
        (width != first_width || !same_but_for_trailing_delimiters(record, layout.header))) {
      throw wrong_width(record, layout, path);
    }
    const auto cell = [&](std::size_t column) {
      Field field = column < width ? record.fields[column] : Field{};
      if (is_broken(field)) throw broken_quote(record, path);
      if (padded && column > 0 && field.form == Field::Form::plain && field.raw.starts_with(' ')) {
        field.raw.remove_prefix(1);
      }
      return field.text();
    };

    LabelledRow row{.texts = {}, .label = std::string(trim_blanks(cell(columns.label))), .line = record.line};
    for (const std::size_t column : columns.texts) row.texts.push_back(cell(column));
    if (layout.dialect.delimiter == ';') row.label = with_decimal_point(row.label);
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace lockstep::table
