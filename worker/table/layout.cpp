#include "worker/table/layout.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/limits.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

constexpr std::size_t records_searched = 20;

/// A record near the top, as the header that it may be.
struct Candidate {
  Layout layout;
  std::size_t filled = 0;

  std::size_t width() const { return layout.names.size(); }
};

/// The first records that are not blank, as one delimiter splits them.
using Top = std::vector<Candidate>;

bool has_padded_delimiters(const Record& header, char delimiter) {
  return header.source.find(std::string{delimiter, ' '}) != std::string_view::npos &&
         std::ranges::all_of(std::span(header.fields).subspan(1), [](const Field& field) {
           return field.form == Field::Form::enclosed || field.raw.empty() || field.raw.starts_with(' ');
         });
}

Top read_top(TextFile& file, Dialect dialect, std::int64_t first_line) {
  constexpr std::size_t most_bytes = max_row_bytes / 16;
  Top top;
  RecordReader reader(file.preview(), dialect, first_line);
  for (std::size_t bytes = 0; top.size() < records_searched && bytes < most_bytes;) {
    const Record* record = reader.next();
    if (record == nullptr) break;
    if (record->is_blank()) continue;
    bytes += record->source.size() + record->fields.size() * sizeof(Field);
    Layout layout{
        .delimiter = dialect.delimiter,
        .names = record->names(),
        .line = record->line,
        .body_line = record->line + 1 + std::ranges::count(record->source, '\n'),
        .has_title = !top.empty(),
        .has_quoted_names = std::ranges::count(record->fields, Field::Form::enclosed, &Field::form) > 0,
        .is_padded = has_padded_delimiters(*record, dialect.delimiter)};
    top.push_back(
        {std::move(layout), record->fields.size() - std::ranges::count_if(record->fields, &Field::is_blank)});
  }
  return top;
}

struct Header {
  Layout layout;
  const Candidate* below = nullptr;
  /// Higher is better: names the label, names the texts, starts a table, comes early, has many columns.
  std::tuple<bool, bool, bool, std::int64_t, std::size_t> merit;
};

Header find_header(std::span<const Top> tops, const ColumnChoice& choice) {
  std::optional<Header> best;
  for (const Top& top : tops) {
    for (std::size_t i = 0; i < top.size(); ++i) {
      const auto same_table = [&](const Candidate& other) {
        return top[i].filled > 1 && other.filled > 1 && other.width() == top[i].width();
      };
      Layout layout = top[i].layout;
      const bool needs_label = choice.label_use == LabelUse::required;
      const bool may_name = (top[i].filled > 1 || (i == 0 && !needs_label)) && top[i].width() <= max_columns;
      layout.names_label = may_name && top[i].filled > 1 && has_label_column(layout.names, choice);
      layout.names_texts = may_name && has_text_columns(layout.names, choice);
      // Within a table, a lone word such as "target" or "text" is a value.
      const bool follows_row = i > 0 && top[i - 1].layout.line + 1 == layout.line && same_table(top[i - 1]);
      if (follows_row && !(layout.names_label && (layout.names_texts || !choice.label.empty()))) continue;

      const Candidate* below = i + 1 < top.size() ? &top[i + 1] : nullptr;
      // Below the header of a file with one column, texts with a comma each are no table.
      const bool starts_table =
          below != nullptr && same_table(*below) && (needs_label || i == 0 || layout.names_texts);
      const std::tuple merit(layout.names_label, layout.names_texts, starts_table, -layout.line,
                             top[i].width());
      if (!best || merit > best->merit) best = {std::move(layout), below, merit};
    }
  }
  return *best;
}

/// Whether chosen numbers are names in this header, like the `0,1` that pandas writes, and not values in a
/// row.
bool has_numbers_as_names(const Header& header, const ColumnChoice& choice) {
  const Layout& layout = header.layout;
  if (!choice.label.empty() && choice.label_use == LabelUse::required && !layout.names_label) return false;
  if (choice.texts.empty()) return layout.names_texts || choice.highest_number() > layout.names.size();
  if (!layout.names_texts || header.below == nullptr) return false;
  const std::size_t column = std::ranges::find(layout.names, choice.texts[0]) - layout.names.begin();
  return column < header.below->width() && !parse_number(header.below->layout.names[column]);
}

