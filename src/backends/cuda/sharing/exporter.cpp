#include "backends/cuda/sharing/exporter.h"

#include <sys/random.h>

#include <map>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/sharing/borrower.h"
#include "backends/cuda/sharing/service.h"
#include "core/lazy.h"

namespace millpond::cuda::sharing {
namespace {

/// Tables are swept when they have doubled, and not below this size.
constexpr size_t kFewEntries = 64;

Result<Secret> random_bytes() {
  Secret bytes{};
  return getentropy(bytes.data(), bytes.size()) == 0 ? Result(bytes)
                                                     : fail_in_system("getting random bytes");
}

struct Run {
  pool::Heap* heap = nullptr;
  pool::PageRun pages;
};

/// The runs that handles have been made for. Thread-safe.
class Runs {
 public:
  /// The same pages keep their secret, so that an importer can keep their mapping.
  Result<Secret> add(const Run& run) {
    const Locked locked(mutex_);
    if (const auto known = secrets_.find(run.pages.pages); known != secrets_.end()) {
      return known->second;
    }
    if (by_secret_.size() >= sweep_at_) {
      std::erase_if(secrets_, [](const auto& entry) { return has_lost_a_page(entry.first); });
      std::erase_if(by_secret_,
                    [](const auto& entry) { return has_lost_a_page(entry.second->pages.pages); });
      sweep_at_ = std::max(2 * by_secret_.size(), kFewEntries);
    }
    const Result<Secret> secret = random_bytes();
    MILLPOND_TRY(secret.error());
    by_secret_.emplace(*secret, std::make_shared<const Run>(run));
    secrets_.emplace(run.pages.pages, *secret);
    return secret;
  }

  /// Null if there is none.
  std::shared_ptr<const Run> find(const Secret& secret) {
    const Locked locked(mutex_);
    const auto found = by_secret_.find(secret);
    return found != by_secret_.end() ? found->second : nullptr;
  }

 private:
  using Pages = decltype(pool::PageRun::pages);
  struct ByIdentity {
    bool operator()(const Pages& a, const Pages& b) const {
      return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                          std::owner_less<>());
    }
  };

  static bool has_lost_a_page(const Pages& pages) {
    return std::any_of(pages.begin(), pages.end(), [](const auto& page) { return page.expired(); });
  }

  Mutex mutex_{LockRank::kLastMutex};
  std::map<Pages, Secret, ByIdentity> secrets_ MILLPOND_GUARDED_BY(mutex_);
  std::map<Secret, std::shared_ptr<const Run>> by_secret_ MILLPOND_GUARDED_BY(mutex_);
  size_t sweep_at_ MILLPOND_GUARDED_BY(mutex_) = kFewEntries;
};

/// Answers one importer, on one thread.
class Connection {
 public:
  Connection(Runs& runs, Socket socket) : runs_(runs), socket_(std::move(socket)) {}

  void serve() {
    serve_requests(socket_,
                   [this](Parcel& request, Parcel& reply) { return answer(request, reply); });
    if (borrower_ != nullptr) {
      borrower_->note_end();
    }
  }

 private:
  Error answer(Parcel& request, Parcel& reply) {
    const Message::Kind kind = request.message.kind;
    if (kind == Message::Kind::kHello && borrower_ == nullptr && request.descriptors.size() == 1) {
      borrower_ = std::make_shared<Borrower>(Socket(std::move(request.descriptors.front())),
                                             socket_.process());
      return Error::Ok;
    }
    if (kind != Message::Kind::kFetch || borrower_ == nullptr) {
      return fail(Error::InvalidArgument, "it does not know that request");
    }
    const std::shared_ptr<const Run> run = runs_.find(request.message.secret);
    if (run == nullptr) {
      return fail(Error::NotFound, "that memory has been freed, or the handle is damaged");
    }
    const std::shared_ptr<RunLoan> loan = loan_for(request.message.secret);
    loan->begin_fetch();
    const Error error =
        catch_host_exhaustion([&] { return fetch(*run, loan, request.message.first_page, reply); });
    loan->end_fetch();
    return error;
  }

