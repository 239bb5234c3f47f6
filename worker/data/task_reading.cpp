#include "worker/data/task_reading.hpp"

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/reading.hpp"

namespace lockstep {

ReadRequest task_request(const Config& config, const std::string& section, const ReadConfig& read) {
  ReadRequest request{.loader = section, .config = read, .on_start = {}, .on_progress = {}};
  if (has_labels(config)) return request;
  request.label = LabelUse::none;
  request.has_documents = true;
  if (!config.is_causal()) return request;
  request.choose_fields = [read](std::span<const std::string> columns) {
    const RowFormat format = format_of(read, columns);
    return format == RowFormat::text || read.text_columns.empty() ? columns_of(format, columns)
                                                                  : read.text_columns;
  };
  return request;
}

RowShape shape_of(const FileSummary& file, const ReadRequest& request) {
  const ReadConfig& read = request.config;
  if (!file.field_columns.empty()) return {format_of(read, file.field_columns), 0};
  const RowShape shape{.texts = read.text_template.empty() ? file.text_columns.size() : 1};
  if (!request.choose_fields) return shape;
  const auto key = [&](const char* leaf) { return table::full_key(request.loader, leaf); };
  if (format_of(read, {}) != RowFormat::text) {
    throw InputError("{} is plain text, but {} is {}; with `auto`, each file may have its own",
                     file.places.file, key("format"), read.format);
  }
  if (shape.texts > 1) {
    throw InputError(
        "{}: '{}' are two texts, but a language model's row has one; set {} to prompt and {} to a prompt and "
        "its completion, or join them with {}",
        file.places.file, join(file.text_columns, "' and '"), key("format"), key("text_columns"),
        key("text_template"));
  }
  return shape;
}

std::string describe_reading(const FileSummary& file, const RowShape& shape) {
  if (!file.sample_by.empty()) return fmt::format("a text from each {}", file.sample_by);
  if (shape.format == RowFormat::text)
    return fmt::format("text from '{}'", join(file.text_columns, "' and '"));
  return fmt::format("{} rows from '{}'", name_of(shape.format), join(file.field_columns, "', '"));
}

// Only the middle one of three, Alpaca's input, is optional.
std::string missing_field(const Row& row, const std::vector<std::string>& columns) {
  if (row.fields.empty()) return {};
  for (const std::size_t field : {std::size_t{0}, row.fields.size() - 1}) {
    if (row.fields[field].kind == Cell::Kind::missing)
      return fmt::format("'{}' is null or missing; fill it in or delete the row", columns[field]);
  }
  return {};
}

}  // namespace lockstep
