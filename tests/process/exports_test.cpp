// Blocks of the pool that another program maps.

#include <millpond/detail/framework_calls.h>
#include <millpond/detail/nap_calls.h>
#include <millpond/detail/sharing_calls.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "support/partner.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

using detail::SharingHandle;

/// One step that a partner is asked to take.
struct Order {
  enum Kind : uint8_t { kEnd, kOpen, kClose, kCheck, kWrite, kExport, kDie, kFork, kBecomeNobody };
  Kind kind = kEnd;
  SharingHandle handle{};
  size_t size = 0;
  uint8_t value = 0;
};
struct Answer {
  std::array<char, 400> failure{};
  SharingHandle handle{};
  pid_t process = 0;
};

SharingHandle handle_of(const Block& block) {
  return must_have(detail::share_block(block.data(), block.size())).handle;
}

void write_all(void* data, size_t size, uint8_t value) {
  EXPECT_OK(upload(data, Bytes(size, value).data(), size));
}

bool has_only(const void* data, size_t size, uint8_t value) {
  return contents_of(data, size) == Bytes(size, value);
}

Block written(size_t size, uint8_t value, const char* tag = nullptr) {
  Block block = tagged(tag, size);
  write_all(block.data(), size, value);
  return block;
}

void take_orders() {
  void* open = nullptr;
  Block own;
  const int socket = socket_to_parent();
  for (Order order; (order = hear<Order>(socket)).kind != Order::kEnd;) {
    Answer answer{.process = getpid()};
    if (order.kind == Order::kOpen) {
      const Result<void*> opened = detail::open_block(order.handle, 0);
      open = opened.ok() ? *opened : open;
      std::snprintf(answer.failure.data(), answer.failure.size(), "%.399s",
                    opened.ok() ? "" : last_error_message());
    } else if (order.kind == Order::kClose) {
      detail::close_block(open);
    } else if (order.kind == Order::kCheck) {
      EXPECT_TRUE(has_only(open, order.size, order.value));
    } else if (order.kind == Order::kWrite) {
      write_all(open, order.size, order.value);
    } else if (order.kind == Order::kExport) {
      answer.handle = handle_of(own = written(order.size, order.value));
    } else if (order.kind == Order::kBecomeNobody) {
      drop_privileges();
    } else if (order.kind == Order::kFork && (answer.process = fork()) == 0) {
      for (const int inherited : {socket, STDOUT_FILENO, STDERR_FILENO}) {
        close(inherited);
      }
      _exit(static_cast<int>(sleep(60)));
    } else if (order.kind == Order::kDie) {
      (void)raise(SIGKILL);
    }
    tell(socket, answer);
  }
  EXPECT_EQ(backend().take_faults(), "");
}

class Exports : public testing::Test {
 protected:
  void SetUp() override {
    if (is_child()) {
      take_orders();
      GTEST_SKIP();
    }
    partner_.emplace();
  }
  void TearDown() override {
    if (partner_) {
      partner_->expect_end(0);
      partner_.reset();
      EXPECT_EQ(trim_down_to(0), 0);
      EXPECT_EQ(backend().take_faults(), "");
    }
  }

  Answer ask(const Order& order) {
    tell(partner_->socket(), order);
    return hear<Answer>(partner_->socket());
  }
  /// Gives its failure.
  std::string open(const SharingHandle& handle) {
    return ask({Order::kOpen, handle}).failure.data();
  }
  void check(size_t size, uint8_t value) { ask({Order::kCheck, {}, size, value}); }
  void kill_partner() {
    ask({Order::kDie});
    partner_->expect_end(-1);
    partner_.emplace();
  }
  void pass_both_ways(const Block& block) {
    write_all(block.data(), block.size(), 1);
    ASSERT_EQ(open(handle_of(block)), "");
    check(block.size(), 1);
    ask({Order::kWrite, {}, block.size(), 2});
    EXPECT_TRUE(has_only(block.data(), block.size(), 2));
  }

 private:
  std::optional<Partner> partner_;
};

