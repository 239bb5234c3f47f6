#include "worker/data/corpus.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {

// A loader's label statistics may have a million of these, so they take the form with the least overhead.
void to_json(nlohmann::json& json, const Sighting& sighting) {
  json = sighting.label + '\xFF' + sighting.place;
}

void from_json(const nlohmann::json& json, Sighting& sighting) {
  const auto& text = json.get_ref<const std::string&>();
  const std::size_t end = text.find('\xFF');
  sighting = {text.substr(0, end), text.substr(end + 1)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowPlaces, file, are_lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Notice, level, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorpusFile, name, places, class_names, first_row)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Skipped, rows, first)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabelStats, rows, numbers, word, fraction, list, singles, lists, items,
                                   has_all_singles, has_all_lists, flags)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorpusNotes, files, text_columns, label_column, texts, token_columns,
                                   readings, skipped, notices, label_stats, unused_columns, refusal)

namespace {

constexpr const char* column_prefix = "column.";

/// A list is stored as its text, this byte, and then each item followed by it. UTF-8 never has it.
constexpr char list_mark = '\xFF';

LabelView parse_label(std::string_view stored) {
  std::size_t end = stored.find(list_mark);
  LabelView label{stored.substr(0, end)};
  if (end == std::string_view::npos) return label;
  label.items.emplace();
  for (std::size_t begin = end + 1; begin < stored.size(); begin = end + 1) {
    end = stored.find(list_mark, begin);
    label.items->push_back(stored.substr(begin, end - begin));
  }
  return label;
}

}  // namespace

void Skipped::add(const Skipped& more) {
  if (rows == 0) first = more.first;
  rows += more.rows;
}

void CorpusNotes::lend_columns(ReadConfig& read) const {
  if (text_columns.empty()) return;  // fields go by each file's format
  if (read.text_columns.empty() && read.text_template.empty()) read.text_columns = text_columns;
  if (read.label_column.empty()) read.label_column = label_column;
}

Corpus::Corpus(CacheEntry entry)
    : entry_(std::move(entry)),
      notes_(std::make_shared<const CorpusNotes>(
          nlohmann::json::from_msgpack(entry_.text("notes")).get<CorpusNotes>())),
      offsets_(entry_.array<std::int64_t>("offsets")),
      ids_(entry_.array<std::int32_t>("ids")),
      truncated_(entry_.array<std::uint8_t>("truncated")),
      places_(entry_.array<std::int64_t>("places")),
      first_texts_(entry_.array<std::uint64_t>("first_texts")),
      label_offsets_(entry_.array<std::int64_t>("label_offsets")),
      labels_(entry_.text("labels")) {
  for (const std::string& name : notes_->token_columns)
    columns_.push_back(entry_.array<char>(column_prefix + name));
}

std::span<const char> Corpus::column_bytes(std::string_view name, std::int64_t row) const {
  const std::vector<std::string>& names = notes_->token_columns;
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw Failure("the rows of {} have no token column '{}'", origin(), name);
  const std::span<const char> all = columns_[found - names.begin()];
  const std::size_t width = all.size() / ids_.size();
  return all.subspan(offsets_[row] * width, length(row) * width);
}

std::string Corpus::origin() const {
  const std::vector<CorpusFile>& files = notes_->files;
  const std::string& first = files.front().places.file;
  return files.size() == 1 ? first : first + " and " + counted(std::ssize(files) - 1, "more file");
}

LabelView Corpus::label(std::int64_t row) const {
  return parse_label(labels_.substr(label_offsets_[row], label_offsets_[row + 1] - label_offsets_[row]));
}

std::string Corpus::place(std::int64_t row) const {
  const auto [file, place] = document(row);
  return notes_->files[file].places(place);
}

std::pair<std::int64_t, std::int64_t> Corpus::document(std::int64_t row) const {
  const auto after = std::ranges::upper_bound(notes_->files, row, {}, &CorpusFile::first_row);
  return {after - notes_->files.begin() - 1, places_[row]};
}

CorpusWriter::CorpusWriter(EntryWriter& entry)
    : entry_(entry),
      offsets_(entry.array("offsets")),
      ids_(entry.array("ids")),
      truncated_(entry.array("truncated")),
      places_(entry.array("places")),
      first_texts_(entry.array("first_texts")),
      label_offsets_(entry.array("label_offsets")),
      labels_(entry.array("labels")) {
  offsets_.add(tokens_);
  label_offsets_.add(label_bytes_);
}

void CorpusWriter::begin_file(CorpusFile file) {
  file.first_row = rows_;
  notes_.files.push_back(std::move(file));
}

void CorpusWriter::add(const Row& row, const TokenRow& tokens) {
  if (rows_++ == 0) {
    for (const TokenRow::Column& column : tokens.columns)
      columns_.push_back(&entry_.array(column_prefix + notes_.token_columns.emplace_back(column.name)));
  }
  if (!std::ranges::equal(tokens.columns, notes_.token_columns, {}, &TokenRow::Column::name))
    throw Failure("{} has other token columns than the rows before it",
                  notes_.files.back().places(row.place));
  ids_.add_all(std::span(tokens.ids));
  for (std::size_t column = 0; column < columns_.size(); ++column)
    columns_[column]->add_bytes(tokens.columns[column].bytes);
  offsets_.add(tokens_ += std::ssize(tokens.ids));
  truncated_.add(static_cast<std::uint8_t>(tokens.truncated));
  places_.add(row.place);
  first_texts_.add(row.texts.size() < 2 ? 0 : Checksum().add(trim(row.texts.front())).value());

  std::string label = row.label;
  if (row.label_list) {
    label += list_mark;
    for (const std::string& item : *row.label_list) label += item + list_mark;
  }
  labels_.add_bytes(label);
  label_offsets_.add(label_bytes_ += std::ssize(label));
  label_counter_.add(parse_label(label), [&] { return notes_.files.back().places(row.place); });
}

void CorpusWriter::finish() {
  notes_.label_stats = std::move(label_counter_).finish();
  std::string bytes;
  nlohmann::json::to_msgpack(notes_, bytes);  // which, unlike JSON, takes a path that is not UTF-8
  entry_.array("notes").add_bytes(bytes);
}

}  // namespace lockstep
