#include "common/config/loader_keys.hpp"

#include <algorithm>
#include <set>

#include "common/config/task_keys.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

void unset(std::string& value) { value.clear(); }

template <NamedEnum Enum>
void unset(Enum& value) {
  value = Enum::unset;
}

void unset(std::vector<std::string>& value) { value.clear(); }

/// Calls `visit(own, trains)` with a set's and train_loader's value of each key that the set may inherit.
void for_each_inherited_key(ReadConfig& own, const ReadConfig& train, const auto& visit) {
  const auto visit_all = [&](auto... keys) { (visit(own.*keys, train.*keys), ...); };
  visit_all(&ReadConfig::label_column, &ReadConfig::label_separator, &ReadConfig::delimiter,
            &ReadConfig::encoding, &ReadConfig::header, &ReadConfig::quoting, &ReadConfig::format,
            &ReadConfig::sample_by, &ReadConfig::ignore_fields);
}

/// Whether a key's default is its own, or empty so as to take train_loader's.
enum class Defaults { own, inherited };

// A resume compares the rows that were read, so no key that finds or parses them must be kept.
// `config` is null for the input of `lockstep predict`, whose task is the model's.
void declare_texts(Keys& keys, LoaderConfig& loader, Defaults defaults, const Config* config) {
  const auto add = [&](const char* leaf, Field field, const char* fallback, const char* help) -> Key& {
    return keys.add(loader.key(leaf), std::move(field), defaults == Defaults::own ? fallback : "", help)
        .free_on_resume();
  };
  SourceConfig& source = loader.source;
  if (!loader.section.empty()) {
    add("path", Paths{&source.paths}, "",
        "Files, globs, folders, a hub data set's id, or `synthetic`; see [Data](data.md).")
        .per_node();
  }
  add("subset", &source.subset, "", "A data set's configuration, such as `qnli`; for `synthetic`, `varied`.");
  add("split", &source.split, "", "Default: `train` for training, and otherwise a held-out split.");
  add("data_files", Paths{&source.data_files}, "", "Globs inside a folder or a hub data set.").per_node();
  add("revision", &source.revision, "main", "A hub data set's branch, tag or commit.");

  ReadConfig& read = loader.read;
  add("text_columns", &read.text_columns, "",
      "One or two columns, or those of a `format`; without a header, numbers from 1. Default: detected.");
  add("text_template", &read.text_template, "",
      "Joins columns into one text, such as `\"{title}: {body}\"`.");
  add("ignore_fields", &read.ignore_fields, "",
      "Columns, and keys of a chat's turns, to [read as if absent](data.md#other-fields).");
  add("delimiter", &read.delimiter, "auto", "One character in quotes, `tab` or `space`.");
  add("encoding", &read.encoding, "auto",
      "Of text files without a byte-order mark, by iconv's name: `windows-1252`, `cp932`. `auto` is UTF-8.");
  add("header", &read.header, "auto", "Whether delimited text has a row of column names.");
  add("quoting", &read.quoting, "auto", "Whether `\"` encloses fields. With `false` it is plain text.");
  add("format", &read.format, "auto", "Of a language model's rows; `auto` goes by each file's columns.")
      .only_with("task: causal_lm, dpo or reweight",
                 [config] { return config == nullptr || takes_prompts(config->task); });
  add("sample_by", &read.sample_by, "auto",
      "A text in a plain text file; `auto` is a paragraph, but in `lockstep predict` a line.")
      .only_with("a task without labels",
                 [config] { return config == nullptr || !takes_labels(config->task); });
}

void declare_rows(Keys& keys, LoaderConfig& loader, Defaults defaults, const Config& config) {
  declare_texts(keys, loader, defaults, &config);
  ReadConfig& read = loader.read;
  const auto is_labelled = [&config] { return takes_labels(config.task); };
  keys.add(loader.key("label_column"), &read.label_column, "", "Default: detected.")
      .only_with("a task with labels, or contrastive",
                 [&config] { return takes_labels(config.task) || config.task == TaskKind::contrastive; })
      .free_on_resume();
  keys.add(loader.key("label_separator"), &read.label_separator, "", "Splits a cell into several labels.")
      .only_with("a task with labels", is_labelled)
      .free_on_resume();
  keys.add(loader.key("on_bad_row"), &read.on_bad_row, "error",
           "`skip` leaves out and counts rows that are malformed or lack a usable label.")
      .free_on_resume();
  keys.add(loader.key("max_rows"), &loader.max_rows, "all",
           "Use a sample of this many rows, chosen by the seed.")
      .at_least(1)
      .free_on_resume();
}

