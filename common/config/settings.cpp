#include "common/config/settings.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "common/config/loader_keys.hpp"
#include "common/config/values.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr const char* eval_section = "eval_loader";
constexpr std::size_t longest_suggested = 200;

template <typename... Types>
bool has_type(const Key* key) {
  return key != nullptr && (std::holds_alternative<Types>(key->field) || ...);
}

bool is_inside(std::string_view name, std::string_view section) {
  return name.size() > section.size() && name[section.size()] == '.' && name.starts_with(section);
}

/// `[a.tsv, b.tsv]` is a list, unless a file has that name. Anything else is one path.
Value parse_paths(const std::string& text, const std::string& origin) {
  std::error_code unreadable;
  const bool bracketed = text.starts_with('[') && text.find(']') == text.size() - 1;
  return bracketed && !fs::exists(text, unreadable) ? parse_yaml_value(text, origin) : plain_value(text);
}

}  // namespace

Settings::Settings(Config& config, ConfigUse use) : config_(config), use_(use) { reset_eval_sets(0); }

void Settings::merge_file(const fs::path& file) {
  const Value document = read_yaml_file(file);
  if (document.is_null()) return;
  file_ = file.string();
  if (!document.is_map()) throw InputError("{}: a config is YAML made of 'key: value' lines", file_);
  merge_section("", document, file_);
  file_.clear();
}

void Settings::merge_override(const std::string& argument) {
  const std::string origin = fmt::format("argument '{}'", argument);
  const std::size_t equals = argument.find('=');
  if (equals == std::string::npos || equals == 0) throw InputError("{}: expected key=value", origin);
  const std::string name = argument.substr(0, equals);
  const std::string text = argument.substr(equals + 1);
  // An unset shell variable must not send a run, and its save_overwrite, to the default folder.
  if (name == "save_folder" && text.empty()) throw InputError("{}: the folder is missing", origin);
  if (text.empty() || text == "null" || text == "~") return merge(name, {}, origin);

  // A path or a name is taken as the shell passed it, whatever `#`, `: ` or `[` mean in YAML.
  const Key* key = find_key(canonical(name, origin));
  const bool is_text = has_type<std::string*>(key) || (has_type<Weights*>(key) && !text.starts_with('{'));
  if (is_text || text.starts_with("${")) return merge(name, plain_value(text), origin);
  merge(name, has_type<Paths>(key) ? parse_paths(text, origin) : parse_yaml_value(text, origin), origin);
}

void Settings::supply(const std::string& name, const Value& value) {
  if (!origin(name)) assign(name, {value, "default"});
}

void Settings::merge_synonyms() {
  for (const auto& [name, setting] : std::map(settings_)) {
    const auto main = synonym_of(name);
    if (!main || setting.value.text == "${" + *main + "}") continue;
    if (!origin(*main) ||
        (setting.origin.starts_with("argument") && !origin(*main)->starts_with("argument"))) {
      assign(*main, setting);
    } else if (interpolate(setting.value, name, 0).text != resolve(*find_key(*main)).text) {
      notices_.push_back(fmt::format("{}: '{}' has no effect, as '{}' is set", setting.origin, name, *main));
    }
  }
}

std::optional<std::string> Settings::origin(const std::string& name) const {
  const auto found = settings_.find(name);
  if (found == settings_.end()) return std::nullopt;
  return found->second.origin;
}

std::vector<std::string> Settings::notices() const {
  std::vector<std::string> notices = notices_;
  for (const auto& [name, setting] : settings_) {
    const std::string hint = pasted_hint(setting.value);
    if (!hint.empty())
      notices.push_back(fmt::format("{}: check the value of '{}'{}", setting.origin, name, hint));
  }
  return notices;
}

const Key* Settings::find_key(const std::string& name) const {
  const auto found = std::ranges::find(keys_, name, &Key::name);
  return found == keys_.end() ? nullptr : &*found;
}

bool Settings::is_section(const std::string& name) const {
  return std::ranges::any_of(keys_, [&](const Key& key) { return is_inside(key.name, name); });
}

