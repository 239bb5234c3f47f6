#include "worker/table/row_writer.hpp"

#include <set>

#include <nlohmann/json.hpp>

#include "common/csv.hpp"
#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

using table::Cell;

char delimiter_of(const fs::path& path) {
  const std::string ending = lowercase(path.extension().string());
  if (ending == ".csv") return ',';
  if (ending == ".tsv") return '\t';
  if (ending == ".jsonl" || ending == ".ndjson") return 0;
  throw InputError("--output {} must end in .csv, .tsv or .jsonl", path.string());
}

File create_beside(const fs::path& path) {
  try {
    if (fs::is_directory(path)) throw InputError("--output {} is a folder", path.string());
    if (path.has_parent_path()) fs::create_directories(path.parent_path());
    return File::create(path.string() + ".partial-" + unique_token());
  } catch (const Failure& error) {
    throw InputError("--output {}: {}", path.string(), error.what());
  } catch (const fs::filesystem_error& error) {
    throw InputError("--output {}: {}", path.string(), error.code().message());
  }
}

std::string json_value(const Cell& cell) {
  if (cell.kind == Cell::Kind::missing) return "null";
  return cell.kind == Cell::Kind::text || !nlohmann::json::accept(cell.text) ? json_string(cell.text)
                                                                             : cell.text;
}

}  // namespace

RowWriter::RowWriter(fs::path path)
    : path_(std::move(path)), delimiter_(delimiter_of(path_)), file_(create_beside(path_)) {}

RowWriter::~RowWriter() {
  std::error_code committed;
  fs::remove(file_.path(), committed);
}

void RowWriter::start(const std::vector<std::string>& columns) {
  std::vector<Cell> header;
  std::set<std::string> taken;
  for (std::string name : columns) {
    header.push_back({Cell::Kind::text, name});
    while (!taken.insert(name).second) name += '_';
    keys_.push_back(json_string(name));
  }
  if (delimiter_ != 0) write(header);
}

void RowWriter::write(const std::vector<Cell>& cells) {
  for (std::size_t column = 0; column < cells.size(); ++column) {
    if (delimiter_ == 0) {
      pending_ += (column == 0 ? "{" : ", ") + keys_.at(column) + ": " + json_value(cells[column]);
    } else {
      pending_.append(column == 0 ? 0 : 1, delimiter_).append(csv_field(cells[column].text));
    }
  }
  pending_ += delimiter_ == 0 ? "}\n" : "\n";
  if (pending_.size() > 1 << 16) file_.write(std::exchange(pending_, {}));
}

void RowWriter::commit() {
  file_.write(std::exchange(pending_, {}));
  file_.sync();
  rename_durably(file_.path(), path_);
}

}  // namespace lockstep