bool eventually(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 500 && !holds(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return holds();
}

TEST_F(Exports, AnyBlockIsSharedWithNoCopyAndNoHarmToItsNeighbours) {
  for (const char* tag : {static_cast<const char*>(nullptr), kWeights}) {
    for (const size_t size : kSizes) {
      const Block before = written(size, 7, tag);
      const Block block = tagged(tag, size);
      const Block after = written(size, 7, tag);
      pass_both_ways(block);
      EXPECT_TRUE(has_only(before.data(), size, 7) && has_only(after.data(), size, 7));
      ask({Order::kClose});
    }
  }
}

TEST_F(Exports, ABlockOfManyMovedPagesIsSharedWhileOtherPagesMove) {
  EXPECT_OK(set_memory_limit(device(), 100 * kPage));
  std::vector<Block> blocks = exhaust(OwnedStream(), kPage);
  ASSERT_EQ(blocks.size(), 100);
  for (size_t index = 0; index < blocks.size(); index += 2) {
    blocks[index].free();
  }
  const Block moved(20 * kPage);
  pass_both_ways(moved);
  written(25 * kPage, 3);
  EXPECT_OK(trim(device()));
  check(moved.size(), 2);
  EXPECT_OK(set_memory_limit(device(), kNoLimit));
}

TEST_F(Exports, PagesStayUntilTheImporterLetsGoOrDies) {
  for (const bool dies : {false, true}) {
    Block block(2 * kPage);
    pass_both_ways(block);
    block.free();
    EXPECT_OK(trim(device()));
    EXPECT_EQ(stats().reserved_bytes, 2 * kPage);
    check(2 * kPage, 2);
    if (dies) {
      // Its child must not keep the connection open.
      const pid_t child = ask({Order::kFork}).process;
      kill_partner();
      EXPECT_EQ(trim_down_to(0), 0);
      kill(child, SIGKILL);
    } else {
      ask({Order::kClose});
      EXPECT_OK(trim(device()));
      EXPECT_EQ(stats().reserved_bytes, 0);
    }
  }
}

TEST_F(Exports, ATagSleepsOnlyWhenNothingOfItIsInUse) {
  const Block block = tagged(kWeights, kPage);
  const SharingHandle handle = handle_of(block);
  pass_both_ways(block);
  EXPECT_EQ(sleep_tag(device(), kWeights, Contents::Keep), Error::InvalidState);
  EXPECT_TRUE(mentions(last_error_message(), "still in use in process"));
  check(kPage, 2);

  ask({Order::kClose});
  ASSERT_EQ(sleep_tag(device(), kWeights, Contents::Keep), Error::Ok);
  EXPECT_TRUE(mentions(open(handle), "asleep"));
  ASSERT_EQ(wake_tag(device(), kWeights), Error::Ok);
  write_all(block.data(), kPage, 5);
  ASSERT_EQ(open(handle), "");
  check(kPage, 5);
}

TEST_F(Exports, NothingMovesOrNapsWhileAnotherProcessHasIt) {
  const Block block = written(4 * kPage, 3, kWeights);
  ASSERT_EQ(open(handle_of(block)), "");
  EXPECT_EQ(move_tag(device(), kWeights, Residence::Host), Error::InvalidState);
  const std::array<detail::NapBlock, 1> chosen{{{block.data(), block.size()}}};
  EXPECT_EQ(detail::begin_nap(0, chosen).error(), Error::InvalidState);
  ASSERT_EQ(set_tag_overflow(device(), kWeights, Overflow::AllMemory), Error::Ok);
  ASSERT_EQ(set_memory_limit(device(), 5 * kPage), Error::Ok);
  EXPECT_EQ(allocator().allocate(2 * kPage, 0).error(), Error::MemoryAllocationFailed);
  check(4 * kPage, 3);
  ask({Order::kClose});
  EXPECT_OK(DeviceMemoryBuffer::create(2 * kPage, device().type()).error());
  EXPECT_OK(set_tag_overflow(device(), kWeights, Overflow::Never));
  EXPECT_OK(set_memory_limit(device(), kNoLimit));
  EXPECT_TRUE(has_only(block.data(), block.size(), 3));
}

TEST_F(Exports, AStoppedImporterDelaysOneTrimAndLosesNothing) {
  Block block(8 * kPage);
  pass_both_ways(block);
  const pid_t importer = ask({Order::kClose}).process;
  block.free();
  kill(importer, SIGSTOP);
  const std::string status = "/proc/" + std::to_string(importer) + "/task";
  EXPECT_TRUE(eventually([&] {
    const std::filesystem::directory_iterator threads(status);
    return std::all_of(begin(threads), end(threads), [](const auto& thread) {
      std::string line;
      return std::getline(std::ifstream(thread.path() / "stat"), line) &&
             line.find(") T ") != std::string::npos;
    });
  }));
  EXPECT_OK(trim(device()));
  EXPECT_EQ(stats().reserved_bytes, 8 * kPage);
  EXPECT_EQ((Block(8 * kPage), stats().reserved_bytes), 8 * kPage);
  kill(importer, SIGCONT);
  EXPECT_EQ(trim_down_to(0), 0);
}

TEST_F(Exports, AnImporterOutlivesItsExporter) {
  const SharingHandle handle = ask({Order::kExport, {}, kPage, 9}).handle;
  void* open = must_have(detail::open_block(handle, 0));
  kill_partner();
  EXPECT_TRUE(has_only(open, kPage, 9));
  detail::close_block(open);
  // Then it has unmapped the pages, or it would find them again.
  EXPECT_TRUE(eventually([&] {
    const Result<void*> again = detail::open_block(handle, 0);
    detail::close_block(*again);
    return !again.ok();
  }));
  EXPECT_TRUE(mentions(last_error_message(), "it has ended"));
}

TEST_F(Exports, WhatADeadExporterLeftDuringACaptureGoesAtTheNextImport) {
  const SharingHandle handle = ask({Order::kExport, {}, kPage, 9}).handle;
  void* open = must_have(detail::open_block(handle, 0));
  detail::announce_capture(true);
  detail::close_block(open);
  kill_partner();
  size_t size = 0;
  EXPECT_TRUE(eventually([&] {
    const SharingHandle next = ask({Order::kExport, {}, size += kPage / 8, 9}).handle;
    detail::announce_capture(false);
    detail::close_block(must_have(detail::open_block(next, 0)));
    // In a capture, so that this close cannot be what unmaps it.
    detail::announce_capture(true);
    const Result<void*> again = detail::open_block(handle, 0);
    detail::close_block(*again);
    return !again.ok();
  }));
  detail::announce_capture(false);
}

TEST_F(Exports, AHandleThatIsStaleOrDamagedIsAnError) {
  Block block(kPage);
  const SharingHandle handle = handle_of(block);
  // In the socket's name, the secret, the offset and the size.
  for (const size_t at : {8U, 24U, 44U, 52U}) {
    SharingHandle damaged = handle;
    damaged[at] ^= 1;
    EXPECT_TRUE(mentions(open(damaged), at == 8 ? "it has ended" : "damaged")) << at;
  }
  block.free();
  EXPECT_OK(trim(device()));
  const Block successor(kPage);
  EXPECT_TRUE(mentions(open(handle), "has been freed"));
}

TEST_F(Exports, AnotherUserIsRefused) {
  if (geteuid() != 0) {
    GTEST_SKIP() << "only root can become another user";
  }
  const Block block(kPage);
  const SharingHandle theirs = ask({Order::kExport, {}, kPage, 9}).handle;
  const pid_t partner = ask({Order::kBecomeNobody}).process;
  struct stat about {};
  if (stat(("/proc/" + std::to_string(partner)).c_str(), &about) != 0 || about.st_uid == 0) {
    GTEST_SKIP() << "there is no other user here";
  }
  EXPECT_TRUE(mentions(open(handle_of(block)), "another user"));
  // That socket was made by root, so here it is the exporter that refuses.
  EXPECT_FALSE(detail::open_block(theirs, 0).ok());
  EXPECT_TRUE(mentions(last_error_message(), "another user"));
}

}  // namespace
}  // namespace millpond::test
