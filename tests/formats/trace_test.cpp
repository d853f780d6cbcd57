#include "formats/trace.h"

#include <gtest/gtest.h>

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "refusal.h"

namespace millpond::formats {
namespace {

Trace trace_of(const std::string& rows) { return parse_trace("action,id,size,stream\n" + rows); }

/// Each event as "+slot:size@stream/line ".
std::string events_of(const Trace& trace) {
  std::ostringstream text;
  for (size_t i = 0; i < trace.events.size(); ++i) {
    const TraceEvent& event = trace.events[i];
    text << (event.action == Action::Allocate ? '+' : '-') << event.slot << ':' << event.size << '@'
         << event.stream << '/' << trace.lines[i] << ' ';
  }
  return text.str();
}

TEST(Trace, NumbersSlotsAndStreamsDensely) {
  const Trace trace = trace_of(
      "allocate,weights,100,7\n"
      "ALLOCATE,900,50,0x7f00\n"
      "Free,weights,100,0x7f00\n"
      "allocate,weights,0,7\n"
      "free,900,,7\n"
      "free,weights,0,7\n");
  EXPECT_EQ(events_of(trace), "+0:100@0/2 +1:50@1/3 -0:100@1/4 +0:0@0/5 -1:50@0/6 -0:0@0/7 ");
  EXPECT_EQ(trace.slot_count, 2U);
  EXPECT_EQ(trace.stream_count, 2U);
  EXPECT_EQ(trace.allocations, 3U);
  EXPECT_EQ(trace.peak_live_bytes, 150U);
}

TEST(Trace, FreesTheRestAtTheEndInOrderOfAllocation) {
  EXPECT_EQ(events_of(trace_of("allocate,c,1,0\nallocate,a,2,1\nallocate,b,3,0\nfree,a,2,1\n")),
            "+0:1@0/2 +1:2@1/3 +2:3@0/4 -1:2@1/5 -0:1@0/2 -2:3@0/4 ");
}

TEST(Trace, NamesTheLineAndCauseOfAFault) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"free,b,8,0", "line 3: free of unknown id \"b\""},
      {"free,a,8,0\nfree,a,8,0", "line 4: double free of id \"a\", already freed on line 3"},
      {"allocate,a,8,0", "line 3: id \"a\" is allocated while still live from line 2"},
      {"free,a,9,0", "line 3: id \"a\" is freed with size 9 but was allocated with 8 on line 2"},
      {"allocate,b,-8,0", "line 3: size \"-8\" is negative"},
      {"allocate,b,18446744073709551616,0",
       "line 3: size \"18446744073709551616\" overflows 64 bits"},
      {"allocate,b,18446744073709551615,0",
       "line 3: the total size of the live blocks overflows 64 bits"},
      {"allocate,b,8,-1", "line 3: stream \"-1\" is negative"},
      {"allocate,b,8", "line 3: missing value in the column \"stream\""},
      {"allocate,,8,0", "line 3: missing value in the column \"id\""},
      {"resize,a,8,0", "line 3: unknown action \"resize\"; expected allocate or free"},
  };
  for (const auto& bad : cases) {
    EXPECT_EQ(refusal([&] { trace_of("allocate,a,8,0\n" + bad.first); }), bad.second);
  }
  EXPECT_EQ(refusal([] { trace_of(""); }), "line 1: the trace has no allocations");
  EXPECT_EQ(refusal([] { parse_trace("action,id,stream\nallocate,a,0\n"); }),
            "line 1: missing column \"size\" in the header");
}

TEST(Trace, TakesStreamsUpToTheLimit) {
  std::ostringstream rows;
  for (size_t stream = 0; stream < kMaxTraceStreams; ++stream) {
    rows << "allocate," << stream << ",8," << stream << '\n';
  }
  EXPECT_EQ(trace_of(rows.str()).stream_count, kMaxTraceStreams);
  EXPECT_EQ(refusal([&] { trace_of(rows.str() + "free,0,8,99999"); }),
            "line 4098: more streams than the limit of 4096");
}

TEST(Trace, ReadsARealOne) {
  const Trace trace = read_trace(TRACES "/segment_two_streams.csv");
  EXPECT_EQ(trace.allocations, 17982U);
  EXPECT_EQ(trace.events.size(), 2 * trace.allocations);
  EXPECT_EQ(trace.peak_live_bytes, 2372449309U);
  EXPECT_EQ(trace.stream_count, 3U);
}

}  // namespace
}  // namespace millpond::formats
