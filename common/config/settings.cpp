#include "common/config/settings.hpp"

#include <algorithm>
#include <set>

#include "common/config/values.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

/// Bounds nesting, chains of `${}` and of aliases, all of which can be circular.
constexpr int deepest = 16;

bool is_map_key(const Key& key) {
  return std::holds_alternative<std::map<std::string, std::string>*>(key.field);
}

std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }

YAML::Node plain_scalar(const std::string& text) {
  YAML::Node node(text);
  node.SetTag("?");
  return node;
}

/// What comes along when YAML is copied from a page, and would get a baffling message from the parser.
void refuse_pasted_forms(const std::string& text, const std::string& file) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  for (int number = 1; const std::string& line : split(text, '\n')) {
    const std::size_t at = line.find(no_break_space);
    const std::string_view before = trim(std::string_view(line).substr(0, at));
    const bool in_syntax =
        before.empty() || (before.ends_with(':') && before.find_first_of("#'\"") == std::string::npos);
    if (at != std::string::npos && in_syntax) {
      throw InputError("{}:{}: this line has a no-break space (U+00A0); type a plain space", file, number);
    }
    if (line.starts_with("```")) throw InputError("{}:{}: remove this Markdown code fence", file, number);
    ++number;
  }
}

bool asks_for_nothing(const YAML::Node& value, const std::string& neutral) {
  if (!value.IsScalar()) return value.size() == 0;
  const auto flag = parse_boolean(value.Scalar());
  return value.Scalar() == neutral || (flag && flag == parse_boolean(neutral));
}

}  // namespace

void Settings::merge_file(const fs::path& file) {
  file_ = file.string();
  std::string text = read_file(file);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  refuse_pasted_forms(text, file_);
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    const bool tabs = text.find("\n\t") != std::string::npos;
    throw InputError("{}:{}: this is not valid YAML: {}{}", file_, error.mark.line + 1, error.msg,
                     tabs ? " (indent with spaces, not tabs)" : "");
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.size() > 1) {
    throw InputError("{}:{}: a second YAML document starts here; a config is one", file_,
                     documents[1].Mark().line + 1);
  }
  if (!documents.empty()) {
    if (!documents[0].IsMap()) throw InputError("{}: a config is YAML made of 'key: value' lines", file_);
    merge_section("", {documents[0], file_}, 0);
  }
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

  // A path or a name is taken as the shell passed it, whatever `#`, `: ` or `[` mean in YAML.
  const Key* key = find_key(name);
  const bool is_text = key != nullptr && std::holds_alternative<std::string*>(key->field);
  const bool is_null = text.empty() || text == "null" || text == "~";
  if (text.starts_with("${") || (is_text && !is_null)) return merge(name, {plain_scalar(text), origin}, 0);
  try {
    merge(name, {YAML::Load(text), origin}, 0);
  } catch (const YAML::Exception& error) {
    throw InputError("{}: the value is not valid YAML: {}", origin, error.msg);
  }
}

void Settings::supply(const std::string& name, const std::string& text) {
  if (!origin(name)) assign(name, {plain_scalar(text), "default"});
}

std::optional<std::string> Settings::origin(const std::string& name) const {
  const auto found = settings_.find(name);
  if (found == settings_.end()) return std::nullopt;
  return found->second.origin;
}

const Key* Settings::find_key(const std::string& name) const {
  const auto found = std::ranges::find(keys_, name, &Key::name);
  return found == keys_.end() ? nullptr : &*found;
}

bool Settings::is_section(const std::string& name) const {
  return std::ranges::any_of(keys_, [&](const Key& key) { return key.name.starts_with(name + "."); });
}

void Settings::assign(const std::string& name, const Setting& setting) {
  settings_.erase(name);  // assigning to a YAML::Node would change every alias of it
  if (!setting.value.IsNull()) settings_.emplace(name, setting);
}

void Settings::merge(const std::string& name, const Setting& setting, int depth) {
  for (const auto& [unsupported, neutral] : unsupported_keys()) {
    if (name != unsupported && !name.starts_with(unsupported + ".")) continue;
    if (name == unsupported && asks_for_nothing(setting.value, neutral)) return;
    throw InputError("{}: this version of Lockstep does not support '{}'", setting.origin, unsupported);
  }
  const Key* key = find_key(name);
  if (is_section(name) || (key != nullptr && is_map_key(*key))) return merge_section(name, setting, depth);
  for (const Key& outer : keys_) {
    if (!name.starts_with(outer.name + ".")) continue;
    if (is_map_key(outer)) return merge_map_entry(outer, name.substr(outer.name.size() + 1), setting);
    if (std::holds_alternative<Switch>(outer.field)) assign(outer.name, {YAML::Node(true), setting.origin});
  }
  if (key == nullptr) refuse(name, setting.origin);
  assign(name, setting);
}

