#pragma once

#include <millpond/detail/order_calls.h>

#include <map>
#include <vector>

#include "block.h"
#include "segments.h"

namespace millpond::torch {

/// Tells apart the external streams of one private pool. Such a stream may be destroyed with work
/// still queued, and its handle given to a new one, which is in no order with that work. The pool's
/// owner guards it.
class ExternalStreams {
 public:
  /// Whose holes a new block may take.
  Segments::Owner owner_of(const Block& block);

  /// For a block that is freed in the capture that made it. False if its stream may be gone, so
  /// that the block must not be reused in this capture.
  bool follow_to_free(const Block& block);

  /// For a miss. Gives `heir` the empty segments of the earlier streams with its handle, once the
  /// device has passed their frees. False if it got none. Does not block.
  bool inherit(c10::DeviceIndex device, const Segments::Owner& heir, Segments& segments);

 private:
  struct Inheritance {
    std::vector<Segments::Piece> segments;
    detail::Fence fence;
  };

  // By handle.
  std::map<const void*, detail::CaptureTrail> trails_;
  std::map<const void*, Inheritance> inheritances_;
};

}  // namespace millpond::torch
