#include "worker/data/corpus_pass.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/progress.hpp"
#include "common/text.hpp"
#include "worker/data/corpus.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"

namespace lockstep {
namespace {

/// Thousands of shards may each have the same thing to say.
constexpr std::size_t most_notices = 20;
constexpr std::size_t most_unused_columns = 100;

std::int64_t size_of(const DataFile& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file.path, error);
  return error ? 0 : static_cast<std::int64_t>(size);
}

/// Such as "a text from each paragraph".
std::string describe_reading(const FileSummary& file, const RowShape& shape) {
  if (!shape.reading.empty()) return shape.reading;
  if (file.sample_by) return fmt::format("a text from each {}", *file.sample_by);
  if (!file.label_column.empty())
    return fmt::format("words from '{}', tags from '{}'", join(file.field_columns), file.label_column);
  if (shape.format == RowFormat::text) {
    return fmt::format("text from '{}'",
                       join(file.text_columns.empty() ? file.field_columns : file.text_columns, "' and '"));
  }
  return fmt::format("{} rows from '{}'", name_of(shape.format), join(file.field_columns, "', '"));
}

/// What is wrong with a row of fields, or nothing. Only the middle one of three, Alpaca's input, is optional.
std::string missing_field(const Row& row, const std::vector<std::string>& columns) {
  if (row.fields.empty()) return {};
  for (const std::size_t field : {std::size_t{0}, row.fields.size() - 1}) {
    if (row.fields[field].kind == Cell::Kind::missing)
      return fmt::format("'{}' is null or missing; fill it in or delete the row", columns[field]);
  }
  return {};
}

class CorpusPass {
 public:
  CorpusPass(EntryWriter& entry, const RowSchema& schema, CorpusOrder order, RowEncoder& encoder,
             const ThreadBudget& thread_budget)
      : schema_(schema),
        order_(std::move(order)),
        encoder_(encoder),
        writer_(entry),
        splitter_([this](Passage&& passage) { pool_.add(std::move(passage)); }),
        pool_(
            thread_budget, [this](const Passage& passage) { return encode(passage); },
            [this](const Passage& passage, const Encoded& encoded) { store(passage, encoded); }) {}

  void read_all(const std::vector<DataFile>& files) {
    std::int64_t total = 0;
    for (const DataFile& file : files) total += size_of(file);
    const std::string& title = order_.section;
    ProgressBar progress({title, "tokenising " + title, "tokenised " + title}, total);
    for (std::int64_t done = 0; const DataFile& file : files) {
      read_or_detect(file, [&](std::int64_t bytes) { progress.show(done + bytes); });
      done += size_of(file);
    }
    CorpusNotes& notes = writer_.notes();
    if (writer_.rows() == 0 && notes.skipped.rows == 0)
      throw InputError("{} has only blank texts; check {}", title, key("path"));
    if (writer_.rows() == 0)
      throw InputError("{} has no usable row; the first is {}", title, notes.skipped.first);
    if (notices_ > most_notices)
      notes.notices.push_back(
          {.text = fmt::format("{} has {} more notices", title, notices_ - most_notices)});
    writer_.finish();
    progress.finish();
  }

 private:
  std::string key(const char* leaf) const { return table::full_key(order_.section, leaf); }

  void read_or_detect(const DataFile& file, const table::Progress& progress) {
    const std::size_t begun = writer_.notes().files.size();
    try {
      return read_file(file, order_.read, progress);
    } catch (const InputError&) {
      if (!order_.may_detect || writer_.notes().files.size() > begun) throw;
    }
    ReadConfig read = order_.read;
    read.text_columns.clear();
    read.text_template.clear();
    read.label_column.clear();
    read_file(file, read, progress);
    notify({.text = fmt::format(
                "{} lacks the columns that train_loader names, so its own are detected; {} chooses them",
                file.path.string(), key("text_columns"))});
  }

  void read_file(const DataFile& file, const ReadConfig& read, const table::Progress& progress) {
    ReadRequest request = schema_.request_for(order_.section, read);
    request.on_start = [&](const FileSummary& summary) {
      begin(file, summary, schema_.shape_of(summary, request));
    };
    request.on_progress = progress;
    const FileSummary summary = read_rows(file.path, request, [&](Row&& row) {
      check_fields(row);
      if (request.has_documents && shape_.is_one_text()) {
        splitter_.add(std::move(row));
      } else {
        pool_.add({std::move(row)});
      }
      return true;
    });
    splitter_.finish();
    pool_.drain();
    writer_.notes().skipped.add({summary.skipped, summary.first_skipped});
    for (const Notice& notice : summary.notices) notify(notice);
    note_unused_columns(summary, request);
  }

