#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "worker/table/limits.hpp"
#include "worker/table/table.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

using Fields = std::vector<std::string>;

/// Cut at `delimiter`, or for `auto` at tabs if the line has one and otherwise at spaces. None for a blank
/// line.
Fields fields_of(std::string_view line, const std::string& delimiter = "auto") {
  if (is_blank(line)) return {};
  while (line.ends_with(' ') || line.ends_with('\t')) line.remove_suffix(1);
  const char cut = delimiter != "auto"                         ? delimiter[0]
                   : line.find('\t') != std::string_view::npos ? '\t'
                                                               : ' ';
  Fields fields = split(line, cut);
  if (cut == ' ') std::erase(fields, "");
  // The delimiter may be a word too, as in `,,O`.
  if (cut != '\t' && fields.size() > 2 && fields[0].empty() && fields[1].empty())
    fields.erase(fields.begin())->assign(1, cut);
  for (std::string& field : fields) field = std::string(trim(field));
  return fields;
}

/// Such as `# sent_id = 3` or `# newdoc`. A `#` that is a word has a tab or a tag after it.
bool is_comment(std::string_view line) {
  if (!line.starts_with("# ")) return false;
  const std::string_view rest = trim(line.substr(0, line.find('\t')).substr(1));
  return rest.find('=') != std::string_view::npos || rest.find(": ") != std::string_view::npos ||
         (rest.size() > 1 && std::islower(static_cast<unsigned char>(rest[0])) != 0 && rest[1] != '-');
}

/// The places of the word and the tag, if the line names them.
std::optional<std::array<std::size_t, 2>> read_header(const Fields& fields) {
  const auto find = [&](std::initializer_list<std::string_view> keys) {
    return static_cast<std::size_t>(std::ranges::find_first_of(fields, keys, {}, column_key) -
                                    fields.begin());
  };
  const std::array places{
      find({"word", "words", "token", "tokens", "text"}),
      find({"tag", "tags", "label", "labels", "ner", "nertag", "nertags", "entity", "class"})};
  return std::ranges::max(places) < fields.size() ? std::optional(places) : std::nullopt;
}

/// CoNLL-U's lines for several words, `1-2`, and for ones that are not in the text, `1.1`.
bool is_no_word(const Fields& fields) {
  const std::size_t mark = fields[0].find_first_of("-.");
  return mark != std::string::npos && parse_integer(fields[0].substr(0, mark)) &&
         parse_integer(fields[0].substr(mark + 1));
}

bool is_entity_tag(std::string_view tag) {
  return tag == "O" || (tag.size() > 2 && tag[1] == '-' &&
                        std::string_view("BIESLU").find(tag[0]) != std::string_view::npos);
}

class ConllTable final : public Table {
 public:
  ConllTable(TextFile& file, const ColumnChoice& choice, ReadContext& reading)
      : file_(file), reading_(reading), window_(file.preview()) {
    measure(choice);
    window_.emplace(file.read());
    line_ = 0;
    reading.summary.columns = {"tokens"};
    if (width_ > 1) reading.summary.columns.emplace_back("tags");
    if (choice.label_use == LabelUse::required) columns_.label = 1;
  }

  const Columns& columns() const override { return columns_; }
  std::int64_t place() const override { return place_; }

  // A sentence with a bad line is read to its end first, so that all of it is left out.
  bool next() override {
    const std::vector<Line> lines = take_sentence();
    lists_.fill({});
    if (!lines.empty()) place_ = lines.front().number;
    for (const auto& [number, fields] : lines) {
      if (fields.size() != width_) {
        throw BadRow("{}: this line has {}, but the first sentence's have {}: `{}`", reading_.where(number),
                     counted(std::ssize(fields), "field"), width_, excerpt(join(fields, " ")));
      }
      for (const std::size_t column : {0, 1})
        file_.check(lists_[column].emplace_back(fields[sources_[column]]), number);
    }
    return !lines.empty();
  }

  Cell cell(std::size_t column) const override {
    return {Cell::Kind::json, nlohmann::json(lists_[column]).dump()};
  }
  Cell kept_cell(std::size_t column) const override { return cell(column); }

 private:
  struct Line {
    std::int64_t number;
    Fields fields;
  };

  /// Empty at the end of the file.
  std::vector<Line> take_sentence() {
    std::vector<Line> lines;
    std::size_t bytes = 0;
    while (const std::optional<std::string_view> line = window_->take_line(++line_)) {
      Fields fields = fields_of(*line, reading_.config().delimiter);
      const bool ends = fields.empty() || fields.front() == "-DOCSTART-";
      if (ends && !lines.empty()) break;
      const bool is_top = lines.empty() && place_ == 0;
      if (ends || (lines.empty() && is_comment(*line)) || (is_numbered_ && is_no_word(fields))) continue;
      if (is_top && read_header(fields)) {
        header_ = std::move(fields);
        continue;
      }
      bytes += line->size();
      if (bytes > max_row_bytes || lines.size() == max_columns) {
        throw InputError("{}: this sentence does not end within {} lines; a blank line must follow each",
                         reading_.where(lines.front().number), lines.size());
      }
      lines.push_back({line_, std::move(fields)});
    }
    return lines;
  }

