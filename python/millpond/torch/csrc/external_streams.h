#pragma once

#include <millpond/detail/arena_calls.h>
#include <millpond/detail/order_calls.h>

#include <map>

#include "block.h"

namespace millpond::torch {

/// Tells apart the external streams of one private pool. Such a stream may be destroyed with work
/// still queued, and its handle given to a new one, which is in no order with that work. The pool's
/// owner guards it.
class ExternalStreams {
 public:
  /// The stream whose freed memory a new block may take.
  detail::ArenaStream name_for(const Block& block);

  /// For a block that is freed in the capture that made it. False if its stream may be gone, so
  /// that the block must not be reused in this capture.
  bool follow_to_free(const Block& block);

 private:
  /// By handle.
  std::map<const void*, detail::CaptureTrail> trails_;
};

}  // namespace millpond::torch
