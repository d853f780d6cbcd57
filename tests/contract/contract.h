#pragma once

#include <functional>

#include "support/log_recorder.h"
#include "support/workload.h"

namespace millpond::test {

/// Starts a test on an empty pool with no limit. The test must end with no fault on the device,
/// nothing unread in the log, a valid pool and no memory that a trim cannot give back.
class Contract : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  LogRecorder log_;
  OwnedStream stream_;
  OwnedStream other_;
};

/// For promises about caching and placement, which debug mode sets aside.
class PooledContract : public Contract {
 protected:
  void SetUp() override;
};

/// For what needs virtual memory.
class VirtualContract : public Contract {
 protected:
  void SetUp() override;
};

/// The ways to allocate and free on a stream, for promises that hold for each of them.
enum class Route { Plain, Raw, Bound };
inline constexpr std::array kRoutes{Route::Plain, Route::Raw, Route::Bound};

/// One of those ways, on one stream.
class Client {
 public:
  Client(Route route, Stream stream);

  Result<void*> allocate(size_t bytes, size_t alignment = DeviceAllocator::kDefaultAlignment);
  void deallocate(void* ptr);

  Block take(size_t bytes) { return {allocate(bytes), bytes}; }
  void give_back(Block& block) { deallocate(block.release()); }

 private:
  Route route_;
  Stream stream_;
  BoundStream bound_;
};

/// Runs `body` for each route and each of `kSizes`, and names them in any failure.
void for_each_route_and_size(const std::function<void(Route, size_t)>& body);

}  // namespace millpond::test
