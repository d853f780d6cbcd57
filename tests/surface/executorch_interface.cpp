// Every public declaration of the adapter for ExecuTorch.

#include <executorch/extension/module/module.h>
#include <millpond/adapters/executorch.h>

#include "pin.h"

namespace et = executorch::runtime;
using executorch::extension::Module;
using millpond::ExecuTorchAllocator;
using millpond::ExecuTorchMemory;

// Its other calls are those that it overrides.
static_assert(std::is_base_of_v<et::DeviceAllocator, ExecuTorchAllocator> &&
              std::is_constructible_v<ExecuTorchAllocator, millpond::DeviceAllocator&>);
static_assert(kMoveOnly<ExecuTorchMemory>);

template <typename Memory>
constexpr bool kHasDefaults = requires(Memory memory, Module module) {
  Memory::load(module);
  Memory::create({});
  memory.allocator();
};
static_assert(kHasDefaults<ExecuTorchMemory>);

int main() {
  using millpond::register_executorch_allocator;
  using Made = et::Result<ExecuTorchMemory>;
  pin<et::Error()>(&register_executorch_allocator);
  pin<et::Error(et::etensor::DeviceIndex)>(&ExecuTorchAllocator::synchronize);
  pin<Made(Module&, const std::vector<std::string>&, size_t)>(&ExecuTorchMemory::load<Module>);
  pin<Made(millpond::Span<const et::MethodMeta>, size_t)>(&ExecuTorchMemory::create);
  pin<et::HierarchicalAllocator*(size_t)>(&ExecuTorchMemory::allocator);
}
