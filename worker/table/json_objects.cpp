#include "worker/table/json_objects.hpp"

#include "worker/table/bad_row.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {

bool JsonObjects::next() {
  try {
    const auto source = is_array_ ? next_element() : next_line();
    if (!source) return false;
    if (is_array_ && !source->starts_with('{')) {
      throw BadRow(
          "{}: found `{}`, but each row must be an object, such as {{\"text\": \"good\", \"label\": 1}}",
          reading_.where(place_), excerpt(*source));
    }
    split_json_object(*source, members_);
    return true;
  } catch (const JsonFault& fault) {
    if (is_array_ || fault.is_limit) throw InputError("{}: {}", reading_.where(place_), fault.problem);
    throw BadRow("{}: {}; each line must be one whole JSON object, as `jq -c` writes them",
                 reading_.where(place_), fault.problem);
  }
}

std::optional<std::string_view> JsonObjects::next_line() {
  while (const auto line = window_.take_line(++place_)) {
    if (const std::string_view source = trim_blanks(*line); !source.empty()) return source;
  }
  return std::nullopt;
}

bool JsonObjects::skip(char letter) {
  std::size_t start = 0;
  while ((start = window_.text().find_first_not_of(" \t\r\n\f\v")) == std::string_view::npos) {
    window_.consume(window_.text().size());
    if (window_.text().empty() && !window_.grow()) return false;
  }
  const bool found = window_.text()[start] == letter;
  window_.consume(start + (found ? 1 : 0));
  return found;
}

std::optional<std::string_view> JsonObjects::next_element() {
  const auto expected = [&](std::string_view what) {
    while (window_.text().size() < 64 && window_.grow()) continue;
    if (window_.text().empty()) return JsonFault{"the file ends inside the array; it may be truncated"};
    return JsonFault{fmt::format("expected {} at `{}`", what, excerpt(window_.text()))};
  };
  const bool is_first = ++place_ == 1;
  const bool continues = skip(is_first ? '[' : ',');
  if (skip(']')) {
    if (skip(']') || !window_.text().empty()) {
      throw JsonFault{"more follows the end of the array; a file holds one array, or one object a line"};
    }
    return std::nullopt;
  }
  if (!continues) throw expected("',' or ']'");

  auto length = json_value_length(window_.text());
  while (!length && window_.grow()) length = json_value_length(window_.text());
  if (!length && window_.is_full()) throw window_.too_long(place_);
  if (!length && !window_.text().empty()) {
    throw JsonFault{fmt::format("`{}` does not end; the file is truncated, or has a stray quote or bracket",
                                excerpt(window_.text()))};
  }
  if (length.value_or(0) == 0) throw expected("an object");
  const std::string_view element = window_.text().substr(0, *length);
  window_.consume(*length);
  return element;
}

}  // namespace lockstep::table
