// Real programs on the CPU, in a process with no CUDA device.

#include <executorch/extension/data_loader/buffer_data_loader.h>
#include <executorch/extension/memory_allocator/malloc_memory_allocator.h>

#include <cmath>
#include <fstream>
#include <iterator>
#include <numeric>

#include "executorch/common.h"

namespace millpond::test {
namespace {

using executorch::extension::TensorPtr;
using Floats = std::vector<float>;

TensorPtr waves(const std::vector<int>& sizes) {
  Floats values(std::accumulate(sizes.begin(), sizes.end(), size_t{1}, std::multiplies()));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = std::sin(static_cast<float>(i));
  }
  return make_tensor_ptr(sizes, values);
}

void append(const et::EValue& output, Floats& values) {
  const auto& tensor = output.toTensor();
  const auto* data = tensor.const_data_ptr<float>();
  values.insert(values.end(), data, data + tensor.numel());
}

/// All the outputs, end to end. A NaN among them fails any comparison.
Floats run(Module& module, const std::string& method, const std::vector<et::EValue>& inputs) {
  Floats values;
  const auto outputs = module.execute(method, inputs);
  EXPECT_EQ(outputs.error(), et::Error::Ok);
  for (const et::EValue& output : outputs.ok() ? *outputs : std::vector<et::EValue>()) {
    append(output, values);
  }
  EXPECT_TRUE(std::ranges::any_of(values, [](float value) { return value != 0; }));
  return values;
}

/// The logits of eight steps of decoding, after a prefill.
Floats decode_after_prefill(Module& module) {
  run(module, "prefill",
      {make_tensor_ptr<int64_t>({1, 8}, std::vector<int64_t>{3, 1, 4, 1, 5, 9, 2, 6}),
       make_tensor_ptr<int64_t>({8}, std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6, 7})});
  Floats logits;
  for (int64_t position = 8; position < 16; ++position) {
    const Floats step = run(module, "decode",
                            {make_tensor_ptr<int64_t>({1, 1}, std::vector{position * 3}),
                             make_tensor_ptr<int64_t>({1}, std::vector{position})});
    logits.insert(logits.end(), step.begin(), step.end());
  }
  return logits;
}

/// Leaves NaNs in the blocks that arenas of these sizes are about to get.
void soil_pool(const std::vector<size_t>& sizes) {
  std::vector<Block> blocks;
  for (const size_t size : sizes) {
    std::memset(blocks.emplace_back(size).data(), 0xff, size);
  }
}

TEST(Programs, GiveTheOutputsOfTheDefaultPath) {
  const TensorPtr image = waves({1, 3, 32, 32});
  const TensorPtr batch = waves({8, 16});
  const TensorPtr labels = make_tensor_ptr<int64_t>({8}, std::vector<int64_t>(8, 2));
  const std::vector<std::pair<std::string, std::vector<et::EValue>>> programs{
      {"cnn.pte", {image}}, {"cnn_three_arenas.pte", {image}}, {"training.pte", {batch, labels}}};
  for (const auto& [path, inputs] : programs) {
    Module plain(path);
    Module module(path);
    auto memory = ExecuTorchMemory::load(module);
    ASSERT_EQ(memory.error(), et::Error::Ok) << path;
    EXPECT_EQ(run(module, "forward", inputs), run(plain, "forward", inputs)) << path;

    const uint8_t* start = arena_start(*memory, 0, 0);
    const size_t size = arena_size(module, "forward", 0);
    EXPECT_GE(live_bytes(device()), size);
    EXPECT_NE(Bytes(start, start + size), Bytes(size)) << "the method ran elsewhere";
  }
  EXPECT_EQ(live_bytes(device()), 0U);
}

