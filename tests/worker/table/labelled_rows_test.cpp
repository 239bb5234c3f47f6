#include "worker/table/labelled_rows.hpp"

#include <random>

#include <gmock/gmock.h>

#include "common/text.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;

/// Each row as its texts and its label, with '|' between them.
using Rows = std::vector<std::string>;

class Table : public testing::Test {
 protected:
  LabelledRows read(std::string_view content, const std::vector<std::string>& texts = {},
                    const std::string& label = "") const {
    return read_labelled_rows(scratch.write("data.csv", content), {"train_loader", texts, label});
  }

  Rows rows(std::string_view content, const std::vector<std::string>& texts = {},
            const std::string& label = "") const {
    Rows result;
    for (const LabelledRow& row : read(content, texts, label).rows) {
      result.push_back(join(row.texts, "|") + "|" + row.label);
    }
    return result;
  }

  std::string error(std::string_view content, const std::vector<std::string>& texts = {},
                    const std::string& label = "") const {
    return test::input_error([&] { read(content, texts, label); });
  }

  std::string warnings(std::string_view content) const {
    testing::internal::CaptureStderr();
    const std::string outcome = error(content);
    return testing::internal::GetCapturedStderr() + (outcome == "no error" ? "" : "failed");
  }

  /// The columns detected under a header, as "texts -> label".
  std::string detected(const std::string& header) const {
    const std::vector<std::string> cells(split(header, ',').size(), "x");
    const LabelledRows table = read(header + "\n" + join(cells, ","));
    return join(table.text_columns) + " -> " + table.label_column;
  }

  test::Scratch scratch;
};

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_F(Table, ReadsAFileTheSameHoweverItWasSaved) {
  const std::vector<std::string> files = {
      "text,label\ncafé €5,1\nbad,0\n",
      "text,label\ncafé €5,1\nbad,0",
      "\uFEFFtext,label\r\ncafé €5,1\r\nbad,0\r\n\x1A",
      "text,label\rcafé €5,1\rbad,0\r",
      "text,label\r\r\ncafé €5,1\r\r\nbad,0\r\r\n",
      "text,label\ncaf\xE9 \x80\x35,1\nbad,0\n",
      utf16(u"\uFEFFtext\tlabel\r\ncafé €5\t1\r\nbad\t0\r\n", false),
      utf16(u"\uFEFFtext\tlabel\r\ncafé €5\t1\r\nbad\t0\r\n", true),
      "\n\ntext;label\n\ncafé €5;1\n;\n  \nbad;0\n;;;\n",
      "text|label\ncafé €5|1\nbad|0\n",
      "sep=:\ntext:label\ncafé €5:1\nbad:0\n",
      "Reviews,\n,\ntext,label\ncafé €5,1\nbad,0\n",
      "Reviews, sentiment\ntext,label\ncafé €5,1\nbad,0\n",
      "Reviews, May; final\ntext\tlabel\ncafé €5\t1\nbad\t0\n",
      " TEXT ,Label\u00A0\ncafé €5, 1 \nbad,0\u00A0\n",
      "label, text\n1, \"café €5\"\n0, bad\n",
      "\"text\"\t\"label\"\n\"café €5\"\t1\n\"bad\"\t0\n",
      "text,label\ncafé €5,1,\nbad,0,\n",
      "text,label,,\ncafé €5,1\nbad,0\n",
      ",text,label\n0,café €5,1\n1,bad,0\n",
      "\uFEFFtext,label\ncafé €5,1\n\uFEFFtext,label\nbad,0\n",
      "\uFEFF{\"text\": \"caf\\u00e9 €5\", \"label\": 1}\r\n\r\n{\"Label\":\"0\",\"text\":\"bad\"}",
  };
  for (const std::string& file : files) EXPECT_EQ(rows(file), (Rows{"café €5|1", "bad|0"})) << file;
}

