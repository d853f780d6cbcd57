// Sticky errors, and what one device may do to another.

#include <gtest/gtest.h>

#include <cstring>

#include "model/setting.h"
#include "model/workloads.h"
#include "runtime/introspection.h"

namespace millpond::model {
namespace {

void require_sticky(Error error) {
  require(error == Error::InvalidState && std::strstr(last_error_message(), "sticky") != nullptr &&
              last_driver_error() == CUDA_ERROR_ILLEGAL_ADDRESS,
          "a sticky error is reported as such", last_error_message());
}

void meet_sticky_error(Program& program) {
  Queue& queue = program.create_queue(0);
  program.bind(queue);
  program.free(program.allocate(&queue, 512), &queue);
  fake_cuda::raise_sticky_error();

  require_sticky(allocator().allocate_async(512, 0, queue.handle).error());
  // Once it is known, it fails even a request that needs no driver call.
  require_sticky(queue.bindings.back().allocate(512).error());
  require_sticky(allocator().allocate(512, 0).error());
  require_sticky(allocator().allocate_host(512).error());
  for (const BlockRef& block : program.blocks) {
    if (block->device == Block::kPinned) {
      allocator().deallocate_host(block->data);
    } else if (block->serial % 2 == 0) {
      allocator().deallocate(block->data, 0);
    } else {
      allocator().deallocate_async(block->data, 0, queue.handle);
    }
  }
  require(pool_stats(cuda_device(0))->live_bytes == 0, "frees are still accepted");
  require(trim(cuda_device(0)) != Error::Internal, "trimming blames the sticky error");
  require(validate_pool(cuda_device(0)) == Error::Ok, "the pool is valid", last_error_message());
  require(fake_cuda::take_violations().empty(), "a failed fence is not taken for a passed one");
}

TEST(StickyError, FailsRequestsAndAcceptsFreesAfterAnyWorkload) {
  for (const auto mode : {Setting::Mode::VirtualMemory, Setting::Mode::NoVirtualMemory}) {
    for (const Workload& workload : kWorkloads) {
      const Verdict verdict = run_isolated({mode, kWorkloadBytes}, [&] {
        Program program;
        program.start();
        workload.run(program, kWorkloadBytes);
        meet_sticky_error(program);
        return "";
      });
      EXPECT_EQ(verdict.failure, "") << workload.name;
    }
  }
}

/// The failure of `actions` on a machine with two devices, or "".
std::string on_two_devices(void (*actions)(Program&)) {
  const auto body = [&] {
    Program program;
    run_to_end(program, [&] { actions(program); });
    return "";
  };
  return run_isolated({Setting::Mode::VirtualMemory, kWorkloadBytes, 2}, body).failure;
}

TEST(SeveralDevices, EachHasItsOwnMemoryAndLimit) {
  const auto actions = [](Program& p) {
    p.set_limit(0, kWorkloadBytes / 4);
    require(p.allocate(&p.create_queue(0), kWorkloadBytes / 2) == nullptr, "device 0 is limited");
    p.set_current(1);
    require(p.allocate(nullptr, kWorkloadBytes) != nullptr, "device 1 is not");
    require(fake_cuda::physical_bytes(1) == kWorkloadBytes, "-1 names the current device");
    require(allocator().allocate(1, 2).error() == Error::InvalidArgument, "there is no device 2");
  };
  EXPECT_EQ(on_two_devices(actions), "");
}

TEST(SeveralDevices, AFreeOnAnotherDevicesStreamWaitsForIt) {
  const auto actions = [](Program& p) {
    const Stream stream = p.create_queue(1).handle;
    constexpr size_t kMost = kWorkloadBytes / 4 * 3;
    const Result<void*> block = allocator().allocate_async(kMost, 0, stream);
    require(block.ok(), "the stream may be on any device", last_error_message());
    require(allocator().copy_device_to_device_async(static_cast<char*>(*block) + 256, *block, 256,
                                                    0, stream) == Error::Ok,
            "the block can be used there", last_error_message());
    allocator().deallocate_async(*block, 0, stream);
    require(p.allocate(nullptr, kMost) != nullptr, "its bytes come back");
  };
  EXPECT_EQ(on_two_devices(actions), "");
}

TEST(SeveralDevices, AHandleMayPassToAStreamOfAnother) {
  const auto actions = [](Program& p) {
    Queue& first = p.create_queue(0);
    const Stream handle = first.handle;
    // Enough frees that the stream no longer records an event for each.
    for (int round = 0; round < 400; ++round) {
      allocator().deallocate_async(*allocator().allocate_async(256, 0, handle), 0, handle);
    }
    char* block = static_cast<char*>(*allocator().allocate(size_t{4} << 20, 0));
    p.destroy_queue(first);
    require(p.create_queue(1).handle == handle.handle(), "the handle is reused");
    require(
        allocator().copy_device_to_device_async(block + 256, block, 256, 0, handle) == Error::Ok,
        "the block can be used there", last_error_message());
    allocator().deallocate_async(block, 0, handle);
    p.trim(0);
  };
  EXPECT_EQ(on_two_devices(actions), "");
}

TEST(SeveralDevices, PinnedMemoryWaitsForCopiesOnAnyOfThem) {
  const auto actions = [](Program& p) {
    Queue& queue = p.create_queue(1);
    const BlockRef target = p.allocate(&queue, 4096);
    for (int round = 0; round < 20; ++round) {
      const BlockRef pinned = p.allocate_pinned(size_t{8} << 20);
      p.copy(target, pinned, queue);
      p.free(pinned, nullptr);
      p.trim(0);
      p.check();
    }
  };
  EXPECT_EQ(on_two_devices(actions), "");
}

}  // namespace
}  // namespace millpond::model
