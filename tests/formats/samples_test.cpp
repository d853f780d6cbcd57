// Users keep their files, so every later version must open these as they are.

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "formats/problem.h"
#include "formats/text_file.h"
#include "formats/trace.h"
#include "refusal.h"

namespace millpond::formats {
namespace {

using Texts = std::vector<std::string>;
using Times = std::vector<uint64_t>;
using Streams = std::vector<std::optional<uint64_t>>;

std::string sample(const std::string& name) { return read_file(SAMPLES "/" + name + ".csv"); }

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST(Samples, FourColumnTrace) {
  TraceDetails details;
  const Trace trace = parse_trace(sample("trace"), {.details = &details});
  EXPECT_EQ(trace.peak_live_bytes, 1056768U);
  EXPECT_EQ(trace.warnings, Texts{});
  EXPECT_EQ(details.ids, (Texts{"weights", "17", "17"}));
  EXPECT_EQ(details.times_ns, Times{});
  EXPECT_EQ(details.events_in_file, 5U);
}

TEST(Samples, Recording) {
  TraceDetails details;
  const Trace trace = parse_trace(sample("recorded"), {.details = &details});
  EXPECT_EQ(trace.device, "cuda:0");
  EXPECT_EQ(trace.peak_live_bytes, 1052672U);
  EXPECT_EQ(trace.no_stream, 1);
  EXPECT_EQ(trace.warnings, Texts{"the trace has the devices \"cuda:0\", \"pinned\"; using "
                                  "\"cuda:0\", which allocated most; choose with --trace-device"});
  EXPECT_EQ(details.ids, (Texts{"1", "3", "4"}));
  EXPECT_EQ(details.tag_names, (Texts{"", "weights", "cache, \"hot\"", "=sum"}));
  EXPECT_EQ(details.tags, (std::vector<uint32_t>{1, 2, 3}));
  EXPECT_EQ(details.times_ns,
            (Times{12345, 13000, 15000, 123456789012, 123456789999, 123456789999}));
  EXPECT_EQ(details.stream_numbers, (Streams{7, std::nullopt}));
}

TEST(Samples, StacksAndARefusal) {
  TraceDetails details;
  const Trace trace = parse_trace(sample("stacks"), {.details = &details});
  EXPECT_EQ(trace.peak_live_bytes, 1053184U);
  EXPECT_EQ(trace.warnings.size(), 1U);
  EXPECT_TRUE(trace.warnings.at(0).starts_with("the program was refused 1099511627776 bytes"));
  EXPECT_EQ(details.allocation_stacks, (std::vector<uint32_t>{2, 3, 0}));
  ASSERT_EQ(details.stacks.size(), 4U);
  EXPECT_EQ(details.stacks[2].caller, 1U);
  const Frame& script = details.frames.at(details.stacks[2].frame);
  EXPECT_EQ(std::tie(script.file, script.line, script.function),
            std::tuple("=a, \"b\"\n\\;.py", 7U, "Model.forward"));
  const Frame& native = details.frames.at(details.stacks[3].frame);
  EXPECT_EQ(std::tie(native.file, native.offset, native.build_id),
            std::tuple("/opt/solver/bin/solve", 4660U, "gnu:00e1ab"));
  ASSERT_EQ(details.refusals.size(), 1U);
  const auto [size, events_before, stack] = details.refusals[0];
  EXPECT_EQ(std::tuple(size, events_before, stack), std::tuple(size_t{1} << 40, 3U, 1U));
}

TEST(Samples, CutRecording) {
  const Trace trace = parse_trace(sample("cut"));
  EXPECT_EQ(trace.allocations, 2U);
  EXPECT_EQ(trace.peak_live_bytes, 1052672U);
  EXPECT_EQ(trace.warnings,
            Texts{"the recording was cut short, as by a crash; it is read up to line 5"});
}

TEST(Samples, RmmLog) {
  TraceDetails details;
  const Trace trace = parse_trace(sample("rmm_log"), {.details = &details});
  EXPECT_EQ(trace.allocations, 3U);
  EXPECT_EQ(trace.peak_live_bytes, 1052672U);
  EXPECT_EQ(
      trace.warnings,
      (Texts{"the program was refused 1099511627776 bytes (1.00 TiB) on line 6; the figures leave "
             "that out, so they do not show that the program would fit",
             "frees of blocks from before the log began are left out: 1, of 512 bytes in all"}));
  EXPECT_EQ(details.times_ns,
            (Times{500000, 1100000, 251000000, 1001000000, 1001000000, 1001000000}));
  EXPECT_EQ(details.stream_numbers, (Streams{0, 0x55d0c8a3b2c0}));
  EXPECT_EQ(parse_problem(sample("rmm_log")).problem.buffers.size(), 3U);
}

TEST(Samples, ProblemAndPlan) {
  const std::vector<PlanBuffer> buffers = parse_problem(sample("problem")).problem.buffers;
  ASSERT_EQ(buffers.size(), 3U);
  EXPECT_EQ(buffers[0].alignment, 64U);
  EXPECT_EQ(buffers[1].size, 8192U);
  EXPECT_EQ(buffers[1].gaps.size(), 1U);
  EXPECT_EQ(buffers[2].alias.value_or(PlanAlias{}).offset, 1024U);

  const PlanProblem plan = parse_plan(sample("plan")).problem;
  ASSERT_EQ(plan.buffers.size(), 3U);
  ASSERT_EQ(plan.memories.size(), 2U);
  EXPECT_EQ(plan.memories[1].name, "dram");
  EXPECT_EQ(plan.buffers[1].offset, 4096U);
  EXPECT_EQ(plan.buffers[2].memory, 1U);
}

TEST(Recording, KeepsExactlyTheWholeRowsWhereverItIsCut) {
  const std::string whole = replaced(sample("recorded"), "pinned", "cuda:0");
  for (size_t length = whole.find('\n'); length < whole.size() - 1; ++length) {
    const std::string cut = whole.substr(0, length);
    const auto lines = static_cast<size_t>(std::count(cut.begin(), cut.end(), '\n'));
    for (const std::string& bytes : {cut, cut + std::string(5000, '\0')}) {
      if (lines < 3) {
        EXPECT_EQ(refusal([&] { parse_problem(bytes); }),
                  "the recording was cut short before its first allocation");
        continue;
      }
      TraceDetails details;
      EXPECT_EQ(parse_trace(bytes, {.details = &details}).warnings.size(), 1U) << cut;
      EXPECT_EQ(details.events_in_file, lines - 2) << cut;
      EXPECT_EQ(parse_problem(bytes).warnings.size(), 1U) << cut;
    }
  }
  EXPECT_EQ(parse_trace(whole + std::string(9, '\0')).warnings, Texts{});
  EXPECT_EQ(parse_trace(sample("cut") + ",7,1,cuda:0,\"two\nlines").allocations, 2U);
}

TEST(Recording, WithStacksOpensWhereverItIsCut) {
  const std::string whole = sample("stacks");
  for (size_t length = whole.find("frame,3"); length < whole.size() - 1; ++length) {
    TraceDetails details;
    const Trace trace = parse_trace(whole.substr(0, length), {.details = &details});
    EXPECT_EQ(trace.warnings.size(), 1 + details.refusals.size()) << length;
  }
}

TEST(Recording, FaultyStacksAreNamed) {
  const auto with = [](const std::string& from, const std::string& to) {
    return refusal([&] { parse_trace(replaced(sample("stacks"), from, to)); });
  };
  EXPECT_EQ(with(",1,2\n", ",2,2\n"), "line 6: stack \"2\" is not defined by any row above");
  EXPECT_EQ(with(",1,2\n", ",1,3\n"), "line 6: frame \"3\" is not defined by any row above");
  EXPECT_EQ(with("weights,2", "weights,9"), "line 7: stack \"9\" is not defined by any row above");
  EXPECT_EQ(with("frame,3", "frame,1"), "line 8: id \"1\" is defined twice");
  EXPECT_EQ(with(",40,", ",4294967296,"), "line 3: line \"4294967296\" does not fit in 32 bits");
  EXPECT_EQ(with("1099511627776", ""), "line 12: missing value in the column \"size\"");
}

TEST(Recording, OfVersionOneMayHaveAnyOtherColumns) {
  const std::string text =
      "# millpond trace 1\naction,id,size,stream,stack,line,line\nallocate,1,8,0,main>f\n# end\n";
  EXPECT_EQ(parse_trace(text).allocations, 1U);
}

TEST(Recording, ARefusalIsNeverLostInSilence) {
  const std::string start = "action,id,size,stream,device\nrefuse,,9,0,cuda:1\n";
  EXPECT_EQ(parse_trace(start + "allocate,1,8,0,cpu\n").warnings.at(1),
            "requests were refused on \"cuda:1\", whose rows are not read");
  EXPECT_EQ(refusal([&] { parse_trace(start); }),
            "line 2: the trace has no allocations; its first request, for 9 bytes, was refused");
}

TEST(Recording, OpensAfterASpreadsheet) {
  std::string saved = replaced(sample("recorded"), "trace 1\n", "trace 1,,,,,,\n");
  saved = replaced(replaced(saved, "# end", "\"# end\",,,,,,\n,,,,,,"), ",", ";");
  saved = "\uFEFF" + replaced(replaced(saved, "123456789012", "1,23457E+11"), "\n", "\r\n");
  TraceDetails details;
  const Trace trace = parse_trace(saved, {"CUDA", &details});
  EXPECT_EQ(trace.warnings, Texts{});
  EXPECT_EQ(trace.allocations, 3U);
  EXPECT_EQ(details.times_ns.at(4), 123457000000U);

  for (const char* rest : {",,,,\n", "48,7,1,cu,\n\n"}) {
    EXPECT_EQ(parse_trace(sample("cut") + rest).warnings, parse_trace(sample("cut")).warnings);
  }
}

TEST(Recording, GivesTheDeviceAskedFor) {
  EXPECT_EQ(parse_trace(sample("recorded"), {"pinned"}).peak_live_bytes, 65536U);
  EXPECT_EQ(refusal([] { parse_trace(sample("recorded"), {"cuda:1"}); }),
            "the trace has no rows of the device \"cuda:1\"; it has \"cuda:0\", \"pinned\"");
}

TEST(Recording, ExcusesNothingElse) {
  const auto with = [](const std::string& from, const std::string& to) {
    return refusal([&] { parse_problem(replaced(sample("recorded"), from, to)); });
  };
  EXPECT_EQ(with("trace 1\naction", "trace 3\nverb"),
            "the trace is of version \"3\", and this Millpond reads versions 1 and 2; use a later "
            "Millpond");
  EXPECT_EQ(with("# millpond trace 1\n", ""), "line 3: missing value in the column \"stream\"");
  EXPECT_EQ(with("free,4", "free,5"), "line 9: free of unknown id \"5\"");
  EXPECT_EQ(with("12900", std::string(5, '\0')), "line 4: binary data, where CSV was expected");
}

TEST(RmmLog, ThePerThreadStreamIsEachThreadsOwn) {
  const auto log_of = [](int threads, const std::string& stream) {
    std::string log = "Thread,Action,Pointer,Size,Stream\n";
    for (int thread = 0; thread < threads; ++thread) {
      for (const char* action : {",allocate", ",free"}) {
        log += std::to_string(thread) + action + ",0x1000,8," + stream + "\n";
      }
    }
    return log;
  };
  EXPECT_EQ(parse_trace(log_of(3, "0x2")).stream_count, 3U);
  EXPECT_EQ(parse_trace(log_of(3, "0x2")).warnings, Texts{});
  EXPECT_EQ(parse_trace(log_of(3, "0x1")).stream_count, 1U);
  EXPECT_EQ(parse_trace(replaced(log_of(3, "0x2"), "Thread", "Other")).warnings.size(), 1U);
  EXPECT_EQ(parse_trace(log_of(kMaxTraceStreams + 1, "0x2")).warnings.size(), 1U);
}

TEST(Recording, WarnsOfRefusalsUnlessTheNextTryWasServed) {
  const std::string start = "action,id,size,stream\nallocate,a,8,0\nrefuse,,9,0\nrefuse,,9,0\n";
  EXPECT_EQ(parse_trace(start + "free,a,8,0\nallocate,b,9,0\n").warnings, Texts{});
  EXPECT_TRUE(parse_trace(start + "allocate,b,1,0\nallocate,c,9,0\nrefuse,,20,0\n")
                  .warnings.at(0)
                  .starts_with("the program was refused 20 bytes on line 7, and 1 more"));
}

TEST(RmmLog, SurvivesACutAndMangledTimes) {
  const std::string log = sample("rmm_log");
  const Trace cut = parse_trace(log.substr(0, log.rfind("56,")));
  EXPECT_EQ(cut.allocations, 2U);
  EXPECT_EQ(cut.warnings.at(1), "the log was cut short, and its partial last row is left out");

  TraceDetails details;
  const Trace mangled = parse_trace(replaced(log, ",23:", ","), {.details = &details});
  EXPECT_EQ(mangled.warnings.at(2),
            "line 2: the time \"59:59.999000\" cannot be read, so all times are ignored");
  EXPECT_EQ(details.times_ns, Times{});
}

}  // namespace
}  // namespace millpond::formats
