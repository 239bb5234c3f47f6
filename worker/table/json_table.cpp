#include <algorithm>
#include <map>
#include <unordered_map>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/json_objects.hpp"
#include "worker/table/limits.hpp"
#include "worker/table/table.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

/// The objects' keys, in the order of their first use. One that later rows spell another way counts once.
class JsonKeys {
 public:
  struct Spelling {
    std::size_t name = 0;   ///< equal for equal names
    std::size_t group = 0;  ///< equal for names with one column_key()
  };

  /// With `keeps_spellings`, each name is a column, also if earlier rows had one like it.
  explicit JsonKeys(bool keeps_spellings) : keeps_spellings_(keeps_spellings) {}

  /// Null for a new key when there are too many to remember.
  const Spelling* learn(std::string_view literal, std::int64_t place) {
    if (const auto known = by_literal_.find(literal); known != by_literal_.end()) return &known->second;
    if (by_literal_.size() == max_columns || bytes_ + literal.size() > max_row_bytes / 4) return nullptr;
    bytes_ += literal.size();

    std::string name(trim_blanks(unescape_json(literal).value_or(std::string(literal))));
    const Group group = groups_.try_emplace(column_key(name), Group{groups_.size(), place}).first->second;
    const auto [id, is_new] = name_ids_.try_emplace(name, name_ids_.size());
    const Spelling spelling{id->second, group.id};
    if (is_new && (keeps_spellings_ || group.first_place == place)) {
      names_.push_back(std::move(name));
      columns_.push_back(spelling);
    }
    return &by_literal_.emplace(literal, spelling).first->second;
  }

  const std::vector<std::string>& names() const { return names_; }
  const Spelling& of_column(std::size_t column) const { return columns_[column]; }

 private:
  struct Group {
    std::size_t id = 0;
    std::int64_t first_place = 0;
  };

  bool keeps_spellings_;
  std::map<std::string, Spelling, std::less<>> by_literal_;
  std::unordered_map<std::string, std::size_t> name_ids_;
  std::unordered_map<std::string, Group> groups_;
  std::vector<std::string> names_;
  std::vector<Spelling> columns_;
  std::size_t bytes_ = 0;
};

Cell::Kind kind_of(std::string_view value) {
  if (value.empty() || value == "null" || value == "NaN") return Cell::Kind::missing;
  if (value.starts_with('"')) return Cell::Kind::text;
  if (value.starts_with('[') || value.starts_with('{')) return Cell::Kind::json;
  return value == "true" || value == "false" ? Cell::Kind::boolean : Cell::Kind::number;
}

class JsonTable : public Table {
 public:
  JsonTable(TextFile& file, bool is_array, ColumnChoice choice, ReadContext& reading)
      : file_(file), choice_(std::move(choice)), reading_(reading), objects_(file.read(), is_array, reading) {
    reading.summary.places.are_lines = !is_array;
    JsonObjects preview(file.preview(), is_array, reading);
    // The first objects are enough to start on, since the choice is checked against all keys at the end.
    constexpr std::int64_t first_objects = 1000;
    const bool needs_all =
        reading.request.keep_cells || (choice_.label_use == LabelUse::optional && !choice_.has_candidates);
    // Any row may be the first to have an optional field.
    if (learn_keys(preview, first_objects) && (needs_all || !can_choose() || choose().are_fields))
      learn_keys(preview, INT64_MAX);
    if (keys_.names().empty()) {
      throw InputError("{} has no objects, or only empty ones; check {}", reading.file(),
                       reading.key("path"));
    }
    columns_ = choose();
    reading.summary.columns = keys_.names();
  }

  const Columns& columns() const override { return columns_; }
  std::int64_t place() const override { return objects_.place(); }

  bool next() override {
    if (objects_.next()) {
      learn_members(objects_);
      std::vector<std::string>& names = reading_.summary.columns;
      names.insert(names.end(), keys_.names().begin() + std::ssize(names), keys_.names().end());
      return true;
    }
    if (choose() != columns_) {
      throw InputError("{}: later rows have keys that fit better than those of the first rows; set {}{}",
                       reading_.file(), reading_.key("text_columns"),
                       choice_.label_use == LabelUse::none ? "" : " and " + reading_.key("label_column"));
    }
    return false;
  }

