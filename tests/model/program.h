#pragma once

#include <climits>
#include <map>
#include <string>

#include "model/library_calls.h"
#include "model/state.h"

namespace millpond::model {

enum class Access : uint8_t { Read, Write, DeclaredRead, DeclaredWrite };
enum class Mistake : uint8_t { DoubleFree, InteriorPointer, ForeignPointer };
enum class Carriage : uint8_t { Whole, Batch, FromFile };
enum class Ending : uint8_t { Instantiate, Invalidate };

/// A user of the public interface that breaks none of its rules, and orders its own work no more
/// than they ask. So whatever the oracle finds is the pool's doing.
///
/// An action that would be illegal now, or whose block is null, does nothing. A null queue means
/// the stream-less call. An action throws Failure if the pool breaks a promise.
class Program {
 public:
  explicit Program(fake_cuda::Fence ignored = fake_cuda::Fence::None);

  /// Starts the driver and the pools, through the library.
  void start();
  /// Gives everything back, and requires that nothing is left.
  void finish();
  /// The invariants that hold between any two actions.
  void check();

  // Streams.
  Queue& create_queue(int device, bool blocking = false);
  void destroy_queue(Queue& queue);
  void bind(Queue& queue);
  void unbind(Queue& queue);
  void synchronize(Queue& queue);
  void advance(Queue& queue, size_t steps);
  /// Runs `actions` on a new thread, with that thread's default stream, and joins it.
  void on_new_thread(int device, const std::function<void(Queue&)>& actions);
  /// Makes a device, or none, current for the calls to the library.
  void set_current(int device) { current_ = device; }

  // Memory. A bound queue goes through its binding, unless `raw`.
  BlockRef allocate(Queue* queue, size_t bytes, size_t alignment = 256, bool raw = false);
  BlockRef allocate_pinned(size_t bytes);
  void free(const BlockRef& block, Queue* queue, bool raw = false);
  void free_wrongly(Mistake mistake, const BlockRef& block, Queue* queue);
  void use(const BlockRef& block, Queue& queue, Access access);
  void copy(const BlockRef& to, const BlockRef& from, Queue& queue);
  /// Copies from pageable memory and back, and compares. A batch or a file takes no queue.
  void round_trip(const BlockRef& block, Queue* queue, size_t most_bytes = 1000,
                  Carriage carriage = Carriage::Whole);
  void trim(int device);
  void set_limit(int device, size_t bytes);

  /// Turns the tag of this thread's allocations on or off.
  void toggle_tag();
  void sleep_and_wake(int device, Contents contents);

  // Graphs. A capture starts by attaching to `arena`, if there is one, or else by allocating.
  void create_arena(int device);
  void destroy_arena(size_t index);
  void begin_capture(Queue& queue, CUstreamCaptureMode mode, Arena* arena = nullptr);
  /// Orders `later` after `earlier`; from a capturing stream that is a fork or a join.
  void order(Queue& earlier, Queue& later);
  void end_capture(Queue& queue, Ending ending = Ending::Instantiate);
  void replay(Graph& graph, Queue& queue);
  void clone(size_t index);
  /// Destroys one of the graph's two parts.
  void destroy_graph(size_t index, bool executable_first);

  /// The lists start with each device's legacy and per-thread streams.
  std::vector<std::unique_ptr<Queue>> queues;
  std::vector<BlockRef> blocks;
  std::vector<Graph> graphs;
  std::vector<Arena> arenas;
  LibraryCalls library;
  /// The program leaves any devices after these alone.
  int most_devices = INT_MAX;
  int device_count = 0;
  /// One line for each action that did something.
  std::string history;
  size_t refusals = 0;
  /// The pool then keeps one more stream.
  bool used_created_context = false;

 private:
  [[gnu::format(printf, 2, 3)]] void note(const char* format, ...);

  /// Calls the library, and requires that it logs nothing unless a fault struck; returns that.
  bool call(MayBlock may_block, const std::function<void()>& body);
  /// The same for a call that only a fault may fail; returns whether it succeeded.
  bool attempt(MayBlock may_block, const std::function<Error()>& body);
  LibraryCalls::Outcome call_free(void* data, int device, Queue* queue, bool raw);

  void make_current(int device) const;
  Queue& add_queue(CUstream handle, int device, bool blocking);
  [[nodiscard]] bool usable(const Queue& queue) const;
  Use mark(const Queue& queue);
  void wait_for(const std::vector<Use>& uses, const Queue& queue);
  static void wait_on_host(const Use& use);

  BlockRef adopt(void* data, size_t bytes, size_t alignment, int device);
  /// Notes the physical bytes of a live block, which no other may have.
  void locate(Block& block);
  [[nodiscard]] bool reachable(const BlockRef& block, const Queue& queue) const;
  void before_access(Uses& uses, const Queue& queue, bool writes);
  void after_access(Uses& uses, const Queue& queue, bool writes, bool declared);
  bool declare(const Block& block, const Queue& queue);

  void enlist(Queue& queue, Capture& capture);
  static void involve(const BlockRef& block, Capture& capture);
  void release_blocks(const Capture& capture);
  void wait_for_family(const Family& family, const Queue& queue);
  void instantiate(CUgraph source, int device, const std::shared_ptr<Family>& family);
  void check_device(int device);

  std::vector<CUcontext> contexts_;
  std::vector<std::unique_ptr<Capture>> captures_;
  /// The physical bytes of live blocks, from start to end.
  std::map<uint64_t, uint64_t> occupied_;
  size_t serials_ = 0;
  int current_ = 0;
  bool debug_mode_;
  /// In any program of this process, as a tag's pool outlives the one that made it.
  static inline bool has_tagged_ = false;
};

inline Device cuda_device(int index) { return {DeviceType::CUDA, index}; }
inline DeviceAllocator& allocator() { return *get_device_allocator(DeviceType::CUDA); }

}  // namespace millpond::model