  std::shared_ptr<RunLoan> loan_for(const Secret& secret) {
    if (loans_.size() >= sweep_at_) {
      std::erase_if(loans_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = std::max(2 * loans_.size(), kFewEntries);
    }
    std::weak_ptr<RunLoan>& known = loans_[secret];
    std::shared_ptr<RunLoan> loan = known.lock();
    known = loan = loan != nullptr ? loan : std::make_shared<RunLoan>(borrower_, secret);
    return loan;
  }

  static Error fetch(const Run& run, const std::shared_ptr<RunLoan>& loan, size_t first,
                     Parcel& reply) {
    pool::DevicePool& pool = *run.heap->pool();
    const Result<CudaDevice*> device = cuda_device(pool.device().index());
    MILLPOND_TRY(device.error());
    const Result<std::vector<pool::LentPage>> pages =
        pool.with_exports(*run.heap, [&](pool::Exports& exports)
                                         DEVICE_LOCKED { return exports.lend(run.pages, loan); });
    MILLPOND_TRY(pages.error());
    for (size_t index = 0; index < pages->size(); ++index) {
      const pool::LentPage page = (*pages)[index];
      reply.message.run_bytes += page.size;
      if (index >= first && index - first < kPagesPerMessage) {
        Result<Descriptor> descriptor = (*device)->virtual_pages.export_page(page.handle);
        MILLPOND_TRY(descriptor.error());
        reply.message.page_sizes[index - first] = page.size;
        reply.descriptors.push_back(std::move(*descriptor));
      }
    }
    return Error::Ok;
  }

  Runs& runs_;
  Socket socket_;
  std::shared_ptr<Borrower> borrower_;
  /// The pages own them.
  std::map<Secret, std::weak_ptr<RunLoan>> loans_;
  size_t sweep_at_ = kFewEntries;
};

/// Never destroyed.
struct Exporter {
  static Result<std::unique_ptr<Exporter>> start() {
    const Result<SocketName> name = random_bytes();
    MILLPOND_TRY(name.error());
    Result<Socket> listener = Socket::listen(*name);
    MILLPOND_TRY(listener.error());
    auto made = std::make_unique<Exporter>();
    made->name = *name;
    made->listener = std::move(*listener);
    MILLPOND_TRY(start_service([self = made.get()] { self->accept_all(); }));
    return made;
  }

  Error accept_one() {
    Result<Socket> socket = listener.accept();
    MILLPOND_TRY(socket.error());
    return start_service([connection = std::make_shared<Connection>(runs, std::move(*socket))] {
      connection->serve();
    });
  }

  [[noreturn]] void accept_all() {
    for (;;) {
      // A failure such as too many open files would come again at once.
      if (catch_host_exhaustion([this] { return accept_one(); }) != Error::Ok) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    }
  }

  SocketName name{};
  Socket listener;
  Runs runs;
};

constinit Lazy<Exporter> the_exporter;

}  // namespace

pool::Heap* exporting_heap(Address address) noexcept {
  const pool::AddressDirectory::Entry entry = pool::address_directory.find(address);
  auto* heap = static_cast<pool::Heap*>(entry.owner);
  return heap != nullptr && entry.kind != pool::AddressKind::kRegion && heap->is_virtual() &&
                 !heap->pool()->device().is_cpu()
             ? heap
             : nullptr;
}

Result<Handle> export_range(pool::Heap& heap, pool::Allocation allocation) noexcept {
  const Result<CudaDevice*> device = cuda_device(heap.pool()->device().index());
  MILLPOND_TRY(device.ok() ? (*device)->virtual_pages.require_descriptors() : device.error());
  Result<pool::PageRun> pages =
      heap.pool()->with_exports(heap, [&](pool::Exports& exports) DEVICE_LOCKED {
        return exports.pages_of(allocation.range, allocation.reach);
      });
  MILLPOND_TRY(pages.error());
  const Result<Exporter*> exporter = the_exporter.get(Exporter::start);
  MILLPOND_TRY(exporter.error());
  return catch_host_exhaustion([&]() -> Result<Handle> {
    const Result<Secret> secret = (*exporter)->runs.add({&heap, *pages});
    MILLPOND_TRY(secret.error());
    return Handle{.socket = (*exporter)->name,
                  .secret = *secret,
                  .offset = pages->offset,
                  .size = allocation.range.size()};
  });
}

}  // namespace millpond::cuda::sharing
