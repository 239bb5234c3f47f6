#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::table {

struct Dialect {
  char delimiter = ',';
  bool quoting = true;  ///< whether double quotes enclose fields, or are text like any other
};

struct Field {
  enum class Form {
    plain,
    enclosed,
    broken,  ///< starts with a quote that does not close where the field ends; taken up to the delimiter
  };

  std::string_view raw;  ///< without enclosing quotes, but with those inside still doubled
  Form form = Form::plain;

  std::string text() const;
};

struct Record {
  std::vector<Field> fields;
  std::string_view source;  ///< its whole lines, without the last line end
  std::int64_t line = 0;    ///< where it starts

  /// The number of fields that hold more than white space.
  std::size_t filled() const;
  /// The fields without surrounding white space, as a header's are used.
  std::vector<std::string> names() const;
};

/// Splits decoded text into records, which point into that text. It judges nothing and never fails.
class RecordReader {
 public:
  RecordReader(std::string_view text, Dialect dialect, std::int64_t first_line)
      : rest_(text), dialect_(dialect), line_(first_line) {}

  /// Reads the next record that has a filled field. False at the end.
  bool next(Record& record);

 private:
  /// Leaves `rest_` at the delimiter or line end after the field.
  Field take_field();

  std::string_view rest_;
  Dialect dialect_;
  std::int64_t line_;
};

}  // namespace lockstep::table
