#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/table/json_syntax.hpp"
#include "worker/table/text_file.hpp"

namespace lockstep::table {

/// One pass over the objects of JSON Lines text, or of one JSON array.
class JsonObjects {
 public:
  JsonObjects(TextWindow window, bool is_array, const ReadContext& reading)
      : window_(std::move(window)), is_array_(is_array), reading_(reading) {}

  /// False at the end. A malformed line is a BadRow. In an array nothing shows where the next row starts, so
  /// there it is a plain InputError.
  bool next();

  /// Valid until next().
  std::span<const JsonMember> members() const { return members_; }
  /// The line, or in an array the object's number.
  std::int64_t place() const { return place_; }

 private:
  std::optional<std::string_view> next_line();
  std::optional<std::string_view> next_element();
  /// Consumes white space, and `letter` if that comes next.
  bool skip(char letter);

  TextWindow window_;
  bool is_array_;
  const ReadContext& reading_;
  std::vector<JsonMember> members_;
  std::int64_t place_ = 0;
};

}  // namespace lockstep::table
