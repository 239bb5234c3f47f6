#include "worker/table/columnar_cells.hpp"

#include <algorithm>
#include <cmath>

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>
#include <arrow/util/float16.h>
#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include "common/json_line.hpp"

namespace lockstep::table {
namespace {

using arrow::Type;
using arrow::util::Float16;
using Kind = Cell::Kind;

template <typename Derived, typename Base>
const Derived& as(const Base& base) {
  return static_cast<const Derived&>(base);
}

void set(Cell& cell, Kind kind, std::string_view text) {
  cell.kind = kind;
  cell.text = text;
}

/// With the fewest digits that read back as the same value, as Python prints it.
template <typename Real>
void set_real(Cell& cell, Real value) {
  if (std::isnan(value)) return set(cell, Kind::missing, "");
  set(cell, Kind::number, fmt::format("{}", value));
  if (cell.text.find_first_not_of("-0123456789") == std::string::npos) cell.text += ".0";
}

/// The number with the fewest digits that rounds to `half`.
double shortest(Float16 half) {
  for (int digits = 1; digits <= 5 && half.is_finite(); ++digits) {
    const double rounded = nlohmann::json::parse(fmt::format("{:.{}e}", half.ToDouble(), digits - 1));
    if (Float16::FromDouble(rounded) == half) return rounded;
  }
  return half.ToDouble();
}

template <typename Array>
void set_integer(Cell& cell, const arrow::Array& array, std::int64_t row) {
  set(cell, Kind::number, std::to_string(as<Array>(array).Value(row)));
}

std::string json_at(const arrow::Array& array, std::int64_t row) {
  Cell cell;
  read_cell(array, row, cell);
  if (cell.kind == Kind::text) return json_string(cell.text);
  // JSON has no infinity.
  return cell.kind == Kind::missing || cell.text.ends_with("inf") ? "null" : cell.text;
}

/// `item` gives the JSON for each index below `count`.
template <typename Item>
void set_json(Cell& cell, std::string_view brackets, std::int64_t count, const Item& item) {
  set(cell, Kind::json, brackets.substr(0, 1));
  for (std::int64_t index = 0; index < count; ++index) {
    if (index > 0) cell.text += ',';
    cell.text += item(index);
  }
  cell.text += brackets[1];
}

template <typename Array>
void set_list(Cell& cell, const arrow::Array& array, std::int64_t row) {
  const auto& list = as<Array>(array);
  set_json(cell, "[]", list.value_length(row),
           [&](std::int64_t index) { return json_at(*list.values(), list.value_offset(row) + index); });
}

void set_struct(Cell& cell, const arrow::StructArray& array, std::int64_t row) {
  set_json(cell, "{}", array.num_fields(), [&](std::int64_t index) {
    const int field = static_cast<int>(index);
    return json_string(array.type()->field(field)->name()) + ':' + json_at(*array.field(field), row);
  });
}

void set_map(Cell& cell, const arrow::MapArray& array, std::int64_t row) {
  set_json(cell, "{}", array.value_length(row), [&](std::int64_t index) {
    const std::int64_t entry = array.value_offset(row) + index;
    Cell key;
    read_cell(*array.keys(), entry, key);
    return json_string(key.text) + ':' + json_at(*array.items(), entry);
  });
}

}  // namespace

bool has_cells(const arrow::DataType& type) {
  const Type::type id = type.id();
  if (id == Type::DICTIONARY) return has_cells(*as<arrow::DictionaryType>(type).value_type());
  if (id == Type::EXTENSION) return has_cells(*as<arrow::ExtensionType>(type).storage_type());
  if (id == Type::STRUCT || arrow::is_list_like(id) || arrow::is_list_view(id)) {
    return std::ranges::all_of(type.fields(), [](const auto& field) { return has_cells(*field->type()); });
  }
  return id == Type::NA || id == Type::STRING_VIEW || arrow::is_string(id) || arrow::is_primitive(id) ||
         arrow::is_decimal(id);
}

void validate(const arrow::Array& array) {
  const auto data = array.data()->Copy();
  if (array.type_id() == Type::STRING) data->type = arrow::binary();
  if (array.type_id() == Type::LARGE_STRING) data->type = arrow::large_binary();
  if (array.type_id() == Type::STRING_VIEW) data->type = arrow::binary_view();
  const arrow::Status status = arrow::MakeArray(data)->ValidateFull();
  if (!status.ok()) throw std::runtime_error(status.message());
}

void read_cell(const arrow::Array& array, std::int64_t row, Cell& cell) {
  if (array.IsNull(row)) return set(cell, Kind::missing, "");
  switch (array.type_id()) {
    case Type::STRING:
      return set(cell, Kind::text, as<arrow::StringArray>(array).GetView(row));
    case Type::LARGE_STRING:
      return set(cell, Kind::text, as<arrow::LargeStringArray>(array).GetView(row));
    case Type::STRING_VIEW:
      return set(cell, Kind::text, as<arrow::StringViewArray>(array).GetView(row));
    case Type::BOOL:
      return set(cell, Kind::boolean, as<arrow::BooleanArray>(array).Value(row) ? "true" : "false");
    case Type::INT32:
      return set_integer<arrow::Int32Array>(cell, array, row);
    case Type::INT64:
      return set_integer<arrow::Int64Array>(cell, array, row);
    case Type::HALF_FLOAT:
      return set_real(cell, shortest(Float16::FromBits(as<arrow::HalfFloatArray>(array).Value(row))));
    case Type::FLOAT:
      return set_real(cell, as<arrow::FloatArray>(array).Value(row));
    case Type::DOUBLE:
      return set_real(cell, as<arrow::DoubleArray>(array).Value(row));
    case Type::LIST:
      return set_list<arrow::ListArray>(cell, array, row);
    case Type::LARGE_LIST:
      return set_list<arrow::LargeListArray>(cell, array, row);
    case Type::FIXED_SIZE_LIST:
      return set_list<arrow::FixedSizeListArray>(cell, array, row);
    case Type::LIST_VIEW:
      return set_list<arrow::ListViewArray>(cell, array, row);
    case Type::LARGE_LIST_VIEW:
      return set_list<arrow::LargeListViewArray>(cell, array, row);
    case Type::STRUCT:
      return set_struct(cell, as<arrow::StructArray>(array), row);
    case Type::MAP:
      return set_map(cell, as<arrow::MapArray>(array), row);
    case Type::DICTIONARY: {
      const auto& coded = as<arrow::DictionaryArray>(array);
      return read_cell(*coded.dictionary(), coded.GetValueIndex(row), cell);
    }
    case Type::EXTENSION:
      return read_cell(*as<arrow::ExtensionArray>(array).storage(), row, cell);
    default: {  // the rarer integers, decimals, dates and times
      const auto scalar = array.GetScalar(row);
      if (!scalar.ok()) throw std::runtime_error(scalar.status().message());
      const bool is_number = arrow::is_integer(array.type_id()) || arrow::is_decimal(array.type_id());
      return set(cell, is_number ? Kind::number : Kind::text, (*scalar)->ToString());
    }
  }
}

}  // namespace lockstep::table
