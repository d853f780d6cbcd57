#include "external_streams.h"

namespace millpond::torch {

Segments::Owner ExternalStreams::owner_of(const Block& block) {
  cudaStream_t handle = block.stream.stream();
  if (lasts_for_ever(block.stream)) {
    return {handle};
  }
  if (!block.origin.capturing) {
    return {handle, block.origin.id};
  }
  // Graphs that share a pool never overlap, so each capture may start at the same generation.
  check(follow(block.device(), handle, trails_[handle]));
  return {handle, trails_[handle].generation, true};
}

bool ExternalStreams::follow_to_free(const Block& block) {
  cudaStream_t handle = block.stream.stream();
  return lasts_for_ever(block.stream) ||
         (is_known_to_be_alive(block.stream) &&
          follow(block.device(), handle, trails_[handle]) == Error::Ok);
}

bool ExternalStreams::inherit(c10::DeviceIndex device, const Segments::Owner& heir,
                              Segments& segments) {
  if (heir.id == 0 || heir.captured) {
    return false;
  }
  auto found = inheritances_.find(heir.handle);
  if (found == inheritances_.end()) {
    std::vector<Segments::Piece> left = segments.left_behind_for(heir);
    const Result<detail::Fence> fence =
        left.empty() ? Error::NotFound : detail::fence_device(device);
    if (!fence.ok()) {
      return false;
    }
    found = inheritances_.emplace(heir.handle, Inheritance{std::move(left), *fence}).first;
  }
  if (!checked(has_passed(found->second.fence))) {
    return false;
  }
  segments.pass_on(found->second.segments, heir);
  inheritances_.erase(found);
  return true;
}

}  // namespace millpond::torch
