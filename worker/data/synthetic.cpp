#include "worker/data/synthetic.hpp"

#include <algorithm>

#include <spdlog/fmt/fmt.h>

#include "common/random.hpp"
#include "worker/data/task_reading.hpp"

namespace lockstep {
namespace {

constexpr const char* synthetic = "synthetic";
constexpr std::int64_t default_rows = 10'000;
constexpr std::int32_t undrawn = -1;

std::vector<std::string> classes_of(const ModelConfig& model) {
  if (!model.labels.empty()) return model.labels;
  const std::int64_t count = std::max<std::int64_t>(2, model.num_labels.value_or(2));
  std::vector<std::string> classes;
  classes.reserve(count);
  for (std::int64_t id = 0; id < count; ++id) classes.push_back(std::to_string(id));
  return classes;
}

/// A row of the task that gives the model `length` tokens.
Encoding blank_row(const Config& config, const Tokenizer& tokenizer, std::int64_t length) {
  const bool is_contrastive = config.task == "contrastive";
  if (is_contrastive || config.task == "mlm") length -= tokenizer.special_token_count(is_contrastive);
  Encoding row{std::vector<std::int32_t>(length, undrawn), std::vector<std::uint8_t>(length)};
  if (config.task == "mlm") return tokenizer.wrap(row.ids);
  if (is_contrastive) std::fill(row.segments.begin() + length / 2, row.segments.end(), 1);
  if (config.is_causal()) std::fill(row.segments.begin() + 1, row.segments.end(), 1);
  return row;
}

/// Uniform up to `longest`, from the least that leaves the task something to learn.
std::int64_t draw_length(const Config& config, const Tokenizer& tokenizer, std::int64_t longest,
                         std::uint64_t key) {
  std::int64_t shortest = config.is_causal() ? 2 : 1;
  if (config.task == "mlm") shortest = tokenizer.special_token_count(false) + 1;
  if (config.task == "contrastive") shortest = tokenizer.special_token_count(true) + 2;
  shortest = std::min(shortest, longest);
  return shortest + static_cast<std::int64_t>(mix64(key) % (longest - shortest + 1));
}

}  // namespace

bool is_synthetic(const LoaderConfig& loader) {
  // A file of that name is a file.
  std::error_code ignored;
  return loader.source.paths == std::vector<std::string>{synthetic} &&
         !fs::is_regular_file(synthetic, ignored);
}

Corpus synthetic_corpus(const TokenCache& cache, const Config& config, const LoaderConfig& loader,
                        const Tokenizer& tokenizer, std::int64_t length) {
  const std::int64_t rows = loader.max_rows.value_or(default_rows);
  const std::int64_t vocab_size = tokenizer.vocab_size();
  const std::vector<std::string> classes = classes_of(config.model);
  const std::uint64_t key =
      derive_key(stream_key(config.seed, Stream::synthetic_rows), Checksum().add(loader.section).value());
  const Encoding blank = blank_row(config, tokenizer, length);
  const bool varies = loader.source.subset == "varied";
  const bool has_sources = config.task == "reweight" && loader.section == "train_loader";
  CacheKey cache_key{classes, {}};
  cache_key.subject.push_back(fmt::format("{} {} {} {} {} {} {}", synthetic, config.task, key, rows, length,
                                          vocab_size, Checksum().add_array(std::span(blank.ids)).hex()));
  if (varies) cache_key.subject.emplace_back("varied");
  return Corpus(cache.open(cache_key, [&](EntryWriter& entry) {
    CorpusWriter writer(entry);
    const auto begin = [&](const std::string& name) { writer.begin_file({name, {name, false}}); };
    begin(has_sources ? "synthetic-1" : synthetic);
    if (config.is_causal()) writer.notes().format = "text";
    Row row;
    for (row.place = 1; row.place <= rows; ++row.place) {
      const std::uint64_t row_key = derive_key(key, row.place);
      Encoding encoding =
          varies ? blank_row(config, tokenizer, draw_length(config, tokenizer, length, row_key)) : blank;
      for (std::size_t position = 0; position < encoding.ids.size(); ++position) {
        if (encoding.ids[position] == undrawn)
          encoding.ids[position] = static_cast<std::int32_t>(derive_key(row_key, position) % vocab_size);
      }
      if (has_labels(config)) row.label = classes[(row.place - 1) % classes.size()];
      writer.add(row, encoding);
      if (has_sources && row.place == (rows + 1) / 2) begin("synthetic-2");
    }
    writer.finish();
  }));
}

}  // namespace lockstep
