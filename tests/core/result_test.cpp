#include <millpond/device.h>
#include <millpond/result.h>
#include <millpond/stream.h>

#include <memory>
#include <string>

#include "support/checks.h"

namespace millpond::test {
namespace {

static_assert(std::is_trivially_copyable_v<Result<void*>> && sizeof(Result<void*>) == 16);
static_assert(Device{}.is_cpu() && Device(DeviceType::CUDA).index() == 0);
static_assert(Device(DeviceType::CUDA, 1) != Device(DeviceType::CUDA, 0));

TEST(Result, HoldsAValue) {
  Result<std::string> result = std::string("pond");
  EXPECT_TRUE(result.ok());
  EXPECT_EQ(result.error(), Error::Ok);
  result->append("s");
  EXPECT_EQ(*result, "ponds");
  EXPECT_EQ(&std::as_const(result).get(), &result.get());
}

TEST(Result, HoldsAnErrorAndAnEmptyValue) {
  const Result<void*> result = Error::NotFound;
  EXPECT_FALSE(result.ok());
  EXPECT_EQ(result.error(), Error::NotFound);
  EXPECT_EQ(*result, nullptr);
}

TEST(Result, OkWithNoValueIsAnError) { EXPECT_EQ(Result<int>(Error::Ok).error(), Error::Internal); }

TEST(Result, GivesUpAMoveOnlyValue) {
  Result<std::unique_ptr<int>> result = std::make_unique<int>(7);
  const std::unique_ptr<int> taken = *std::move(result);
  EXPECT_EQ(*taken, 7);
}

TEST(Result, OwnsAValueThatHasNoDefault) {
  struct Holder {
    explicit Holder(std::shared_ptr<int> given) : held(std::move(given)) {}
    std::shared_ptr<int> held;
  };
  const auto shared = std::make_shared<int>();
  {
    Result<Holder> result = Holder(shared);
    EXPECT_EQ(result->held.use_count(), 2);
    result = Error::Internal;
    EXPECT_EQ(shared.use_count(), 1);
    result = Holder(shared);
  }
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(Stream, NullIsTheLegacyStreamAndOtherHandlesAreKept) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(Stream().handle()), 1U);
  int object = 0;
  auto* handle = reinterpret_cast<CUstream_st*>(&object);
  EXPECT_EQ(Stream(handle).handle(), handle);
}

}  // namespace
}  // namespace millpond::test
