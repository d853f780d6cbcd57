#include "support/child_process.h"
#include "support/log_recorder.h"
#include "support/workload.h"

namespace millpond::test {
namespace {

constexpr const char* kDebug = "MILLPOND_DEBUG=1";

TEST(DebugMode, ReportsOverrunsUnderrunsAndWritesAfterAFree) {
  if (!continues_in_child(kDebug)) {
    return;
  }
  LogRecorder log;
  const OwnedStream stream;
  const auto write_one_byte = [&](uint8_t* address) { backend().fill(stream, address, 1, 0x11); };
  for (const size_t bytes : {size_t{1}, size_t{501}, size_t{4096}, 2 * kMiB}) {
    Block block(stream, bytes);
    write_one_byte(block.data() + bytes);
    block.free(stream);
    EXPECT_TRUE(mentions(log.take_text(), "overrun")) << bytes;

    block = Block(bytes);
    write_one_byte(block.data() - 1);
    block.free();
    EXPECT_TRUE(mentions(log.take_text(), "underrun")) << bytes;

    block = Block(stream, bytes);
    block.use(stream);
    uint8_t* stale = block.data();
    block.free(stream);
    backend().check(stream, stale, bytes, 0xDD);
    EXPECT_EQ(log.take_text(), "");
    write_one_byte(stale + bytes / 2);
    EXPECT_EQ(backend().take_faults(), "");
    EXPECT_OK(trim(device()));
    EXPECT_TRUE(mentions(log.take_text(), "after it was freed")) << bytes;
  }
}

TEST(DebugMode, ListsLeaksAtExit) {
  if (is_child()) {
    const Block freed(54'321);
    EXPECT_NE(Block(12'345).release(), nullptr);
    return;
  }
  const ChildOutcome outcome = rerun(kDebug);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(mentions(outcome.output, "leak"));
  EXPECT_TRUE(mentions(outcome.output, "12345"));
  EXPECT_FALSE(mentions(outcome.output, "54321"));
}

TEST(DebugMode, AStaticBufferIsNoLeak) {
  if (continues_in_child(kDebug)) {
    static const auto buffer = DeviceMemoryBuffer::create(100, device().type());
    EXPECT_OK(buffer.error());
  }
}

}  // namespace
}  // namespace millpond::test