void Settings::merge_section(const std::string& name, const Setting& setting, int depth) {
  const YAML::Node& section = setting.value;
  if (depth > deepest) throw InputError("{}: aliases refer to each other in a circle", setting.origin);
  const Key* key = find_key(name);
  const bool is_switch = key != nullptr && std::holds_alternative<Switch>(key->field);
  if (is_switch && section.IsScalar()) return assign(name, setting);
  if (!section.IsMap() && !section.IsNull()) {
    throw InputError("{}: '{}' must be a section of 'key: value' lines", setting.origin, name);
  }
  if (section.size() == 0) {
    std::erase_if(settings_, [&](const auto& it) { return (it.first + ".").starts_with(name + "."); });
  }
  if (is_switch) assign(name, {YAML::Node(true), setting.origin});

  // `<<: *anchor` comes first wherever it stands, so that the section's own keys win.
  for (const auto& item : section) {
    if (item.first.Scalar() == "<<") merge_section(name, {item.second, setting.origin}, depth + 1);
  }
  std::set<std::string> seen;
  for (const auto& item : section) {
    const std::string& part = item.first.Scalar();
    const std::string inner = name.empty() ? part : name + "." + part;
    const std::string where =
        file_.empty() ? setting.origin : fmt::format("{}:{}", file_, item.first.Mark().line + 1);
    if (!seen.insert(part).second) throw InputError("{}: '{}' is given twice", where, inner);
    if (part != "<<") merge(inner, {item.second, where}, depth + 1);
  }
}

void Settings::merge_map_entry(const Key& key, const std::string& entry, const Setting& setting) {
  YAML::Node map(YAML::NodeType::Map);
  if (const auto found = settings_.find(key.name); found != settings_.end()) {
    for (const auto& item : found->second.value) {
      if (item.first.Scalar() != entry) map.force_insert(item.first, item.second);
    }
  }
  map.force_insert(entry, setting.value);
  assign(key.name, {map, setting.origin});
}

void Settings::refuse(const std::string& name, const std::string& origin) const {
  std::vector<std::string> known;
  std::vector<std::string> same_leaf;
  const auto depth = std::ranges::count(name, '.');
  for (const Key& key : keys_) {
    std::vector<std::string> parts = split(key.name, '.');
    parts.resize(std::min<std::size_t>(parts.size(), depth + 1));
    known.push_back(join(parts, "."));
    if (last_part(key.name) == last_part(name)) same_leaf.push_back(key.name);
  }
  if (const auto foreign = foreign_names().find(last_part(name)); foreign != foreign_names().end()) {
    same_leaf.push_back(foreign->second);
  }
  const std::string hint =
      same_leaf.size() == 1 ? fmt::format(" (did you mean '{}'?)", same_leaf[0]) : did_you_mean(name, known);
  throw InputError("{}: unknown key '{}'{}", origin, name, hint);
}

YAML::Node Settings::resolve(const Key& key) const { return resolve(key, 0); }

YAML::Node Settings::resolve(const Key& key, int depth) const {
  const auto found = settings_.find(key.name);
  if (found != settings_.end()) {
    const YAML::Node value = interpolate(found->second.value, key, depth);
    if (!value.IsNull()) return value;
  }
  return YAML::Load(key.fallback);
}

YAML::Node Settings::interpolate(const YAML::Node& node, const Key& key, int depth) const {
  const std::string& where = settings_.at(key.name).origin;
  if (depth > deepest) throw InputError("{}: '{}' refers to itself", where, key.name);
  if (!node.IsScalar()) {
    YAML::Node copy(node.Type());
    for (const auto& item : node) {
      node.IsMap() ? copy.force_insert(item.first, interpolate(item.second, key, depth + 1))
                   : copy.push_back(interpolate(item, key, depth + 1));
    }
    return copy;
  }
  std::string text = node.Scalar();
  if (text.find("${") == std::string::npos) return node;
  for (std::size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at)) {
    if (at > 0 && text[at - 1] == '\\') {
      text.erase(at - 1, 1);
      continue;
    }
    const std::size_t end = text.find('}', at);
    if (end == std::string::npos) throw InputError("{}: '${{' is not closed in '{}'", where, key.name);
    const std::string name = text.substr(at + 2, end - at - 2);
    const Key* target = find_key(name);
    if (target == nullptr) refuse(name, where);
    const YAML::Node value = resolve(*target, depth + 1);
    if (node.Scalar() == "${" + name + "}") return value;
    if (!value.IsScalar()) throw InputError("{}: '{}' has no single value to fill in", where, name);
    text.replace(at, end - at + 1, value.Scalar());
    at += value.Scalar().size();
  }
  return plain_scalar(text);
}

}  // namespace lockstep
