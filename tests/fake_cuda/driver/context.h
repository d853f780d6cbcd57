#pragma once

// Each device has one context, its primary one. None of this needs the lock.

#include "fake_cuda/driver/calls.h"

namespace fake_cuda {

inline constexpr int kMostDevices = 64;

void require_device(int device);

/// Devices are linked in fours, as on two sockets.
constexpr bool are_linked(int first, int second) {
  return first != second && first / 4 == second / 4;
}

/// Refuses if the thread has no context.
int current_device();

CUcontext context_of(int device);
int device_of(CUcontext context);

}  // namespace fake_cuda
