#include "formats/csv_reader.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "formats/text_file.h"
#include "formats/whole_number.h"
#include "refusal.h"

namespace millpond::formats {
namespace {

using namespace std::string_literals;

/// Each row as "id=size[note] ".
std::string rows_of(const std::string& bytes) {
  CsvReader csv(bytes, {{{"id", "buffer"}}, {{"size"}}, {{"note"}, false}});
  std::string rows;
  while (csv.next_row()) {
    rows.append(csv.text(0)).append("=").append(std::to_string(csv.number(1)));
    rows.append("[").append(csv.field(2)).append("] ");
  }
  return rows;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(CsvReader, ReadsFilesAsPeopleSaveThem) {
  for (const std::string& file : {
           "id,size\na,1\nb,2048\n"s,
           "id,size\na,1\nb,2048"s,
           "id;size\na;1,0\nb;2048,00\n"s,
           "id\tsize\na\t1\nb\t2048\n"s,
           "id|size\na|1\nb|2048\n"s,
           "\uFEFFid,size\r\na,1\r\nb,2048\r\n\x1A"s,
           "id,size\ra,1\rb,2048\r"s,
           "ID,Size\na,1\nb,2048\n"s,
           "buffer,size\na,1\nb,2048\n"s,
           "\"id\", \"size\"\n\"a\" ,\"1\"\n\"b\",\" 2048\"\n"s,
           " id , size \n a\u00A0,\t1 \nb , 2 048\n"s,
           "\nid,size,,\n\n , ,\na,1,,\n\nb,2048\n,,\n"s,
           "My \"run, by size\nsep=;\n\nid;size\na;1\nb;2048\n"s,
           "# id,size\na,1\n# a comment\nb,2048\n"s,
           ",size,other,id\n0,1,\"x,\ny\",a\n1,2048,,b\n"s,
           utf16(u"\uFEFFid\tsize\r\na\t1\r\nb\t2048\r\n", false),
           utf16(u"\uFEFFid,size\na,1\nb,2048\n", true),
           utf16(u"id,size\na,1\nb,2048\n", false),
           utf16(u"id,size\na,1\nb,2048\n", true),
       }) {
    EXPECT_EQ(rows_of(file), "a=1[] b=2048[] ") << file;
  }
}

TEST(CsvReader, KeepsTextAsWritten) {
  EXPECT_EQ(rows_of("id,size,note\n\"a,\"\"b\"\"\",1,5\" disk\n#2,2\n"),
            "a,\"b\"=1[5\" disk] #2=2[] ");
  EXPECT_EQ(rows_of(utf16(u"id,size\né表\U0001F600,1", false)), "é表\U0001F600=1[] ");
}

TEST(CsvReader, ReadsUtf16WithHalvesOfPairsAndKeepsThemApart) {
  const std::u16string high(1, 0xD83D);
  const std::u16string low(1, 0xDE00);
  EXPECT_EQ(rows_of(utf16(u"id,size,note\n" + high + u",1\n" + low + u",2," + high, true)),
            "D83D=1[] DE00=2[D83D] ");
}

TEST(CsvReader, WarnsOfAColumnThatResemblesOneItLacks) {
  const auto warnings_of = [](const std::string& more) {
    std::vector<std::string> warnings;
    CsvReader("id," + more, {{{"id"}}, {{"alignment"}, false}, {{"weight"}, false}})
        .add_warnings(warnings);
    return warnings;
  };
  for (const std::string name :
       {"align", "Alignment (bytes)", "min_align", "alignments", "aligment", "alginment", "algn"}) {
    EXPECT_EQ(warnings_of(name),
              std::vector{"the column \"" + name +
                          "\" is ignored; to have it count, name it \"alignment\""});
  }
  for (const std::string names : {"height,name,op,a,is_weight,old_alignment", "align,alignment"}) {
    EXPECT_TRUE(warnings_of(names).empty()) << names;
  }
}

TEST(CsvReader, NamesTheLineAndCauseOfAFault) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {" \n\n", "the file is empty"},
      {"PK\3\4", "the file is a workbook"},
      {"id,size\na,\0"s, "line 2: binary data"},
      {utf16(u"id,size\n", false) + "a", "the file is not text"},
      {"a,1\nb,2\n", "line 1: missing header"},
      {"title\nid,bytes\n", "line 2: missing column \"size\""},
      {"id,size,Buffer\n", "line 1: the header has the column \"id\" twice"},
      {"id,size\n\na\n", "line 3: missing value in the column \"size\""},
      {"id,size\na,1,024\n", "line 2: the row has 3 fields but the header has 2"},
      {"id,size\r\n\"a\r\nb\",1\r\nc,x\r\n", "line 4: size \"x\" is not a whole number"},
      {"id,size\n\"a,1\nb,2\n", "line 2: a quote is never closed"},
      {"id,size\n\"a\"b,1\n", "line 2: text follows a closing quote"},
      {"id,size\n"s + std::string(kMaxCsvColumns, ','), "line 2: the row has more fields than"},
  };
  for (const auto& bad : cases) {
    EXPECT_EQ(refusal([&] { rows_of(bad.first); }).substr(0, bad.second.size()), bad.second);
  }
}

TEST(CsvReader, AcceptsOrRefusesAnyDamagedFile) {
  const std::string clean = "id,size,note\n\"a\",1,x\nb,2048,\"y\"\"\"\n";
  const std::string alphabet = ",;\t\"\r\n #.0e\xFF\xFE\xC2\0"s;
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kFiles = 3000;
  for (int i = 0; i < kFiles; ++i) {
    std::string file = clean;
    for (int edits = 0; edits <= i % 3; ++edits) {
      file[random() % file.size()] = alphabet[random() % alphabet.size()];
    }
    accepted += refusal([&] { rows_of(file); }) == "accepted" ? 1 : 0;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kFiles);
}

TEST(WholeNumber, ReadsEverySpellingThatHasOneMeaning) {
  for (const char* text :
       {"1048576", "+1048576", "01048576", "0x100000", "1048576.0", "1048576,000", "1,048,576",
        "1.048.576", "1,048,576.00", "1.048.576,00", "1 048 576", "1\u202F048\u202F576",
        "1'048'576", "1.048576E+06", "1.04857600e6"}) {
    EXPECT_EQ(parse_whole_number(text).value, 1048576U) << text;
  }
  EXPECT_EQ(parse_whole_number("4.096E+03").value, 4096U);
  EXPECT_EQ(parse_whole_number("18446744073709551615").value, UINT64_MAX);
}

TEST(WholeNumber, RefusesToGuess) {
  const std::vector<std::pair<std::string, std::vector<const char*>>> cases{
      {"is ambiguous", {"1,024", "1.024", "1.000"}},
      {"may have been rounded", {"1.05E+06", "1e9"}},
      {"is negative", {"-1", "\u22121"}},
      {"overflows", {"18446744073709551616", "0x10000000000000000"}},
      {"is not a whole",
       {"", "-", "1.5", "1,04,576", "1,048.576", "12 B", "0x", "1e", "1e-3", "nan"}},
  };
  for (const auto& [cause, texts] : cases) {
    for (const char* text : texts) {
      const char* fault = parse_whole_number(text).fault;
      EXPECT_TRUE(fault != nullptr && std::string_view(fault).starts_with(cause)) << text;
    }
  }
}

TEST(ReadFile, SaysWhyItCannot) {
  EXPECT_EQ(refusal([] { read_file(TRACES "/none.csv"); }),
            "cannot read the file: No such file or directory");
  EXPECT_EQ(refusal([] { read_file(TRACES); }), "cannot read the file: Is a directory");

  std::string path = testing::TempDir() + "millpond-XXXXXX";
  const int sparse = mkstemp(path.data());
  ASSERT_EQ(ftruncate(sparse, kMaxFileBytes + 1), 0);
  EXPECT_EQ(refusal([&] { read_file(path); }), "the file is larger than the limit of 1 GiB");
  close(sparse);
  std::remove(path.c_str());
}

}  // namespace
}  // namespace millpond::formats
