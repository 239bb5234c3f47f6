#include "worker/table/layout.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/table/columns.hpp"

namespace lockstep::table {
namespace {

constexpr std::size_t records_searched = 20;

struct HeaderCandidate {
  char delimiter = ',';
  Record record;
  std::size_t records_above = 0;
  /// Higher is better: names the label, names the texts, starts a table, comes early, has many columns.
  std::tuple<bool, bool, bool, std::int64_t, std::size_t> merit;
};

std::optional<HeaderCandidate> find_header(std::string_view text, std::int64_t first_line,
                                           std::string_view delimiters, const ColumnChoice& choice) {
  std::optional<HeaderCandidate> best;
  for (const char delimiter : delimiters) {
    std::vector<Record> top;
    RecordReader reader(text, {.delimiter = delimiter}, first_line);
    for (Record record; top.size() < records_searched && reader.next(record);) top.push_back(record);

    for (std::size_t i = 0; i < top.size(); ++i) {
      const auto same_table = [&](const Record& other) {
        return top[i].filled() > 1 && other.filled() > 1 && other.fields.size() == top[i].fields.size();
      };
      const std::vector<std::string> names = top[i].names();
      const bool label = top[i].filled() > 1 && has_label_column(names, choice);
      const bool texts = top[i].filled() > 1 && has_text_columns(names, choice);
      // Within a table, a lone word such as "target" or "text" is a value.
      const bool follows_row = i > 0 && top[i - 1].line + 1 == top[i].line && same_table(top[i - 1]);
      if (follows_row && !(label && (texts || !choice.label.empty()))) continue;

      const bool starts_table = i + 1 < top.size() && same_table(top[i + 1]);
      const std::tuple merit(label, texts, starts_table, -top[i].line, names.size());
      if (!best || merit > best->merit) best = {delimiter, top[i], i, merit};
    }
  }
  return best;
}

/// What speaks for and against quoting in a tab-separated file.
struct QuoteEvidence {
  std::int64_t needed = 0;  ///< enclosed fields with a quote, tab or line break: what a CSV writer encloses
  std::int64_t bare = 0;    ///< fields with a quote that no CSV writer would have left so
  std::int64_t first_needed_line = 0;
  std::int64_t joining_line = 0;  ///< where a pair of quotes first joins lines or cells that fit without it
  std::int64_t first_enclosed_line = 0;
  bool enclosed_for_commas = true;  ///< the enclosed fields are just those with a comma, as Excel has it
  bool fits_unquoted = true;        ///< every line has as many tabs as the header
};

QuoteEvidence weigh_quotes(const Layout& layout) {
  const auto fits = [&](std::string_view line) {
    return std::ranges::count(line, '\t') + 1 == std::ssize(layout.header.fields);
  };
  const auto note = [](std::int64_t& first, const Record& record) {
    first = first == 0 ? record.line : first;
  };
  QuoteEvidence evidence;
  RecordReader reader = layout.rows();
  for (Record record; reader.next(record);) {
    const std::vector<std::string> lines = split(record.source, '\n');
    for (const std::string& line : lines) evidence.fits_unquoted &= fits(line) || trim(line).empty();
    for (const Field& field : record.fields) {
      const auto holds = [&](const char* letters) {
        return field.raw.find_first_of(letters) != std::string::npos;
      };
      const bool enclosed = field.form == Field::Form::enclosed;
      evidence.enclosed_for_commas &= enclosed == holds(",");
      if (enclosed) note(evidence.first_enclosed_line, record);
      if (!enclosed) {
        evidence.bare += holds("\"");
      } else if (holds("\t\n") && fits(lines.front()) && fits(lines.back())) {
        note(evidence.joining_line, record);
      } else if (holds("\"\t\n")) {
        ++evidence.needed;
        note(evidence.first_needed_line, record);
      }
    }
  }
  return evidence;
}

/// GLUE's TSV files have no quoting, while pandas and spreadsheets quote as in CSV. The whole file decides,
/// since a single field such as "Yes" fits both.
bool tsv_has_quoting(const Layout& layout, const fs::path& path) {
  const auto enclosed = [](const Field& field) { return field.form == Field::Form::enclosed; };
  if (std::ranges::any_of(layout.header.fields, enclosed)) return true;
  if (layout.body.find('"') == std::string_view::npos) return false;

  const QuoteEvidence evidence = weigh_quotes(layout);
  if (evidence.needed > evidence.bare) {
    if (evidence.joining_line == 0 || !evidence.fits_unquoted) return true;
    throw InputError(
        "{}:{}: cannot tell whether the quote on this line is text, or opens a field that takes in the cells "
        "after it; export the file as CSV or JSON Lines",
        path.string(), evidence.joining_line);
  }
  if (evidence.needed > 0) {
    log::warning(
        "{}:{}: this field looks quoted, but others have bare quotes, so all quotes are kept as text",
        path.string(), evidence.first_needed_line);
    return false;
  }
  if (evidence.bare > 0 || evidence.joining_line != 0 || !evidence.enclosed_for_commas) return false;
  log::warning(
      "{}:{}: dropping the quotes around fields with commas, as a spreadsheet adds them; if they are text, "
      "export the file as CSV or JSON Lines",
      path.string(), evidence.first_enclosed_line);
  return true;
}

/// The delimiter that a first line such as `sep=;` declares.
std::optional<char> declared_delimiter(std::string_view line) {
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || lowercase(line.substr(0, 4)) != "sep=") return std::nullopt;
  const std::string filler = {line[4], '"', ' '};
  if (line.find_first_not_of(filler, 5) != std::string_view::npos) return std::nullopt;
  return line[4];
}

}  // namespace

Layout detect_layout(std::string_view text, const ColumnChoice& choice, const fs::path& path) {
  std::string delimiters = "\t,;|";
  std::int64_t first_line = 1;
  const std::string_view top_line = text.substr(0, text.find('\n'));
  if (const auto declared = declared_delimiter(top_line)) {
    delimiters.assign(1, *declared);
    text.remove_prefix(std::min(top_line.size() + 1, text.size()));
    first_line = 2;
  }

  const auto header = find_header(text, first_line, delimiters, choice);
  if (!header || header->record.filled() == 0) {
    throw InputError("{} has no header and no rows; check {}.path", path.string(), choice.loader);
  }
  if (header->records_above > 0) {
    log::warning("{}:{}: taking this line as the header, and what is above it as a title", path.string(),
                 header->record.line);
  }
  const std::string_view source = header->record.source;
  const std::size_t body_start = source.data() - text.data() + source.size() + 1;
  Layout layout{.dialect = {.delimiter = header->delimiter},
                .header = header->record,
                .body = text.substr(std::min(body_start, text.size())),
                .body_line = header->record.line + 1 + std::ranges::count(source, '\n')};
  if (header->delimiter == '\t') layout.dialect.quoting = tsv_has_quoting(layout, path);
  return layout;
}

}  // namespace lockstep::table
