#include "contract/contract.h"
#include "support/graphs.h"

namespace millpond::test {
namespace {

using GraphMemory = Contract;

TEST_F(GraphMemory, LastsAsLongAsAnyCloneOrExecutable) {
  Graph original = capture(stream_, [&] { use_forked_temporaries(stream_, other_); });
  Graph copy = clone(original);
  original.reset();
  replay_among_bystanders(instantiate(copy));

  Executable executable = instantiate(copy);
  copy.reset();
  replay_among_bystanders(executable);
  EXPECT_GE(stats().graph_bytes, kSizes.back());

  executable.reset();
  EXPECT_EQ(trim_down_to(0), 0U);
}

TEST_F(GraphMemory, LastsUntilALaunchInFlightHasEnded) {
  Executable graph =
      instantiate(capture(stream_, [&] { use_forked_temporaries(stream_, other_); }));
  delay(stream_);
  replay(graph, stream_);
  graph.reset();
  for (const size_t bytes : kSizes) {
    scribble(other_, bytes);
  }
}

TEST_F(GraphMemory, ABlockFromTheCaptureThatIsFreedLaterStaysWithTheGraph) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Block output;
    const Executable graph = instantiate(capture(stream_, [&] {
      output = Block(stream_, bytes);
      output.use(stream_);
    }));
    Client(route, stream_).give_back(output);
    replay_among_bystanders(graph);
  });
}

TEST_F(GraphMemory, ABlockFromTheCaptureOutlivesTheGraph) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Block output;
    const auto work = [&] {
      use_temporary(stream_, bytes);
      output = Block(stream_, bytes);
      output.fill(stream_);
    };
    replay(instantiate(capture(stream_, work)), stream_);
    backend().synchronize(stream_);
    EXPECT_OK(trim(device()));
    scribble(other_, bytes);
    delay(stream_);
    output.check(stream_);
    Client(route, stream_).give_back(output);
    scribble(other_, bytes);
  });
}

TEST_F(GraphMemory, AnOutsideBlockFreedInTheCaptureStaysWithTheGraph) {
  for (const size_t bytes : kSizes) {
    Block input(stream_, bytes);
    input.fill(stream_);
    const Executable graph = instantiate(capture(stream_, [&] {
      input.check(stream_);
      input.free(stream_);
      use_temporary(stream_, bytes);
    }));
    backend().synchronize(stream_);
    replay_among_bystanders(graph);
  }
}

TEST_F(GraphMemory, ABlockDeclaredInTwoCapturesStaysUntilBothGraphsAreGone) {
  for_each_route_and_size([&](Route route, size_t bytes) {
    Block input(bytes);
    input.fill(stream_);
    const auto read = [&] {
      input.check(stream_);
      EXPECT_OK(allocator().declare_use(input.data(), 0, stream_));
    };
    std::array graphs{instantiate(capture(stream_, read)), instantiate(capture(stream_, read))};
    backend().synchronize(stream_);
    Client(route, stream_).give_back(input);
    graphs[bytes % 2].reset();
    replay_among_bystanders(graphs[1 - bytes % 2]);
  });
}

class SharedArena : public PooledContract {
 protected:
  static constexpr size_t kTemporary = 32 * kMiB;

  Executable capture_on(GraphArena* arena) {
    return instantiate(capture(stream_, [&] {
      if (arena != nullptr) {
        EXPECT_OK(arena->attach(stream_));
      }
      use_temporary(stream_, kTemporary);
      use_forked_temporaries(stream_, other_);
    }));
  }
};

TEST_F(SharedArena, GraphsShareNothingUnlessAsked) {
  const Executable first = capture_on(nullptr);
  const Executable second = capture_on(nullptr);
  EXPECT_GE(stats().graph_bytes, 2 * kTemporary);
  replay(first, stream_, 5);
  replay(second, other_, 5);
}

TEST_F(SharedArena, ItsGraphsNeedTheMemoryOfOne) {
  Result<GraphArena> arena = GraphArena::create(device());
  const std::array graphs{capture_on(&*arena), capture_on(&*arena), capture_on(&*arena)};
  EXPECT_LT(stats().graph_bytes, 2 * kTemporary);
  for (const Executable& graph : graphs) {
    replay_among_bystanders(graph);
  }
}

TEST_F(SharedArena, ItsMemoryLastsUntilItAndEveryGraphAreGone) {
  GraphArena arena = *GraphArena::create(device());
  capture_on(&arena).reset();
  GraphArena moved = std::move(arena);
  Executable last = capture_on(&moved);
  moved = {};
  replay_among_bystanders(last);
  last.reset();
  EXPECT_EQ(trim_down_to(0), 0U);
}

TEST_F(SharedArena, AttachingNeedsAFreshCaptureAndAnIdleArena) {
  GraphArena arena = *GraphArena::create(device());
  EXPECT_EQ(arena.attach(stream_), Error::InvalidState);
  capture(stream_, [&] {
    EXPECT_EQ(GraphArena().attach(stream_), Error::InvalidState);
    use_temporary(stream_, 100);
    EXPECT_EQ(arena.attach(stream_), Error::InvalidState);
  });
  capture(stream_, [&] {
    EXPECT_OK(arena.attach(stream_));
    capture(other_, [&] { EXPECT_EQ(arena.attach(other_), Error::InvalidState); });
  });
}

}  // namespace
}  // namespace millpond::test