/// PyTorch's DataLoader has these.
void declare_ignored(Keys& keys, LoaderConfig& loader) {
  for (const char* leaf : {"num_workers", "pin_memory", "prefetch_factor", "persistent_workers", "timeout"})
    keys.add(loader.key(leaf), &loader.ignored, "", "").free_on_resume().only_with("", [] { return false; });
}

bool names_rows(const LoaderConfig& set) {
  const SourceConfig& source = set.source;
  return !source.paths.empty() || !source.split.empty() || !source.data_files.empty();
}

void declare_held_out(Keys& keys, LoaderConfig& set, const Config& config) {
  declare_ignored(keys, set);
  keys.add(set.key("name"), &set.name, "",
           "Names a set in the metrics; a list needs it. `label` means the same.")
      .free_on_resume();
  declare_rows(keys, set, Defaults::inherited, config);
  keys.add(set.key("fraction"), &set.fraction, "0",
           "Instead of a path: hold out this share of the training rows, stratified by label, or of the "
           "documents.")
      .between(0, 1)
      .free_on_resume();
  for (const auto& [leaf, field] : {std::pair{"shuffle", &set.shuffle}, {"drop_last", &set.drop_last}}) {
    keys.add(set.key(leaf), field, "false", "").only_with("", [] { return false; });
  }
}

/// A set that has no name and is never held out. Its keys have an effect only if it `is_used`.
void declare_lone_set(Keys& keys, LoaderConfig& set, const Config& config, const std::string& needs,
                      const std::function<bool()>& is_used) {
  Keys own;
  declare_held_out(own, set, config);
  for (Key& key : own.take()) {
    if (key.name == set.key("name") || key.name == set.key("fraction")) continue;
    if (!key.has_effect) {
      key.only_with(needs, is_used);
    } else if (!key.needs.empty()) {
      key.only_with(needs + " and " + key.needs,
                    [is_used, serves = key.has_effect] { return is_used() && serves(); });
    }
    keys.add(std::move(key));
  }
}

void settle_reading(LoaderConfig& loader, TaskKind task, const Require& require) {
  ReadConfig& read = loader.read;
  read.encoding = lowercase(read.encoding);
  read.delimiter = read.delimiter.size() > 1 ? lowercase(read.delimiter) : read.delimiter;
  if (read.delimiter == "tab" || read.delimiter == "\\t") read.delimiter = "\t";
  if (read.delimiter == "space") read.delimiter = " ";
  const bool one_character = read.delimiter.size() == 1 && read.delimiter.find_first_of("\"\r\n") != 0;
  require(read.delimiter == "auto" || one_character, loader.key("delimiter"),
          "must be auto, tab, space, or one ASCII character in quotes, such as \";\"");
  const std::size_t columns = read.text_columns.size();
  require(columns <= 2 || task == TaskKind::contrastive ||
              (columns == 3 && (read.format == RowFormat::alpaca || task == TaskKind::dpo)),
          loader.key("text_columns"),
          "takes one or two columns, three with format: alpaca or task: dpo, or more for task: contrastive");
  require(read.text_template.empty() || read.format == RowFormat::automatic || read.format == RowFormat::text,
          loader.key("text_template"), "makes a plain text, so format must be auto or text");
  require(read.text_columns.empty() || read.text_template.empty(), loader.key("text_template"),
          "and text_columns both choose the text; set only one of them");
}

void inherit(LoaderConfig& set, const LoaderConfig& train) {
  SourceConfig& source = set.source;
  if (source.paths.empty() && names_rows(set)) source.paths = train.source.paths;
  const SourceConfig like = source.paths == train.source.paths ? train.source : SourceConfig{};
  if (source.subset.empty()) source.subset = like.subset;
  if (source.revision.empty()) source.revision = like.revision;

  if (set.read.text_columns.empty() && set.read.text_template.empty()) {
    set.read.text_columns = train.read.text_columns;
    set.read.text_template = train.read.text_template;
  }
  for_each_inherited_key(set.read, train.read, [](auto& own, const auto& trains) {
    auto none = own;
    unset(none);
    if (own == none) own = trains;
  });
}