  /// Finds the number of fields that most lines of the first sentence have, and those of the word and the
  /// tag.
  void measure(const ColumnChoice& choice) {
    const std::vector<Line> lines = take_sentence();
    if (lines.empty()) throw InputError("{} has no words; check {}", reading_.file(), reading_.key("path"));
    std::vector<std::size_t> widths;
    widths.reserve(lines.size());
    for (const Line& line : lines) widths.push_back(line.fields.size());
    std::ranges::sort(widths);
    width_ = widths[widths.size() / 2];
    const std::string where = reading_.where(lines.front().number);
    if (width_ == 1 && choice.label_use == LabelUse::required) {
      throw InputError("{}: `{}` is no word with its tag; put a tab or spaces between the two, or set {}",
                       where, excerpt(join(lines.front().fields, " ")), reading_.key("delimiter"));
    }
    const auto is_sentence = [](const std::string& name) { return column_key(name).starts_with("sent"); };
    if (std::ranges::any_of(header_, is_sentence)) {
      throw InputError(
          "{} has a word in each row, and a column for its sentence; put a blank line after each sentence, "
          "and drop that column",
          reading_.file());
    }
    std::vector<std::optional<std::int64_t>> numbers;
    for (const Line& line : lines) {
      if (!is_no_word(line.fields)) numbers.push_back(parse_integer(line.fields.front()));
    }
    is_numbered_ = width_ > 2 && numbers.size() > 1 && numbers[0] && numbers[1] == *numbers[0] + 1;
    const auto starts_with_tag = [](const Line& line) {
      return is_entity_tag(line.fields.front()) && !is_entity_tag(line.fields.back());
    };
    if (choice.texts.empty() && header_.empty() &&
        (is_numbered_ || std::ranges::all_of(lines, starts_with_tag))) {
      throw InputError("{}: the lines start with {}; set {} and {} to the fields' numbers, from 1", where,
                       is_numbered_ ? "numbers, as in CoNLL-U" : "tags, and not with words",
                       choice.text_key(), reading_.key("label_column"));
    }
    const auto usual =
        header_.size() == width_ ? read_header(header_).value() : std::array<std::size_t, 2>{0, width_ - 1};
    sources_ = {
        field_named(choice.texts.empty() ? "" : choice.texts.front(), choice.text_key(), {"tokens", "words"},
                    usual[0]),
        field_named(choice.label, reading_.key("label_column"), {"nertags", "tags", "labels"}, usual[1])};
  }

  /// The usual names stand for the usual field, so that one config serves files in several formats.
  std::size_t field_named(const std::string& name, const std::string& key,
                          std::initializer_list<std::string_view> usual_names, std::size_t usual) const {
    if (name.empty() || is_one_of(column_key(name), usual_names)) return usual;
    const std::optional<std::int64_t> number = parse_integer(name);
    if (number && *number >= 1 && std::cmp_less_equal(*number, width_)) return *number - 1;
    throw InputError("{} has a word on each line, so {} must be a field's number from 1 to {}, not '{}'",
                     reading_.file(), key, width_, name);
  }

  const TextFile& file_;
  const ReadContext& reading_;
  std::optional<TextWindow> window_;
  Columns columns_{.texts = {0}, .label = std::nullopt, .are_fields = true};
  std::size_t width_ = 0;                 ///< the fields in a line
  std::array<std::size_t, 2> sources_{};  ///< which of them are the word and the tag
  std::array<Fields, 2> lists_;           ///< the sentence's words and tags
  Fields header_;                         ///< empty if there is none
  bool is_numbered_ = false;              ///< whether a line starts with its word's number
  std::int64_t line_ = 0;
  std::int64_t place_ = 0;
};

}  // namespace

bool looks_like_conll(std::string_view head, const ColumnChoice& choice) {
  constexpr std::size_t lines_tried = 30;
  std::vector<std::string> lines = split(head, '\n');
  lines.resize(std::min(lines.size(), lines_tried));
  std::erase_if(lines, [](const std::string& line) { return is_blank(line) || is_comment(line); });
  const auto has_list = [](const std::string& line) {
    return std::min(line.find("[\""), line.find("['")) < line.rfind(']') &&
           line.rfind(']') != std::string::npos;
  };
  if (std::ranges::any_of(lines, has_list)) return false;
  // In a table without lists, spaces separate a row's tags.
  const auto has_spaced_tags = [](const std::string& line) {
    const std::size_t last = line.find_last_of("\t;,|");
    return last != std::string::npos && trim(line.substr(last + 1)).find(' ') != std::string::npos;
  };
  const auto is_table_header = [&](const std::string& line) {
    return std::ranges::any_of(std::string_view("\t;,|"), [&](char delimiter) {
      const Fields names = split(line, delimiter);
      return names.size() > 1 && has_text_columns(names, choice);
    });
  };
  if (std::ranges::any_of(lines, is_table_header) && std::ranges::any_of(lines, has_spaced_tags))
    return false;
  if (choice.label_use == LabelUse::required) return true;
  // Without the need for tags it may as well be prose.
  return !lines.empty() && std::ranges::all_of(lines, [](const std::string& line) {
    const Fields fields = fields_of(line);
    return fields.size() > 1 && (is_entity_tag(fields.back()) || read_header(fields));
  });
}

std::unique_ptr<Table> open_conll(TextFile& file, const ColumnChoice& choice, ReadContext& reading) {
  return std::make_unique<ConllTable>(file, choice, reading);
}

}  // namespace lockstep::table
