// ExecuTorch's own buffers, copies and programs on a CUDA device.

#include <executorch/runtime/backend/interface.h>

#include <numeric>
#include <thread>

#include "executorch/common.h"
#include "support/child_process.h"
#include "support/log_recorder.h"
#include "support/transfers.h"

namespace {
thread_local std::optional<CUstream_st*> caller_stream;
}

// Stands in for the library that only ExecuTorch's CUDA builds have.
std::optional<CUstream_st*> executorch::extension::cuda::getCallerStream() { return caller_stream; }

namespace millpond::test {
namespace {

constexpr auto kCuda = et::etensor::DeviceType::CUDA;

/// The delegate of delegated.pte.
class DeviceCopy final : public et::BackendInterface {
 public:
  [[nodiscard]] bool is_available() const override { return true; }
  et::Result<et::DelegateHandle*> init(et::BackendInitContext&, et::FreeableBuffer*,
                                       et::ArrayRef<et::CompileSpec>) const override {
    return nullptr;
  }
  et::Error execute(et::BackendExecutionContext&, et::DelegateHandle*,
                    et::Span<et::EValue*> args) const override {
    const auto& input = args[0]->toTensor();
    EXPECT_EQ(input.device().type(), kCuda);
    for (size_t output = 1; output < args.size(); ++output) {
      EXPECT_OK(allocator().copy_device_to_device_async(args[output]->toTensor().mutable_data_ptr(),
                                                        input.const_data_ptr(), input.nbytes(), 0,
                                                        caller_stream.value_or(nullptr)));
    }
    return et::Error::Ok;
  }
};

class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(register_executorch_allocator(), et::Error::Ok);
    static DeviceCopy delegate;
    static const et::Error registered = et::register_backend({"DeviceCopy", &delegate});
    ASSERT_EQ(registered, et::Error::Ok);
  }
  void TearDown() override {
    caller_stream.reset();
    EXPECT_EQ(backend().take_faults(), "");
    EXPECT_EQ(live_bytes(device()), 0U);
  }

  static et::DeviceAllocator& adapter() { return *et::get_device_allocator(kCuda); }

  OwnedStream owned_;
  Stream stream_ = owned_;
};

/// Each method of delegated.pte squares twice its input.
void expect_right_output(Module& module, const std::string& method) {
  std::vector<float> input(module.method_meta(method)->input_tensor_meta(0)->nbytes() / 4);
  std::iota(input.begin(), input.end(), 1.0F);
  const auto output = module.get(method, make_tensor_ptr(input));
  ASSERT_EQ(output.error(), et::Error::Ok);
  EXPECT_TRUE(std::equal(input.begin(), input.end(), output->toTensor().const_data_ptr<float>(),
                         [](float x, float y) { return (x + x) * (x + x) == y; }));
}

TEST(Registration, RacingCallsAllSucceed) {
  if (!continues_in_child()) {
    return;
  }
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] { EXPECT_EQ(register_executorch_allocator(), et::Error::Ok); });
  }
  threads.clear();
  EXPECT_NE(et::get_device_allocator(kCuda), nullptr);
}

TEST(Registration, LeavesAnEarlierAllocatorAndArenasStillComeFromThePool) {
  if (!continues_in_child()) {
    return;
  }
  static ExecuTorchAllocator earlier(allocator());
  et::register_device_allocator(&earlier);
  const std::string log = log_of(
      [] { EXPECT_EQ(register_executorch_allocator(), et::Error::RegistrationAlreadyRegistered); });
  EXPECT_TRUE(mentions(log, "another CUDA allocator"));
  EXPECT_EQ(et::get_device_allocator(kCuda), &earlier);

  Module module("delegated.pte");
  const et::MethodMeta meta = *module.method_meta("small");
  const auto memory = ExecuTorchMemory::create({&meta, 1});
  EXPECT_EQ(live_bytes(device()), arena_size(module, "small", 1));
}

TEST_F(OnDevice, BuffersComeFromThePoolAndCopyExactly) {
  for (const size_t bytes : kSizes) {
    const auto buffer = et::DeviceMemoryBuffer::create(bytes, kCuda, -1);
    ASSERT_EQ(buffer.error(), et::Error::Ok);
    EXPECT_GE(live_bytes(device()), bytes);
    const Bytes sent = pattern(bytes);
    Bytes back(bytes);
    EXPECT_EQ(adapter().copy_host_to_device(buffer->data(), sent.data(), bytes, 0), et::Error::Ok);
    EXPECT_TRUE(same_bytes(contents_of(buffer->data(), bytes), sent));
    EXPECT_EQ(adapter().copy_device_to_host(back.data(), buffer->data(), bytes, -1), et::Error::Ok);
    EXPECT_TRUE(same_bytes(back, sent));
  }
  EXPECT_EQ(et::DeviceMemoryBuffer::create(0, kCuda)->data(), nullptr);
}

TEST_F(OnDevice, TensorsMoveBothWays) {
  using executorch::extension::clone_tensor_ptr_to;
  const Bytes sent = pattern(kStagedBytes);
  const auto on_device = clone_tensor_ptr_to(make_tensor_ptr(sent), kCuda);
  EXPECT_GE(live_bytes(device()), sent.size());
  const auto back = clone_tensor_ptr_to(on_device, et::etensor::DeviceType::CPU);
  EXPECT_EQ(std::memcmp(back->const_data_ptr(), sent.data(), sent.size()), 0);
}