TEST_F(Table, WarnsOfWhatItAssumesAndOfNothingElse) {
  EXPECT_EQ(warnings("text,label\ncafé,1\n"), "");
  EXPECT_THAT(warnings("text,label\na,0\ncaf\xE9,1\n"),
              AllOf(HasSubstr("data.csv:3"), HasSubstr("Windows-1252")));
  EXPECT_THAT(warnings("Title\ntext,label\na,1\n"), HasSubstr("data.csv:2: taking this line as the header"));
  EXPECT_THAT(warnings("text,label\na,1\n,1\n"), HasSubstr("data.csv:3: a text is empty (1 of 2"));
  EXPECT_THAT(warnings("text\tlabel\n\"a, b\"\t1\n"), HasSubstr("data.csv:2: dropping the quotes"));
}

TEST_F(Table, DecodesSurrogatePairs) {
  EXPECT_EQ(rows(utf16(u"\uFEFFtext,label\n😀,1\n", false)), Rows{"😀|1"});
  EXPECT_EQ(rows(R"({"text": "\ud83d\ude00", "label": 1})"), Rows{"😀|1"});
}

TEST_F(Table, RefusesBytesThatItCannotDecode) {
  EXPECT_THAT(error("text,label\rcafé,1\rna\xEFve,0\r"),
              HasSubstr("data.csv:3: byte 0xEF is not valid UTF-8"));
  EXPECT_THAT(error("\uFEFFtext,label\nna\xEFve,0\n"), HasSubstr("data.csv:2: byte 0xEF"));
  EXPECT_THAT(error("text,label\na\x81z,0\n"), HasSubstr("data.csv:2: byte 0x81"));
  EXPECT_THAT(error("text,label\n\xEF\xF0\xE8\xE2\xE5\xF2,0\n"),
              HasSubstr("data.csv:2: byte 0xEF"));  // Cyrillic
  EXPECT_THAT(error(utf16(u"text,label\na,1\n", false)), HasSubstr("UTF-16 without a byte-order mark"));
  EXPECT_THAT(error(utf16(u"\uFEFFtext,label\na,1", false) + "x"),
              HasSubstr("data.csv:2: invalid or truncated"));
  EXPECT_THAT(error(utf16(u"\uFEFFtext,label\n\xD83D,1", false)),
              HasSubstr("data.csv:2: invalid or truncated"));
}

TEST_F(Table, KeepsTextsAsTheyAreWritten) {
  EXPECT_EQ(rows("text,label\nNA,NA\nnull,01\n007,1.0\n a ,x\n5\" disk,x\na\rb,x\n"),
            (Rows{"NA|NA", "null|01", "007|1.0", " a |x", "5\" disk|x", "a\rb|x"}));
}

TEST_F(Table, CountsTheLinesInsideQuotedFields) {
  const std::string file = "sep=,\r\ntext,label\r\n\"a,\r\n\r\n\"\"b\"\"\",1\r\n\r\nc,0\r\n";
  EXPECT_EQ(rows(file), (Rows{"a,\n\n\"b\"|1", "c|0"}));
  EXPECT_EQ(read(file).rows[0].line, 3);
  EXPECT_EQ(read(file).rows[1].line, 7);
}

TEST_F(Table, KeepsBareQuotesInTsvAsText) {
  EXPECT_EQ(rows("text\tlabel\n\"open\t1\nmiddle\t0\nclose\"\t1\n"),
            (Rows{"\"open|1", "middle|0", "close\"|1"}));
  EXPECT_EQ(rows("label\ttext\n1\t\"open\n0\tclose\"\n"), (Rows{"\"open|1", "close\"|0"}));
  EXPECT_EQ(rows("text\tlabel\n\"Yes\"\t1\nno\t0\n"), (Rows{"\"Yes\"|1", "no|0"}));
  EXPECT_EQ(rows("text\tlabel\n\"Yes, sir\"\t1\nno, sir\t0\n"), (Rows{"\"Yes, sir\"|1", "no, sir|0"}));
  EXPECT_EQ(rows("text\tlabel\n\"Yes\" he said\t1\n"), Rows{"\"Yes\" he said|1"});
  EXPECT_EQ(rows("text1\ttext2\tlabel\n\"a\tb\"\t1\n"), Rows{"\"a|b\"|1"});
}

