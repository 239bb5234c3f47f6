#include "worker/table/json_lines.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/columns.hpp"
#include "worker/table/decoding.hpp"

namespace lockstep::table {
namespace {

constexpr std::size_t none = std::string_view::npos;

/// The length of the value that `text` starts with, judged by quotes and brackets alone; `none` if it does
/// not end.
std::size_t value_length(std::string_view text) {
  if (text.find_first_of("\"[{") != 0) return text.find_first_of(",} \t");
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      at += letter == '\\';
    } else {
      depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
    }
    if (!in_string && depth == 0) return at + 1;
  }
  return none;
}

/// One line's object. Values stay unparsed until they are asked for, which keeps numbers as they were
/// written, and lets the NaN that Python writes pass in a column that is not used.
class Object {
 public:
  struct Member {
    std::string name;
    std::string_view value;
  };

  Object(std::string_view source, const fs::path& path, std::int64_t line) : path_(path), line_(line) {
    std::string_view rest = source;
    const auto skip = [&](char letter) {
      const bool found = rest.starts_with(letter);
      if (found) rest = trim(rest.substr(1));
      return found;
    };
    const auto malformed = [&](std::string_view expected) {
      return InputError("{}: expected {} {}; each line must be one whole JSON object, as `jq -c` writes them",
                        where(), expected,
                        rest.empty() ? "before the end of the line" : fmt::format("at `{:.30}`", rest));
    };
    const auto take_value = [&] {
      const std::size_t length = value_length(rest);
      if (length == 0 || length == none) throw malformed("a complete value");
      const std::string_view value = rest.substr(0, length);
      rest = trim(rest.substr(length));
      return value;
    };

    if (!skip('{')) throw malformed("'{'");
    while (!skip('}')) {
      if (!members_.empty() && !skip(',')) throw malformed("',' or '}'");
      if (!rest.starts_with('"')) throw malformed("a key in double quotes");
      std::string name(trim_blanks(unescape(take_value())));
      if (!skip(':')) throw malformed("':'");
      members_.push_back({std::move(name), take_value()});
    }
    if (!rest.empty()) throw malformed("the end of the line");
  }

  const std::vector<Member>& members() const { return members_; }
  std::int64_t line() const { return line_; }

  /// The string, number or boolean in a column, as text. `role` is "text" or "label".
  std::string text_of(const std::string& column, std::string_view role) const {
    const std::string_view value = find(column);
    if (value.starts_with('"')) return unescape(value);
    if (value == "true" || value == "false" || parse_number(value)) return std::string(value);
    if (value.empty() || value == "null" || value == "NaN") {
      throw InputError("{}: no {}: '{}' is {}; fill it in or delete the line", where(), role, column,
                       value.empty() ? "missing" : value);
    }
    const bool several_labels = role == "label" && value.starts_with('[');
    throw InputError("{}: '{}' is `{:.30}`, but a {} must be one string, number or boolean{}", where(),
                     column, value, role,
                     several_labels ? " (several labels per row are not supported)" : "");
  }

 private:
  std::string where() const { return fmt::format("{}:{}", path_.string(), line_); }

  /// The value under this name, or else under another spelling of it; empty if there is none.
  std::string_view find(const std::string& column) const {
    const bool exact =
        std::ranges::any_of(members_, [&](const Member& member) { return member.name == column; });
    std::string_view value;
    for (const Member& member : members_) {
      if (exact ? member.name != column : column_key(member.name) != column_key(column)) continue;
      if (!value.empty()) throw InputError("{}: the key '{}' occurs twice; keep one", where(), column);
      value = member.value;
    }
    return value;
  }

  std::string unescape(std::string_view literal) const {
    if (literal.find('\\') == none) return std::string(literal.substr(1, literal.size() - 2));
    const auto parsed = nlohmann::json::parse(literal, nullptr, /*allow_exceptions=*/false);
    if (!parsed.is_string()) {
      throw InputError(
          "{}: the string `{:.30}` has a bad escape, half a surrogate pair or a control character; write a "
          "backslash as \\\\ and a tab as \\t",
          where(), literal);
    }
    return parsed.get<std::string>();
  }

  const fs::path& path_;
  std::int64_t line_;
  std::vector<Member> members_;
};

template <typename Visit>
void for_each_object(std::string_view text, const fs::path& path, const Visit& visit) {
  for (std::int64_t line = 1; !text.empty(); ++line) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::string_view source = trim_blanks(text.substr(0, end));
    text.remove_prefix(end);
    if (!source.empty()) visit(Object(source, path, line));
  }
}

/// Every object's keys, in the order of their first use. A key that later lines spell another way counts
/// once.
std::vector<std::string> column_names(std::string_view text, const fs::path& path) {
  std::vector<std::string> names;
  std::unordered_set<std::string> spellings;
  std::unordered_map<std::string, std::int64_t> first_lines;
  for_each_object(text, path, [&](const Object& object) {
    for (const Object::Member& member : object.members()) {
      if (!spellings.insert(member.name).second) continue;
      const auto first = first_lines.try_emplace(column_key(member.name), object.line()).first;
      if (first->second == object.line()) names.push_back(member.name);
    }
  });
  return names;
}

}  // namespace

LabelledRows read_json_lines(std::string_view text, const ColumnChoice& choice, const fs::path& path) {
  const std::vector<std::string> names = column_names(text, path);
  if (names.empty())
    throw InputError("{} has only empty objects; check {}.path", path.string(), choice.loader);
  LabelledRows table = start_table(path, names, choose_columns(names, choice, path.string()));
  for_each_object(text, path, [&](const Object& object) {
    LabelledRow& row = table.rows.emplace_back();
    row.line = object.line();
    for (const std::string& column : table.text_columns) row.texts.push_back(object.text_of(column, "text"));
    row.label = trim_blanks(object.text_of(table.label_column, "label"));
  });
  return table;
}

}  // namespace lockstep::table
