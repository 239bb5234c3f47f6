#include "common/config/describe.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "common/config/loader_keys.hpp"
#include "common/config/values.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view reference_introduction = R"(# Configuration

<!-- Generated from common/config/ by `make docs`. -->

A run's settings are the defaults, then the YAML file, then dotted `key=value` arguments:

```sh
lockstep train configs/sst2.yaml optimizer.lr=3e-5 'train_loader.text_columns=[premise, hypothesis]'
```

- An unknown key or a value of the wrong type is an error that names the file and line. A key that has no
  effect with the other settings gets a warning.
- A value is read by its key's type: `1e-5`, `100_000` and `yes` all work. An empty value means the default,
  and an empty section, as in `eval_loader=` or `algorithms={}`, clears what was set in it.
- `${other.key}` is filled in after the merge; `\${` keeps it as text. In a path, `{run_name}` and a leading
  `~/` are filled in. Relative paths start at the working directory.
- A resumed run must keep the keys marked **kept**; see [Runs and checkpoints](runs.md).

## Files

A file is one YAML document in UTF-8 or UTF-16, with any line ends. Anchors and `<<` merges work. A key given
twice, a tab in the indentation and a no-break space after a key are errors; a value in curly quotes or in
another encoding gets a warning.

| Limit | |
|---|---|
| A config, also with its aliases and `${}` filled in | 8 MB, 250,000 keys and values |
| Nesting in a config | 32 levels |
| Evaluation sets | 100 |
| A safetensors header | 100 MB |
| Nesting in a safetensors header or a tokenizer's JSON | 64 levels |
| A tokenizer's ids | Below 10,000,000 |
| Steps of a tokenizer's `pre_tokenizer` | 8 |

## Times

A time is a number and a unit: `ep` (epochs), `ba` (optimizer steps), `sp` (samples), `tok` (real tokens) or
`dur` (a fraction of `max_duration`). An interval may also be wall-clock time (`90sec`, `1h20m`) or `never`.
An interval fires whenever the count passes a multiple of it, and once more at the end of training.

A `dur` is rounded down to whole steps, and other units up.

## Loaders

`eval_loader`, `test_loader` and `val_loader` take `train_loader`'s keys, except `weights`. Their `shuffle` and
`drop_last` have no effect: evaluation counts each row exactly once, and `val_loader`, which is for `task: reweight`,
follows `train_loader.shuffle`. `eval_loader` may also be a list of named sets:

```yaml
eval_loader:
  - {name: held_out, fraction: 0.1}
  - {name: news, path: data/news.csv, text_columns: [headline]}
```

- An argument reaches a set by its name or its place from 0: `eval_loader.news.path=`, `eval_loader.1.path=`.
- The columns, `text_template`, `label_separator`, `ignore_fields`, `delimiter`, `encoding`, `header`,
  `quoting`, `format` and `sample_by` default to `train_loader`'s. `on_bad_row` and `max_rows` do not.
- A set with a `split` or `data_files` and no `path` reads `train_loader.path`. On that path, `subset` and
  `revision` default to `train_loader`'s too.
- A resumed run compares the training rows themselves, so the keys that find and parse them may change.

## Keys

| Key | Value | Default | On resume | Meaning |
|---|---|---|---|---|
)";

ResultKeys values_of(Config config, bool Key::* wanted) {
  ResultKeys values;
  for (const Key& key : declare_keys(config)) {
    if (key.*wanted && key.in_effect()) values[key.name] = format_value(key);
  }
  return values;
}

/// Each section's keys together, wherever they were declared, and otherwise in their order.
std::vector<Key> by_section(std::vector<Key> keys) {
  std::map<std::string, std::size_t> first_seen;
  std::map<std::string, std::vector<std::size_t>> places;
  for (const Key& key : keys) {
    std::string prefix;
    for (const std::string& part : split(key.name, '.'))
      places[key.name].push_back(first_seen.emplace(prefix += part + ".", first_seen.size()).first->second);
  }
  std::ranges::sort(keys, [&](const Key& a, const Key& b) { return places.at(a.name) < places.at(b.name); });
  return keys;
}

