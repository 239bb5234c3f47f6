#include "worker/data/report.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep {
namespace {

std::string percent(std::int64_t part, std::int64_t whole) {
  return fmt::format("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string describe_files(const TokenStore& store, const std::vector<MixtureComponent>& mix) {
  const std::vector<CorpusFile>& files = store.corpus().notes().files;
  std::int64_t whole = 0;
  for (const MixtureComponent& share : mix) whole += share.weight;
  std::vector<std::string> parts;
  for (std::size_t file = 0; file < files.size(); ++file) {
    const std::int64_t first = store.first_row_of(file);
    const std::int64_t rows = store.first_row_of(file + 1) - first;
    parts.push_back(fmt::format("{} {}", files[file].name, counted(rows, "row")));
    if (mix.empty()) continue;
    const auto share = std::ranges::find(mix, first, &MixtureComponent::first_row);
    parts.back() +=
        fmt::format(" ({} of draws)", percent(rows > 0 && share != mix.end() ? share->weight : 0, whole));
  }
  return abridged_list(parts);
}

std::string describe_classes(const TokenStore& store, const LabelScheme& labels) {
  const std::span<const std::int64_t> counts = store.class_counts();
  const std::int64_t all = labels.is_multi_label() ? store.rows() : std::reduce(counts.begin(), counts.end());
  const auto describe = [&](const std::int64_t& rows) {
    return fmt::format("'{}' {} ({})", printable(labels.classes[&rows - counts.data()]), rows,
                       percent(rows, all));
  };
  constexpr std::size_t most_listed = 12;
  if (counts.size() > most_listed) {
    const auto [rarest, commonest] = std::ranges::minmax_element(counts);
    return fmt::format("{}, from {} to {}", counts.size(), describe(*rarest), describe(*commonest));
  }
  std::vector<std::string> parts(counts.size());
  std::ranges::transform(counts, parts.begin(), describe);
  return join(parts);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool starts_control =
        byte == 0xC2 && at + 1 < text.size() && static_cast<unsigned char>(text[at + 1]) < 0xA0;
    if (starts_control || byte < 0x20 || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[starts_control ? ++at : at]));
    } else {
      shown += text[at];
    }
  }
  return shown;
}

void report_rows(const LoaderConfig& loader, const TokenStore& store, const LabelScheme& labels,
                 const std::vector<MixtureComponent>& mix) {
  const Corpus& corpus = store.corpus();
  const CorpusNotes& notes = corpus.notes();
  const std::string title = loader.name.empty() ? loader.section : "eval_loader " + loader.name;
  const bool is_held_out = loader.fraction > 0;
  const std::string part = store.rows() == corpus.rows() ? "" : fmt::format(" of the {}", corpus.rows());
  log::info("{}: {}{}{} in {}, {}", title, counted(store.rows(), "row"), is_held_out ? " held out" : "", part,
            corpus.origin(), counted(store.tokens(), "token"));
  if (notes.files.size() > 1) log::info("  files: {}", describe_files(store, mix));
  if (!notes.label_column.empty() && notes.readings.empty() && !is_held_out) {
    log::info("  columns: text from '{}', label from '{}'", printable(join(notes.text_columns, "' and '")),
              printable(notes.label_column));
  }
  if (!notes.readings.empty() && !is_held_out) log::info("  read: {}", printable(join(notes.readings, "; ")));
  if (!notes.unused_columns.empty() && !is_held_out)
    log::info("  not used: '{}'", printable(join(notes.unused_columns, "', '")));
  if (!labels.classes.empty()) log::info("  classes: {}", describe_classes(store, labels));
  log::info("  lengths: min {}, median {}, p90 {}, p99 {}, max {}; {} ({}) cut to max_seq_len",
            store.length_percentile(0), store.length_percentile(50), store.length_percentile(90),
            store.length_percentile(99), store.length_percentile(100), counted(store.truncated_rows(), "row"),
            percent(store.truncated_rows(), store.rows()));
  if (corpus.has(token_columns::loss_mask)) {
    log::info("  supervised: {} ({})", counted(store.supervised_tokens(), "token"),
              percent(store.supervised_tokens(), store.tokens()));
  }
  if (const std::int64_t idle = store.unsupervised_rows(); idle > 0 && idle < store.rows()) {
    std::int64_t first = 0;
    while (store.supervised(first) > 0) ++first;
    log::warning("{}: {} ({}) with no supervised token{}; the first is {}", title, counted(idle, "row"),
                 percent(idle, store.rows()), store.is_truncated(first) ? " within max_seq_len" : "",
                 printable(store.place(first)));
  }
  if (const Skipped skipped = store.skipped(); skipped.rows > 0 && !is_held_out)
    log::warning("{}: skipped {}; the first is {}", title, counted(skipped.rows, "bad row"),
                 printable(skipped.first));
}

std::string show_tokens(std::span<const std::int32_t> ids, const Tokenizer& tokenizer,
                        const TokenMarks& marks) {
  const auto is_marked = [&](std::size_t at) { return at < marks.marked.size() && marks.marked[at]; };
  const auto starts_text = [&](std::size_t at) { return std::ranges::count(marks.text_starts, at) > 0; };
  const auto starts_run = [&](std::size_t at) {
    return at > 0 && at < ids.size() && (starts_text(at) || is_marked(at) != is_marked(at - 1));
  };
  constexpr std::size_t shown_at_each_end = 40;
  std::vector<std::string> words;
  for (std::size_t at = 0; at < ids.size(); ++at) {
    if (at >= shown_at_each_end) {  // the tokens on both sides of a mark stay
      std::size_t end = at;
      while (end + shown_at_each_end < ids.size() && !starts_run(end) && !starts_run(end + 1)) ++end;
      if (end > at + 1) words.push_back(fmt::format("(... {} more ...)", end - std::exchange(at, end)));
    }
    if (at > 0 && starts_text(at)) words.emplace_back("||");
    const bool opens = is_marked(at) && (at == 0 || !is_marked(at - 1));
    const bool closes = is_marked(at) && !is_marked(at + 1);
    words.push_back((opens ? ">>" : "") + tokenizer.token(ids[at]) + (closes ? "<<" : ""));
  }
  return printable(join(words, " "));
}

std::string show_targets(const TokenStore& store, std::int64_t row, const LabelScheme& labels) {
  std::vector<std::string> parts;
  if (labels.kind == LabelKind::per_word) {
    for (const float id : store.targets(row)) parts.push_back(labels.classes[static_cast<std::size_t>(id)]);
    constexpr std::size_t most_shown = 400;
    return printable(excerpt(join(parts, " "), most_shown));
  }
  for (const float target : store.targets(row)) {
    parts.push_back(
        labels.is_regression()
            ? fmt::format("{}", target)
            : fmt::format("'{}' (class {})", labels.classes[static_cast<std::size_t>(target)], target));
  }
  return parts.empty() ? "no class" : printable(join(parts));
}

}  // namespace lockstep
