#include "worker/data/corpus_reader.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/progress.hpp"
#include "common/text.hpp"
#include "worker/data/file_stamps.hpp"
#include "worker/data/synthetic.hpp"
#include "worker/sources/sources.hpp"

namespace lockstep {
namespace {

/// Thousands of shards may each have the same thing to say.
constexpr std::size_t most_notices = 20;

/// Of config.json only the keys that choose a tokenizer's class count, since a checkpoint's has other
/// changes.
std::string checksum_of_tokenizer(const FileSet& files) {
  Checksum checksum;
  for (const std::string& name : Tokenizer::file_names()) {
    const auto file = files.find(name);
    if (file != files.end()) checksum.add(fmt::format("{} {}:", name, file->second.size())).add(file->second);
  }
  if (const auto file = files.find("config.json"); file != files.end()) {
    const auto model = nlohmann::json::parse(file->second, nullptr, false);
    for (const char* key : {"model_type", "tokenizer_class"})
      checksum.add(model.contains(key) ? model[key].dump() : "null");
  }
  return checksum.hex();
}

void append(std::vector<std::string>& parts, const std::vector<std::string>& list) {
  parts.push_back(std::to_string(list.size()));
  parts.insert(parts.end(), list.begin(), list.end());
}

std::vector<std::string> describe_loader(const SourceConfig& source, const ReadConfig& read, bool trains) {
  // A structured binding stops compiling when a field is added, which must then enter the key.
  const auto& [text_columns, label_column, label_separator, text_template, delimiter, encoding, header,
               quoting, on_bad_row, format, sample_by] = read;
  std::vector<std::string> parts{label_column, label_separator, text_template, delimiter,    encoding,
                                 header,       quoting,         on_bad_row,    source.subset};
  parts.push_back(source.split.empty() ? fmt::format("trains: {}", trains) : source.split);
  append(parts, text_columns);
  append(parts, source.data_files);
  std::error_code ignored;
  for (const std::string& path : source.paths)
    parts.push_back(fs::absolute(path, ignored).lexically_normal());
  return parts;
}

void adopt_columns(ReadConfig& read, const CorpusNotes& found) {
  if (read.text_columns.empty() && read.text_template.empty()) read.text_columns = found.text_columns;
  if (read.label_column.empty()) read.label_column = found.label_column;
}

/// A recipe's `split: validation` has nothing to choose from once its loader is given a file of its own.
SourceConfig without_needless_split(const LoaderConfig& loader, const LoaderConfig& train) {
  SourceConfig source = loader.source;
  std::error_code absent;
  if (source.paths.size() == 1 && source.paths != train.source.paths &&
      fs::is_regular_file(source.paths[0], absent))
    source.split.clear();
  return source;
}

std::int64_t size_of(const DataFile& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file.path, error);
  return error ? 0 : static_cast<std::int64_t>(size);
}

/// One pass over a loader's files.
class Pass {
 public:
  Pass(EntryWriter& entry, const LoaderConfig& loader, ReadConfig read, const Tokenizer& tokenizer,
       std::int64_t max_length, const Workforce& workforce)
      : loader_(loader),
        read_(std::move(read)),
        tokenizer_(tokenizer),
        max_length_(max_length),
        writer_(entry),
        pool_(tokenizer, max_length, workforce,
              [this](const Row& row, const Encoding& encoding) { store(row, encoding); }) {}

  void read_all(const std::vector<DataFile>& files) {
    std::int64_t total = 0;
    for (const DataFile& file : files) total += size_of(file);
    const std::string& title = loader_.section;
    ProgressBar progress({title, "tokenising " + title, "tokenised " + title}, total);
    for (std::int64_t done = 0; const DataFile& file : files) {
      read_file(file, [&](std::int64_t bytes) { progress.show(done + bytes); });
      done += size_of(file);
    }
    CorpusNotes& notes = writer_.notes();
    if (writer_.rows() == 0)
      throw InputError("{} has no usable row; the first is {}", loader_.section, notes.skipped.first);
    if (notices_ > most_notices)
      notes.notices.push_back(
          {.text = fmt::format("{} has {} more notices", title, notices_ - most_notices)});
    writer_.finish();
    progress.finish();
  }

