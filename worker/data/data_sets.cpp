#include "worker/data/data_sets.hpp"

#include <algorithm>
#include <unordered_set>

#include "common/errors.hpp"
#include "worker/data/report.hpp"
#include "worker/data/selection.hpp"

namespace lockstep {
namespace {

bool skips_bad_rows(const LoaderConfig& loader) { return loader.read.on_bad_row == BadRowPolicy::skip; }

bool is_held_out(const LoaderConfig& loader) { return loader.fraction > 0; }

TokenStore store_of(const Config& config, const CorpusReader& reader, const LoaderConfig& loader,
                    const Corpus& corpus, const LabelScheme& labels) {
  return sample_rows({reader.cache(), corpus, labels, skips_bad_rows(loader)}, loader.max_rows, config.seed);
}

/// `train` may be null if no set is held out, and loses the rows of one that is.
std::vector<EvalSet> take_eval_sets(const Config& config, const CorpusReader& reader,
                                    const LabelScheme& labels, TokenStore* train) {
  std::vector<EvalSet> sets;
  for (const LoaderConfig& loader : config.eval_loaders) {
    if (is_held_out(loader)) {
      auto [rest, held] = hold_out(*train, loader.fraction, config.seed, loader.key("fraction"),
                                   reader.schema().has_queries(train->corpus().notes(), labels));
      *train = rest;
      if (const auto whole = reader.read_unshortened())
        held = same_documents({reader.cache(), *whole, labels, skips_bad_rows(config.train_loader)}, held);
      sets.push_back({loader.name, sample_rows(held, loader.max_rows, config.seed)});
    } else {
      const Corpus corpus = reader.read(loader, train != nullptr ? &train->corpus() : nullptr);
      sets.push_back({loader.name, store_of(config, reader, loader, corpus, labels)});
    }
  }
  return sets;
}

/// Logs the rows, and refuses them if they have a loss mask that leaves nothing to learn.
void admit(const LoaderConfig& loader, const TokenStore& store, const LabelScheme& labels,
           const std::vector<MixtureComponent>& mix = {}) {
  report_rows(loader, store, labels, mix);
  if (!store.corpus().has(token_columns::loss_mask) || store.supervised_tokens() > 0) return;
  throw InputError(
      "{}: no row of {} has a supervised token{}", loader.section, store.corpus().origin(),
      store.truncated_rows() > 0 ? ", as each is cut before its response; raise max_seq_len" : "");
}

void require_most_targets(const TokenStore& train) {
  if (2 * train.unsupervised_rows() <= train.rows()) return;
  std::int64_t lost = 0;
  for (std::int64_t row = 0; row < train.rows(); ++row)
    lost += train.supervised(row) == 0 && train.is_truncated(row) ? 1 : 0;
  if (2 * lost <= train.rows()) return;
  throw InputError(
      "train_loader: {} of the {} rows of {} are cut before their response, and would teach nothing; raise "
      "max_seq_len",
      lost, train.rows(), train.corpus().origin());
}

std::optional<TokenStore> val_store(const Config& config, const CorpusReader& reader,
                                    const LabelScheme& labels) {
  const LoaderConfig& val = config.val_loader;
  if (!reader.schema().weighs_files() || val.source.paths.empty()) return std::nullopt;
  return store_of(config, reader, val, reader.read(val), labels);
}

void admit_eval_sets(const Config& config, const std::vector<EvalSet>& sets, const LabelScheme& labels) {
  for (std::size_t set = 0; set < sets.size(); ++set)
    admit(config.eval_loaders[set], sets[set].store, labels);
}

}  // namespace

std::string DataSets::fingerprint() const {
  if (val) {
    Checksum checksum;
    checksum.add(train->fingerprint()).add(val->fingerprint());
    for (std::size_t file = 0; file < train->corpus().notes().files.size(); ++file)
      checksum.add(fmt::format(" {}", train->first_row_of(file)));
    return checksum.hex();
  }
  return mix.empty() ? train->fingerprint() : Checksum().add(train->fingerprint()).add(describe(mix)).hex();
}

LabelEvidence label_evidence(const Config& config, const Corpus& corpus) {
  const CorpusNotes& notes = corpus.notes();
  LabelEvidence evidence{
      notes.label_stats, corpus.origin(), notes.label_column, {}, skips_bad_rows(config.train_loader)};
  std::unordered_set<std::string> known;
  for (const CorpusFile& file : notes.files) {
    for (const std::string& name : file.class_names) {
      if (known.insert(identity_of(name)).second) evidence.class_names.push_back(name);
    }
  }
  return evidence;
}

DataSets read_data_sets(const Config& config, const CorpusReader& reader, const Corpus& training,
                        const LabelScheme& labels) {
  DataSets sets{store_of(config, reader, config.train_loader, training, labels), {}, {}};
  sets.eval = take_eval_sets(config, reader, labels, &*sets.train);
  sets.mix = mix_files(*sets.train, config.train_loader.weights);
  sets.val = val_store(config, reader, labels);
  admit(config.train_loader, *sets.train, labels, sets.mix);
  if (!reader.has_begun()) require_most_targets(*sets.train);
  if (sets.val) admit(config.val_loader, *sets.val, labels);
  admit_eval_sets(config, sets.eval, labels);
  if (const LoaderConfig& test = config.test_loader; !test.source.paths.empty()) {
    sets.test = store_of(config, reader, test, reader.read(test, &training), labels);
    admit(test, *sets.test, labels);
  }
  return sets;
}

DataSets read_eval_sets(const Config& config, const CorpusReader& reader, const LabelScheme& labels) {
  DataSets sets;
  const bool balances = config.loss.class_weights == std::vector<std::string>{"balanced"} &&
                        !config.train_loader.source.paths.empty();
  if (balances || std::ranges::any_of(config.eval_loaders, is_held_out))
    sets.train = store_of(config, reader, config.train_loader, reader.read(config.train_loader), labels);
  sets.eval = take_eval_sets(config, reader, labels, sets.train ? &*sets.train : nullptr);
  if (sets.train) {
    sets.mix = mix_files(*sets.train, config.train_loader.weights);
    sets.val = val_store(config, reader, labels);
  }
  admit_eval_sets(config, sets.eval, labels);
  return sets;
}

}  // namespace lockstep
