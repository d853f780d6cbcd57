// Private pools on streams that are destroyed, and whose handles pass to new ones.

#include "fixture.h"

namespace millpond::test {
namespace {

// The fake, like the driver, gives the new stream the old one's handle.
void replace(std::optional<OwnedStream>& stream) {
  const CUstream_st* handle = Stream(*stream).handle();
  stream.reset();
  ASSERT_EQ(Stream(stream.emplace()).handle(), handle);
}

using PyTorchExternal = PyTorch;

TEST_F(PyTorchExternal, APrivatePoolsHolesDoNotPassWithAHandle) {
  const PoolScope scope;
  std::optional<OwnedStream> stream(std::in_place);
  for (const size_t bytes : kSizes) {
    scribble(as_external(*stream), bytes);
    replace(stream);
    scribble(as_external(*stream), bytes);
  }
}

TEST_F(PyTorchExternal, ABlockThatOutlivesItsStreamPassesOnOnlyAfterItsReaders) {
  const PoolScope scope;
  std::optional<OwnedStream> stream(std::in_place);
  std::optional<Tensor> survivor(std::in_place, as_external(*stream), 8 * kMiB);
  synchronize();
  replace(stream);
  const Tensor miss(as_external(*stream), 8 * kMiB);
  survivor->touch(second_, false);
  survivor.reset();
  scribble(as_external(*stream), 8 * kMiB);
}

TEST_F(PyTorchExternal, ShortLivedStreamsDoNotGrowAPrivatePool) {
  const PoolScope scope;
  for (int count = 0; count < 100; ++count) {
    const OwnedStream stream;
    const Tensor tensor(as_external(stream), 8 * kMiB);
    backend().synchronize(stream);
  }
  EXPECT_EQ(stats().graph_bytes, 8 * kMiB);
}

TEST_F(PyTorchExternal, ARecordedStreamMayBeGoneAtTheFree) {
  const PoolScope scope;
  for (const bool is_replaced : {false, true}) {
    std::optional<OwnedStream> reader(std::in_place);
    std::optional<Tensor> tensor(std::in_place, first_, 4 * kMiB);
    const void* address = tensor->data.get();
    synchronize();
    tensor->touch(as_external(*reader), false);
    caching::recordStream(tensor->data, as_external(*reader));
    is_replaced ? replace(reader) : reader.reset();
    tensor.reset();
    const std::vector<Tensor> others = scribble(first_, 4 * kMiB);
    synchronize();
    EXPECT_EQ(Tensor(first_, 4 * kMiB).data.get(), address);
    caching::emptyCache();
  }
}

TEST_F(PyTorchExternal, AHandleThatPassesOnInsideACaptureIsANewBranch) {
  const CUDAStreamGuard guard(first_);
  std::optional<OwnedStream> fork(std::in_place);
  const Executable graph = capture_to_pool(first_, [&] {
    for (const bool frees_while_current : {true, false, true}) {
      order(first_, as_external(*fork));
      {
        const CUDAStreamGuard current(frees_while_current ? as_external(*fork) : first_);
        scribble(as_external(*fork), kMiB);
      }
      order(as_external(*fork), second_);
      replace(fork);
    }
    order(second_, first_);
  });
  replay(graph, first_.stream());
  caching::releasePool(0, kPool);
}

TEST_F(PyTorchExternal, GraphsOnExternalStreamsShareTheirPool) {
  std::optional<OwnedStream> stream(std::in_place);
  std::vector<Executable> graphs;
  for (int count = 0; count < 3; ++count) {
    const CUDAStreamGuard guard(as_external(*stream));
    graphs.push_back(capture_to_pool(as_external(*stream), [&] {
      scribble(as_external(*stream), 2 * kMiB);
      scribble(as_external(*stream), 2 * kMiB);
    }));
    replace(stream);
  }
  EXPECT_EQ(stats().graph_bytes, 140 * kMiB);
  for (size_t count = 0; count < graphs.size(); ++count) {
    caching::releasePool(0, kPool);
  }
}

}  // namespace
}  // namespace millpond::test
