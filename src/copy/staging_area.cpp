#include "copy/staging_area.h"

#include <algorithm>
#include <cstdlib>

namespace millpond::copy {
namespace {

constexpr size_t kDefaultStaging = 64 * kMiB;
/// Trying to pin costs more than a small copy saves, so a failure is not tried again at once.
constexpr int kCopiesBetweenTries = 256;

Result<size_t> size_from_environment() {
  const char* text = std::getenv("MILLPOND_STAGING");  // NOLINT(concurrency-mt-unsafe)
  const std::optional<size_t> size =
      text == nullptr || *text == '\0' ? kDefaultStaging : parse_size(text);
  if (!size || (*size != 0 && *size < kGranule)) {
    return fail(Error::InvalidArgument,
                "MILLPOND_STAGING is \"%s\"; write a size of at least 2MiB, or 0 for none", text);
  }
  return *size;
}

}  // namespace

Result<std::unique_ptr<StagingArea::Rings>> StagingArea::plan_rings() const {
  const Result<size_t> size = size_ ? *size_ : size_from_environment();
  MILLPOND_TRY(size.error());
  auto rings = std::make_unique<Rings>();
  rings->count = std::min(*size / kGranule, kMostRings);
  // A lone copy gets the first ring. One that fits in the workers' own caches can run at half
  // speed, as the device must then fetch each line from a core.
  size_t rest = *size;
  for (size_t index = rings->count; index-- > 1;) {
    rings->sizes[index] = std::max(round_down(*size / 6, kGranule), kGranule);
    rest -= rings->sizes[index];
  }
  rings->sizes[0] = round_down(rest, kGranule);
  return rings;
}

Result<Ring::Lease> StagingArea::lease(Channel channel, size_t upload_bytes) noexcept {
  const Result<Rings*> found = rings_.get([&] { return plan_rings(); });
  MILLPOND_TRY(found.error());
  Rings& rings = **found;
  const Result<uint64_t> stream_id = channel.transfers.stream_id(channel.stream);
  MILLPOND_TRY(stream_id.error());
  Ring::Lease unused;
  for (size_t index = 0; index < rings.count; ++index) {
    Ring::Lease ring = rings.each[index].try_lease();
    if (ring != nullptr && ring->size() == 0 && unused == nullptr) {
      unused = std::move(ring);
    } else if (ring != nullptr && ring->size() != 0 && ring->poll() == Error::Ok &&
               ring->suits(channel.transfers, *stream_id, upload_bytes)) {
      ring->adopt(channel.transfers, *stream_id);
      return ring;
    }
  }
  if (unused == nullptr || (copies_until_try_.load() > 0 && copies_until_try_-- > 0)) {
    return Ring::Lease();
  }
  const size_t size = rings.sizes[static_cast<size_t>(unused.get() - rings.each.data())];
  if (unused->allocate(channel.transfers, size) != Error::Ok) {
    copies_until_try_ = kCopiesBetweenTries;
    return Ring::Lease();
  }
  unused->adopt(channel.transfers, *stream_id);
  return unused;
}

Error StagingArea::trim() noexcept {
  copies_until_try_ = 0;
  Rings* rings = rings_.peek();
  for (size_t index = 0; rings != nullptr && index < rings->count; ++index) {
    if (const Ring::Lease ring = rings->each[index].try_lease()) {
      MILLPOND_TRY(ring->release());
    }
  }
  return Error::Ok;
}

}  // namespace millpond::copy