/// A name becomes part of dotted keys and of metrics' names.
bool is_usable_name(const std::string& name) {
  return !parse_integer(name) && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
}

void settle_eval_sets(Config& config, const Require& require) {
  std::erase_if(config.eval_loaders, [](const LoaderConfig& set) {
    return set.section == "eval_loader" && !names_rows(set) && set.fraction == 0;
  });
  std::set<std::string> names;
  int held_out = 0;
  for (LoaderConfig& set : config.eval_loaders) {
    require(!set.name.empty() || set.section == "eval_loader", set.key("name"),
            "is required in a list of sets");
    require(is_usable_name(set.name), set.key("name"), "must be a word of letters, digits, _ and -");
    require(names.insert(set.name).second, set.key("name"), "is another set's name too");
    if (set.fraction > 0) {
      require(set.fraction < 1, set.key("fraction"), "must be below 1");
      require(!names_rows(set), set.key("fraction"),
              "holds out training rows, so its set takes no path, split or data_files");
      require(!config.train_loader.source.paths.empty(), set.key("fraction"), "needs train_loader.path");
      require(++held_out == 1, set.key("fraction"), "is for one set only");
    }
    inherit(set, config.train_loader);
    require(set.fraction > 0 || !set.source.paths.empty(), set.key("path"),
            "is required, or else a fraction");
    settle_reading(set, config.task, require);
  }
}

}  // namespace

void declare_loaders(Keys& keys, Config& config) {
  LoaderConfig& train = config.train_loader;
  train.section = "train_loader";
  declare_rows(keys, train, Defaults::own, config);
  keys.add(train.key("weights"), &train.weights, "",
           "Draws rows from the files in these proportions, such as `{news.csv: 3, forum.csv: 1}`.")
      .at_least(0);
  keys.add(train.key("shuffle"), &train.shuffle, "true", "A new order each epoch; `false`: file order.");
  keys.add(train.key("drop_last"), &train.drop_last, "false", "Leave out each epoch's last, short batch.");

  declare_ignored(keys, train);

  for (LoaderConfig& set : config.eval_loaders) declare_held_out(keys, set, config);

  config.test_loader.section = "test_loader";
  declare_lone_set(keys, config.test_loader, config, "test_loader.path",
                   [&config] { return names_rows(config.test_loader); });
  config.val_loader.section = "val_loader";
  declare_lone_set(keys, config.val_loader, config, "task: reweight",
                   [&config] { return config.task == TaskKind::reweight; });
}

std::vector<Key> declare_input(LoaderConfig& input) {
  Keys keys;
  declare_texts(keys, input, Defaults::own, nullptr);
  return keys.take();
}

void settle_loaders(Config& config, ConfigUse use, const Require& require) {
  if (use == ConfigUse::predict) return settle_reading(config.input, config.task, require);
  LoaderConfig& train = config.train_loader;
  require(use != ConfigUse::train || !train.source.paths.empty(), "train_loader.path",
          "is required: set it there, or add train_loader.path=FILE to the command");
  settle_reading(train, config.task, require);
  const auto drawn = [](const auto& source) { return source.second > 0; };
  require(train.weights.empty() || std::ranges::any_of(train.weights, drawn), "train_loader.weights",
          "needs a weight above 0");
  settle_eval_sets(config, require);
  for (LoaderConfig* set : {&config.test_loader, &config.val_loader}) {
    if (!names_rows(*set)) continue;
    inherit(*set, train);
    settle_reading(*set, config.task, require);
  }
  require(use != ConfigUse::evaluate || !config.eval_loaders.empty(), "eval_loader.path",
          "is required: set it there, or add eval_loader.path=FILE to the command");
}

void forget_inherited_keys(Config& config) {
  const ReadConfig& train = config.train_loader.read;
  const auto forget = [&](ReadConfig& read) {
    if (read.text_columns == train.text_columns && read.text_template == train.text_template) {
      read.text_columns.clear();
      read.text_template.clear();
    }
    for_each_inherited_key(read, train, [](auto& own, const auto& trains) {
      if (own == trains) unset(own);
    });
  };
  for (LoaderConfig& set : config.eval_loaders) forget(set.read);
  forget(config.test_loader.read);
  forget(config.val_loader.read);
}

}  // namespace lockstep
