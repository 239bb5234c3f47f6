#include "worker/table/text_template.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {

TextTemplate::TextTemplate(std::string_view pattern, const std::string& key) : literals_(1) {
  if (!is_valid_utf8(pattern)) throw InputError("{} is not valid UTF-8", key);
  while (!pattern.empty()) {
    const bool doubled = pattern.starts_with("{{") || pattern.starts_with("}}");
    if (doubled || (pattern[0] != '{' && pattern[0] != '}')) {
      literals_.back() += pattern[0];
      pattern.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const std::size_t end = pattern.find_first_of("{}", 1);
    const std::string name(trim(pattern.substr(1, end - 1)));
    if (pattern[0] != '{' || end == std::string_view::npos || pattern[end] != '}' || name.empty()) {
      throw InputError("{}: a stray brace at `{}`; write a column as {{name}}, and a brace as {{{{ or }}}}",
                       key, excerpt(pattern));
    }
    slots_.push_back(std::ranges::find(columns_, name) - columns_.begin());
    if (slots_.back() == columns_.size()) columns_.push_back(name);
    literals_.emplace_back();
    pattern.remove_prefix(end + 1);
  }
  if (columns_.empty()) throw InputError("{} names no column; write one as {{name}}", key);
}

std::string TextTemplate::fill(std::span<const std::string> values) const {
  std::string text = literals_[0];
  for (std::size_t i = 0; i < slots_.size(); ++i) text.append(values[slots_[i]]).append(literals_[i + 1]);
  return text;
}

}  // namespace lockstep::table