/// Without names to go by, the delimiter is the one that gives most rows the same number of fields.
Layout headerless_layout(std::span<const Top> tops, const ColumnChoice& choice, const ReadContext& reading) {
  struct Fit {
    double share = 0;
    const Top* top = nullptr;
    std::size_t width = 1;
  };
  std::vector<Fit> fits;
  for (const Top& top : tops) {
    std::map<std::size_t, double> counts;
    for (const Candidate& row : top) ++counts[row.width()];
    const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    if (most == counts.end() || most->first == 1) continue;
    fits.push_back({most->second / static_cast<double>(top.size()), &top, most->first});
  }
  std::ranges::stable_sort(fits, std::greater{}, &Fit::share);
  // Texts have commas far more often than tabs.
  const bool tied =
      fits.size() > 1 && fits[0].share == fits[1].share && fits[0].top->front().layout.delimiter != '\t';
  if (tied || (fits.empty() && choice.label_use == LabelUse::required)) {
    throw InputError("{}: cannot tell what separates the columns; set {}", reading.file(),
                     reading.key("delimiter"));
  }
  const Fit fit = fits.empty() ? Fit{.top = &tops.front()} : fits.front();
  const Layout& first = fit.top->front().layout;
  Layout layout{.delimiter = first.delimiter,
                .names = {},
                .line = first.line,
                .body_line = first.line,
                .has_header = false,
                .by_position = choice.highest_number().has_value()};
  for (std::size_t column = 1; column <= fit.width; ++column) layout.names.push_back(std::to_string(column));
  return layout;
}

/// The delimiter that a first line such as `sep=;` declares.
std::optional<char> declared_delimiter(std::string_view line) {
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || lowercase(line.substr(0, 4)) != "sep=") return std::nullopt;
  const std::string filler = {line[4], '"', ' '};
  if (line.find_first_not_of(filler, 5) != std::string_view::npos) return std::nullopt;
  return line[4];
}

/// Nothing if the file has no header.
std::optional<Layout> header_layout(std::span<const Top> tops, const ColumnChoice& choice,
                                    const ReadContext& reading) {
  const AutoFlag header_key = reading.config().header;
  if (header_key == AutoFlag::no) return std::nullopt;
  Header header = find_header(tops, choice);
  if (!choice.highest_number() || has_numbers_as_names(header, choice)) return std::move(header.layout);

  const ColumnChoice usual{.loader = choice.loader, .texts = {}, .label = {}, .label_use = choice.label_use};
  Layout layout = find_header(tops, usual).layout;
  layout.by_position = true;
  if (header_key == AutoFlag::yes || (layout.names_label && layout.names_texts)) return layout;
  return std::nullopt;
}

}  // namespace

Layout detect_layout(TextFile& file, const ColumnChoice& choice, const ReadContext& reading) {
  const auto declared = declared_delimiter(file.preview().take_line(1).value_or(""));

  std::string delimiters = "\t,;|";
  if (declared) delimiters.assign(1, *declared);
  if (reading.config().delimiter != "auto") delimiters = reading.config().delimiter;

  const std::int64_t first_line = declared ? 2 : 1;
  std::vector<Top> tops;
  for (const char delimiter : delimiters) {
    Top top = read_top(file, {delimiter, reading.config().quoting != AutoFlag::no}, first_line);
    if (!top.empty()) tops.push_back(std::move(top));
  }
  if (tops.empty())
    throw InputError("{} has no header and no rows; check {}", reading.file(), reading.key("path"));
  std::optional<Layout> found = header_layout(tops, choice, reading);
  if (!found && delimiters.starts_with('\t') && reading.config().quoting == AutoFlag::automatic) {
    // Bare quotes would hide that the rows of a TSV file are all as wide.
    Top unquoted = read_top(file, {.delimiter = '\t', .quoting = false}, first_line);
    if (!unquoted.empty()) tops.insert(tops.begin() + 1, std::move(unquoted));
  }
  Layout layout = found ? std::move(*found) : headerless_layout(tops, choice, reading);
  if (layout.names.size() > max_columns) {
    throw InputError("{}: more than the limit of {} columns; check {}", reading.where(layout.line),
                     max_columns, reading.key("delimiter"));
  }
  // One column shows no delimiter, yet a CSV file's quotes are not a TSV file's.
  const bool named_csv =
      lowercase(fs::path(reading.file()).filename().string()).find(".csv") != std::string::npos;
  if (layout.names.size() == 1 && delimiters.size() > 1 && named_csv) layout.delimiter = ',';
  return layout;
}

}  // namespace lockstep::table
