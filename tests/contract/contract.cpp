#include "contract/contract.h"

#include "runtime/introspection.h"

namespace millpond::test {

void Contract::SetUp() { ASSERT_OK(reset_peak_stats(device())); }

void Contract::TearDown() {
  EXPECT_EQ(backend().take_faults(), "");
  EXPECT_OK(validate_pool(device()));
  EXPECT_OK(set_out_of_memory_handler(device(), nullptr));
  EXPECT_OK(set_memory_limit(device(), kNoLimit));
  EXPECT_EQ(trim_down_to(0), 0U);
  EXPECT_OK(validate_pool(device()));
  EXPECT_EQ(backend().take_faults(), "");
  EXPECT_EQ(log_.take_text(), "");
}

void PooledContract::SetUp() {
  if (in_debug_mode()) {
    GTEST_SKIP() << "debug mode does not pool";
  }
  Contract::SetUp();
}

void VirtualContract::SetUp() {
  if (!device_info(device())->virtual_memory) {
    GTEST_SKIP() << "the pool has no virtual memory";
  }
  Contract::SetUp();
}

Client::Client(Route route, Stream stream)
    : route_(route),
      stream_(stream),
      bound_(route == Route::Bound ? bind(stream) : BoundStream()) {}

Result<void*> Client::allocate(size_t bytes, size_t alignment) {
  if (route_ == Route::Bound) {
    return bound_.allocate(bytes, alignment);
  }
  return route_ == Route::Raw ? allocator().allocate_async(bytes, 0, stream_, alignment)
                              : allocator().allocate(bytes, 0, alignment);
}

void Client::deallocate(void* ptr) {
  if (route_ == Route::Bound) {
    bound_.deallocate(ptr);
  } else if (route_ == Route::Raw) {
    allocator().deallocate_async(ptr, 0, stream_);
  } else {
    allocator().deallocate(ptr, 0);
  }
}

void for_each_route_and_size(const std::function<void(Route, size_t)>& body) {
  constexpr std::array kNames{"no stream", "a raw stream", "a bound stream"};
  for (const Route route : kRoutes) {
    for (const size_t bytes : kSizes) {
      SCOPED_TRACE(testing::Message() << bytes << " bytes, " << kNames[static_cast<size_t>(route)]);
      body(route, bytes);
      EXPECT_EQ(backend().take_faults(), "");
    }
  }
}

}  // namespace millpond::test
