// Fails each driver call and host allocation behind tags, buffers, arenas and peer access in turn.

#include <gtest/gtest.h>
#include <millpond/detail/arena_calls.h>
#include <millpond/detail/nap_calls.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>

#include "core/sizes.h"
#include "model/setting.h"
#include "runtime/introspection.h"

namespace millpond::model {
namespace {

constexpr size_t kPage = 2 * kMiB;
constexpr const char* kTag = "model";
constexpr Device kGpu(DeviceType::CUDA, 0);

ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void require_ok(Error error, const char* promise) {
  require(error == Error::Ok, promise, last_error_message());
}

/// Makes calls that only the planned fault may fail.
class Steps {
 public:
  explicit Steps(Fault fault) {
    require_ok(pool_stats(kGpu).error(), "the pool starts");
    require_ok(TagScope(kTag).error(), "the tag is known");
    // The fake opens a file with its first memory.
    require_ok(GrowableBuffer::create(1, kGpu)->resize(1), "there is memory");
    CUcontext context = nullptr;
    must(cuDevicePrimaryCtxRetain(&context, 0));
    must(cuCtxSetCurrent(context));
    must(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    library_.plan(fault);
  }

  /// If `call` fails, the live bytes must be as they were, and a second try must work.
  void take(const std::function<Error()>& call) {
    const size_t before = awake_or_asleep();
    Error error = Error::Ok;
    const bool faulted = library_.call(MayBlock::Yes, [&] { error = call(); }).faulted;
    if (error != Error::Ok) {
      require(faulted, "only a fault fails a call", last_error_message());
      require(awake_or_asleep() == before, "a failure changes nothing");
      require_ok(validate_pool(kGpu), "the pool is valid after a failure");
      require_ok(call(), "a second try works");
    }
    require_ok(validate_pool(kGpu), "the pool is valid");
  }

  template <typename T>
  void take(T& value, const std::function<Result<T>()>& call) {
    take([&] {
      Result<T> result = call();
      value = std::move(*result);
      return result.error();
    });
  }

  // Both leave their work queued, so that the oracle sees an unmap that does not wait.
  void write(void* start, size_t bytes, uint8_t value) const {
    must(fake_cuda::launch(stream_, {}, {{start, bytes}}, [=] {
      for (size_t at = 0; at < bytes; at += kMiB) {
        static_cast<uint8_t*>(start)[at] = value;
      }
    }));
  }
  void expect(const void* start, size_t bytes, uint8_t value) {
    must(fake_cuda::launch(stream_, {{start, bytes}}, {}, [=, this] {
      for (size_t at = 0; at < bytes; at += kMiB) {
        intact_ &= static_cast<const uint8_t*>(start)[at] == value;
      }
    }));
  }

  /// Requires that nothing is left, and returns the call that failed, or "".
  std::string finish() {
    must(cuStreamSynchronize(stream_));
    require(intact_, "no byte is lost");
    require_ok(trim(kGpu), "a trim works");
    const fake_cuda::Resources left = fake_cuda::resources();
    require(left.physical_bytes + left.handles + left.mappings + left.pinned_bytes == 0,
            "no memory is left");
    require(left.reservations <= 2, "only the two pools have addresses");
    const std::vector<std::string> violations = fake_cuda::take_violations();
    require(violations.empty(), "the oracle is content",
            violations.empty() ? "" : violations.front().c_str());
    return library_.struck() != nullptr ? library_.struck() : "";
  }

 private:
  static size_t awake_or_asleep() {
    const PoolStats stats = *pool_stats(kGpu);
    return stats.live_bytes + stats.asleep_bytes;
  }

  LibraryCalls library_{fake_cuda::Fence::None};
  CUstream stream_ = nullptr;
  bool intact_ = true;
};

template <typename Buffer>
void destroy(Steps& steps, Buffer& buffer) {
  steps.take([&] {
    buffer = {};
    return Error::Ok;
  });
}

void grow_and_shrink(Steps& steps) {
  GrowableBuffer buffer;
  steps.take<GrowableBuffer>(buffer, [] { return GrowableBuffer::create(kGiB, kGpu); });
  steps.take([&] { return buffer.resize(kPage); });
  steps.write(buffer.data(), kPage, 1);
  for (const size_t size : {3 * kPage, kPage, 2 * kPage}) {
    const size_t before = buffer.size();
    steps.take([&] { return buffer.size() == before ? buffer.resize(size) : Error::Internal; });
    steps.expect(buffer.data(), kPage, 1);
    steps.write(buffer.data(), size, 1);
  }
  destroy(steps, buffer);
}

void rewind_an_arena(Steps& steps) {
  constexpr std::array kBytes{size_t{300}, 200 * kKiB, 2 * kPage};
  std::shared_ptr<detail::PrivateArena> arena;
  steps.take<decltype(arena)>(arena, [] { return detail::make_arena(0, {}); });
  std::array<void*, kBytes.size()> blocks{};
  for (size_t i = 0; i < blocks.size(); ++i) {
    const TagScope scope(i == 1 ? kTag : nullptr);
    steps.take<void*>(blocks[i], [&] { return allocate_in(*arena, {}, kBytes[i], 512); });
  }
  const auto use_and_free = [&](size_t from, size_t to) {
    for (size_t i = from; i < to; ++i) {
      steps.write(blocks[i], kBytes[i], 1);
      steps.expect(blocks[i], kBytes[i], 1);
      steps.take([&] { return deallocate_in(*arena, {}, blocks[i], kBytes[i]); });
    }
  };
  std::shared_ptr<detail::ArenaCheckpoint> saved;
  steps.take<decltype(saved)>(saved, [&] { return checkpoint_arena(*arena, blocks); });
  use_and_free(0, blocks.size());
  steps.take([&] { return rewind_arena(*arena, *saved); });
  use_and_free(1, blocks.size());
  steps.take([&] { return release_arena(*arena); });
  use_and_free(0, 1);
}

void sleep_and_wake(Steps& steps) {
  const TagScope scope(kTag);
  void* block = nullptr;
  GrowableBuffer buffer;
  steps.take<void*>(block, [] { return allocator().allocate(kPage, 0); });
  steps.take<GrowableBuffer>(buffer, [] { return GrowableBuffer::create(kGiB, kGpu); });
  steps.take([&] { return buffer.resize(kPage); });
  for (const Contents contents : {Contents::Drop, Contents::Keep}) {
    steps.write(block, kPage, 1);
    steps.write(buffer.data(), kPage, 2);
    steps.take([&] { return sleep_tag(kGpu, kTag, contents); });
    require(fake_cuda::physical_bytes(0) == 0, "the memory has gone back");
    steps.take([] { return wake_tag(kGpu, kTag); });
  }
  steps.expect(block, kPage, 1);
  steps.expect(buffer.data(), kPage, 2);
  allocator().deallocate(block, 0);
}

void sleep_in_moved_pages(Steps& steps) {
  const TagScope scope(kTag);
  std::array<void*, 3> blocks{};
  steps.take([] { return set_memory_limit(kGpu, 3 * kPage); });
  for (void*& block : blocks) {
    steps.take<void*>(block, [] { return allocator().allocate(kPage, 0); });
  }
  allocator().deallocate(blocks[0], 0);
  allocator().deallocate(blocks[2], 0);
  steps.take<void*>(blocks[0], [] { return allocator().allocate(2 * kPage, 0); });
  steps.write(blocks[0], 2 * kPage, 1);
  steps.take([] { return sleep_tag(kGpu, kTag, Contents::Keep); });
  require(fake_cuda::physical_bytes(0) == 0, "the memory has gone back");
  steps.take([] { return wake_tag(kGpu, kTag); });
  steps.expect(blocks[0], 2 * kPage, 1);
  allocator().deallocate(blocks[0], 0);
  allocator().deallocate(blocks[1], 0);
}

void swap_naps(Steps& steps) {
  constexpr size_t kSize = 3 * kMiB;
  require_ok(set_memory_limit(kGpu, 2 * kPage), "there is a limit");
  std::array<void*, 2> blocks{};
  std::array<detail::Nap, 3> naps{};
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = *allocator().allocate(kSize, 0);
    steps.write(blocks[i], kSize, static_cast<uint8_t>(i + 1));
    const detail::NapBlock chosen{blocks[i], kSize};
    steps.take<detail::Nap>(naps[i + 1], [&] { return detail::begin_nap(0, {&chosen, 1}); });
    steps.take([&] { return detail::exchange_naps(0, naps[i + 1].id, naps[i].id); });
  }
  steps.expect(blocks[0], kSize, 1);
  allocator().deallocate(blocks[0], 0);
  steps.take([&] { return detail::exchange_naps(0, 0, naps[2].id); });
  steps.expect(blocks[1], kSize, 2);
  allocator().deallocate(blocks[1], 0);
}

void move_to_the_host_and_back(Steps& steps) {
  void* block = (TagScope(kTag), *allocator().allocate(2 * kPage, 0));
  for (const Residence residence : {Residence::Host, Residence::Device}) {
    steps.write(block, 2 * kPage, 1);
    steps.take([&] { return move_tag(kGpu, kTag, residence); });
    require(fake_cuda::physical_bytes(0) == (residence == Residence::Host ? 0 : 2 * kPage),
            "it has moved");
    steps.expect(block, 2 * kPage, 1);
  }
  allocator().deallocate(block, 0);
}

void share(Steps& steps) {
  SharedBuffer source;
  SharedBuffer view;
  std::vector<int> descriptors;
  steps.take<SharedBuffer>(source, [] { return SharedBuffer::create(2 * kPage, kGpu); });
  steps.write(source.data(), source.size(), 1);
  steps.take<std::vector<int>>(descriptors, [&] { return source.export_descriptors(); });
  steps.take<SharedBuffer>(view, [&] { return SharedBuffer::import_descriptors(descriptors); });
  for (const int descriptor : descriptors) {
    close(descriptor);
  }
  destroy(steps, source);
  steps.expect(view.data(), view.size(), 1);
  destroy(steps, view);
}

void open_to_others(Steps& steps) {
  steps.take([] { return enable_rdma(kGpu); });
  const auto block = DeviceMemoryBuffer::create(kPage, DeviceType::CUDA);
  const TagScope scope(kTag);
  Result<GrowableBuffer> buffer = GrowableBuffer::create(kGiB, kGpu);
  require_ok(buffer->resize(2 * kPage), "a buffer grows");
  require(fake_cuda::is_fit_for_rdma({buffer->data(), 2 * kPage}), "its pages are for RDMA");
  steps.take([] { return enable_peer_access(kGpu, cuda_device(1)); });

  CUcontext peer = nullptr;
  must(cuDevicePrimaryCtxRetain(&peer, 1));
  must(cuCtxSetCurrent(peer));
  must(fake_cuda::launch(nullptr, {}, {{block->data(), kPage}, {buffer->data(), 2 * kPage}}));
  must(cuCtxSynchronize());
}

void sweep(void (*scenario)(Steps&), const std::vector<const char*>& must_reach) {
  std::set<std::string> reached;
  for (const Fault::Kind kind : {Fault::Kind::DriverCall, Fault::Kind::HostAllocation}) {
    for (uint64_t nth = 1;; ++nth) {
      // Running out takes paths that other errors do not.
      const CUresult code = kind == Fault::Kind::DriverCall && nth % 2 == 0
                                ? CUDA_ERROR_OUT_OF_MEMORY
                                : CUDA_ERROR_UNKNOWN;
      const Verdict verdict = run_isolated({.devices = 2}, [&] {
        Steps steps({kind, (nth + 1) / 2, code});
        const ptrdiff_t descriptors = open_descriptors();
        scenario(steps);
        std::string struck = steps.finish();
        require(open_descriptors() == descriptors, "no descriptor is left");
        return struck;
      });
      ASSERT_EQ(verdict.failure, "") << "failing call " << (nth + 1) / 2 << " with " << code;
      if (verdict.result.empty()) {
        break;
      }
      reached.insert(verdict.result);
      nth += kind == Fault::Kind::HostAllocation ? 1 : 0;
    }
  }
  for (const char* name : must_reach) {
    EXPECT_TRUE(reached.contains(name)) << name;
  }
}

TEST(ServingFaults, InGrowingAndShrinking) {
  sweep(grow_and_shrink, {"cuMemCreate", "cuMemUnmap", "cuMemAddressFree", "operator new"});
}

TEST(ServingFaults, InSleepAndWake) {
  sweep(sleep_and_wake, {"cuMemcpyAsync", "cuMemHostRegister", "cuMemRelease", "operator new"});
}

TEST(ServingFaults, InTheSleepOfMovedPages) {
  sweep(sleep_in_moved_pages, {"cuMemMap", "cuMemUnmap", "cuMemSetAccess"});
}

TEST(ServingFaults, InNaps) { sweep(swap_naps, {"cuMemcpyAsync", "cuMemUnmap", "operator new"}); }

TEST(ServingFaults, InMovingATag) {
  sweep(move_to_the_host_and_back, {"cuMemCreate", "cuMemcpyAsync", "cuMemMap", "operator new"});
}

TEST(ServingFaults, InAPrivateArena) { sweep(rewind_an_arena, {"cuMemCreate", "operator new"}); }

TEST(ServingFaults, InSharing) {
  sweep(share, {"cuDeviceGetUuid", "cuMemExportToShareableHandle", "cuMemImportFromShareableHandle",
                "operator new"});
}

TEST(ServingFaults, InPeerAccessAndRdma) {
  sweep(open_to_others, {"cuDeviceCanAccessPeer", "cuMemSetAccess"});
}

}  // namespace
}  // namespace millpond::model
