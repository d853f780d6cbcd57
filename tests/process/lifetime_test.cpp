#include <millpond/detail/pinned_calls.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/child_process.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

// Made before the library's own state, and so destroyed after it would be.
DeviceMemoryBuffer early_buffer;
BoundStream early_binding;

void leave_everything_alive() {
  const Stream stream = backend().create_stream();
  early_buffer = *DeviceMemoryBuffer::create(3 * kMiB, device().type());
  early_binding = bind(stream);
  static const auto ordered = DeviceMemoryBuffer::create_async(500, device().type(), 0, stream);
  static Block block(early_binding, kMiB);
  EXPECT_TRUE(early_buffer.data() != nullptr && ordered.ok());
  // This starts the copy workers.
  EXPECT_OK(upload(block.data(), Bytes(block.size()).data(), block.size(), stream));
  block.use(stream);
  std::array<std::thread, 3> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([] {
      backend().enter_thread();
      thread_local const auto own = DeviceMemoryBuffer::create(1000, device().type());
      EXPECT_OK(own.error());
      use_temporary(per_thread_stream(), 1000);
    });
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
}

TEST(Exit, IsSilentWithStaticBuffersAliveAndThreadsEnded) {
  if (continues_in_child()) {
    leave_everything_alive();
  }
}

void expect_fork_passes(void (*body)()) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

void allocate_and_use() {
  use_temporary(OwnedStream(), kMiB);
  EXPECT_EQ(backend().take_faults(), "");
}

TEST(Fork, BeforeFirstUseTheChildCanAllocate) {
  if (continues_in_child()) {
    EXPECT_OK(DeviceMemoryBuffer::create(100, DeviceType::CPU).error());
    expect_fork_passes(allocate_and_use);
  }
}

#if MILLPOND_HAS_CUDA
// Linux would copy private pinned pages, for each of a loader's workers.
TEST(Fork, TheChildSharesPinnedMemoryOnlyOnceAFrameworkAsks) {
  if (!continues_in_child()) {
    return;
  }
  static char* data = nullptr;
  for (const bool is_asked : {false, true}) {
    data = static_cast<char*>(*allocator().allocate_host(8 * kMiB));
    *data = 1;
    expect_fork_passes([] { EXPECT_EQ(std::exchange(*data, 2), 1); });
    EXPECT_EQ(*data, is_asked && !device().is_cpu() ? 2 : 1);
    detail::share_pinned_with_children();
  }
}
#endif

TEST(Fork, AfterUseTheChildHasTheCpuButNoCuda) {
  if (!continues_in_child()) {
    return;
  }
  allocate_and_use();
  static DeviceAllocator& inherited = allocator();
  static auto host = DeviceMemoryBuffer::create(100, DeviceType::CPU);
  host->as_span()[0] = 1;
  expect_fork_passes([] {
    EXPECT_EQ(inherited.allocate(100, 0).error(),
              device().is_cpu() ? Error::Ok : Error::InvalidState);
    EXPECT_EQ(std::exchange(host->as_span()[0], 2), 1);
    EXPECT_OK(DeviceMemoryBuffer::create(20 * kMiB, DeviceType::CPU).error());
  });
  EXPECT_EQ(host->as_span()[0], 1);
  allocate_and_use();
}

}  // namespace
}  // namespace millpond::test
