#include "common/activity.hpp"
#include "worker/table/columnar.hpp"
#include "worker/table/table.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

/// A Parquet or Arrow file.
class TypedTable : public Table {
 public:
  TypedTable(const fs::path& path, const ColumnChoice& choice, ReadContext& reading)
      : file_(open_columnar(path)), progress_(reading.request.on_progress) {
    FileSummary& summary = reading.summary;
    summary.places.are_lines = false;
    summary.columns = file_->column_names();
    columns_ = choose_columns(summary.columns, choice, reading.file());
    if (columns_.label) summary.class_names = file_->class_names(*columns_.label);

    std::vector<std::size_t> selected;
    for (std::size_t column = 0; column < summary.columns.size(); ++column) {
      const bool is_wanted =
          reading.request.keep_cells || reading.request.is_watched(summary.columns[column]);
      const bool kept = is_wanted && file_->is_readable(column);
      if (kept || columns_.uses(column)) {
        slots_.emplace_back(selected.size());
        selected.push_back(column);
        continue;
      }
      slots_.emplace_back();
      if (reading.request.keep_cells) {
        reading.warn("{}: the column '{}' cannot be written as text, so it is left empty", reading.file(),
                     excerpt(summary.columns[column]));
      }
    }
    if (progress_) {
      bytes_ = File::open(path).size();
      rows_ = file_->row_count();
    }
    file_->select(selected);
  }

  const Columns& columns() const override { return columns_; }
  std::int64_t place() const override { return place_; }

  bool next() override {
    constexpr std::int64_t rows_per_report = 1024;
    const bool reports = place_ % rows_per_report == 0;
    if (reports) activity::tick();
    if (reports && progress_ && place_ < rows_) {
      const double share = static_cast<double>(place_) / static_cast<double>(rows_);
      progress_(static_cast<std::int64_t>(share * static_cast<double>(bytes_)));
    }
    ++place_;
    if (file_->next(cells_)) return true;
    if (progress_) progress_(bytes_);
    return false;
  }

  Cell cell(std::size_t column) const override {
    return slots_[column] ? cells_[*slots_[column]] : Cell{Cell::Kind::json, "(binary)"};
  }
  Cell kept_cell(std::size_t column) const override { return slots_[column] ? cell(column) : Cell{}; }

 private:
  std::unique_ptr<ColumnarFile> file_;
  Progress progress_;
  Columns columns_;
  std::vector<std::optional<std::size_t>> slots_;  ///< each column's position in `cells_`
  std::vector<Cell> cells_;
  std::int64_t place_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_typed(const fs::path& path, const ColumnChoice& choice, ReadContext& reading) {
  return std::make_unique<TypedTable>(path, choice, reading);
}

}  // namespace lockstep::table
