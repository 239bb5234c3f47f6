#include <algorithm>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/layout.hpp"

namespace lockstep::table {
namespace {

bool holds(std::string_view text, char letter) { return text.find(letter) != std::string_view::npos; }

/// What speaks for and against quoting in a tab-separated file.
struct QuoteEvidence {
  std::size_t width = 0;
  std::int64_t needed = 0;  ///< enclosed fields with a quote, tab or line break: what a CSV writer encloses
  std::int64_t bare = 0;    ///< fields with a quote that no CSV writer would have left so
  std::int64_t first_needed_line = 0;
  std::int64_t joining_line = 0;  ///< where a pair of quotes first joins lines or cells that fit without it
  std::int64_t first_enclosed_line = 0;
  bool enclosed_for_commas = true;  ///< the enclosed fields are just those with a comma, as Excel has it
  bool fits_unquoted = true;        ///< every line has as many tabs as the header

  bool fits(std::string_view line) const { return std::cmp_equal(std::ranges::count(line, '\t') + 1, width); }

  void weigh(const Record& record) {
    const auto note = [&](std::int64_t& first) { first = first == 0 ? record.line : first; };
    const std::string_view source = record.source;
    std::optional<bool> ends_fit;  // worked out once, if a field holds a tab or a line break
    for (const Field& field : record.fields) {
      const bool enclosed = field.form == Field::Form::enclosed;
      enclosed_for_commas = enclosed_for_commas && enclosed == holds(field.raw, ',');
      if (!enclosed) {
        bare += holds(field.raw, '"');
        continue;
      }
      note(first_enclosed_line);
      const bool spans = holds(field.raw, '\t') || holds(field.raw, '\n');
      if (spans && !ends_fit) {
        ends_fit = fits(source.substr(0, source.find('\n'))) && fits(source.substr(source.rfind('\n') + 1));
      }
      if (spans && *ends_fit) {
        note(joining_line);
      } else if (spans || holds(field.raw, '"')) {
        ++needed;
        note(first_needed_line);
      }
    }
    if (!ends_fit) fits_unquoted &= record.fields.size() == width;
    for (std::size_t start = 0; ends_fit && fits_unquoted && start < source.size();) {
      const std::string_view line = source.substr(start, source.find('\n', start) - start);
      fits_unquoted = fits(line) || trim(line).empty();
      start += line.size() + 1;
    }
  }
};

}  // namespace

// GLUE's TSV files have no quoting, while pandas and spreadsheets quote as in CSV. The whole file decides,
// since a single field such as "Yes" fits both.
bool detect_quoting(TextFile& file, const Layout& layout, ReadContext& reading) {
  if (const AutoFlag key = reading.config().quoting; key != AutoFlag::automatic) return key == AutoFlag::yes;
  if (layout.delimiter != '\t' || layout.has_quoted_names) return true;

  QuoteEvidence evidence{.width = layout.names.size()};
  RecordReader reader(file.preview(), {.delimiter = '\t'}, layout.body_line);
  while (const Record* record = reader.next()) {
    if (!record->is_blank()) evidence.weigh(*record);
  }
  const std::string key = reading.key("quoting");
  if (evidence.needed > evidence.bare) {
    if (evidence.joining_line == 0 || !evidence.fits_unquoted) return true;
    throw InputError(
        "{}: cannot tell whether the quote on this line is text, or opens a field that takes in the cells "
        "after it; set {} to false or true",
        reading.where(evidence.joining_line), key);
  }
  if (evidence.needed > 0) {
    reading.warn(
        "{}: this field looks quoted, but others have bare quotes, so all quotes are kept as text; {} "
        "settles it",
        reading.where(evidence.first_needed_line), key);
    return false;
  }
  const bool only_blank_rows_quote = evidence.bare == 0 && evidence.first_enclosed_line == 0;
  if (only_blank_rows_quote) return evidence.enclosed_for_commas;
  if (evidence.bare > 0 || evidence.joining_line != 0 || !evidence.enclosed_for_commas) return false;
  reading.warn(
      "{}: dropping the quotes around fields with commas, as a spreadsheet adds them; if they are text, set "
      "{} to false",
      reading.where(evidence.first_enclosed_line), key);
  return true;
}

}  // namespace lockstep::table