TEST_F(Table, ReadsTsvWithRealQuoting) {
  EXPECT_EQ(rows("text\tlabel\n\"\"\"Yes\"\" he said\"\t1\n"), Rows{"\"Yes\" he said|1"});
  EXPECT_EQ(rows("label\ttext\n1\t\"a\nb\"\n0\t\"c\td\"\n"), (Rows{"a\nb|1", "c\td|0"}));
  EXPECT_EQ(rows("text\tlabel\r\n\"a, b\"\t1\r\nc\t0\r\n"), (Rows{"a, b|1", "c|0"}));
}

TEST_F(Table, RefusesTsvWhoseRowsDependOnAGuess) {
  EXPECT_THAT(error("text\tlabel\n\"a \"\"b\"\"\"\t1\n\"open\t1\nclose\"\t0\n"),
              HasSubstr("data.csv:3: cannot tell"));
}

TEST_F(Table, RefusesMalformedRows) {
  EXPECT_THAT(error("text,label\na,1\nb, c,0\n"),
              HasSubstr("data.csv:3: 3 fields, but the header on line 1 has 2"));
  EXPECT_THAT(error("text,label\nb, c,0\n"), HasSubstr("data.csv:2: 3 fields"));
  EXPECT_THAT(error("text,label\na,1\nb, c,\n"), HasSubstr("data.csv:3: 3 fields"));
  EXPECT_THAT(error("text\tlabel\na\t1\nb\n"), HasSubstr("data.csv:3: 1 field,"));
  EXPECT_THAT(error("text\tlabel\n\"a\t1\nb\nc\"\t0\n"), HasSubstr("data.csv:3: 1 field,"));
  EXPECT_THAT(error("text,label\n\"open,1\n\"b, c\",0\n"),
              HasSubstr("data.csv:2: a field starts with a quote"));
  EXPECT_THAT(error("label,text\n1,a\n0,\"cut sho"), HasSubstr("data.csv:3: a field starts with a quote"));
  EXPECT_THAT(error("text,label\na,1\nb, \n"), HasSubstr("data.csv:3: no label: 'label' is empty"));
  EXPECT_THAT(error("text,label\na,#N/A\n"), HasSubstr("data.csv:2: no label"));
  EXPECT_THAT(error("text,label\na,1\nlabel,text\n0,b\n"), HasSubstr("data.csv:3: a second header"));
}

TEST_F(Table, RefusesRowsThatAreNotExamples) {
  EXPECT_THAT(error("id,text,label\n1,a,1\n2,b,1\nTotal,,2\n"), HasSubstr("data.csv:4: no text in 'text'"));
  EXPECT_THAT(error("text,label\n,(0 or 1)\na,1\n"), HasSubstr("data.csv:2: no text in 'text'"));
  EXPECT_THAT(error("text,score\na,1.5\nb,2\nTotal,3.50\n"), HasSubstr("data.csv:4: this row holds the sum"));
  EXPECT_EQ(rows("text,label\na,1\nb,1\ntotal,1\n").size(), 3U);
  const fs::path commented = scratch.write("data.jsonl", "// reviews\n{\"text\": \"a\", \"label\": 1}\n");
  EXPECT_THAT(test::input_error([&] { read_labelled_rows(commented, {}); }),
              HasSubstr("data.jsonl:1: expected '{'"));
}

TEST_F(Table, IgnoresFaultsInColumnsThatAreNotUsed) {
  EXPECT_EQ(rows("note,text,note,label,\n\"x\" y,a,,1,z\n"), Rows{"a|1"});
  EXPECT_EQ(rows(R"({"n": NaN, "n": [{"}": "\"]"}], "s": "\ud83d", "text": "a", "label": 1})"), Rows{"a|1"});
}

TEST_F(Table, GivesADecimalCommaAsAPointOnlyInLabelsOfSemicolonFiles) {
  EXPECT_EQ(rows("text;label\n1,5;-3,25\nb;x,y\n"), (Rows{"1,5|-3.25", "b|x,y"}));
  EXPECT_EQ(rows("text,label\na,\"3,25\"\n"), Rows{"a|3,25"});
}

TEST_F(Table, GivesJsonNumbersAndBooleansAsWritten) {
  EXPECT_EQ(rows("{\"text\": 7, \"label\": 2.50}\n{\"text\": \"null\", \"label\": true}"),
            (Rows{"7|2.50", "null|true"}));
}

