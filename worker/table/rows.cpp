#include "worker/table/rows.hpp"

#include <algorithm>
#include <array>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/columnar.hpp"
#include "worker/table/formats.hpp"
#include "worker/table/json_syntax.hpp"
#include "worker/table/row_checks.hpp"
#include "worker/table/text_template.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace table {
namespace {

/// What a spreadsheet leaves in a cell whose formula failed.
constexpr auto formula_errors =
    std::to_array<std::string_view>({"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!"});

std::vector<std::string> split_label(std::string_view label, std::string_view separator) {
  std::vector<std::string> items;
  while (!label.empty()) {
    const std::string_view item = label.substr(0, label.find(separator));
    if (!is_blank(item)) items.emplace_back(trim_blanks(item));
    label.remove_prefix(std::min(item.size() + separator.size(), label.size()));
  }
  return items;
}

/// Makes rows of a table's cells, in the same way for every format.
class RowReader {
 public:
  RowReader(const std::string& file, const ReadRequest& request)
      : reading_{request, {}},
        choice_{request.loader, request.config.text_columns, request.config.label_column, request.label} {
    reading_.summary.places.file = file;
    choice_.has_documents = request.has_documents;
    choice_.has_word_lists = request.has_word_lists;
    choice_.has_candidates = request.has_candidates;
    choice_.ignored = request.config.ignore_fields;
    choice_.fields = request.choose_fields;
    if (request.config.text_template.empty()) {
      const bool is_alpaca = choice_.fields && request.config.format == RowFormat::alpaca;
      if (choice_.texts.size() <= 2 || request.has_candidates || is_alpaca) return;
      throw InputError("{} names {} columns; it takes one or two, and {} joins more", choice_.text_key(),
                       choice_.texts.size(), reading_.key("text_template"));
    }
    template_.emplace(request.config.text_template, reading_.key("text_template"));
    if (!choice_.texts.empty() && choice_.texts != template_->columns()) {
      throw InputError("{} and {} are both set; keep one", choice_.text_key(), reading_.key("text_template"));
    }
    choice_.texts = template_->columns();
    choice_.from_template = true;
  }

  FileSummary read_text(const ByteSource& source, const TakeRow& take) {
    refuse_foreign_format(source);
    TextFile file(source, reading_);
    std::unique_ptr<Table> table;
    try {
      table = open_text_table(file, choice_, reading_);
    } catch (const BadRow& fault) {
      throw with_remedy(fault);
    }
    return read(*table, take);
  }

  FileSummary read_columnar(const fs::path& path, const TakeRow& take) {
    return read(*open_typed(path, choice_, reading_), take);
  }

 private:
  FileSummary read(Table& table, const TakeRow& take) {
    FileSummary& summary = reading_.summary;
    const Columns& columns = table.columns();
    for (const std::size_t column : columns.texts)
      (columns.are_fields ? summary.field_columns : summary.text_columns).push_back(summary.columns[column]);
    if (columns.label) summary.label_column = summary.columns[*columns.label];
    if (reading_.request.on_start) reading_.request.on_start(summary);

    const auto hand_over = [&](Row&& row) {
      if (template_ && !columns.are_fields) row.texts = {template_->fill(row.texts)};
      ++summary.rows;
      return take(std::move(row));
    };
    std::optional<Row> total;  // held back until another row shows that it is no footer
    while (std::optional<Row> row = next_row(table)) {
      if (total && !hand_over(*std::exchange(total, std::nullopt))) return summary;
      if (checks_.saw_total()) {
        total = std::move(row);
      } else if (!hand_over(std::move(*row))) {
        return summary;
      }
    }
    if (total) {
      skip_or_throw(BadRow("{}: this row holds the sum of the labels above it; delete it",
                           reading_.where(total->place)));
    }
    // A file that is one document may be blank, as any other document may.
    if (summary.rows + summary.skipped == 0 && summary.sample_by != SampleBy::file) {
      if (saw_blank_)
        throw InputError("{} has only blank texts; check {}", reading_.file(), reading_.key("text_columns"));
      throw InputError("{} has {}no rows; check {}", reading_.file(),
                       summary.places.are_lines ? "a header but " : "", reading_.key("path"));
    }
    checks_.finish();
    return summary;
  }

  std::optional<Row> next_row(Table& table) {
    while (true) {
      try {
        if (!table.next()) return std::nullopt;
        Row row = make_row(table);
        if (!choice_.has_documents) {
          checks_.see(row);
        } else if (row.place != last_place_ && row.fields.empty() &&
                   std::ranges::all_of(row.texts, is_blank)) {
          saw_blank_ = true;
          continue;
        }
        last_place_ = row.place;
        return row;
      } catch (const BadRow& fault) {
        skip_or_throw(fault);
      }
    }
  }

  InputError with_remedy(const BadRow& fault) const {
    if (reading_.request.keep_cells) return InputError("{}", fault.what());  // each row must come out again
    return InputError("{} (`{}: skip` leaves such rows out)", fault.what(), reading_.key("on_bad_row"));
  }

