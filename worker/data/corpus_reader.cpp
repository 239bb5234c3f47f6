#include "worker/data/corpus_reader.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/data/corpus_pass.hpp"
#include "worker/data/file_stamps.hpp"
#include "worker/data/synthetic.hpp"
#include "worker/prompts/conversation.hpp"
#include "worker/sources/sources.hpp"

namespace lockstep {
namespace {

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
  const auto& [text_columns, label_column, label_separator, text_template, ignore_fields, delimiter, encoding,
               header, quoting, on_bad_row, format, sample_by] = read;
  std::vector<std::string> parts{
      label_column,
      label_separator,
      text_template,
      delimiter,
      encoding,
      source.subset,
      fmt::format("{} {} {} {} {}", header, quoting, on_bad_row, format, sample_by)};
  parts.push_back(source.split.empty() ? fmt::format("trains: {}", trains) : source.split);
  append(parts, text_columns);
  append(parts, ignore_fields);
  append(parts, source.data_files);
  std::error_code ignored;
  for (const std::string& path : source.paths)
    parts.push_back(fs::absolute(path, ignored).lexically_normal());
  return parts;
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

bool trains(const LoaderConfig& loader) { return loader.section == "train_loader"; }

std::vector<DataFile> files_of(const LoaderConfig& loader, const Config& config) {
  const Purpose purpose = trains(loader)                    ? Purpose::training
                          : loader.section == "test_loader" ? Purpose::test
                                                            : Purpose::evaluation;
  std::vector<DataFile> files =
      find_data_files(without_needless_split(loader, config.train_loader), loader.section, purpose);
  for (const DataFile& file : files) inherit_privacy(file.path);
  return files;
}

FileStamps stamps_of(const std::vector<DataFile>& files) {
  std::vector<fs::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &DataFile::path);
  return FileStamps(std::move(paths));
}

bool has_inherited_columns(const LoaderConfig& loader, const LoaderConfig& train) {
  const ReadConfig& read = loader.read;
  return !trains(loader) && (!read.text_columns.empty() || !read.text_template.empty()) &&
         read.text_columns == train.read.text_columns && read.text_template == train.read.text_template;
}

}  // namespace

RowFormat find_training_format(const Config& config, const RowSchema& schema) {
  const LoaderConfig& loader = config.train_loader;
  if (is_synthetic(loader)) return RowFormat::text;
  if (loader.read.format != RowFormat::automatic) return loader.read.format;
  const std::vector<DataFile> files = files_of(loader, config);
  const FileStamps stamps = stamps_of(files);
  CacheKey key{describe_loader(loader.source, loader.read, /*trains=*/true), stamps.texts()};
  key.subject.emplace_back("format");
  const CacheEntry entry = TokenCache(config).open(key, [&](EntryWriter& writer) {
    stamps.settle();
    RowFormat highest = RowFormat::text;
    ReadRequest request = schema.request_for(loader.section, loader.read);
    request.on_start = [&](const FileSummary& file) {
      highest = std::max(highest, schema.shape_of(file, request).format);
    };
    const auto see_first_row = [&](Row&& row) {
      // A response may be JSON of any shape, but beside plain text any field may make the row a chat.
      const std::span fields(row.fields);
      if (std::ranges::any_of(highest == RowFormat::text || fields.empty() ? fields : fields.first(1),
                              [](const Cell& field) { return prompts::is_conversation(field.text); }))
        highest = std::max(highest, RowFormat::sharegpt);
      return false;
    };
    for (const DataFile& file : files) read_rows(file.path, request, see_first_row);
    stamps.require_unchanged();
    writer.array("format").add(highest);
  });
  return entry.array<RowFormat>("format").front();
}

CorpusReader::CorpusReader(const Config& config, const RowSchema& schema, const Tokenizer& tokenizer,
                           const FileSet& files, std::int64_t max_length, ThreadBudget thread_budget,
                           bool has_begun)
    : config_(config),
      schema_(schema),
      tokenizer_(tokenizer),
      tokenizer_checksum_(checksum_of_tokenizer(files)),
      max_length_(max_length),
      thread_budget_(std::move(thread_budget)),
      cache_(config),
      has_begun_(has_begun) {}

Corpus CorpusReader::read(const LoaderConfig& loader, const Corpus* training) const {
  if (is_synthetic(config_.train_loader) || is_synthetic(loader) || !schema_.has_labels()) training = nullptr;
  ReadConfig read = loader.read;
  if (training != nullptr) training->notes().lend_columns(read);
  Corpus corpus = open(loader, read, trains(loader) ? training_piece_length() : max_length_);
  if (training != nullptr && corpus.notes().texts != training->notes().texts) {
    throw InputError("{} names {} columns, but training uses {}", loader.key("text_columns"),
                     corpus.notes().texts, training->notes().texts);
  }
  if (const std::string& refusal = corpus.notes().refusal; !refusal.empty()) {
    if (!has_begun_) throw InputError("{}", refusal);
    log::warning("this run goes on as it began, but a new one would be refused: {}", refusal);
  }
  for (const auto& [level, text] : corpus.notes().notices)
    log::write(level == Notice::Level::info ? log::Level::info : log::Level::warning, text);
  return corpus;
}

std::optional<Corpus> CorpusReader::read_unshortened() const {
  if (training_piece_length() == max_length_) return std::nullopt;
  return open(config_.train_loader, config_.train_loader.read, max_length_);
}

std::int64_t CorpusReader::training_piece_length() const {
  if (!config_.alibi.enabled) return max_length_;
  constexpr double rounding = 1e-9;  // 0.29 * 100 is just under 29
  return static_cast<std::int64_t>(
      config_.alibi.train_sequence_length_scaling * static_cast<double>(max_length_) + rounding);
}

Corpus CorpusReader::open(const LoaderConfig& loader, const ReadConfig& read,
                          std::int64_t piece_length) const {
  const auto encoder = schema_.make_encoder(config_, tokenizer_, {max_length_, piece_length});
  if (is_synthetic(loader)) {
    if (!schema_.has_labels()) encoder->require_room({});
    return synthetic_corpus(cache_, config_, loader,
                            {schema_, *encoder, tokenizer_.vocab_size(), piece_length});
  }
  const std::vector<DataFile> files = files_of(loader, config_);
  const FileStamps stamps = stamps_of(files);
  const CorpusOrder order{loader.section, read,
                          !schema_.has_labels() && has_inherited_columns(loader, config_.train_loader),
                          has_begun_};

  CacheKey key{describe_loader(loader.source, read, trains(loader)), stamps.texts()};
  key.subject.push_back(fmt::format("tokenizer {}, detects {}, {}", tokenizer_checksum_, order.may_detect,
                                    encoder->description()));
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
    write_corpus(entry, files, schema_, order, *encoder, thread_budget_);
    stamps.require_unchanged();
    is_new = true;
  }));
  log::info("{}: {} {} ({})", loader.section, is_new ? "tokenised into" : "tokens from",
            corpus.entry().folder().string(), format_bytes(corpus.entry().bytes()));
  return corpus;
}

}  // namespace lockstep