std::string yaml_of(const Config& config, const std::function<bool(const Key&)>& is_wanted,
                    const std::map<std::string, std::string>& comments) {
  Config copy = config;
  forget_inherited_keys(copy);
  std::string yaml;
  std::vector<std::string> open;  // the sections around the line before
  const std::vector<Key> keys = by_section(declare_keys(copy));
  const auto is_written = [&](const Key& key) {
    const auto* section = std::get_if<Switch>(&key.field);
    const auto is_inner = [&](const Key& other) { return other.name.starts_with(key.name + "."); };
    return section == nullptr ? key.in_effect() : *section->enabled && std::ranges::none_of(keys, is_inner);
  };
  for (const Key& key : keys) {
    if (!is_written(key) || !is_wanted(key)) continue;
    std::vector<std::string> path = split(key.name, '.');
    const std::string leaf = path.back();
    path.pop_back();
    bool starts_item = false;  // of a list, whose sections are numbered
    for (std::size_t depth = std::ranges::mismatch(path, open).in1 - path.begin(); depth < path.size();
         ++depth) {
      starts_item = parse_integer(path[depth]).has_value();
      if (!starts_item) yaml += fmt::format("{:{}}{}:\n", "", 2 * depth, path[depth]);
    }
    yaml += fmt::format("{:>{}}{}: {}", starts_item ? "- " : "", 2 * path.size(), leaf, format_value(key));
    yaml += comments.contains(key.name) ? "  # " + comments.at(key.name) + "\n" : "\n";
    open = path;
  }
  return yaml;
}

}  // namespace

std::string to_yaml(const Config& config) {
  return yaml_of(config, [](const Key& /*key*/) { return true; }, {});
}

std::string to_short_yaml(const Config& config, std::span<const std::string> shown,
                          const std::map<std::string, std::string>& comments) {
  Config usual;
  usual.eval_loaders = config.eval_loaders;  // for their keys' names
  std::map<std::string, std::string> defaults;
  for (const Key& key : declare_keys(usual)) {
    read_value(key, default_value(key), "default");
    defaults[key.name] = format_value(key);
  }
  return yaml_of(
      config,
      [&](const Key& key) {
        const auto covers = [&](const std::string& name) { return (key.name + ".").starts_with(name + "."); };
        return std::ranges::any_of(shown, covers) || format_value(key) != defaults[key.name];
      },
      comments);
}

ResultKeys result_keys(const Config& config) {
  Config plain = config;
  ModelName& name = plain.model.name;
  if (name == ModelName::hf_bert || name == ModelName::hf_causal_lm)
    name = ModelName::automatic;  // the same model
  return values_of(plain, &Key::affects_result);
}

ResultKeys shared_keys(const Config& config) { return values_of(config, &Key::is_shared); }

ResultKeys default_result_keys() {
  Config config;
  ResultKeys values;
  for (const Key& key : declare_keys(config)) {
    read_value(key, default_value(key), "default");
    if (key.affects_result) values[key.name] = format_value(key);
  }
  return values;
}

std::string configuration_reference() {
  Config config;
  config.eval_loaders.emplace_back().section = "eval_loader";
  std::string page(reference_introduction);
  std::set<std::string> loader_keys;
  std::vector<std::string> for_prediction;
  for (const Key& key : declare_keys(config, ConfigUse::predict))
    for_prediction.push_back("`" + key.name + "`");
  for (const Key& key : declare_keys(config)) {
    const std::vector<std::string> path = split(key.name, '.');
    if (path[0].ends_with("_loader") && (key.help.empty() || !loader_keys.insert(path[1]).second)) continue;
    page += fmt::format("| `{}` | {} | {} | {} | {}{} |\n", key.name, describe_type(key),
                        key.fallback.empty() ? "" : "`" + key.fallback + "`",
                        key.affects_result && (!key.has_effect || !key.needs.empty()) ? "kept" : "", key.help,
                        key.needs.empty() ? "" : " Only with `" + key.needs + "`.");
  }
  return page +
         "\n`model.tokenizer_name`, and a loader's `tokenizer_name` and `max_seq_len`, set the keys of those "
         "names, and\n"
         "`model.pretrained_checkpoint` sets `load_path`. A loader's `num_workers`, `pin_memory`, "
         "`prefetch_factor`,\n"
         "`persistent_workers` and `timeout` have no effect, as rows are tokenised ahead of time.\n\n"
         "`lockstep predict` takes no file, and these keys: " +
         join(for_prediction) + ".\n";
}

}  // namespace lockstep