TEST_F(OnDevice, BlocksAreAlignedAsAskedAndNeverBelow256) {
  std::vector<et::DeviceMemoryBuffer> buffers;
  for (size_t alignment = 1; alignment <= 2 * kMiB; alignment *= 2) {
    auto buffer = et::DeviceMemoryBuffer::create(3, kCuda, 0, alignment);
    buffers.push_back(std::move(*buffer));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffers.back().data()) % std::max(alignment, size_t{256}),
              0U);
  }
  for (const size_t alignment : {size_t{0}, size_t{48}, 4 * kMiB}) {
    EXPECT_EQ(adapter().allocate(3, 0, alignment).error(), et::Error::InvalidArgument);
  }
}

TEST_F(OnDevice, BadArgumentsAreErrors) {
  const Block block(256);
  Bytes host(512);
  constexpr auto kInvalid = et::Error::InvalidArgument;
  for (const auto stream : {std::optional<CUstream_st*>(), std::optional(stream_.handle())}) {
    caller_stream = stream;
    for (const int bad : {-2, device_count(DeviceType::CUDA), 127}) {
      const auto index = static_cast<int8_t>(bad);
      EXPECT_EQ(et::DeviceMemoryBuffer::create(1, kCuda, index).error(), kInvalid);
      EXPECT_EQ(adapter().copy_host_to_device(block.data(), host.data(), 1, index), kInvalid);
      EXPECT_EQ(adapter().copy_device_to_host(host.data(), block.data(), 1, index), kInvalid);
    }
    EXPECT_EQ(adapter().copy_host_to_device(block.data(), nullptr, 1, 0), kInvalid);
    EXPECT_EQ(adapter().copy_device_to_host(host.data(), block.data(), 512, 0), kInvalid);
  }
  LogRecorder log;
  adapter().deallocate(host.data(), 0);
  EXPECT_EQ(log.take().size(), 1U);
}

TEST_F(OnDevice, OutOfMemoryIsAnErrorThatKeepsNothing) {
  Module module("delegated.pte");
  const Limit limit(device(), 4 * kMiB);
  const std::string log = log_of([&] {
    EXPECT_EQ(et::DeviceMemoryBuffer::create(8 * kMiB, kCuda).error(),
              et::Error::MemoryAllocationFailed);
  });
  EXPECT_TRUE(mentions(log, "limit"));
  EXPECT_EQ(ExecuTorchMemory::load(module, {"small", "large"}).error(),
            et::Error::MemoryAllocationFailed);
  EXPECT_EQ(ExecuTorchMemory::load(module, {"small", "absent_device"}).error(),
            et::Error::InvalidArgument);
  EXPECT_EQ(live_bytes(DeviceType::CPU), 0U);

  const auto memory = ExecuTorchMemory::load(module, {"small"});
  ASSERT_EQ(memory.error(), et::Error::Ok);
  expect_right_output(module, "small");
}

TEST_F(OnDevice, AModuleLeftToItselfUsesThePool) {
  Module module("delegated.pte");
  expect_right_output(module, "large");
  EXPECT_GE(live_bytes(device()), arena_size(module, "large", 1));
}

TEST_F(OnDevice, MethodsShareAZeroedDeviceArena) {
  Module module("delegated.pte");
  const size_t larger = arena_size(module, "large", 1);
  Block(larger).fill(stream_);
  backend().synchronize_device();

  auto memory = ExecuTorchMemory::load(module, {"small", "large"});
  ASSERT_EQ(memory.error(), et::Error::Ok);
  EXPECT_EQ(live_bytes(device()), larger);
  EXPECT_EQ(arena_start(*memory, 0, 1), arena_start(*memory, 1, 1));
  EXPECT_EQ(memory->allocator()->planned_buffer_devices()[1], et::etensor::Device(kCuda));
  EXPECT_TRUE(same_bytes(contents_of(arena_start(*memory, 1, 1), larger), Bytes(larger)));

  for (const auto stream : {std::optional<CUstream_st*>(), std::optional(stream_.handle())}) {
    caller_stream = stream;
    for (const char* method : {"small", "large", "small"}) {
      delay(stream.value_or(nullptr));
      expect_right_output(module, method);
    }
  }
}

TEST_F(OnDevice, DownloadsFollowTheCallersStreamAndHaveArrivedOnReturn) {
  caller_stream = stream_.handle();
  for (const size_t bytes : kSizes) {
    Block block(bytes);
    const HostBlock pinned(bytes);
    Bytes pageable(bytes);
    for (uint8_t* host : {pinned.data(), pageable.data()}) {
      delay(stream_);
      block.fill(stream_);
      EXPECT_EQ(adapter().copy_device_to_host(host, block.data(), bytes, 0), et::Error::Ok);
      const Bytes on_return(host, host + bytes);
      backend().synchronize_device();
      EXPECT_EQ(on_return.front(), block.value());
      EXPECT_TRUE(same_bytes(on_return, contents_of(block)));
    }
  }
}

TEST_F(OnDevice, UploadsQueueOnTheCallersStreamUntilSynchronised) {
  constexpr size_t kBytes = 20'000;
  const HostBlock pinned(Bytes(kBytes, 255));
  Block block(kBytes);
  ExecuTorchAllocator own(allocator());
  caller_stream = stream_.handle();
  {
    const Stall stall(stream_);
    block.fill(stream_);
    EXPECT_EQ(own.copy_host_to_device(block.data(), pinned.data(), kBytes, 0), et::Error::Ok);
    delay(stream_);
  }
  EXPECT_EQ(own.synchronize(0), et::Error::Ok);
  const OwnedStream other;
  backend().check(other, block.data(), kBytes, 255);
  backend().synchronize(other);
}

}  // namespace
}  // namespace millpond::test