  void skip_or_throw(const BadRow& fault) {
    if (!reading_.skips_bad_rows()) throw with_remedy(fault);
    if (reading_.summary.skipped++ == 0) reading_.summary.first_skipped = fault.what();
  }

  Row make_row(const Table& table) {
    const std::vector<std::string>& names = reading_.summary.columns;
    Row row;
    row.place = table.place();
    for (const std::size_t column : table.columns().texts) {
      Cell cell = table.cell(column);
      if (table.columns().are_fields) {
        row.fields.push_back(std::move(cell));
        continue;
      }
      const std::size_t candidate = choice_.has_candidates && !template_ ? row.texts.size() : 0;  // from 1
      if (cell.kind == Cell::Kind::missing && candidate < 2) {
        throw BadRow("{}: no text: '{}' is null or missing; fill it in or delete the row",
                     reading_.where(row.place), names[column]);
      }
      if (cell.kind == Cell::Kind::json && candidate == 0) {
        throw BadRow("{}: '{}' is `{}`, but a text must be one string, number or boolean",
                     reading_.where(row.place), names[column], excerpt(cell.text));
      }
      row.texts.push_back(std::move(cell.text));
      if (choice_.has_candidates) row.text_kinds.push_back(cell.kind);
    }
    if (const auto column = table.columns().label) {
      try {
        set_label(row, table.cell(*column));
      } catch (const BadRow&) {
        if (reading_.request.label == LabelUse::required) throw;
      }
    }
    for (; columns_seen_ < names.size(); ++columns_seen_) {  // JSON's rows may bring new ones
      if (!table.columns().uses(columns_seen_) && reading_.request.is_watched(names[columns_seen_]))
        watched_.push_back(columns_seen_);
    }
    for (const std::size_t column : watched_) {
      Cell cell = table.cell(column);
      if (is_blank(cell.text) || cell.text == "[]" || cell.text == "{}") continue;
      row.others.push_back({names[column], column_key(names[column]), std::move(cell)});
    }
    if (reading_.request.keep_cells) {
      for (std::size_t column = 0; column < names.size(); ++column)
        row.cells.push_back(table.kept_cell(column));
    }
    return row;
  }

  void set_label(Row& row, const Cell& cell) const {
    const std::string& name = reading_.summary.label_column;
    const std::string_view label = trim_blanks(cell.text);
    if (label.empty() || (label.starts_with('#') && std::ranges::count(formula_errors, label) > 0)) {
      if (reading_.request.label != LabelUse::required) return;
      const std::string_view absent = reading_.summary.class_names.empty() ? "null or missing" : "null or -1";
      throw BadRow("{}: no label: '{}' is {}; fill it in or delete the row", reading_.where(row.place), name,
                   cell.kind == Cell::Kind::missing ? absent
                   : label.empty()                  ? "empty"
                                                    : label);
    }
    row.label_list = parse_list(label);
    if (!row.label_list && cell.kind == Cell::Kind::json) {
      throw BadRow("{}: '{}' is `{}`, but a label must be a string, number or boolean, or a list of them",
                   reading_.where(row.place), name, excerpt(label));
    }
    const std::string& separator = reading_.config().label_separator;
    if (!row.label_list && !separator.empty()) row.label_list = split_label(label, separator);
    row.label = label;
  }

  ReadContext reading_;
  ColumnChoice choice_;
  std::optional<TextTemplate> template_;
  RowChecks checks_{reading_};
  std::int64_t last_place_ = 0;  ///< which a later part of the same document has too
  bool saw_blank_ = false;
  std::size_t columns_seen_ = 0;
  std::vector<std::size_t> watched_;
};

}  // namespace
}  // namespace table

const OtherField* Row::other(std::string_view key) const {
  const auto found = std::ranges::find(others, key, &OtherField::key);
  return found == others.end() ? nullptr : &*found;
}

bool ReadRequest::is_watched(const std::string& column) const {
  if (!watches) return false;
  const std::string key = table::column_key(column);
  return watches(key) && std::ranges::count(config.ignore_fields, key, table::column_key) == 0;
}

std::string RowPlaces::operator()(std::int64_t place) const {
  return fmt::format("{}{}{}", file, are_lines ? ":" : ": row ", place);
}

FileSummary read_rows(const fs::path& path, const ReadRequest& request, const TakeRow& take) {
  if (std::error_code unreadable; fs::is_other(path, unreadable)) {
    throw InputError(
        "{}: {} is a pipe or a device; save it to a file, which every worker and every resume can read",
        table::full_key(request.loader, "path"), path.string());
  }
  const auto source = table::ByteSource::of_file(path);
  if (!table::is_columnar(table::first_bytes(*source.open(), 8))) return read_rows(source, request, take);
  return table::RowReader(source.name(), request).read_columnar(path, take);
}

FileSummary read_rows(const table::ByteSource& source, const ReadRequest& request, const TakeRow& take) {
  return table::RowReader(source.name(), request).read_text(source, take);
}

}  // namespace lockstep
