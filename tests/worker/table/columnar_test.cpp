#include "worker/table/columnar.hpp"

#include <random>

#include <arrow/array.h>
#include <arrow/json/from_string.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <gmock/gmock.h>

#include "common/text.hpp"
#include "tests/support/columnar_files.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::table {

std::ostream& operator<<(std::ostream& out, const Cell& cell) {
  return out << "kind " << static_cast<int>(cell.kind) << " `" << cell.text << '`';
}

namespace {

using test::Container;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Cells = std::vector<Cell>;
using Array = std::shared_ptr<arrow::Array>;

const Cell missing;
Cell text(const std::string& value) { return {Cell::Kind::text, value}; }
Cell number(const std::string& value) { return {Cell::Kind::number, value}; }
Cell json(const std::string& value) { return {Cell::Kind::json, value}; }

Array array(const std::shared_ptr<arrow::DataType>& type, const std::string& values) {
  return arrow::json::ArrayFromJSONString(type, values).ValueOrDie();
}

/// The cells of all rows, one after another.
Cells read(const fs::path& path, const std::vector<std::size_t>& columns) {
  const auto file = open_columnar(path);
  file->select(columns);
  Cells all;
  for (Cells row; file->next(row);) all.insert(all.end(), row.begin(), row.end());
  return all;
}

class Columnar : public testing::TestWithParam<Container> {
 protected:
  /// The columns are named a, b, c and so on.
  fs::path write(const std::vector<Array>& arrays, const std::string& features = "{}",
                 int batch_rows = 2) const {
    arrow::FieldVector fields;
    fields.reserve(arrays.size());
    for (const Array& column : arrays) {
      fields.push_back(arrow::field(std::string(1, static_cast<char>('a' + fields.size())), column->type()));
    }
    const auto metadata =
        arrow::key_value_metadata({"huggingface"}, {R"({"info": {"features": )" + features + "}}"});
    return test::write_table(scratch / "rows", *arrow::Table::Make(arrow::schema(fields, metadata), arrays),
                             GetParam(), batch_rows);
  }

  Cells cells(const std::shared_ptr<arrow::DataType>& type, const std::string& values) const {
    return read(write({array(type, values)}), {0});
  }

