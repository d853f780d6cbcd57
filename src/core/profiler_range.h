#pragma once

namespace millpond {

/// Shows its life as an NVTX range in the domain "Millpond". With no profiler attached it costs two
/// calls, and in a build without NVTX's header it does nothing.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) noexcept;
  ~ProfilerRange();
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace millpond
