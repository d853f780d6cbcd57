#include <array>

#include "fake_cuda/tests/driver_fixture.h"

namespace fake_cuda {
namespace {

/// One physical page, mapped at both halves of a reservation.
class FakeAliases : public DriverFixture {
 protected:
  void SetUp() override {
    DriverFixture::SetUp();
    before_ = resources();
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemGenericAllocationHandle page = 0;
    EXPECT_CU(cuMemCreate(&page, kPage, &properties, 0));
    EXPECT_CU(cuMemAddressReserve(&base_, 2 * kPage, 0, 0, 0));
    EXPECT_CU(cuMemMap(base_, kPage, 0, page, 0));
    EXPECT_CU(cuMemMap(base_ + kPage, kPage, 0, page, 0));
    EXPECT_CU(cuMemRelease(page));
    EXPECT_CU(launch(first_, {half(0)}, {}));
    EXPECT_EQ(verdict(), "bad address");
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    EXPECT_CU(cuMemSetAccess(base_, 2 * kPage, &access, 1));
  }

  [[nodiscard]] Range half(size_t which) const { return {bytes_at(base_ + which * kPage), kPage}; }

  Resources before_;
  CUdeviceptr base_ = 0;
};

TEST_F(FakeAliases, ShareBytesAndRaces) {
  bytes_at(base_)[7] = 'x';
  EXPECT_EQ(bytes_at(base_)[kPage + 7], 'x');
  EXPECT_CU(launch(first_, {}, {half(0)}));
  EXPECT_CU(launch(second_, {half(1)}, {}));
  EXPECT_EQ(verdict(), "race");
}

TEST_F(FakeAliases, OnlyTheAddressInUseMustStayMapped) {
  EXPECT_CU(launch(first_, {}, {half(0)}));
  EXPECT_CU(cuMemUnmap(base_ + kPage, kPage));
  EXPECT_EQ(verdict(), "");
  EXPECT_CU(cuMemUnmap(base_, kPage));
  EXPECT_EQ(verdict(), "in use");
  EXPECT_CU(launch(first_, {half(0)}, {}));
  EXPECT_EQ(verdict(), "bad address");
}

TEST_F(FakeAliases, MemoryReturnsWithItsLastMapping) {
  EXPECT_EQ(resources().physical_bytes, before_.physical_bytes + kPage);
  EXPECT_EQ(cuMemAddressFree(base_, 2 * kPage), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(verdict(), "misuse");
  EXPECT_CU(cuMemUnmap(base_, 2 * kPage));
  EXPECT_CU(cuMemAddressFree(base_, 2 * kPage));
  EXPECT_TRUE(resources() == before_);
}

using FakeMemory = DriverFixture;

TEST_F(FakeMemory, FreeingAndUnregisteringDoNotWait) {
  std::array<char, 64> host{};
  const auto host_address = reinterpret_cast<CUdeviceptr>(host.data());
  EXPECT_CU(cuMemHostRegister(host.data(), 32, 0));
  EXPECT_CU(cuMemHostRegister(&host[32], 32, 0));
  EXPECT_EQ(cuMemcpyAsync(address_, host_address, 64, first_), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU(cuMemcpyAsync(address_, host_address, 32, first_));
  EXPECT_CU(cuMemHostUnregister(&host[32]));
  EXPECT_EQ(verdict(), "");
  EXPECT_CU(cuMemHostUnregister(host.data()));
  EXPECT_CU(cuMemFree(address_));
  EXPECT_EQ(verdict(), "in use,in use");
}

TEST_F(FakeMemory, ABlockingCopyFromPageableMemoryOnlyStagesIt) {
  char value = 'a';
  EXPECT_CU(cuMemcpyHtoD(address_, &value, 1));
  value = 'b';
  read_on(first_);
  EXPECT_EQ(verdict(), "race");
  EXPECT_CU(cuMemcpyDtoH(&value, address_, 1));
  EXPECT_EQ(value, 'a');
}

TEST_F(FakeMemory, AnAsynchronousCopyReadsItsSourceLate) {
  char value = 'a';
  EXPECT_CU(cuMemcpyHtoDAsync(address_, &value, 1, first_));
  value = 'b';
  EXPECT_CU(cuStreamSynchronize(first_));
  EXPECT_EQ(*bytes_at(address_), 'b');
}

TEST_F(FakeMemory, TheDeviceFillsUp) {
  size_t free = 0;
  size_t total = 0;
  EXPECT_CU(cuMemGetInfo(&free, &total));
  EXPECT_EQ(total - free, physical_bytes(0));
  CUdeviceptr rest = 0;
  EXPECT_EQ(cuMemAlloc(&rest, free + 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU(cuMemAlloc(&rest, free));
  EXPECT_CU(cuMemFree(rest));
}

using FakeCalls = DriverFixture;

TEST_F(FakeCalls, TheChosenCallFailsOnce) {
  const uint64_t before = call_count("cuEventQuery");
  fail_call(2, CUDA_ERROR_UNKNOWN, "cuEventQuery");
  EXPECT_CU(cuEventQuery(event_));
  EXPECT_CU(cuStreamQuery(first_));
  EXPECT_EQ(failed_call(), nullptr);
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_UNKNOWN);
  EXPECT_CU(cuEventQuery(event_));
  EXPECT_STREQ(failed_call(), "cuEventQuery");
  EXPECT_EQ(call_count("cuEventQuery"), before + 3);
}

TEST_F(FakeCalls, AStickyErrorStays) {
  raise_sticky_error();
  EXPECT_EQ(cuEventQuery(event_), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuMemFree(address_), CUDA_ERROR_ILLEGAL_ADDRESS);
  raise_sticky_error(CUDA_SUCCESS);
}

TEST_F(FakeCalls, LookUpDependsOnTheVersion) {
  void* function = nullptr;
  EXPECT_CU(cuGetProcAddress("cuCtxRecordEvent", &function, 12050, 0, nullptr));
  EXPECT_EQ(function, reinterpret_cast<void*>(&cuCtxRecordEvent));
  EXPECT_CU(cuGetProcAddress("cuCtxRecordEvent", &function, 12040, 0, nullptr));
  EXPECT_EQ(function, nullptr);
  EXPECT_EQ(cuGetProcAddress("cuInit", &function, CUDA_VERSION + 10, 0, nullptr),
            CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace fake_cuda