  test::Scratch scratch;
};

TEST_P(Columnar, IsKnownByItsFirstBytesEvenWithNoRows) {
  for (const char* values : {"[]", "[1]"}) {
    EXPECT_TRUE(is_columnar(read_file(write({array(arrow::int64(), values)})).substr(0, 8)));
  }
  EXPECT_THAT(cells(arrow::int64(), "[]"), IsEmpty());
  EXPECT_FALSE(is_columnar("PAR1,PAR"));
  EXPECT_FALSE(is_columnar("ARROW1\tx"));
}

TEST_P(Columnar, ReadsEveryKindOfStringAsWritten) {
  for (const auto& type : {arrow::utf8(), arrow::large_utf8(), arrow::utf8_view(),
                           arrow::dictionary(arrow::int8(), arrow::utf8())}) {
    EXPECT_THAT(
        cells(type, R"(["007", null, "", " naïve\r\nand over twelve bytes", "007"])"),
        ElementsAre(text("007"), missing, text(""), text(" naïve\r\nand over twelve bytes"), text("007")))
        << type->ToString();
  }
}

TEST_P(Columnar, PrintsNumbersAsPythonDoes) {
  for (const auto& type : arrow::IntTypes()) {
    EXPECT_THAT(cells(type, "[65, null]"), ElementsAre(number("65"), missing)) << type->ToString();
  }
  for (const auto& type : arrow::FloatingPointTypes()) {
    EXPECT_THAT(cells(type, "[3.8, 1, -0.25, NaN]"),
                ElementsAre(number("3.8"), number("1.0"), number("-0.25"), missing))
        << type->ToString();
  }
  EXPECT_THAT(cells(arrow::float16(), "[3.8, 0]"), ElementsAre(number("3.8"), number("0.0")));
  EXPECT_THAT(cells(arrow::float64(), "[1e-5, 1e16, 0.30000000000000004]"),
              ElementsAre(number("1e-05"), number("1e+16"), number("0.30000000000000004")));
  EXPECT_THAT(cells(arrow::uint64(), "[18446744073709551615]"), ElementsAre(number("18446744073709551615")));
  EXPECT_THAT(cells(arrow::decimal128(4, 2), R"(["-3.50"])"), ElementsAre(number("-3.50")));
}

TEST_P(Columnar, ReadsBooleansDatesAndNulls) {
  EXPECT_THAT(cells(arrow::boolean(), "[true, false]"),
              ElementsAre(Cell{Cell::Kind::boolean, "true"}, Cell{Cell::Kind::boolean, "false"}));
  EXPECT_THAT(cells(arrow::date32(), "[365]"), ElementsAre(text("1971-01-01")));
  EXPECT_THAT(cells(arrow::null(), "[null]"), ElementsAre(missing));
}

TEST_P(Columnar, GivesListsAndObjectsAsJson) {
  for (const auto& type : {arrow::list(arrow::int8()), arrow::large_list(arrow::int64())}) {
    EXPECT_THAT(cells(type, "[[1, null], [], null, [3]]"),
                ElementsAre(json("[1,null]"), json("[]"), missing, json("[3]")));
  }
  EXPECT_THAT(cells(arrow::fixed_size_list(arrow::float32(), 2), "[[0.1, 2], [Inf, NaN]]"),
              ElementsAre(json("[0.1,2.0]"), json("[null,null]")));
  const auto turn = arrow::struct_({{"role", arrow::utf8()}, {"content", arrow::utf8()}});
  EXPECT_THAT(
      cells(arrow::list(turn), R"([[["user", "a \"b\"\n"], ["assistant", null]]])"),
      ElementsAre(json(R"([{"role":"user","content":"a \"b\"\n"},{"role":"assistant","content":null}])")));
  EXPECT_THAT(cells(arrow::map(arrow::int32(), arrow::utf8()), R"([[[1, "x"]], [[2, "inf"]]])"),
              ElementsAre(json(R"({"1":"x"})"), json(R"({"2":"inf"})")));
}

TEST_P(Columnar, RefusesAnImageOnlyIfItIsUsed) {
  const auto image = arrow::struct_({{"bytes", arrow::binary()}, {"path", arrow::utf8()}});
  const fs::path path = write(
      {array(image, R"([["x", "y"]])"), array(arrow::utf8(), R"(["cat"])"), array(arrow::int64(), "[4]")});
  EXPECT_THAT(open_columnar(path)->column_names(), ElementsAre("a", "b", "c"));
  EXPECT_FALSE(open_columnar(path)->is_readable(0));
  EXPECT_THAT(read(path, {2, 1, 2}), ElementsAre(number("4"), text("cat"), number("4")));
  EXPECT_THAT(test::input_error([&] { read(path, {1, 0}); }), AllOf(HasSubstr("'a'"), HasSubstr("binary")));
}

TEST_P(Columnar, TakesMinusOneAsMissingOnlyAmongNamedClasses) {
  const std::string classes = R"({"_type": "ClassLabel", "names": ["no", "yes"]})";
  const Array ids = array(arrow::int64(), "[1, -1]");
  const Array lists = array(arrow::list(arrow::int64()), "[[0, 1], []]");
  const fs::path path =
      write({ids, ids, lists, lists, array(arrow::utf8(), R"(["x", "y"])")},
            fmt::format(R"({{"a": {0}, "c": {{"_type": "List", "feature": {0}}}, "d": [{0}], "e": {0}}})",
                        classes));
  const auto file = open_columnar(path);
  for (const int column : {0, 2, 3})
    EXPECT_THAT(file->class_names(column), ElementsAre("no", "yes")) << column;
  for (const int column : {1, 4}) EXPECT_THAT(file->class_names(column), IsEmpty()) << column;
  EXPECT_THAT(read(path, {0, 1}), ElementsAre(number("1"), number("1"), missing, number("-1")));
}