TEST(Programs, RunAsABareMethodAfterTheMemoryHasMoved) {
  Module plain("cnn_three_arenas.pte");
  const TensorPtr image = waves({1, 3, 32, 32});
  const Floats expected = run(plain, "forward", {image});

  const et::MethodMeta meta = *plain.method_meta("forward");
  auto created = ExecuTorchMemory::create({&meta, 1});
  ASSERT_EQ(created.error(), et::Error::Ok);
  executorch::extension::MallocMemoryAllocator heap;
  et::MemoryManager manager(&heap, created->allocator());
  auto method = plain.program()->load_method("forward", &manager);
  ASSERT_EQ(method.error(), et::Error::Ok);
  ExecuTorchMemory memory;
  memory = std::move(*created);
  EXPECT_EQ(memory.allocator(), manager.planned_memory());
  EXPECT_EQ(memory.allocator(1), nullptr);

  ASSERT_EQ(method->set_input(image, 0), et::Error::Ok);
  ASSERT_EQ(method->execute(), et::Error::Ok);
  Floats actual;
  append(method->get_output(0), actual);
  EXPECT_EQ(actual, expected);
}

TEST(Programs, ShareTheLargerArenaAndKeepTheirState) {
  Module plain("decoder.pte", Module::LoadMode::File, nullptr, nullptr, nullptr,
               /*share_memory_arenas=*/true);
  const Floats expected = decode_after_prefill(plain);
  Module unshared("decoder.pte");
  ASSERT_NE(decode_after_prefill(unshared), expected) << "the state makes no difference";

  const std::vector sizes{arena_size(plain, "prefill", 0), arena_size(plain, "prefill", 1)};
  ASSERT_GT(sizes[0], arena_size(plain, "decode", 0));
  for (const auto& names : {std::vector<std::string>{"prefill", "decode"}, {"decode", "prefill"}}) {
    soil_pool(sizes);
    Module module("decoder.pte");
    const auto memory = ExecuTorchMemory::load(module, names);
    ASSERT_EQ(memory.error(), et::Error::Ok);
    EXPECT_LE(live_bytes(device()), (sizes[0] + sizes[1]) * 9 / 8);
    EXPECT_EQ(decode_after_prefill(module), expected);
  }
}

TEST(Programs, KeepCustomArenasToThemselves) {
  Module module("cnn_three_arenas.pte");
  const std::vector twice(2, *module.method_meta("forward"));
  auto memory = ExecuTorchMemory::create(twice);
  ASSERT_EQ(memory.error(), et::Error::Ok);
  for (uint32_t position = 0; position < 3; ++position) {
    EXPECT_EQ(arena_start(*memory, 0, position) == arena_start(*memory, 1, position), position < 2);
  }
}

TEST(Programs, MayHaveNoArena) {
  Module module("training.pte");
  const std::string constant = "__et_training_gradients_index_forward";
  const auto memory = ExecuTorchMemory::load(module, {constant});
  ASSERT_EQ(memory.error(), et::Error::Ok);
  EXPECT_EQ(live_bytes(device()), 0U);
  EXPECT_EQ(module.get(constant)->toInt(), 1);
}

TEST(Programs, GetTheAlignmentAskedFor) {
  Module module("cnn_three_arenas.pte");
  EXPECT_TRUE(mentions(log_of([&] {
                         EXPECT_EQ(ExecuTorchMemory::load(module, {"forward"}, 48).error(),
                                   et::Error::InvalidArgument);
                       }),
                       "alignment 48"));
  auto memory = ExecuTorchMemory::load(module, {"forward"}, kMiB);
  ASSERT_EQ(memory.error(), et::Error::Ok);
  for (uint32_t position = 0; position < 3; ++position) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(arena_start(*memory, 0, position)) % kMiB, 0U);
  }
}

TEST(Programs, OutOfMemoryIsAnErrorAndARetryWorks) {
  Module module("decoder.pte");
  {
    const Limit limit(device(), 0);
    const std::string log = log_of([&] {
      EXPECT_EQ(ExecuTorchMemory::load(module, {"prefill", "decode"}).error(),
                et::Error::MemoryAllocationFailed);
    });
    EXPECT_TRUE(mentions(log, "limit"));
  }
  const auto memory = ExecuTorchMemory::load(module, {"prefill", "decode"});
  ASSERT_EQ(memory.error(), et::Error::Ok);
  decode_after_prefill(module);
}

