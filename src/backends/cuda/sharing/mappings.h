#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/sharing/protocol.h"

namespace millpond::cuda::sharing {

/// Another process's run of pages, mapped on one device.
struct Mapping {
  using Key = std::tuple<SocketName, Secret, CudaDevice*>;

  explicit Mapping(Key its_key) : key(std::move(its_key)) {}
  /// Unmaps it. No work may be using it.
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] CudaDevice& device() const { return *std::get<CudaDevice*>(key); }

  const Key key;
  /// Only the thread that first opens it writes these two.
  Range addresses;
  std::vector<Range> pages;
};

/// All that this process has mapped. One that nothing uses is kept, as mapping it again takes
/// milliseconds, until its exporter asks for it or ends. Thread-safe; calls may throw
/// std::bad_alloc.
class Mappings {
 public:
  /// Adds a user of a block to a mapping that is whole. 0 if there is none.
  Result<Address> use(const Mapping::Key& key, const Handle& handle);
  /// A new mapping, which no recall takes until it is published or abandoned.
  Mapping& begin(const Mapping::Key& key);
  /// Adds its first user.
  Result<Address> publish(Mapping& mapping, const Handle& handle);
  void abandon(Mapping& mapping);

  /// Takes a user off the block that starts there. The last user of a mapping, or of a large block,
  /// waits for the device. False if no such block is open.
  bool close(Address start);
  /// Closes all on the device.
  void close_all(const CudaDevice& device);
  /// The open block that has this address, or an empty range.
  Range block_holding(Address address) noexcept;

  /// Unmaps the run on every device. False if it is in use.
  bool give_back(const SocketName& exporter, const Secret& secret);
  /// Unmaps what is not in use now, and the rest when it is closed.
  void note_end(const SocketName& exporter);

  /// After the device's peers have changed.
  Error grant_access_again(CudaDevice& device);

 private:
  struct Entry {
    std::shared_ptr<Mapping> mapping;
    size_t users = 0;
    /// Threads that are waiting for the device on its behalf.
    size_t waiters = 0;
    bool is_whole = false;
    bool has_lost_its_exporter = false;
    uint64_t last_use = 0;
    /// The latest use that a wait for the device has covered.
    uint64_t last_finished_use = 0;

    [[nodiscard]] bool is_unused() const { return is_whole && users == 0 && waiters == 0; }
    /// No kernel can be at it either.
    [[nodiscard]] bool is_idle() const { return is_unused() && last_finished_use == last_use; }
  };
  using Entries = std::map<Mapping::Key, Entry>;
  struct OpenBlock {
    size_t size = 0;
    size_t users = 0;
    Entries::iterator entry;
  };
  /// Destroyed with the lock free.
  using Dropped = std::vector<std::shared_ptr<Mapping>>;

  Result<Address> add_user(Entries::iterator entry, const Handle& handle) MILLPOND_REQUIRES(mutex_);
  void wait_for_kernels(Entry& entry) MILLPOND_REQUIRES(mutex_);
  /// Gives the next entry.
  Entries::iterator drop_if_idle(Entries::iterator entry, Dropped& dropped)
      MILLPOND_REQUIRES(mutex_);
  void drop_orphans(Dropped& dropped) MILLPOND_REQUIRES(mutex_);
  void drop_oldest_if_many(Dropped& dropped) MILLPOND_REQUIRES(mutex_);

  Mutex mutex_{LockRank::kLastMutex};
  Entries entries_ MILLPOND_GUARDED_BY(mutex_);
  std::map<Address, OpenBlock> blocks_ MILLPOND_GUARDED_BY(mutex_);
  uint64_t clock_ MILLPOND_GUARDED_BY(mutex_) = 0;
};

}  // namespace millpond::cuda::sharing