TEST_F(Table, RefusesMalformedJsonLines) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"text": "b", "label": [0, 1]})", "several labels"},
      {R"({"text": "b", "label": null})", "no label: 'label' is null"},
      {R"({"text": "b", "label": " "})", "no label"},
      {R"({"text": "b"})", "no label: 'label' is missing"},
      {R"({"text": NaN, "label": 1})", "no text"},
      {R"({"text": {"en": "b"}, "label": 1})", "must be one string"},
      {R"({"text": "b", "label": 1, "label": 0})", "occurs twice"},
      {R"({"text": "C:\data", "label": 1})", "bad escape"},
      {R"({"text": "say "b"", "label": 1})", "expected ',' or '}'"},
      {R"({"text": "b", "label": 1}{"text": "c", "label": 1})", "expected the end of the line"},
      {R"({"text": "b", "label": 1)", "expected a complete value"},
      {R"({'text': 'b', 'label': 1})", "double quotes"},
      {"b,1", "expected '{'"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(error("{\"text\": \"a\", \"label\": 0}\n\n" + line),
                AllOf(HasSubstr("data.csv:3: "), HasSubstr(message)));
  }
}

TEST_F(Table, DetectsUsualColumns) {
  EXPECT_EQ(detected("idx,sentence,source,label"), "sentence -> label");
  EXPECT_EQ(detected("Sentence 2,Sentence 1,score"), "Sentence 1, Sentence 2 -> score");
  EXPECT_EQ(detected("premise,hypothesis,label1,gold_label"), "premise, hypothesis -> gold_label");
  EXPECT_EQ(detected("index,question,sentence,label"), "question, sentence -> label");
  EXPECT_EQ(detected("id,qid1,qid2,question1,question2,is_duplicate"),
            "question1, question2 -> is_duplicate");
  EXPECT_EQ(detected("text,category,label"), "text -> label");
  EXPECT_EQ(detected("Unnamed: 0,user_id,date,review,class"), "review -> class");
}

TEST_F(Table, AsksForTheKeyWhenColumnsAreAmbiguous) {
  EXPECT_THAT(error("text,class,target\na,b,c\n"),
              HasSubstr("set train_loader.label_column to one of 'text', 'class'"));
  EXPECT_THAT(error("title,body,label\na,b,c\n"), HasSubstr("set train_loader.text_columns"));
  EXPECT_THAT(error("text,sentence,label\na,b,c\n"), HasSubstr("set train_loader.text_columns"));
  EXPECT_THAT(error("good,1\nbad,0\n"), HasSubstr("add a header"));
  EXPECT_THAT(error("review,shop\ngood,target\nbad,other\n"), HasSubstr("data.csv:1: cannot tell"));
}

TEST_F(Table, ReadsChosenColumnsInTheirOrder) {
  EXPECT_EQ(rows("Title\nÉtoiles,a,b,label\n5,x,y,0\n", {"B", "a"}, "étoiles"), Rows{"y|x|5"});
  EXPECT_EQ(rows("Text,text,label\nx,y,0\n", {"text"}), Rows{"y|0"});
}

TEST_F(Table, ExplainsAWrongChoice) {
  EXPECT_THAT(error("sentence,label\na,1\n", {"sentense"}),
              HasSubstr("data.csv:1: no column 'sentense' (did you mean 'sentence'?), which "
                        "train_loader.text_columns asks for; the columns are 'sentence', 'label'"));
  EXPECT_THAT(error(R"({"text": "a", "stars": 1})", {}, "star"), HasSubstr("train_loader.label_column"));
  EXPECT_THAT(error("text,label,label\na,1,0\n"), HasSubstr("2 columns are named 'label'"));
  EXPECT_THAT(error("a,a,label\nx,y,0\n", {"a"}), HasSubstr("2 columns are named 'a'"));
  EXPECT_THAT(error("a,b\nx,y\n", {"a"}, "a"), HasSubstr("both name"));
  EXPECT_THAT(error("a,label\nx,y\n", {"a", "a"}), HasSubstr("twice"));
  EXPECT_THAT(error("a,b,c,label\nx,y,z,0\n", {"a", "b", "c"}), HasSubstr("one or two"));
}

