#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>
#include <string>

#include "run_command.h"

namespace millpond::test {
namespace {

using nlohmann::json;

const std::string kHeader = "id,lower,upper,size\n";
const std::string kPlanHeader = "id,lower,upper,size,offset\n";
const std::string kProblem = kHeader + "a,0,2,8\n";
const std::string kPlan = kPlanHeader + "a,0,2,8,0\n";

/// Runs a script that stops at its first failure, with `text` in p.csv.
Outcome run(const std::string& script, const std::string& text = kProblem) {
  return run_script("set -e; millpond() { \"$MILLPOND\" \"$@\"; }; " + script, "p.csv", text);
}

std::string output_of(const std::string& script, const std::string& text = kProblem) {
  const Outcome outcome = run(script, text);
  EXPECT_EQ(outcome.status, 0) << script << '\n' << outcome.err;
  return outcome.out;
}

json failure_of(const std::string& script, const std::string& text) {
  const Outcome outcome = run(script, text);
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  return json::parse(outcome.out);
}

/// Alignments with no common factor leave holes that no bound foresees, so no search of this ends.
std::string endless_problem() {
  std::mt19937 random(1);
  std::string text = "id,lower,upper,size,alignment\n";
  for (int row = 0; row < 300; ++row) {
    const auto lower = random() % 100;
    text += std::to_string(row);
    for (const auto field : {lower, lower + 1 + random() % 40, 1 + random() % 1000}) {
      text += "," + std::to_string(field);
    }
    text += "," + std::to_string(301 + 2 * row) + "\n";
  }
  return text;
}

TEST(PlanCommand, PlansARealModelThatCheckAccepts) {
  const json result =
      json::parse(output_of("millpond plan '" PLANS "/resnet50.csv' -o plan.csv "
                            "--json; millpond check plan.csv --capacity 9633792 >&2"));
  EXPECT_EQ(result.at("arena_bytes"), 9633792);
  EXPECT_EQ(result.at("lower_bound_bytes"), 9633792);
  EXPECT_EQ(result.at("optimal"), true);
  EXPECT_TRUE(result.at("seconds").is_number());
}

TEST(PlanCommand, PlansATrace) {
  const std::string trace = "action,id,size,stream\nallocate,a,8,0\nfree,a,8,0\nallocate,a,6,0\n";
  EXPECT_EQ(output_of("millpond plan p.csv | millpond check /dev/stdin", trace),
            "valid: 2 buffers in 8 bytes\n");
}

TEST(PlanCommand, FillsMemoriesInOrderOfWeight) {
  const std::string problem =
      "id,lower,upper,size,weight,memory\na,0,2,8,1\nb,0,2,8,2\nc,0,2,4,,x\n";
  const std::string plan = "millpond plan --memory fast=8@cuda:1 --memory slow p.csv";
  EXPECT_EQ(output_of(plan, problem),
            "id,lower,upper,size,weight,memory,offset\n"
            "a,0,2,8,1,slow,0\nb,0,2,8,2,fast,0\nc,0,2,4,0,x,0\n");
  const json result = json::parse(output_of(plan + " --json", problem));
  EXPECT_EQ(result.at("arena_bytes"), 20);
  EXPECT_EQ(result.at("memories").at(0).at("device"), "cuda:1");
  expect_failure(run(plan + " 2>log | millpond check --memory fast=7 /dev/stdin", problem), 1,
                 "run past the 7 bytes of memory fast");
}

TEST(PlanCommand, GivesOnePlanForAWorkBudget) {
  output_of(
      "for n in 1 3; do millpond plan p.csv --work-budget 10 --threads $n -o $n; done; cmp 1 3",
      endless_problem());
}

TEST(PlanCommand, TellsAProofFromATimeOut) {
  const json proved = failure_of("millpond plan p.csv --capacity 7 --json", kProblem);
  EXPECT_EQ(proved.at("proved_not_to_fit"), true);
  EXPECT_NE(proved.at("error").get<std::string>().find("\"a\" (line 2)"), std::string::npos);

  const std::string plan = "millpond plan p.csv --json --work-budget 1";
  const json bound = json::parse(output_of(plan, endless_problem())).at("lower_bound_bytes");
  EXPECT_EQ(
      failure_of(plan + " --capacity " + bound.dump(), endless_problem()).at("proved_not_to_fit"),
      false);
}

TEST(PlanCommand, NamesTheLinesOfBadInput) {
  const auto refuses = [](const std::string& text, const std::string& words) {
    expect_failure(run("millpond plan p.csv", text), 2, words);
  };
  refuses(kProblem + "a,2,3,8\n", "p.csv: line 3: duplicate id");
  refuses(kProblem + "b,3,2,8\n", "p.csv: buffer \"b\" (line 3): its lifetime ends before");
  refuses(kProblem + "b,0,2,4611686018427387904\n", "(line 3): with it the sizes overflow");
  refuses(kPlan + "b,1,3,8,4\n",
          "(line 3): its fixed offset overlaps that of buffer \"a\" (line 2)");
}

TEST(PlanCommand, RefusesBadUsage) {
  for (const std::string options :
       {"--capacity big", "--time-limit=-1", "--time-limit nan", "--threads 1.5",
        "--work-budget=-1", "--work-budget 1 --time-limit 1", "--memory =8", "--memory a=big",
        "--memory a@gpu", "--memory a --memory a", "--capacity 8 --memory a --memory b"}) {
    expect_failure(run("millpond plan p.csv " + options), 2,
                   options.substr(0, options.find_first_of(" =")));
  }
  EXPECT_EQ(run("millpond plan p.csv --json -o /dev/stdout").status, 2);
}

TEST(PlanCommand, WritesThePlanWhereItIsTold) {
  EXPECT_EQ(output_of("millpond plan p.csv"), kPlan);
  EXPECT_EQ(output_of("millpond plan p.csv -o /dev/stdout | cat"), kPlan);
  EXPECT_EQ(output_of("echo first; millpond plan p.csv -o /dev/stdout"), "first\n" + kPlan);
  EXPECT_EQ(
      output_of("chmod 640 p.csv; millpond plan p.csv -o p.csv >&2; stat -c %a p.csv; cat p.csv"),
      "640\n" + kPlan);
  EXPECT_EQ(output_of("mkdir d; ln -s new d/link; millpond plan p.csv -o d/link >&2; "
                      "test -L d/link; ls -A d; cat d/new"),
            "link\nnew\n" + kPlan);
}

TEST(PlanCommand, FindsAnUnwritablePathBeforeTheSearch) {
  for (const std::string path : {"no/folder", ".", "p.csv/x", "''", "/dev/stdin <p.csv"}) {
    expect_failure(run("millpond plan p.csv --capacity 1 -o " + path), 2, "cannot write to");
  }
  expect_failure(run("millpond plan p.csv -o /dev/full"), 1, "No space left");
}

TEST(PlanCommand, LeavesTheOldFileWholeAfterAFailure) {
  for (const std::string failing :
       {"millpond plan p.csv --capacity 1", "ulimit -f 1; millpond plan p.csv --time-limit 0"}) {
    EXPECT_EQ(output_of("mkdir d; echo old >d/plan; (" + failing +
                            " -o d/plan) || echo $?; ls -A d; cat d/plan",
                        endless_problem()),
              "1\nplan\nold\n");
  }
}

TEST(PlanCommand, WritesTheBestPlanSoFarOnCtrlC) {
  // The command catches SIGINT, the second bit of that mask, once it starts to search.
  const json result = json::parse(
      output_of("\"$MILLPOND\" plan p.csv --time-limit 60 --threads 1 -o plan.csv --json & job=$!\n"
                "until [ /proc/$job/exe -ef \"$MILLPOND\" ] && grep -q '^SigCgt:.*[2367abef]$' "
                "/proc/$job/status || ! kill -0 $job; do "
                "sleep 0.02; done\n"
                "kill -INT $job; wait $job; millpond check plan.csv >&2",
                endless_problem()));
  EXPECT_EQ(result.at("interrupted"), true);
  EXPECT_EQ(result.at("optimal"), false);
}

TEST(PlanCommand, CtrlCDoesNotWaitLongForAFirstPlan) {
  // A shell has its background jobs ignore SIGINT, so the status shows that the command raised it.
  const Outcome outcome = run(
      R"(awk 'BEGIN { for (i = 0; i < 600000; i++) print i "," i "," i + 1 + i * 7919 % 5003 "," 1 + i % 997 }' >>p.csv
      echo old >plan.csv
      "$MILLPOND" plan p.csv -o plan.csv & job=$!
      until [ /proc/$job/exe -ef "$MILLPOND" ] && grep -q '^SigCgt:.*[2367abef]$' /proc/$job/status ||
        ! kill -0 $job; do sleep 0.01; done
      kill -INT $job; wait $job || echo $?; cat plan.csv)",
      kHeader);
  EXPECT_EQ(outcome.out, "130\nold\n");
  EXPECT_NE(outcome.err.find("before there was any plan"), std::string::npos) << outcome.err;
}

TEST(CheckCommand, TellsInvalidPlansFromBadInput) {
  const auto check = [](const std::string& rows, const std::string& options = "") {
    return run("millpond check p.csv " + options, kPlan + rows);
  };
  EXPECT_EQ(json::parse(check("b,2,3,8,0\n", "--json --capacity 8").out).at("valid"), true);
  EXPECT_EQ(failure_of("millpond check p.csv --json", kPlan + "b,1,3,8,7\n").at("valid"), false);
  expect_failure(check("b,1,3,8,7\n"), 1,
                 "\"b\" (line 3) overlaps buffer \"a\" (line 2) at time 1");
  expect_failure(check("b,1,3,8,8\n", "--capacity 15"), 1, "(line 3): its 8 bytes at 8 run past");
  expect_failure(check("b,1,3,8,-1\n"), 1, "(line 3) has no offset");
  expect_failure(check("", "--memory x --memory y"), 1, "(line 2) has no memory");
  expect_failure(run("millpond check p.csv", "id,lower,upper,size,alignment,offset\na,0,1,8,4,2\n"),
                 1, "not a multiple of its alignment");
  expect_failure(check("b,3,1,8,8\n"), 2, "(line 3): its lifetime ends before");
  expect_failure(run("millpond check p.csv"), 2, "missing column \"offset\"");
}

}  // namespace
}  // namespace millpond::test