TEST_P(Columnar, NamesTheRowWithInvalidUtf8AndGoesOn) {
  const Array bad =
      array(arrow::binary(), "[\"a\", \"b\", \"caf\xE9\", \"d\"]")->View(arrow::utf8()).ValueOrDie();
  const auto file = open_columnar(write({bad, array(arrow::int64(), "[1, 2, 3, 4]")}));
  file->select(std::vector<std::size_t>{0});
  Cells row;
  ASSERT_TRUE(file->next(row) && file->next(row));
  EXPECT_THAT([&] { file->next(row); },
              testing::ThrowsMessage<BadRow>(HasSubstr("rows: row 3: 'a' is not valid UTF-8")));
  ASSERT_TRUE(file->next(row));
  EXPECT_THAT(row, ElementsAre(text("d")));
  EXPECT_EQ(read(scratch / "rows", {1}).size(), 4);
}

TEST_P(Columnar, ReadsBackRandomRowsInAnyBatchesAndAgainFromTheStart) {
  std::mt19937 random(5);
  for (const int batch_rows : {1, 7, 1024, 5000}) {
    Cells expected;
    std::vector<std::string> values;
    for (int row = 0; row < std::min(batch_rows * 30, 2500); ++row) {
      const std::string word(random() % 40, static_cast<char>('a' + random() % 26));
      expected.push_back(row % 11 == 3 ? missing : text(word));
      values.push_back(row % 11 == 3 ? "null" : '"' + word + '"');
    }
    const auto file =
        open_columnar(write({array(arrow::utf8(), '[' + join(values) + ']')}, "{}", batch_rows));
    for (int pass = 0; pass < 2; ++pass) {
      file->select(std::vector<std::size_t>{0});
      Cells found;
      for (Cells row; file->next(row);) {
        found.push_back(row.at(0));
        if (found.size() == 5) {
          EXPECT_EQ(file->row_count(), std::ssize(expected));
        }
      }
      EXPECT_EQ(found, expected);
    }
  }
}

TEST_P(Columnar, RefusesAFileThatIsCutAnywhere) {
  const std::string whole = read_file(write({array(arrow::utf8(), R"(["a", "b", "c", "d", "e"])")}));
  for (std::size_t size = 4; size < whole.size(); size += 4) {
    const fs::path cut = scratch.write("cut", whole.substr(0, size));
    EXPECT_THAT(test::input_error([&] { read(cut, {0}); }), testing::StartsWith(cut.string())) << size;
  }
}

TEST_P(Columnar, AnswersDamageWithNothingButAnInputError) {
  const std::string whole = read_file(write({array(arrow::utf8(), R"(["a", "bb", null])"),
                                             array(arrow::list(arrow::int64()), "[[1], [], [2, 3]]")}));
  std::mt19937 random(9);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    const fs::path path = scratch.write("damaged", bytes);
    refused += test::input_error([&] {
                 std::vector<std::size_t> columns{0, 1};
                 columns.resize(std::min<std::size_t>(2, open_columnar(path)->column_names().size()));
                 read(path, columns);
               }) != "no error";
  }
  EXPECT_GT(refused, 30);
}

std::string container_name(const testing::TestParamInfo<Container>& info) {
  return std::array{"Parquet", "ArrowFile", "ArrowStream"}.at(info.index);
}

INSTANTIATE_TEST_SUITE_P(Each, Columnar,
                         testing::Values(Container::parquet, Container::arrow_file, Container::arrow_stream),
                         container_name);

TEST(ArrowStream, RefusesTwoThatWereJoined) {
  const test::Scratch scratch;
  test::write_saved_dataset(scratch.path(), {{"a", std::vector<double>{1.5}}});
  const std::string one = read_file(scratch / "data-00000-of-00001.arrow");
  EXPECT_THAT(test::input_error([&] { read(scratch.write("two", one + one), {0}); }), HasSubstr("`cat`"));
}

}  // namespace
}  // namespace lockstep::table