  Cell cell(std::size_t column) const override {
    const auto [value, count] = find(column);
    const std::string& name = keys_.names()[column];
    if (count > 1) throw BadRow("{}: the key '{}' occurs twice; keep one", reading_.where(place()), name);
    file_.check(value, place());
    const Cell::Kind kind = kind_of(value);
    if (kind == Cell::Kind::missing) return {};
    if (kind == Cell::Kind::number && !parse_number(value)) {
      throw BadRow("{}: '{}' is `{}`, which is no JSON string, finite number or boolean",
                   reading_.where(place()), name, excerpt(value));
    }
    if (kind != Cell::Kind::text) return {kind, std::string(value)};
    if (auto text = unescape_json(value)) return {kind, std::move(*text)};
    throw BadRow("{}: the string `{}` has a bad escape or half a surrogate pair; write a backslash as \\\\",
                 reading_.where(place()), excerpt(value));
  }

  Cell kept_cell(std::size_t column) const override {
    const std::string value(find(column, /*exactly=*/true).first);
    const Cell::Kind kind = kind_of(value);
    if (kind == Cell::Kind::missing) return {};
    if (kind == Cell::Kind::text)
      return {kind, unescape_json(value).value_or(value.substr(1, value.size() - 2))};
    // The parser takes a NUL for the end of its input.
    if (value.find('\0') != std::string::npos || !nlohmann::json::accept(value))
      return {Cell::Kind::text, value};
    Cell kept{kind, value};
    std::erase_if(kept.text, [](char letter) { return letter == '\n' || letter == '\r'; });
    return kept;
  }

 private:
  Columns choose() const { return choose_columns(keys_.names(), choice_, reading_.file()); }

  bool can_choose() const {
    try {
      return !choose().texts.empty();
    } catch (const InputError&) {
      return false;
    }
  }

  /// Returns whether there may be more objects.
  bool learn_keys(JsonObjects& objects, std::int64_t count) {
    std::string first_fault;
    for (; count > 0; --count) {
      try {
        if (!objects.next()) break;
        learn_members(objects);
      } catch (const BadRow& fault) {
        if (!reading_.skips_bad_rows()) throw;
        if (first_fault.empty()) first_fault = fault.what();
      }
    }
    if (count > 0 && keys_.names().empty() && !first_fault.empty()) throw InputError("{}", first_fault);
    return count == 0;
  }

  void learn_members(const JsonObjects& objects) {
    spellings_.clear();
    for (const JsonMember& member : objects.members()) {
      spellings_.push_back(keys_.learn(member.key, objects.place()));
      if (spellings_.back() == nullptr && reading_.request.keep_cells) {
        throw InputError("{}: the rows have more different keys than the limit of {} columns",
                         reading_.where(objects.place()), max_columns);
      }
    }
  }

  /// The last value under a column's name, or else under another spelling of it, and how many there are.
  std::pair<std::string_view, int> find(std::size_t column, bool exactly = false) const {
    std::pair<std::string_view, int> exact;
    std::pair<std::string_view, int> alike;
    const JsonKeys::Spelling& wanted = keys_.of_column(column);
    for (std::size_t i = 0; i < spellings_.size(); ++i) {
      if (spellings_[i] == nullptr || spellings_[i]->group != wanted.group) continue;
      auto& found = spellings_[i]->name == wanted.name ? exact : alike;
      found = {objects_.members()[i].value, found.second + 1};
    }
    return exactly || exact.second > 0 ? exact : alike;
  }

  const TextFile& file_;
  ColumnChoice choice_;
  ReadContext& reading_;
  JsonObjects objects_;
  JsonKeys keys_{reading_.request.keep_cells};
  Columns columns_;
  std::vector<const JsonKeys::Spelling*> spellings_;  ///< of the current object's members
};

}  // namespace

std::unique_ptr<Table> open_json(TextFile& file, bool is_array, const ColumnChoice& choice,
                                 ReadContext& reading) {
  return std::make_unique<JsonTable>(file, is_array, choice, reading);
}

}  // namespace lockstep::table
