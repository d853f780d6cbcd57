#include "support/heap_watch.h"

#include <cstdlib>
#include <new>

namespace {

thread_local size_t calls = 0;
thread_local bool failing = false;

void* take(size_t size) noexcept {
  ++calls;
  return failing ? nullptr : std::malloc(size == 0 ? 1 : size);
}

}  // namespace

// Sanitizers bring their own of each form, so every form is replaced to keep the pairs matched.
void* operator new(size_t size) {
  void* memory = take(size);
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  return memory;
}
void* operator new[](size_t size) { return operator new(size); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return take(size); }
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept { return take(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace millpond::test {

HeapWatch::HeapWatch(Mode mode) : start_(calls) { failing = mode == Mode::Fail; }

HeapWatch::~HeapWatch() { failing = false; }

size_t HeapWatch::allocations() const { return calls - start_; }

}  // namespace millpond::test