  void check_fields(const Row& row) {
    std::string& refusal = writer_.notes().refusal;
    if (refusal.empty()) refusal = schema_.refusal(order_.section, file_, shape_, row);
    if (!refusal.empty() && !order_.has_begun) throw InputError("{}", refusal);
  }

  void note_unused_columns(const FileSummary& file, const ReadRequest& request) {
    std::vector<std::string>& unused = writer_.notes().unused_columns;
    for (const std::string& name : file.columns) {
      const auto is_in = [&](const std::vector<std::string>& names) {
        return std::ranges::count(names, name) > 0;
      };
      if (name.empty() || name == file.label_column || is_in(file.text_columns) ||
          is_in(file.field_columns) || is_in(unused))
        continue;
      const bool is_honoured = request.is_watched(name) && schema_.honours(shape_, table::column_key(name));
      if (!is_honoured && unused.size() < most_unused_columns) unused.push_back(name);
    }
  }

  void notify(const Notice& notice) {
    if (++notices_ <= most_notices) writer_.notes().notices.push_back(notice);
  }

  void begin(const DataFile& file, const FileSummary& summary, const RowShape& shape) {
    const auto listed = file.class_names.find(summary.label_column);
    shape_ = shape;
    file_ = summary;
    if (summary.class_names.empty() && listed != file.class_names.end()) file_.class_names = listed->second;
    writer_.begin_file({file.name, summary.places, file_.class_names});
    encoder_.require_room(shape);
    encoder_.begin_file(file_, shape, order_.section);

    CorpusNotes& notes = writer_.notes();
    if (notes.files.size() == 1) {
      notes.text_columns = summary.text_columns;
      notes.label_column = summary.label_column;
      notes.texts = shape.texts == 2 ? 2 : 1;
      if (schema_.has_labels()) notes.lend_columns(order_.read);
    }
    if (schema_.has_labels() && summary.field_columns.empty()) return;
    std::string reading = describe_reading(summary, shape);
    if (std::ranges::count(notes.readings, reading) == 0) notes.readings.push_back(std::move(reading));
  }

  Encoded encode(const Passage& passage) const {
    if (std::string fault = missing_field(passage.row, file_.field_columns); !fault.empty())
      return {{}, std::move(fault)};
    try {
      return {encoder_.encode(shape_, passage), {}};
    } catch (const table::UnwantedRow& fault) {
      return {{}, fault.what(), /*is_unwanted=*/true};
    } catch (const table::BadRow& fault) {
      return {{}, fault.what()};
    }
  }

  void store(const Passage& passage, const Encoded& encoded) {
    if (encoded.fault.empty()) {
      return encoder_.assemble(shape_, passage, encoded.tokens,
                               [&](const TokenRow& tokens) { writer_.add(passage.row, tokens); });
    }
    const std::string fault = writer_.notes().files.back().places(passage.row.place) + ": " + encoded.fault;
    if (order_.read.on_bad_row != BadRowPolicy::skip && !encoded.is_unwanted)
      throw InputError("{} (`{}: skip` leaves such rows out)", fault, key("on_bad_row"));
    writer_.notes().skipped.add({1, fault});
  }

  const RowSchema& schema_;
  CorpusOrder order_;
  RowEncoder& encoder_;
  CorpusWriter writer_;
  /// Both of the current file. The pool's threads read them, and are idle between files.
  RowShape shape_;
  FileSummary file_;
  std::size_t notices_ = 0;
  PassageSplitter splitter_;
  EncoderPool pool_;  ///< last, so that its threads end first
};

}  // namespace

void write_corpus(EntryWriter& entry, const std::vector<DataFile>& files, const RowSchema& schema,
                  const CorpusOrder& order, RowEncoder& encoder, const ThreadBudget& thread_budget) {
  CorpusPass(entry, schema, order, encoder, thread_budget).read_all(files);
}

}  // namespace lockstep
