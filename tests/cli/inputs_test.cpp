// Inputs and surroundings under which a figure could be wrong with no word said.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <string>

#include "run_command.h"

namespace millpond::test {
namespace {

using nlohmann::json;

const std::string kBert = " '" TRACES "/bert_serve.csv' ";

Outcome run_on(const std::string& script, const std::string& text = "") {
  return run_script("millpond() { \"$MILLPOND\" \"$@\"; }; " + script, "in.csv", text);
}

json result_of(const std::string& script, const std::string& text = "") {
  const Outcome outcome = run_on(script + " --json", text);
  EXPECT_EQ(outcome.status, 0) << script << '\n' << outcome.err;
  json result = json::parse(outcome.out);
  for (const json& warning : result.at("warnings")) {
    EXPECT_NE(outcome.err.find(warning.get<std::string>()), std::string::npos);
  }
  return result;
}

void expect_one_warning(const json& result, const std::string& words) {
  ASSERT_EQ(result.at("warnings").size(), 1U) << result;
  EXPECT_NE(result.at("warnings")[0].get<std::string>().find(words), std::string::npos) << result;
}

TEST(Inputs, SmallBlocksAmongLargeOnesHoldNoMemory) {
  const json result = result_of(R"(awk 'BEGIN {
      print "action,id,size,stream"
      for (i = 0; i < 256; i++) print "allocate,t" i ",25165824,0\nallocate,k" i ",393216,0"
      for (i = 0; i < 256; i++) print "free,t" i ",,0"
      for (i = 0; i < 4; i++) print "allocate,b" i ",1610612736,0" }' | millpond replay - --device cpu)");
  EXPECT_LE(result.at("reserved_per_live"), 1.03);
}

TEST(Inputs, ALimitOnAddressesChangesNoFigureOrIsNamed) {
  if (IS_SANITIZED) {
    GTEST_SKIP() << "a sanitizer needs terabytes of addresses";
  }
  for (const std::string command : {"millpond replay --device cpu", "millpond report -o page"}) {
    const json limited = result_of("ulimit -v 16000000; " + command + kBert);
    EXPECT_EQ(limited.at("peak_reserved_bytes"),
              result_of(command + kBert).at("peak_reserved_bytes"));
    EXPECT_EQ(limited.at("warnings"), json::array());
  }
  // Only memory that is touched needs its addresses.
  expect_one_warning(result_of("ulimit -v 16000000; millpond replay --device cpu --verify" + kBert),
                     "ulimit -v");
}

TEST(Inputs, APoolOfPlainSegmentsIsNamed) {
  expect_one_warning(result_of("MILLPOND_VIRTUAL_MEMORY=0 millpond replay --device cpu" + kBert),
                     "MILLPOND_VIRTUAL_MEMORY");
}

TEST(Inputs, PlansAndChecksSayWhatTheyGuessed) {
  const std::string twins = "id,lower,upper,size,memory,offset\na,0,2,8,sram,0\nb,0,2,8,SRAM,0\n";
  for (const std::string command : {"check --memory sram=8", "report -o page"}) {
    expect_one_warning(result_of("millpond " + command + " in.csv", twins), R"("sram" and "SRAM")");
  }
  const json pinned =
      result_of("millpond plan in.csv", "id,lower,upper,size,offset\na,0,1,100,0\nb,1,2,100,100\n");
  EXPECT_EQ(pinned.at("arena_bytes"), 200);
  expect_one_warning(pinned, "pins");
  expect_one_warning(result_of("millpond plan in.csv", "id,lower,upper,size,align\na,0,1,9,64\n"),
                     R"("alignment")");
  expect_one_warning(result_of("millpond replay --device cpu in.csv",
                               "action,id,size,stream,device_id\nallocate,a,8,0,1\n"),
                     R"("device_id")");
}

TEST(Inputs, ADashIsStandardInputOrOutput) {
  const std::string trace = "action,id,size,stream\nallocate,a,8,0\n";
  EXPECT_EQ(run_on("millpond plan - -o - <in.csv | millpond check -; ls", trace).out,
            "valid: 1 buffer in 8 bytes\nerr\nin.csv\nout\n");
  EXPECT_EQ(run_on("cat in.csv | millpond report - -o - | grep -c '</html>'", trace).out, "1\n");
  expect_failure(run_on("millpond replay - </dev/null"), 2, "standard input: the file is empty");
  expect_failure(run_on("millpond report - -o in.csv <in.csv", trace), 2, "overwrite the input");
}

TEST(Inputs, ATraceToStandardOutputHasNothingOfTheProgramsOwn) {
  const std::string record =
      R"(printf '#!/bin/sh\n"$MILLPOND" replay in.csv --device cpu\n' >python3; chmod +x python3; )"
      "millpond run --trace - ./python3 ";
  const std::string trace = "action,id,size,stream\nallocate,a,8,0\n";
  EXPECT_EQ(result_of(record + "| millpond replay - --device cpu", trace).at("peak_live_bytes"), 8);
  EXPECT_NE(run_on(record + "2>&1 | cat", trace).out.find("go elsewhere"), std::string::npos);
  expect_failure(run_on(record + ">>in.csv", trace), 2, "already holds");
}

TEST(Inputs, WithoutThePythonPackageASnapshotNamesConvert) {
  for (const std::string command : {"replay in.csv", "report in.csv -o page", "plan in.csv"}) {
    expect_failure(run_on("millpond " + command, "\x80\x04}."), 2, "millpond convert");
  }
  expect_failure(run_on("millpond convert in.csv -o trace"), 1, "needs the Python package");
  const std::string help = run_on("millpond --help").out;
  for (const char* words : {"\n  run ", "\n  convert ", "needs the Python"}) {
    EXPECT_NE(help.find(words), std::string::npos) << help;
  }
}

}  // namespace
}  // namespace millpond::test
