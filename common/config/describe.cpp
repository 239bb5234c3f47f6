#include <algorithm>

#include "common/config/values.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view reference_introduction = R"(# Configuration

<!-- Generated from common/config/keys.cpp by `make docs`. -->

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

## Times

A time is a number and a unit: `ep` (epochs), `ba` (optimizer steps), `sp` (samples), `tok` (real tokens) or
`dur` (a fraction of `max_duration`). An interval may also be wall-clock time (`90sec`, `1h20m`) or `never`.
An interval fires whenever the count passes a multiple of it, and once more at the end of training.

With warm-up W and T steps in all, update k uses the rate at t = k - 1, as `transformers` does: `lr * t / W`
while t < W, then `lr`, or for linear decay `lr * (1 - (1 - alpha_f) * (t - W) / (T - W))`. A `dur` is
rounded down to whole steps, and other units up.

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

}  // namespace

std::string to_yaml(const Config& config) {
  Config copy = config;
  std::string yaml;
  std::vector<std::string> open;  // the sections around the line before
  for (const Key& key : declare_keys(copy)) {
    if (!key.in_effect() || std::holds_alternative<Switch>(key.field)) continue;
    std::vector<std::string> path = split(key.name, '.');
    const std::string leaf = path.back();
    path.pop_back();
    for (std::size_t depth = std::ranges::mismatch(path, open).in1 - path.begin(); depth < path.size();
         ++depth) {
      yaml += fmt::format("{:{}}{}:\n", "", 2 * depth, path[depth]);
    }
    yaml += fmt::format("{:{}}{}: {}\n", "", 2 * path.size(), leaf, format_value(key));
    open = path;
  }
  return yaml;
}

ResultKeys result_keys(const Config& config) { return values_of(config, &Key::affects_result); }

ResultKeys shared_keys(const Config& config) { return values_of(config, &Key::is_shared); }

ResultKeys default_result_keys() {
  Config config;
  ResultKeys values;
  for (const Key& key : declare_keys(config)) {
    read_value(key, YAML::Load(key.fallback), "default");
    if (key.affects_result) values[key.name] = format_value(key);
  }
  return values;
}

std::string configuration_reference() {
  Config config;
  std::string page(reference_introduction);
  for (const Key& key : declare_keys(config)) {
    page += fmt::format("| `{}` | {} | {} | {} | {}{} |\n", key.name, describe_type(key),
                        key.fallback.empty() ? "" : "`" + key.fallback + "`",
                        key.affects_result && (!key.has_effect || !key.needs.empty()) ? "kept" : "", key.help,
                        key.needs.empty() ? "" : " Only with `" + key.needs + "`.");
  }
  std::vector<std::string> unsupported;
  for (const auto& [name, neutral] : unsupported_keys()) {
    unsupported.push_back("`" + name + "`" + (neutral.empty() ? "" : " (`" + neutral + "`)"));
  }
  return page + "\nThese keys of other recipes are accepted only when empty, or with the value shown: " +
         join(unsupported) + ".\n";
}

}  // namespace lockstep