 private:
  void read_file(const DataFile& file, std::function<void(std::int64_t)> on_progress) {
    const ReadRequest request{.loader = loader_.section,
                              .config = read_,
                              .on_start = [&](const FileSummary& summary) { begin(file, summary); },
                              .on_progress = std::move(on_progress)};
    const FileSummary summary = read_rows(file.path, request, [&](Row&& row) {
      pool_.add(std::move(row));
      return true;
    });
    pool_.drain();
    CorpusNotes& notes = writer_.notes();
    notes.skipped.add({summary.skipped, summary.first_skipped});
    for (const Notice& notice : summary.notices) {
      if (++notices_ <= most_notices) notes.notices.push_back(notice);
    }
  }

  void begin(const DataFile& file, const FileSummary& summary) {
    const auto listed = file.class_names.find(summary.label_column);
    const bool is_listed = summary.class_names.empty() && listed != file.class_names.end();
    writer_.begin_file({file.name, summary.places, is_listed ? listed->second : summary.class_names});
    CorpusNotes& notes = writer_.notes();
    if (notes.files.size() > 1) return;
    notes.text_columns = summary.text_columns;
    notes.label_column = summary.label_column;
    notes.texts = read_.text_template.empty() ? std::ssize(summary.text_columns) : 1;
    adopt_columns(read_, notes);
    if (const std::int64_t special = tokenizer_.special_token_count(notes.texts == 2);
        max_length_ <= special) {
      throw InputError("max_seq_len is {}, which leaves no room beside the {} special tokens", max_length_,
                       special);
    }
  }

  void store(const Row& row, const Encoding& encoding) {
    if (!encoding.ids.empty()) return writer_.add(row, encoding);
    const std::string fault = writer_.notes().files.back().places(row.place) + ": this row has no tokens";
    if (read_.on_bad_row != "skip") throw InputError("{}", fault);
    writer_.notes().skipped.add({1, fault});
  }

  const LoaderConfig& loader_;
  ReadConfig read_;
  const Tokenizer& tokenizer_;
  std::int64_t max_length_;
  CorpusWriter writer_;
  EncoderPool pool_;
  std::size_t notices_ = 0;
};

}  // namespace

CorpusReader::CorpusReader(const Config& config, const Tokenizer& tokenizer, const FileSet& files,
                           std::int64_t max_length, Workforce workforce)
    : config_(config),
      tokenizer_(tokenizer),
      tokenizer_checksum_(checksum_of_tokenizer(files)),
      max_length_(max_length),
      workforce_(std::move(workforce)),
      cache_(config) {}

Corpus CorpusReader::read(const LoaderConfig& loader, const Corpus* training) const {
  if (is_synthetic(loader))
    return synthetic_corpus(cache_, config_, loader, tokenizer_.vocab_size(), max_length_);
  if (is_synthetic(config_.train_loader)) training = nullptr;
  ReadConfig read = loader.read;
  if (training != nullptr) adopt_columns(read, training->notes());
  Corpus corpus = read_files(loader, read);
  if (training != nullptr && corpus.notes().texts != training->notes().texts) {
    throw InputError("{} names {} columns, but training uses {}", loader.key("text_columns"),
                     corpus.notes().texts, training->notes().texts);
  }
  for (const auto& [level, text] : corpus.notes().notices)
    log::write(level == Notice::Level::info ? log::Level::info : log::Level::warning, text);
  return corpus;
}

Corpus CorpusReader::read_files(const LoaderConfig& loader, const ReadConfig& read) const {
  const bool trains = loader.section == "train_loader";
  const std::vector<DataFile> files =
      find_data_files(without_needless_split(loader, config_.train_loader), loader.section,
                      trains                            ? Purpose::training
                      : loader.section == "test_loader" ? Purpose::test
                                                        : Purpose::evaluation);
  std::vector<fs::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &DataFile::path);
  const FileStamps stamps(std::move(paths));

  CacheKey key{describe_loader(loader.source, read, trains), stamps.texts()};
  key.subject.push_back(fmt::format("tokenizer {}, length {}", tokenizer_checksum_, max_length_));
  for (const DataFile& file : files) {
    key.state.push_back(file.name);
    for (const auto& [column, names] : file.class_names) {
      key.state.push_back(column);
      append(key.state, names);
    }
  }
  bool is_new = false;
  Corpus corpus(cache_.open(key, [&](EntryWriter& entry) {
    stamps.settle();
    Pass(entry, loader, read, tokenizer_, max_length_, workforce_).read_all(files);
    stamps.require_unchanged();
    is_new = true;
  }));
  log::info("{}: {} {} ({})", loader.section, is_new ? "tokenised into" : "tokens from",
            corpus.entry().folder().string(), format_bytes(corpus.entry().bytes()));
  return corpus;
}

}  // namespace lockstep
