#include <algorithm>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/layout.hpp"
#include "worker/table/limits.hpp"
#include "worker/table/numbers.hpp"
#include "worker/table/table.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

bool is_broken(const Field& field) { return field.form == Field::Form::broken; }

Columns choose(const Layout& layout, ColumnChoice choice, const ReadContext& reading) {
  const std::string where = reading.where(layout.line);
  if (layout.names.size() == 1 && choice.label_use == LabelUse::required) {
    throw InputError(
        "{}: found the one column '{}'; a text and a label are needed, with a tab, comma or semicolon "
        "between them, or whatever {} names",
        where, excerpt(layout.names[0], 60), reading.key("delimiter"));
  }
  const bool header_is_guessed = layout.has_header && reading.config().header != AutoFlag::yes;
  if (header_is_guessed && layout.names.size() == 1 && !layout.names_texts && choice.texts.empty()) {
    throw InputError("{}: cannot tell whether '{}' is a column's name or a text; set {} to true or false",
                     where, excerpt(layout.names[0]), reading.key("header"));
  }
  choice.by_position = layout.by_position;
  const std::string if_unnamed = fmt::format(
      ". If these are not column names, add a header, or set {} to false and number the columns from 1",
      reading.key("header"));
  return choose_columns(layout.names, choice, where, header_is_guessed ? if_unnamed : "");
}

/// Watches the first row of a file that is taken to have no header because its columns are chosen by number.
class FirstRowDoubt {
 public:
  FirstRowDoubt(const Record& first, const Columns& columns) {
    const std::vector<std::string> names = first.names();
    const auto name = [&](std::size_t column) { return column < names.size() ? names[column] : ""; };
    std::vector<std::string> texts;
    texts.reserve(columns.texts.size());
    for (const std::size_t column : columns.texts) texts.push_back(name(column));
    if (columns.label) label_ = name(*columns.label);
    has_usual_name_ = has_text_columns(texts, {}) || column_key(label_).starts_with("label");
    is_settled_ = label_.empty() || is_number(label_);
  }

  void see_later_label(std::string_view label) {
    if (is_settled_) return;
    ++later_rows_;
    later_numbers_ += is_number(std::string(label));
    is_settled_ = lowercase(trim_blanks(label)) == lowercase(label_);
  }

  bool has_usual_name() const { return has_usual_name_; }
  /// Whether its label is a word that none of many rows has, or the only word.
  bool stands_out() const {
    return !is_settled_ && later_rows_ > 0 && (later_rows_ >= 20 || later_numbers_ == later_rows_);
  }

 private:
  static bool is_number(const std::string& label) {
    return parse_number(trim(label)) || plain_number(label, /*decimal_comma=*/true);
  }

  std::string label_;
  bool has_usual_name_ = false;
  bool is_settled_ = false;
  std::int64_t later_rows_ = 0;
  std::int64_t later_numbers_ = 0;
};

class Delimited : public Table {
 public:
  Delimited(TextFile& file, Layout layout, const ColumnChoice& choice, ReadContext& reading)
      : file_(file),
        reading_(reading),
        layout_(std::move(layout)),
        columns_(choose(layout_, choice, reading)),
        quoting_(detect_quoting(file, layout_, reading)),
        reader_(file.read(), {layout_.delimiter, quoting_}, layout_.body_line),
        doubts_first_row_(!layout_.has_header && reading.config().header != AutoFlag::no) {}

  const Columns& columns() const override { return columns_; }
  std::int64_t place() const override { return record_->line; }

  bool next() override {
    while ((record_ = reader_.next()) != nullptr) {
      if (is_empty_row() || is_repeated_header()) continue;
      check_width();
      if (doubts_first_row_) watch_first_row();
      if (columns_.label && has_decimal_comma()) watch_marks(field(*columns_.label).raw);
      return true;
    }
    if (doubt_ && doubt_->stands_out()) throw header_or_row();
    return false;
  }

  Cell cell(std::size_t column) const override {
    const Field used = field(column);
    if (is_broken(used)) throw broken_quote();
    file_.check(used.raw, place());
    std::optional<std::string> number;
    if (column == columns_.label && reading_.config().label_separator != ",") {
      number = plain_number(used.raw, has_decimal_comma());
    }
    return {Cell::Kind::text, number ? std::move(*number) : used.text()};
  }

  Cell kept_cell(std::size_t column) const override { return {Cell::Kind::text, field(column).text()}; }

 private:
  /// Spreadsheets write semicolons between fields where the comma is the decimal mark.
  bool has_decimal_comma() const { return layout_.delimiter == ';'; }

  Field field(std::size_t column) const {
    Field result = column < record_->fields.size() ? record_->fields[column] : Field{};
    if (layout_.is_padded && column > 0 && result.form == Field::Form::plain && result.raw.starts_with(' ')) {
      result.raw.remove_prefix(1);
    }
    return result;
  }

  /// In a file with one column, `""` is how an empty text differs from a blank line.
  bool is_empty_row() const {
    return record_->is_blank() && !(layout_.names.size() == 1 && field(0).form == Field::Form::enclosed);
  }

