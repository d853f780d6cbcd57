#include "external_streams.h"

namespace millpond::torch {

detail::ArenaStream ExternalStreams::name_for(const Block& block) {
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

}  // namespace millpond::torch
