#pragma once

#include <functional>
#include <limits>
#include <variant>

#include "common/config/config.hpp"

namespace lockstep {

/// A section that is switched on by being there, as in a bare `gradient_clipping:`, and off by `false`.
struct Switch {
  bool* enabled;
};

/// One path, or a list of them.
struct Paths {
  std::vector<std::string>* paths;
};

/// A choice among names, which a Config holds as an enum.
class OneOf {
 public:
  template <NamedEnum Enum>
  OneOf(
      Enum* field)  // NOLINT(google-explicit-constructor): so that a key is declared with any field's address
      : name_([field] { return name_of(*field); }),
        set_([field](std::size_t index) { *field = static_cast<Enum>(index); }) {
    for (const std::string_view name : choice_names(Enum{})) names_.emplace_back(name);
  }

  /// For other files than a config, where the name itself is wanted.
  OneOf(std::string* field, const std::vector<std::string>& names)
      : names_(names),
        name_([field] { return std::string_view(*field); }),
        set_([field, names](std::size_t index) { *field = index < names.size() ? names[index] : ""; }) {}

  const std::vector<std::string>& names() const { return names_; }
  /// The field's; empty if it is unset.
  std::string name() const { return std::string(name_()); }
  /// One past the names leaves it unset.
  void set(std::size_t index) const { set_(index); }

 private:
  std::vector<std::string> names_;
  std::function<std::string_view()> name_;
  std::function<void(std::size_t)> set_;
};

using Overrides = std::map<std::string, std::string>;
using Weights = std::map<std::string, double>;

/// One of the key's choices, or a prefix and a suffix for each role of a chat.
struct NameOrRoles {
  OneOf name;
  Overrides* roles;  ///< by names such as `user.prefix`
};

/// Where a key's value goes. The alternative is the key's type.
using Field = std::variant<std::string*, bool*, std::int64_t*, std::optional<std::int64_t>*, double*,
                           std::optional<double>*, std::vector<std::string>*, std::vector<double>*, Time*,
                           Interval*, SaveInterval*, Overrides*, Weights*, Switch, Paths, OneOf, NameOrRoles>;

/// One key of the config, bound to its field in one Config.
struct Key {
  std::string name;
  Field field;
  std::string fallback;  ///< the default, as YAML; empty for none
  std::string help;
  double minimum = -std::numeric_limits<double>::infinity();  ///< for numbers and lists of them
  double maximum = std::numeric_limits<double>::infinity();
  bool affects_result = true;             ///< whether a resumed run must keep its value
  bool is_shared = true;                  ///< whether all ranks must have the same value
  std::function<bool()> has_effect = {};  ///< given the other keys; unset means always
  std::string needs{};                    ///< what has_effect asks for, in words

  Key& between(double low, double high);
  Key& at_least(double low) { return between(low, maximum); }
  Key& free_on_resume();
  /// May differ between nodes, and change on resume.
  Key& per_node();
  Key& only_with(std::string words, std::function<bool()> condition);
  bool in_effect() const { return !has_effect || has_effect(); }
};

class Keys {
 public:
  Key& add(std::string name, Field field, std::string fallback, std::string help) {
    return keys_.emplace_back(Key{std::move(name), std::move(field), std::move(fallback), std::move(help)});
  }
  void add(Key key) { keys_.push_back(std::move(key)); }
  std::vector<Key> take() { return std::move(keys_); }

 private:
  std::vector<Key> keys_;
};

/// Every key, in the order of the documentation, with those of each set that `config.eval_loaders` has.
std::vector<Key> declare_keys(Config& config, ConfigUse use = ConfigUse::train);

/// Whether `lockstep predict` takes this key, beside those of its input.
bool serves_prediction(const std::string& name);

/// The key that other recipes also give under this name, as `tokenizer_name` in each loader.
std::optional<std::string> synonym_of(const std::string& name);

/// Whether the key belongs to MosaicML's pre-training files, which read MDS shards.
bool is_pretraining_schema(const std::string& name);

/// The names that may stand for a key or a section by mistake, as `learning_rate` does for `optimizer.lr`.
const std::map<std::string, std::string>& foreign_names();

}  // namespace lockstep
