#include "worker/table/records.hpp"

#include <algorithm>

#include "worker/table/decoding.hpp"

namespace lockstep::table {
namespace {

constexpr std::size_t none = std::string_view::npos;

/// The first quote after `opening` that is not doubled.
std::size_t closing_quote(std::string_view text, std::size_t opening) {
  std::size_t at = text.find('"', opening + 1);
  while (at != none && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

std::string Field::text() const {
  if (form != Form::enclosed) return std::string(raw);
  std::string result;
  result.reserve(raw.size());
  for (std::size_t at = 0; at < raw.size(); at += raw[at] == '"' ? 2 : 1) result += raw[at];
  return result;
}

std::size_t Record::filled() const {
  return std::ranges::count_if(fields, [](const Field& field) { return !trim_blanks(field.raw).empty(); });
}

std::vector<std::string> Record::names() const {
  std::vector<std::string> result;
  result.reserve(fields.size());
  for (const Field& field : fields) result.emplace_back(trim_blanks(field.text()));
  return result;
}

bool RecordReader::next(Record& record) {
  while (!rest_.empty()) {
    const std::string_view start = rest_;
    record.fields.assign(1, take_field());
    while (rest_.starts_with(dialect_.delimiter)) {
      rest_.remove_prefix(1);
      record.fields.push_back(take_field());
    }
    record.source = start.substr(0, start.size() - rest_.size());
    record.line = line_;
    line_ += 1 + std::ranges::count(record.source, '\n');
    if (!rest_.empty()) rest_.remove_prefix(1);
    if (record.filled() > 0) return true;
  }
  return false;
}

Field RecordReader::take_field() {
  const auto ends_field = [&](char letter) { return letter == dialect_.delimiter || letter == '\n'; };
  // People type `1, "a, b"`. In a TSV file, though, a space before a quote shows that both are text.
  const std::string_view padding = dialect_.delimiter == '\t' ? "" : " ";
  const std::size_t opening = rest_.find_first_not_of(padding);
  const bool opens = dialect_.quoting && opening != none && rest_[opening] == '"';

  if (const std::size_t closing = opens ? closing_quote(rest_, opening) : none; closing != none) {
    const std::size_t end = std::min(rest_.find_first_not_of(padding, closing + 1), rest_.size());
    if (end == rest_.size() || ends_field(rest_[end])) {
      const Field field{rest_.substr(opening + 1, closing - opening - 1), Field::Form::enclosed};
      rest_.remove_prefix(end);
      return field;
    }
  }
  const std::size_t end = std::ranges::find_if(rest_, ends_field) - rest_.begin();
  const Field field{rest_.substr(0, end), opens ? Field::Form::broken : Field::Form::plain};
  rest_.remove_prefix(end);
  return field;
}

}  // namespace lockstep::table