/// The declared name of a key that was reached through an evaluation set's name, or as its `label`.
std::string Settings::canonical(const std::string& name, const std::string& origin) const {
  if (!is_inside(name, eval_section)) return name;
  std::vector<std::string> parts = split(name, '.');
  if (parts.back() == "label" && parts.size() <= 3) parts.back() = "name";
  if (config_.eval_loaders.front().section == eval_section) return join(parts, ".");

  std::vector<std::string> names;
  for (const LoaderConfig& set : config_.eval_loaders) {
    const auto named = settings_.find(set.key("name"));
    names.push_back(named == settings_.end() ? last_part(set.section) : named->second.value.text);
    if (parts[1] != last_part(set.section) && parts[1] != names.back()) continue;
    parts[1] = last_part(set.section);
    return join(parts, ".");
  }
  throw InputError(
      "{}: eval_loader is a list, and '{}' is none of its sets ({}); write eval_loader.{}.KEY, or drop the "
      "list first with eval_loader=",
      origin, parts[1], join(names), names.front());
}

std::string Settings::origin_of(const Value& item, const std::string& outer) const {
  return file_.empty() ? outer : fmt::format("{}:{}", file_, item.line);
}

/// With 0, eval_loader is one section again.
void Settings::reset_eval_sets(std::size_t listed) {
  clear(eval_section);
  config_.eval_loaders.assign(std::max<std::size_t>(listed, 1), {});
  for (std::size_t place = 0; LoaderConfig& set : config_.eval_loaders) {
    set.section = listed == 0 ? eval_section : fmt::format("{}.{}", eval_section, place++);
  }
  keys_ = declare_keys(config_, use_);
}

void Settings::assign(const std::string& name, Setting setting) {
  settings_.erase(name);
  if (!setting.value.is_null()) settings_.emplace(name, std::move(setting));
}

void Settings::clear(const std::string& section) {
  settings_.erase(section);
  settings_.erase(settings_.lower_bound(section + '.'), settings_.lower_bound(section + char{'.' + 1}));
}

void Settings::merge(const std::string& written, const Value& value, const std::string& origin) {
  const std::string name = canonical(written, origin);
  if (synonym_of(name) && use_ != ConfigUse::predict) return assign(name, {value, origin});
  if (is_pretraining_schema(name)) {
    throw InputError(
        "{}: '{}' is from MosaicML's pre-training recipes, whose MDS shards Lockstep does not read; give the "
        "text itself, with train_loader.path, split and text_columns",
        origin, name);
  }
  if (name == eval_section && is_section(name)) {
    if (value.is_list()) return merge_eval_sets(value, origin);
    if (config_.eval_loaders.front().section != eval_section) reset_eval_sets(0);
  }
  const Key* key = find_key(name);
  if (has_type<Weights*, NameOrRoles>(key)) {
    clear(name);  // the entries make sense only together
    if (value.is_text()) return assign(name, {value, origin});
  }
  if (is_section(name) || has_type<Overrides*, Weights*, NameOrRoles, Switch>(key))
    return merge_section(name, value, origin);
  for (const Key& outer : keys_) {
    if (!is_inside(name, outer.name)) continue;
    if (has_type<Overrides*, Weights*, NameOrRoles>(&outer))
      return merge_map_entry(outer.name, name, {value, origin});
    if (has_type<Switch>(&outer)) assign(outer.name, {plain_value("true"), origin});
  }
  if (key == nullptr) refuse(name, origin);
  // A bare `|` or `>` starts an empty block of text in YAML.
  if (value.quoted && value.text.empty() && (name.ends_with("delimiter") || name.ends_with("separator"))) {
    throw InputError("{}: '{}' is empty; put its character in quotes", origin, name);
  }
  assign(name, {value, origin});
}

void Settings::merge_eval_sets(const Value& list, const std::string& origin) {
  if (list.items.size() > most_eval_sets) {
    throw InputError("{}: eval_loader lists more than {} sets", origin, most_eval_sets);
  }
  reset_eval_sets(list.items.size());
  for (std::size_t place = 0; const Value& set : list.items) {
    merge_section(fmt::format("{}.{}", eval_section, place++), set, origin_of(set, origin));
  }
}

void Settings::merge_section(const std::string& name, const Value& section, const std::string& origin) {
  const bool is_switch = has_type<Switch>(find_key(name));
  if (is_switch && section.is_text()) return assign(name, {section, origin});
  if (section.is_text() || (section.is_list() && !section.items.empty())) {
    throw InputError("{}: '{}' must be a section of 'key: value' lines", origin, name);
  }
  if (section.items.empty()) clear(name);
  if (is_switch) assign(name, {plain_value("true"), origin});

  // `<<: *anchor` comes first wherever it stands, so that the section's own keys win; of several, the first.
  for (const Value& item : section.items) {
    if (item.key != "<<") continue;
    for (const Value& merged : (item.is_list() ? item.items : std::span(&item, 1)) | std::views::reverse) {
      merge_section(name, merged, origin);
    }
  }
  std::set<std::string> seen;
  for (const Value& item : section.items) {
    if (item.key == "<<") continue;
    const std::string inner = name.empty() ? item.key : name + "." + item.key;
    const std::string where = origin_of(item, origin);
    if (!seen.insert(canonical(inner, where)).second) {
      throw InputError("{}: '{}' is given twice", where, canonical(inner, where));
    }
    merge(inner, item, where);
  }
}

