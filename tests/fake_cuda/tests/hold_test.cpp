#include <chrono>
#include <thread>

#include "fake_cuda/tests/driver_fixture.h"

namespace fake_cuda {
namespace {

class FakeHold : public DriverFixture {
 protected:
  /// Runs `meanwhile` once `hold` holds a thread that runs `body`.
  void while_held(Hold& hold, const std::function<void()>& body,
                  const std::function<void()>& meanwhile) const {
    EXPECT_FALSE(hold.is_holding());
    std::thread thread([&] {
      EXPECT_CU(cuCtxSetCurrent(context_));
      hold.run(body);
    });
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (!hold.is_holding() && std::chrono::steady_clock::now() < end) {
      std::this_thread::yield();
    }
    meanwhile();
    EXPECT_TRUE(hold.is_holding());
    hold.release();
    EXPECT_FALSE(hold.is_holding());
    thread.join();
  }
};

TEST_F(FakeHold, StopsOneThreadAtItsNthCallWhileOthersMakeTheSameCall) {
  const size_t before = resources().streams;
  Hold hold("cuStreamCreate", 3);
  const auto create_four = [] {
    for (int made = 0; made < 4; ++made) {
      new_stream();
    }
  };
  while_held(hold, create_four, [&] {
    EXPECT_EQ(resources().streams, before + 2);
    create_four();
    EXPECT_EQ(resources().streams, before + 6);
  });
  EXPECT_EQ(resources().streams, before + 8);
}

TEST_F(FakeHold, AnEventCoversWorkQueuedMeanwhileOnlyIfHeldBeforeItsRecord) {
  for (const Hold::Moment moment : {Hold::Moment::Before, Hold::Moment::After}) {
    Hold hold("cuEventRecord", 1, moment);
    while_held(
        hold, [&] { order(first_, second_); }, [&] { write_on(first_); });
    write_on(second_);
    EXPECT_EQ(verdict(), moment == Hold::Moment::Before ? "" : "race");
    EXPECT_CU(cuCtxSynchronize());
  }
}

TEST_F(FakeHold, LetsAThreadPassOnceReleased) {
  Hold hold("cuEventQuery");
  hold.release();
  hold.run([&] { EXPECT_CU(cuEventQuery(event_)); });
  EXPECT_FALSE(hold.is_holding());
}

}  // namespace
}  // namespace fake_cuda
