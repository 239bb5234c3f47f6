#include "worker/table/columnar_module.hpp"

#include <algorithm>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/utf8.h>

#include "worker/table/columnar_batches.hpp"
#include "worker/table/columnar_cells.hpp"
#include "worker/table/columnar_features.hpp"

namespace lockstep::table {
namespace {

bool holds_integers(const arrow::DataType& type) {
  return arrow::is_integer((arrow::is_list(type.id()) ? *type.field(0)->type() : type).id());
}

class Reader : public ColumnarFile {
 public:
  Reader(fs::path path, ColumnarFormat format)
      : path_(std::move(path)),
        batches_(guarded([&] { return open_batches(path_, format); })),
        schema_(batches_->schema()),
        names_(schema_->field_names()) {
    arrow::util::InitializeUTF8();
    if (const auto& metadata = schema_->metadata()) {
      class_names_ = class_names_in_features(metadata->Get("huggingface").ValueOr(""));
    }
  }

  const std::vector<std::string>& column_names() const override { return names_; }

  std::vector<std::string> class_names(std::size_t column) const override {
    // The metadata outlives a change of the column's type by tools that know nothing of it.
    const auto found = class_names_.find(names_.at(column));
    if (found == class_names_.end() || !holds_integers(type_of(column))) return {};
    return found->second;
  }

  bool is_readable(std::size_t column) const override { return has_cells(type_of(column)); }

  std::int64_t row_count() override {
    return guarded([&] { return batches_->row_count(); });
  }

  void select(std::span<const std::size_t> columns) override {
    fields_.clear();
    for (const std::size_t column : columns) {
      if (!is_readable(column)) {
        throw InputError(
            "{}: the column '{}' is of type {}, which cannot be read as text; use another column",
            path_.string(), names_[column], type_of(column).ToString());
      }
      fields_.push_back(static_cast<int>(column));
    }
    std::ranges::sort(fields_);
    fields_.erase(std::unique(fields_.begin(), fields_.end()), fields_.end());
    selected_.clear();
    for (const std::size_t column : columns) {
      const auto position = std::ranges::find(fields_, static_cast<int>(column)) - fields_.begin();
      selected_.push_back({column, static_cast<int>(position), !class_names(column).empty(), nullptr});
    }
    rows_read_ = batch_start_ = batch_end_ = 0;
    ended_ = false;
    guarded([&] { batches_->start(fields_); });
  }

  bool next(std::vector<Cell>& cells) override {
    while (!ended_ && rows_read_ == batch_end_) guarded([&] { read_batch(); });
    if (ended_) return false;
    const std::int64_t row = rows_read_++ - batch_start_;
    cells.resize(selected_.size());
    for (std::size_t index = 0; index < cells.size(); ++index) {
      const Selected& selected = selected_[index];
      Cell& cell = cells[index];
      guarded([&] { read_cell(*selected.array, row, cell); });
      if (selected.has_classes && cell.text == "-1") cell = {};
      if (cell.kind == Cell::Kind::text && !arrow::util::ValidateUTF8(cell.text)) {
        throw BadRow("{}: row {}: '{}' is not valid UTF-8; fix or delete the row", path_.string(), rows_read_,
                     names_[selected.column]);
      }
    }
    return true;
  }

 private:
  struct Selected {
    std::size_t column;
    int position;  ///< in a batch
    bool has_classes;
    std::shared_ptr<arrow::Array> array;
  };

  template <typename Action>
  std::invoke_result_t<Action> guarded(const Action& action) const {
    try {
      return action();
    } catch (const std::exception& error) {
      throw InputError("{} is damaged or cut short{}: {}; copy or export it again", path_.string(),
                       rows_read_ > 0 ? fmt::format(" after row {}", rows_read_) : "", error.what());
    }
  }

  const arrow::DataType& type_of(std::size_t column) const { return *schema_->fields().at(column)->type(); }

  void read_batch() {
    const auto batch = batches_->next();
    ended_ = batch == nullptr;
    if (ended_) return;
    if (const arrow::Status status = batch->Validate(); !status.ok())
      throw std::runtime_error(status.message());
    for (Selected& selected : selected_) {
      selected.array = batch->column(selected.position);
      validate(*selected.array);
    }
    batch_start_ = batch_end_;
    batch_end_ += batch->num_rows();
  }

  fs::path path_;
  std::int64_t rows_read_ = 0;
  std::int64_t batch_start_ = 0;
  std::int64_t batch_end_ = 0;
  bool ended_ = true;
  std::unique_ptr<Batches> batches_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<std::string> names_;
  std::map<std::string, std::vector<std::string>> class_names_;
  std::vector<int> fields_;
  std::vector<Selected> selected_;
};

}  // namespace

ColumnarFile* lockstep_open_columnar(const fs::path& path, ColumnarFormat format) {
  return new Reader(path, format);
}

}  // namespace lockstep::table
