#include "formats/problem.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "refusal.h"
#include "rewritten.h"

namespace millpond::formats {
namespace {

const std::string kHeader = "id,lower,upper,size\n";

std::string plan_of(const std::string& bytes, std::vector<PlanMemory> memories = {}) {
  return rewritten(parse_problem(bytes, std::move(memories)));
}

void expect_refusal(const std::string& bytes, const std::string& start) {
  EXPECT_EQ(refusal([&] { parse_problem(bytes); }).substr(0, start.size()), start);
}

TEST(Problem, ReadsEveryColumn) {
  const PlanProblem problem =
      parse_problem(
          "size,id,upper,lower,alignment,hint,offset,gaps,memory,weight,alias,alias_offset\n"
          "8,view,4,-3,,-1,-1,,,,whole,16\n"
          "64,whole,9,-7,32,0,96,-5--3  2-4@8:24,slow,2.5\n",
          {{.name = "fast"}})
          .problem;
  const PlanBuffer& view = problem.buffers.at(0);
  EXPECT_EQ(view.name, "\"view\" (line 2)");
  EXPECT_TRUE(view.lower == -3 && view.upper == 4 && view.size == 8 && view.alignment == 1);
  EXPECT_FALSE(view.hint || view.offset || view.memory);
  EXPECT_TRUE(view.alias && view.alias->parent == 1 && view.alias->offset == 16);

  const PlanBuffer& whole = problem.buffers.at(1);
  EXPECT_TRUE(whole.alignment == 32 && whole.hint == 0U && whole.offset == 96U);
  EXPECT_TRUE(whole.memory == 1U && whole.weight == 2.5 && !whole.alias);
  ASSERT_EQ(whole.gaps.size(), 2U);
  EXPECT_TRUE(whole.gaps[0].lower == -5 && whole.gaps[0].upper == -3);
  EXPECT_TRUE(whole.gaps[1].window_start == 8 && whole.gaps[1].window_end == 24);
  EXPECT_EQ(problem.memories.at(1).name, "slow");
}

TEST(Problem, EndIsInclusiveForGapsToo) {
  const ProblemFile file = parse_problem("buffer_id,begin,end,size,gaps\na,0,9,4,2-3@0:1 5-5\n");
  EXPECT_EQ(file.problem.buffers.at(0).upper, 10);
  EXPECT_EQ(file.problem.buffers.at(0).gaps.at(0).upper, 4);
  EXPECT_EQ(rewritten(file), "buffer_id,begin,end,size,gaps,offset\na,0,9,4,2-3@0:1 5-5,0\n");
}

TEST(Problem, WritesASpreadsheetsFileAsPlainCsv) {
  EXPECT_EQ(
      plan_of("\uFEFFMy model\r\nBuffer ID;Offset;Start;Upper;Size;Alignment;Hint;Weight;Note\r\n"
              " a ;0x40;\u22121;2.0;1 024;;;0,5;\"x, \"\"y\"\"\"\r\n;;;\r\nb;;0;1;8\r\n"),
      "buffer_id,offset,start,upper,size,alignment,hint,weight,Note\n"
      "a,64,-1,2,1024,1,-1,0.5,\"x, \"\"y\"\"\"\nb,0,0,1,8,1,-1,0,\n");
}

TEST(Problem, AddsTheMemoryColumnOnlyForSeveral) {
  const std::string bytes = kHeader + "a,0,1,8\n";
  EXPECT_EQ(plan_of(bytes, {{.name = "x"}}), "id,lower,upper,size,offset\na,0,1,8,0\n");
  EXPECT_EQ(plan_of(bytes, {{.name = "x"}, {.name = "y"}}),
            "id,lower,upper,size,memory,offset\na,0,1,8,x,0\n");
}

TEST(Problem, KeepsFormulasAsTextAndReadsThemBack) {
  for (const auto& [id, written] : {std::pair("=1+1", "'=1+1"),
                                    {"@a", "'@a"},
                                    {"+a", "'+a"},
                                    {"-1+a", "'-1+a"},
                                    {"-12", "-12"},
                                    {"'a", "'a"},
                                    {"''=a", "''=a"},
                                    {"\"=f(1,2)\"", "\"'=f(1,2)\""}}) {
    const ProblemFile file = parse_problem(kHeader + id + ",0,1,8\n");
    EXPECT_EQ(rewritten(file),
              std::string("id,lower,upper,size,offset\n") + written + ",0,1,8,0\n");
    EXPECT_EQ(parse_plan(rewritten(file)).problem.buffers.at(0).name, file.problem.buffers[0].name);
  }
  EXPECT_EQ(plan_of("id,lower,upper,size,=x\na,0,1,8,=y\n"),
            "id,lower,upper,size,'=x,offset\na,0,1,8,'=y,0\n");
}

TEST(Problem, KeepsFormulasAsTextWhateverSeparatorASpreadsheetUses) {
  const std::string header = "id,lower,upper,size,alias,note,offset\n";
  const std::string plan = header +
                           "\"a;=6+6\",0,1,8,,\"x\t'@y\n'-z;'=1;-2;'\"\"=3\",0\n"
                           "b,0,1,8,\"a;'=6+6\",,0\n";
  EXPECT_EQ(plan_of(header + "a;=6+6,0,1,8,,\"x\t@y\n-z;'=1;-2;\"\"=3\"\nb,0,1,8,a;=6+6\n"), plan);
  EXPECT_EQ(plan_of(plan), plan);
  // An apostrophe of the user's own stays.
  EXPECT_EQ(parse_problem(header + "a;=b,0,1,8\n\"a;'=b\",0,1,8\nc,0,1,8,\"a;'=b\"\n")
                .problem.buffers.at(2)
                .alias.value_or(PlanAlias{})
                .parent,
            1U);
}

TEST(Problem, WarnsOfAMemoryThatMayBeMisspelt) {
  using Texts = std::vector<std::string>;
  const auto warnings_of = [](const Texts& named, const Texts& given) {
    std::string text = "id,lower,upper,size,memory\n";
    for (const std::string& name : named) {
      text += std::to_string(text.size()) + ",0,1,8," + name + "\n";
    }
    std::vector<PlanMemory> memories;
    for (const std::string& name : given) {
      memories.push_back({.name = name});
    }
    return parse_problem(text, memories).warnings;
  };
  const Texts twins{R"("sram" and "SRAM" are taken as two memories, as their letter case differs)"};
  EXPECT_EQ(warnings_of({"sram", "SRAM"}, {}), twins);
  EXPECT_EQ(warnings_of({"SRAM"}, {"sram"}), twins);
  const Texts unused{R"(no buffer names the memory "srma"; the file names others, such as "sram")"};
  EXPECT_EQ(warnings_of({"sram", ""}, {"srma"}), unused);
  EXPECT_EQ(warnings_of({"sram"}, {"srma", "sram"}), unused);
  EXPECT_EQ(warnings_of({"sram", "srma", "dram"}, {"sram"}),
            Texts{R"(the memory "srma" is not "sram", and was not given, so it has no capacity)"});
  EXPECT_EQ(warnings_of({"dram", ""}, {"sram", "dram"}), Texts{});
  EXPECT_EQ(warnings_of({""}, {"sram"}), Texts{});
}

TEST(Problem, TakesATrace) {
  const std::string trace = "action,id,size,stream\nallocate,a,8,0\nallocate,b,4,0\nfree,a,8,0\n";
  EXPECT_EQ(plan_of(trace), "id,lower,upper,size,offset\na,0,2,8,0\nb,1,3,4,0\n");
  EXPECT_EQ(plan_of(trace + "allocate,a,2,0\n"),
            "id,lower,upper,size,offset\na@2,0,2,8,0\nb@3,1,4,4,0\na@5,3,5,2,0\n");
  expect_refusal("action,id,size\nallocate,a,8\n", "line 1: missing column \"stream\"");
  EXPECT_EQ(plan_of("action,id,start,end,size\n"), "action,id,start,end,size,offset\n");
}

TEST(Problem, RefusesWithTheLine) {
  expect_refusal("id,lower,size\n", "line 1: missing column \"upper\"");
  expect_refusal("id,lower,upper,end,size\n", "line 1: the header has the column \"upper\" twice");
  expect_refusal(kHeader + "a,0,1,8\nb,0,1,8\n\nb,2,3,8\na,0,1,8\n",
                 "line 5: duplicate id \"b\", first used on line 3");
  expect_refusal(kHeader + "a,0,1,-8\n", "line 2: size \"-8\" is negative");
  expect_refusal(kHeader + "a,0,9223372036854775808,8\n",
                 "line 2: upper \"9223372036854775808\" overflows");
  expect_refusal("id,start,end,size\na,-9223372036854775808,9223372036854775807,8\n",
                 "line 2: end \"9223372036854775807\" overflows");
  expect_refusal(kHeader + "a,0,2,8\nb,1,3,4\nTotal,1,5,12\n", "line 4: the row holds the sums");
  expect_refusal(kHeader + "a,0,2,8\nb,1,3,4\ntotal,2,4,12\n", "accepted");

  const auto with = [](const std::string& column, const std::string& value) {
    return "id,lower,upper,size," + column + "\na,0,9,8," + value + "\n";
  };
  expect_refusal(with("offset", "-2"), "line 2: offset \"-2\" is negative");
  expect_refusal(with("alias", "b"), "line 2: alias \"b\" is not the id");
  expect_refusal(with("Alias Offset", "4"), "line 2: alias_offset \"4\" is given with no alias");
  expect_refusal(with("weight", "nan"), "line 2: weight \"nan\" is not a finite");
  expect_refusal(with("weight", "\"1,000\""), "line 2: weight \"1,000\" is ambiguous");
  for (const std::string gap : {"1", "1-", "1-2@3", "1-2@-1:4", "1-2x", "1-9223372036854775808"}) {
    expect_refusal(with("gaps", gap), "line 2: gap \"" + gap + "\" is not like");
  }
  EXPECT_EQ(refusal([] { parse_plan(kHeader); }),
            "line 1: missing column \"offset\" in the header");
}

TEST(Problem, RefusesTooManyMemories) {
  std::string bytes = "id,lower,upper,size,memory\n";
  expect_refusal(bytes + "a,0,1,8," + std::string(65, 'm'), "line 2: memory \"mmm");
  for (size_t row = 0; row <= kMaxFileMemories; ++row) {
    bytes += std::to_string(row) + ",0,1,8," + std::to_string(row) + "\n";
  }
  expect_refusal(bytes, "line 258: more memories than the limit of 256");
}

}  // namespace
}  // namespace millpond::formats