void Settings::merge_map_entry(const std::string& map, const std::string& entry, Setting setting) {
  if (const auto whole = settings_.find(map); whole != settings_.end() && whole->second.value.is_text()) {
    if (has_type<Weights*>(find_key(map)))
      throw InputError("{}: '{}' names a file, so change the entry there", setting.origin, map);
    throw InputError("{}: '{}' is a name, so replace it by a whole map", setting.origin, map);
  }
  assign(map, {{.kind = Value::Kind::map}, setting.origin});
  settings_[entry] = std::move(setting);
}

void Settings::refuse(const std::string& name, const std::string& origin) const {
  std::vector<std::string> known;
  std::vector<std::string> same_leaf;
  const auto depth = std::ranges::count(name, '.');
  for (const Key& key : keys_) {
    if (key.name.starts_with("test_loader.") && !name.starts_with("test")) continue;
    if (key.name.starts_with("val_loader.") && !name.starts_with("val_l")) continue;
    std::vector<std::string> parts = split(key.name, '.');
    parts.resize(std::min<std::size_t>(parts.size(), depth + 1));
    known.push_back(join(parts, "."));
    if (last_part(key.name) == last_part(name)) same_leaf.push_back(key.name);
  }
  if (const auto foreign = foreign_names().find(last_part(name));
      foreign != foreign_names().end() && find_key(foreign->second) != nullptr) {
    same_leaf.push_back(foreign->second);
  }
  std::string hint = pasted_hint(plain_value(last_part(name)));
  if (hint.empty() && same_leaf.size() == 1) hint = fmt::format(" (did you mean '{}'?)", same_leaf[0]);
  if (hint.empty() && name.size() < longest_suggested) hint = did_you_mean(name, known);
  throw InputError("{}: unknown key '{}'{}", origin, name, hint);
}

Value Settings::resolve(const Key& key, int depth) {
  const auto found = settings_.find(key.name);
  if (found == settings_.end()) return default_value(key);
  Value value = interpolate(found->second.value, key.name, depth);
  if (has_type<Overrides*, Weights*, NameOrRoles>(&key)) {
    for (auto entry = settings_.lower_bound(key.name + '.');
         entry != settings_.end() && is_inside(entry->first, key.name); ++entry) {
      value.items.push_back(interpolate(entry->second.value, entry->first, depth));
      value.items.back().key = entry->first.substr(key.name.size() + 1);
    }
  }
  return value.is_null() ? default_value(key) : value;
}

Value Settings::interpolate(const Value& value, const std::string& name, int depth) {
  const std::string& where = settings_.at(name).origin;
  if (depth > 2 * deepest_config) throw InputError("{}: '{}' refers to itself", where, name);
  expansion_.add(1, value.key.size() + value.text.size(), where);
  Value result{.kind = value.kind, .quoted = value.quoted};
  for (const Value& item : value.items) {
    result.items.push_back(interpolate(item, name, depth + 1));
    result.items.back().key = item.key;
  }
  std::string_view rest = value.text;
  for (std::size_t at = 0; (at = rest.find("${")) != std::string_view::npos;) {
    result.text += rest.substr(0, at);
    result.quoted = false;
    if (at > 0 && rest[at - 1] == '\\') {
      result.text.back() = '$';
      rest.remove_prefix(at + 1);
      continue;
    }
    const std::size_t end = rest.find('}', at);
    if (end == std::string_view::npos) throw InputError("{}: '${{' is not closed in '{}'", where, name);
    const std::string other(rest.substr(at + 2, end - at - 2));
    const Key* target = find_key(canonical(other, where));
    if (target == nullptr) refuse(other, where);
    Value filled = resolve(*target, depth + 1);
    if (value.text.size() == other.size() + 3) return filled;
    if (!filled.is_text()) throw InputError("{}: '{}' has no single value to fill in", where, other);
    expansion_.add(1, 0, where);
    result.text += filled.text;
    rest.remove_prefix(end + 1);
  }
  result.text += rest;
  return result;
}

}  // namespace lockstep