  /// Files that were joined end to end keep their headers.
  bool is_repeated_header() {
    const auto is_named = [&](std::size_t column) {
      const std::string& name = layout_.names[column];
      return std::ranges::any_of(record_->fields, [&](const Field& other) {
        if (other.raw.size() < name.size()) return false;
        const std::string_view value = trim_blanks(other.raw);
        return value.size() == name.size() && lowercase(value) == lowercase(name);
      });
    };
    if (!layout_.has_header || layout_.names.size() == 1) return false;
    if (!std::ranges::all_of(columns_.texts, is_named) || (columns_.label && !is_named(*columns_.label)))
      return false;
    if (lowercase(join(record_->names())) != lowercase(join(layout_.names))) {
      // One word may be a text, and numbers may be values.
      if (columns_.label ? parse_number(layout_.names[*columns_.label]).has_value()
                         : columns_.texts.size() == 1)
        return false;
      throw InputError("{}: a second header, unlike that on line {}; give the whole file the same columns",
                       reading_.where(place()), layout_.line);
    }
    if (!std::exchange(header_repeats_, true)) {
      reading_.warn("{}: skipping a repeat of the header, and any later ones", reading_.where(place()));
    }
    return true;
  }

  /// Trailing delimiters pass as a habit of the whole file. In one row alone they may be a shifted row's.
  void check_width() {
    const std::size_t width = record_->fields.size();
    const std::size_t expected = layout_.names.size();
    if (width != expected) {
      const std::size_t common = std::min(width, expected);
      const bool only_trailing =
          width <= max_columns &&
          std::ranges::all_of(std::span(record_->fields).subspan(common), &Field::is_blank) &&
          std::ranges::all_of(std::span(layout_.names).subspan(common), &std::string::empty);
      if (!only_trailing || width != first_width_.value_or(width)) throw wrong_width();
    }
    first_width_ = first_width_.value_or(width);
  }

  void watch_first_row() {
    if (doubt_) {
      if (columns_.label) doubt_->see_later_label(field(*columns_.label).raw);
      return;
    }
    if (doubt_.emplace(*record_, columns_).has_usual_name()) throw header_or_row();
    reading_.summary.notices.push_back(
        {Notice::Level::info,
         fmt::format(
             "{}: the columns are chosen by number, so this line is a row; if it is a header, set {} to true",
             reading_.where(place()), reading_.key("header"))});
  }

  void watch_marks(std::string_view label) {
    saw_decimal_comma_ =
        saw_decimal_comma_ || (label.find(',') != std::string_view::npos && plain_number(label, true));
    if (doubtful_point_line_ == 0 && may_have_thousands_point(label)) doubtful_point_line_ = place();
    if (!saw_decimal_comma_ || doubtful_point_line_ == 0) return;
    throw InputError(
        "{}: cannot tell whether this label's point separates thousands, as others have a decimal comma; "
        "remove the point, or write a comma for it",
        reading_.where(doubtful_point_line_));
  }

  InputError header_or_row() const {
    return InputError("{}: cannot tell whether this line is a header or a row; set {} to true or false",
                      reading_.where(layout_.line), reading_.key("header"));
  }

  BadRow broken_quote() const {
    return BadRow(
        "{}: a field starts with a quote that does not close at its end; enclose the whole field in quotes, "
        "and write each quote inside it twice (\"\"), or set {} to false if quotes are text",
        reading_.where(place()), reading_.key("quoting"));
  }

  BadRow wrong_width() const {
    if (std::ranges::any_of(record_->fields, is_broken)) return broken_quote();
    const std::size_t found = record_->fields.size();
    const std::size_t expected = layout_.names.size();
    const std::string culprit = found < expected            ? "a line break"
                                : layout_.delimiter == '\t' ? "a tab"
                                                            : fmt::format("'{}'", layout_.delimiter);
    return BadRow(
        "{}: {}{}, but {} {}; {}{} {}. The row starts `{}`", reading_.where(place()),
        found > max_columns ? "at least " : "", counted(std::ssize(record_->fields), "field"),
        layout_.has_header ? fmt::format("the header on line {} has", layout_.line) : "most rows have",
        expected, found < expected ? "complete or delete the row, or " : "",
        quoting_ ? "put double quotes around a text that holds" : "mend a text that holds", culprit,
        excerpt(record_->source));
  }

  const TextFile& file_;
  ReadContext& reading_;
  Layout layout_;
  Columns columns_;
  bool quoting_;
  RecordReader reader_;
  bool doubts_first_row_;
  std::optional<FirstRowDoubt> doubt_;
  const Record* record_ = nullptr;
  std::optional<std::size_t> first_width_;
  bool header_repeats_ = false;
  bool saw_decimal_comma_ = false;
  std::int64_t doubtful_point_line_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_delimited(TextFile& file, const Layout& layout, const ColumnChoice& choice,
                                      ReadContext& reading) {
  reading.summary.columns = layout.names;
  if (layout.has_title) {
    reading.warn("{}: taking this line as the header, and what is above it as a title",
                 reading.where(layout.line));
  }
  return std::make_unique<Delimited>(file, layout, choice, reading);
}

}  // namespace lockstep::table