TEST(Programs, BadNamesLoadNothing) {
  Module module("decoder.pte");
  const auto load = [&](const std::vector<std::string>& names) {
    const et::Error error = ExecuTorchMemory::load(module, names).error();
    EXPECT_FALSE(module.is_method_loaded("prefill"));
    EXPECT_EQ(live_bytes(device()), 0U);
    return error;
  };
  EXPECT_EQ(load({"prefill", "absent"}), et::Error::InvalidArgument);
  EXPECT_EQ(load({"prefill", "prefill"}), et::Error::AlreadyLoaded);
  ASSERT_EQ(module.load_method("decode"), et::Error::Ok);
  EXPECT_EQ(load({"prefill", "decode"}), et::Error::AlreadyLoaded);
  EXPECT_TRUE(module.is_method_loaded("decode"));

  Module missing("absent.pte");
  EXPECT_EQ(ExecuTorchMemory::load(missing).error(), et::Error::AccessFailed);
}

TEST(Programs, AMethodThatFailsToLoadUnloadsTheOthers) {
  // Only `forward` needs this operator.
  std::ifstream file("training.pte", std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  bytes.replace(bytes.find("aten::addmm"), 4, "none");
  Module module(
      std::make_unique<executorch::extension::BufferDataLoader>(bytes.data(), bytes.size()));
  const std::string constant = "__et_training_gradients_index_forward";
  EXPECT_EQ(ExecuTorchMemory::load(module, {constant, "forward"}).error(),
            et::Error::OperatorMissing);
  EXPECT_FALSE(module.is_method_loaded(constant));
  EXPECT_EQ(live_bytes(device()), 0U);
}

TEST(WithNoDevice, RegistrationAndDeviceArenasAreErrors) {
  if (device_count(DeviceType::CUDA) > 0) {
    GTEST_SKIP() << "there is a CUDA device";
  }
  EXPECT_EQ(register_executorch_allocator(), et::Error::NotFound);
  EXPECT_EQ(et::get_device_allocator(et::etensor::DeviceType::CUDA), nullptr);
  Module module("delegated.pte");
  EXPECT_EQ(ExecuTorchMemory::load(module, {"small"}).error(), et::Error::NotFound);
  EXPECT_EQ(live_bytes(device()), 0U);
}

// This program also stands for those that have no getCallerStream.
TEST(WithNoDevice, TheAdapterTakesAnyAllocator) {
  ExecuTorchAllocator adapter(allocator());
  EXPECT_EQ(adapter.device_type(), et::etensor::DeviceType::CPU);
  const Bytes sent = pattern(1000);
  Bytes back(sent.size());
  const Block block(sent.size());
  EXPECT_EQ(adapter.copy_host_to_device(block.data(), sent.data(), sent.size(), 0), et::Error::Ok);
  EXPECT_EQ(adapter.copy_device_to_host(back.data(), block.data(), sent.size(), 0), et::Error::Ok);
  EXPECT_EQ(back, sent);
}

// The adapter converts by casting.
template <auto kOurs, auto kTheirs>
constexpr bool kSame = static_cast<int>(kOurs) == static_cast<int>(kTheirs);
static_assert(kSame<Error::Internal, et::Error::Internal> &&
              kSame<Error::InvalidState, et::Error::InvalidState> &&
              kSame<Error::NotSupported, et::Error::NotSupported> &&
              kSame<Error::InvalidArgument, et::Error::InvalidArgument> &&
              kSame<Error::NotFound, et::Error::NotFound> &&
              kSame<Error::MemoryAllocationFailed, et::Error::MemoryAllocationFailed> &&
              kSame<DeviceType::CPU, et::etensor::DeviceType::CPU> &&
              kSame<DeviceType::CUDA, et::etensor::DeviceType::CUDA>);

}  // namespace
}  // namespace millpond::test
