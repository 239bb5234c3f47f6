#include "worker/table/limits.hpp"
#include "worker/table/table.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

/// A longer document is handed over in parts.
constexpr std::size_t part_bytes = 64 << 10;

class PlainText : public Table {
 public:
  PlainText(TextFile& file, SampleBy unit, bool has_parts)
      : file_(file),
        window_(file.read()),
        is_line_(unit == SampleBy::line),
        is_file_(unit == SampleBy::file),
        has_parts_(has_parts) {}

  const Columns& columns() const override { return columns_; }
  std::int64_t place() const override { return place_; }

  // After a BadRow it goes on with the same text, which lacks only the bad line.
  bool next() override {
    while (true) {
      const bool starts_line = !is_mid_line_;
      if (starts_line && is_line_ && end_text()) return true;
      line_ += starts_line ? 1 : 0;
      const std::string_view stretch = take_stretch();
      if (stretch.empty()) return end_text();
      if (!is_file_ && starts_line && !is_mid_line_ && is_blank(stretch)) {
        if (end_text()) return true;
        continue;
      }
      file_.check(stretch, line_);
      if (!std::exchange(is_in_text_, true)) place_ = line_;
      gathered_ += stretch;
      if (has_parts_ && gathered_.size() > part_bytes) return end_part();
      if (gathered_.size() > max_row_bytes + 1) throw window_.too_long(place_);
    }
  }

  Cell cell(std::size_t /*column*/) const override { return {Cell::Kind::text, text_}; }
  Cell kept_cell(std::size_t column) const override { return cell(column); }

 private:
  /// Consumes the rest of a line with its end, or with `has_parts_` some of a long one.
  std::string_view take_stretch() {
    const auto is_long = [&] { return has_parts_ && window_.text().size() > part_bytes; };
    std::size_t end = window_.text().find('\n');
    while (end == std::string_view::npos && !is_long() && window_.grow()) end = window_.text().find('\n');
    const std::string_view text = window_.text();
    is_mid_line_ = end == std::string_view::npos && is_long();
    if (end == std::string_view::npos && !is_mid_line_ && window_.is_full()) throw window_.too_long(line_);
    const std::size_t size =
        is_mid_line_ ? character_start(text, part_bytes) : std::min(end, text.size()) + 1;
    const std::string_view stretch = text.substr(0, size);
    window_.consume(stretch.size());
    return stretch;
  }

  /// A last line end belongs to a line or a paragraph only if more of it follows.
  bool end_part() {
    text_.swap(gathered_);
    gathered_.clear();
    if (!is_file_ && text_.ends_with('\n')) {
      text_.pop_back();
      gathered_ = '\n';
    }
    return !text_.empty();
  }

  bool end_text() {
    const bool has_text = end_part();
    gathered_.clear();
    is_in_text_ = false;
    return has_text;
  }

  const TextFile& file_;
  TextWindow window_;
  bool is_line_;
  bool is_file_;
  bool has_parts_;
  Columns columns_{.texts = {0}, .label = std::nullopt};
  std::string text_;
  std::string gathered_;
  bool is_in_text_ = false;
  bool is_mid_line_ = false;
  std::int64_t line_ = 0;
  std::int64_t place_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_plain_text(TextFile& file, const ColumnChoice& choice, ReadContext& reading) {
  SampleBy& unit = reading.summary.sample_by.emplace(reading.config().sample_by);
  if (unit == SampleBy::automatic) unit = choice.has_documents ? SampleBy::paragraph : SampleBy::line;
  if (choice.texts.size() > 1) {
    throw InputError(
        "{} is read as plain text, with one text a {}, but {} names {} columns; if it is a "
        "table, set {} and {}",
        reading.file(), unit, choice.text_key(), choice.texts.size(), reading.key("delimiter"),
        reading.key("header"));
  }
  reading.summary.columns = {choice.texts.empty() ? "text" : choice.texts[0]};
  return std::make_unique<PlainText>(file, unit, choice.has_documents && !choice.from_template);
}

}  // namespace lockstep::table
