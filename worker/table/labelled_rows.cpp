#include "worker/table/labelled_rows.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/table/decoding.hpp"
#include "worker/table/delimited.hpp"
#include "worker/table/json_lines.hpp"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

/// A kind of file that is not read, known by its first bytes.
struct ForeignFormat {
  std::string_view signature;
  std::string_view advice;
};

constexpr auto foreign_formats = std::to_array<ForeignFormat>({
    {"PK\x03\x04", "a spreadsheet or a zip archive; export the sheet as CSV UTF-8, or unpack the archive"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook; export the sheet as CSV UTF-8"},
    {"PAR1\x15",
     "a Parquet file; export it as JSON Lines, with to_json() in pandas (lines=True) or datasets"},
    {"ARROW1\0"sv, "an Arrow file; export it as JSON Lines, with to_json() in datasets"},
    {"\xFF\xFF\xFF\xFF", "an Arrow file; export it as JSON Lines, with to_json() in datasets"},
    {"\x1F\x8B", "compressed with gzip; unpack it with gunzip"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it with unzstd"},
    {"\xFD\x37zXZ", "compressed with xz; unpack it with unxz"},
    {"version https://git-lfs", "a Git LFS pointer; get its content with `git lfs pull`"},
});

/// What a spreadsheet leaves in a cell whose formula failed.
constexpr std::array formula_errors = {"#N/A"sv, "#NAME?"sv, "#REF!"sv, "#VALUE!"sv, "#DIV/0!"sv, "#NUM!"sv};

std::string read_bytes(const fs::path& path, const std::string& loader) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) {
    throw InputError("{} is a folder; set {}.path to a TSV, CSV or JSON Lines file", path.string(), loader);
  }
  if (status.type() == fs::file_type::not_found) {
    std::vector<std::string> siblings;
    for (const auto& entry :
         fs::directory_iterator(path.has_parent_path() ? path.parent_path() : ".", error)) {
      siblings.push_back(entry.path().filename());
    }
    std::ranges::sort(siblings);
    throw InputError("{}: no such file{}; check {}.path", path.string(),
                     did_you_mean(path.filename().string(), siblings), loader);
  }
  return read_file(path);
}

/// Whether `text` starts with `bracket` and then, after any white space, one of `followers`.
bool opens_with(std::string_view text, char bracket, std::string_view followers) {
  text = trim(text);
  return text.starts_with(bracket) && trim(text.substr(1)).find_first_of(followers) == 0;
}

/// Picks the reader by the content, since extensions are often wrong.
LabelledRows read_any_format(std::string bytes, const ColumnChoice& choice, const fs::path& path) {
  for (const auto& [signature, advice] : foreign_formats) {
    if (bytes.starts_with(signature)) throw InputError("{} is {}", path.string(), advice);
  }
  const std::string text = table::decode(std::move(bytes), path);
  if (table::trim_blanks(text).empty())
    throw InputError("{} is empty; check {}.path", path.string(), choice.loader);
  if (opens_with(text, '[', "{[]\"")) {
    throw InputError("{0} is a JSON array; export it as JSON Lines, one object a line: jq -c '.[]' {0}",
                     path.string());
  }
  const bool objects_below_a_comment =
      path.extension() == ".jsonl" && text.find("\n{\"") != std::string::npos;
  if (opens_with(text, '{', "\"'}") || objects_below_a_comment)
    return table::read_json_lines(text, choice, path);
  return table::read_delimited(text, choice, path);
}

void check_labels(const LabelledRows& table) {
  for (const LabelledRow& row : table.rows) {
    if (row.label.empty() || std::ranges::count(formula_errors, row.label) > 0) {
      throw InputError("{}:{}: no label: '{}' is {}; fill it in or delete the row", table.path.string(),
                       row.line, table.label_column, row.label.empty() ? "empty" : row.label);
    }
  }
}

/// Real data sets have the odd empty text. With a label of its own, though, the row is a footer or a second
/// line of the header, and would become a class.
void check_empty_texts(const LabelledRows& table) {
  const auto is_empty = [](const std::string& text) { return trim(text).empty(); };
  std::vector<const LabelledRow*> lacking;
  for (const LabelledRow& row : table.rows) {
    if (std::ranges::any_of(row.texts, is_empty)) lacking.push_back(&row);
  }
  if (lacking.empty()) return;

  std::unordered_set<std::string_view> labels_of_texts;
  for (const LabelledRow& row : table.rows) {
    if (!std::ranges::all_of(row.texts, is_empty)) labels_of_texts.insert(row.label);
  }
  for (const LabelledRow* row : lacking) {
    if (labels_of_texts.contains(row->label)) continue;
    throw InputError(
        "{}:{}: no text in '{}', and no row with a text has the label '{}'; fill it in or delete the row",
        table.path.string(), row->line, table.text_columns[0], row->label);
  }
  log::warning("{}:{}: a text is empty ({} of {} rows have one)", table.path.string(), lacking[0]->line,
               lacking.size(), table.rows.size());
}

/// Refuses a spreadsheet's last row of totals.
void check_footer(const LabelledRows& table) {
  const LabelledRow& last = table.rows.back();
  const std::string text = lowercase(trim(last.texts[0]));
  const auto total = parse_number(last.label);
  if (!total || (text != "total" && text != "totals" && text != "grand total" && text != "sum")) return;
  double sum = 0;
  for (const LabelledRow& row : table.rows) sum += &row == &last ? 0 : parse_number(row.label).value_or(0);
  if (std::abs(sum - *total) < 0.01) {
    throw InputError("{}:{}: this row holds the sum of the labels above it; delete it", table.path.string(),
                     last.line);
  }
}

}  // namespace

LabelledRows read_labelled_rows(const fs::path& path, const ColumnChoice& columns) {
  LabelledRows table = read_any_format(read_bytes(path, columns.loader), columns, path);
  if (table.rows.empty())
    throw InputError("{} has a header but no rows; check {}.path", path.string(), columns.loader);
  check_labels(table);
  check_empty_texts(table);
  check_footer(table);
  return table;
}

}  // namespace lockstep