TEST_F(Table, ExplainsFilesWithoutRows) {
  EXPECT_THAT(error(""), HasSubstr("data.csv is empty"));
  EXPECT_THAT(error("\uFEFF\r\n"), HasSubstr("data.csv is empty"));
  EXPECT_THAT(error("sep=;\n;;\n"), HasSubstr("no header and no rows"));
  EXPECT_THAT(error("text,label\n,\n"), HasSubstr("a header but no rows"));
  EXPECT_THAT(error("text label\ngood 1\n"), HasSubstr("the one column 'text label'"));
  const auto path_error = [](const fs::path& path) {
    return test::input_error([&] { read_labelled_rows(path, {"train_loader", {}, ""}); });
  };
  EXPECT_THAT(path_error(scratch.path()), HasSubstr("is a folder; set train_loader.path"));
  EXPECT_THAT(path_error(scratch / "data.tsv"), HasSubstr("no such file (did you mean 'data.csv'?)"));
}

TEST_F(Table, SaysWhatToExportInsteadOfOtherFormats) {
  EXPECT_THAT(error("PK\x03\x04\x14\0"s), HasSubstr("export the sheet as CSV"));
  EXPECT_THAT(error("PAR1\x15\x04"), HasSubstr("Parquet file; export it as JSON Lines"));
  EXPECT_THAT(error("\x1F\x8B\x08\0"s), HasSubstr("gunzip"));
  EXPECT_THAT(error("[\n  {\"text\": \"a\", \"label\": 1}\n]"),
              HasSubstr("JSON array; export it as JSON Lines"));
}

/// A field as Python's csv module writes it.
std::string csv_field(const std::string& text, char delimiter) {
  if (text.find_first_of(std::string{delimiter, '"', '\n'}) == std::string::npos) return text;
  return '"' + join(split(text, '"'), "\"\"") + '"';
}

std::string json_string(std::string text) {
  for (const auto& [letter, escape] :
       {std::pair{'\\', "\\\\"}, {'"', "\\\""}, {'\n', "\\n"}, {'\t', "\\t"}}) {
    text = join(split(text, letter), escape);
  }
  return '"' + text + '"';
}

TEST_F(Table, ReadsBackRandomRowsInEveryFormat) {
  enum class Format { csv, semicolons, quoted_tsv, glue_tsv, json_lines };
  // GLUE's format cannot hold the last two.
  const std::vector<std::string> pieces = {"a", "word", " ",  "\"", "\"", ",",  ";",
                                           "|", "é",    "😀", "\\", "{",  "\t", "\n"};
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto format = static_cast<Format>(seed % 5);
    const char delimiter = format == Format::csv ? ',' : format == Format::semicolons ? ';' : '\t';
    const std::size_t usable = pieces.size() - (format == Format::glue_tsv ? 2 : 0);
    const std::size_t shift = random() % 3;
    const std::string line_end = random() % 2 == 0 ? "\n" : "\r\n";
    const auto random_text = [&] {
      std::string text = pieces[random() % 2 * 3];
      for (auto count = random() % 6; count > 0; --count) text += pieces[random() % usable];
      return text;
    };
    const auto line = [&](std::vector<std::string> cells) {
      if (format == Format::json_lines) {
        return "{\"text1\": " + json_string(cells[0]) + ", \"text2\": " + json_string(cells[1]) +
               ", \"label\": " + cells[2] + "}" + line_end;
      }
      for (std::string& cell : cells) cell = format == Format::glue_tsv ? cell : csv_field(cell, delimiter);
      std::rotate(cells.begin(), cells.begin() + static_cast<std::ptrdiff_t>(shift), cells.end());
      return join(cells, std::string(1, delimiter)) + line_end;
    };

    std::string file = format == Format::json_lines ? "" : line({"text1", "text2", "label"});
    Rows expected;
    for (int row = 0; row < 12; ++row) {
      const std::vector<std::string> cells = {random_text(), random_text(), std::to_string(random() % 3)};
      file += line(cells);
      expected.push_back(join(cells, "|"));
    }
    ASSERT_EQ(rows(file), expected) << "seed " << seed << "\n" << file;
  }
}

}  // namespace
}  // namespace lockstep
