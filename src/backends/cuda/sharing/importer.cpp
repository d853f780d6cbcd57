#include "backends/cuda/sharing/importer.h"

#include "backends/cuda/sharing/mappings.h"
#include "backends/cuda/sharing/service.h"
#include "core/lazy.h"

namespace millpond::cuda::sharing {
namespace {

constexpr Socket::Timeout kPatience{10'000};

/// A process that exports, as the importer sees it.
struct Lender {
  Mutex mutex{LockRank::kImport};
  /// Empty until it has been greeted.
  std::optional<Socket> requests MILLPOND_GUARDED_BY(mutex);
};

Result<Parcel> request(Socket& socket, Parcel parcel) {
  Result<Parcel> reply = socket.ask(std::move(parcel), kPatience);
  return reply.ok() && reply->message.kind != Message::Kind::kDone
             ? fail(Error::InvalidState, "%s", reply->message.reason.data())
             : std::move(reply);
}

Error map_pages(Socket& socket, Mapping& mapping) {
  DeviceVirtualPages& pages = mapping.device().virtual_pages;
  size_t mapped = 0;
  do {
    const Result<Parcel> reply = request(socket, {{.kind = Message::Kind::kFetch,
                                                   .secret = std::get<1>(mapping.key),
                                                   .first_page = mapping.pages.size()}});
    MILLPOND_TRY(reply.error());
    if (reply->descriptors.empty()) {
      return fail(Error::Internal, "it sent no pages");
    }
    if (mapping.addresses.empty()) {
      const Result<Address> start = pages.reserve(reply->message.run_bytes);
      MILLPOND_TRY(start.error());
      mapping.addresses = {*start, *start + reply->message.run_bytes};
    }
    mapping.pages.reserve(mapping.pages.size() + kPagesPerMessage);
    for (size_t index = 0; index < reply->descriptors.size(); ++index) {
      const Address start = mapping.addresses.start + mapped;
      const Range page{start, start + reply->message.page_sizes.at(index)};
      int descriptor = reply->descriptors[index].get();
      if (const Error error = pages.map_shared(page, descriptor); error != Error::Ok) {
        return fail_in_driver(error, last_driver_error(), "its GPU is out of reach: %s",
                              last_error_message());
      }
      mapping.pages.push_back(page);
      mapped += page.size();
    }
  } while (mapped < mapping.addresses.size());
  return pages.grant_access(mapping.addresses, true);
}

/// Never destroyed.
class Importer {
 public:
  Result<Address> open(const Handle& handle, CudaDevice& device) {
    const Mapping::Key key{handle.socket, handle.secret, &device};
    if (const Result<Address> known = mappings.use(key, handle); !known.ok() || *known != 0) {
      return known;
    }
    const std::shared_ptr<Lender> lender = find_lender(handle.socket);
    const Locked locked(lender->mutex);
    // Another thread may have mapped it meanwhile.
    if (const Result<Address> known = mappings.use(key, handle); !known.ok() || *known != 0) {
      return known;
    }
    if (!lender->requests) {
      Result<Socket> socket = greet(handle.socket);
      MILLPOND_TRY(socket.error());
      lender->requests = std::move(*socket);
    }
    Socket& requests = *lender->requests;
    Mapping& mapping = mappings.begin(key);
    if (const Error error = catch_host_exhaustion([&] { return map_pages(requests, mapping); });
        error != Error::Ok) {
      mappings.abandon(mapping);
      return error;
    }
    return mappings.publish(mapping, handle);
  }

  Mappings mappings;

 private:
  std::shared_ptr<Lender> find_lender(const SocketName& name) {
    auto fresh = std::make_shared<Lender>();
    const Locked locked(mutex_);
    return lenders_.try_emplace(name, std::move(fresh)).first->second;
  }

  void forget_lender(const SocketName& name) {
    decltype(lenders_)::node_type forgotten;
    const Locked locked(mutex_);
    forgotten = lenders_.extract(name);
  }

  Result<Socket> greet(const SocketName& name) {
    Result<Socket> requests = Socket::connect(name, kPatience);
    MILLPOND_TRY(requests.error());
    Parcel hello{{.kind = Message::Kind::kHello}};
    Result<Socket> recalls = Socket::pair(hello.descriptors.emplace_back());
    MILLPOND_TRY(recalls.error());
    MILLPOND_TRY(request(*requests, std::move(hello)).error());
    MILLPOND_TRY(
        start_service([this, name, socket = std::make_shared<Socket>(std::move(*recalls))] {
          serve_recalls(name, *socket);
        }));
    return requests;
  }

  void serve_recalls(const SocketName& name, Socket& socket) {
    serve_requests(socket, [&](const Parcel& recall, Parcel& /*reply*/) {
      return mappings.give_back(name, recall.message.secret)
                 ? Error::Ok
                 : fail(Error::InvalidState, "the memory is in use");
    });
    (void)unless_exiting([&] {
      forget_lender(name);
      mappings.note_end(name);
      return Error::Ok;
    });
  }

  Mutex mutex_{LockRank::kLastMutex};
  std::map<SocketName, std::shared_ptr<Lender>> lenders_ MILLPOND_GUARDED_BY(mutex_);
};

constinit Lazy<Importer> the_importer;

/// Null if nothing was ever opened, and in a forked child, where its locks may be held for good.
Mappings* open_mappings() {
  Importer* importer = the_importer.peek();
  return importer != nullptr && health().load() != backend::Health::kForked ? &importer->mappings
                                                                            : nullptr;
}

}  // namespace

Result<Address> open_block(const Handle& handle, CudaDevice& device) noexcept {
  if (health().load() != backend::Health::kGood) {
    return halt_reason();
  }
  const Result<Importer*> importer =
      the_importer.get([] { return Result(std::make_unique<Importer>()); });
  MILLPOND_TRY(importer.error());
  const Result<Address> start =
      catch_host_exhaustion([&] { return (*importer)->open(handle, device); });
  return start.ok() ? start
                    : fail(start.error(), "cannot map the memory that another process sent: %s",
                           last_error_message());
}

bool close_block(Address start) noexcept {
  Mappings* mappings = open_mappings();
  return mappings != nullptr &&
         *catch_host_exhaustion([&] { return Result(mappings->close(start)); });
}

void close_all_blocks(const CudaDevice& device) noexcept {
  if (Mappings* mappings = open_mappings()) {
    report(catch_host_exhaustion([&] {
      mappings->close_all(device);
      return Error::Ok;
    }));
  }
}

Range imported_block_holding(Address address) noexcept {
  Mappings* mappings = open_mappings();
  return mappings != nullptr ? mappings->block_holding(address) : Range{};
}

Error grant_imports_again(CudaDevice& device) noexcept {
  Mappings* mappings = open_mappings();
  return mappings != nullptr
             ? catch_host_exhaustion([&] { return mappings->grant_access_again(device); })
             : Error::Ok;
}

}  // namespace millpond::cuda::sharing
