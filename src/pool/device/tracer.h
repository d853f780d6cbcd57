#pragma once

#include "pool/options.h"
#include "pool/tag_names.h"
#include "pool/units.h"
#include "trace/recorder.h"

namespace millpond::pool {

/// Tells the recorder of traces about one pool's calls. Thread-safe.
class Tracer {
 public:
  explicit Tracer(const Options& options)
      : is_traced_(options.source != Source::kForeign), source_(source_of(options)) {}

  /// An allocation, or for size 0 a free. Does nothing for a null block, or while no trace is on.
  void record(const void* block, size_t size, StreamHandle stream, const Tag* tag) const noexcept {
    if (trace::is_on() && is_traced_ && block != nullptr) [[unlikely]] {
      trace::record({.address = block,
                     .size = size,
                     .stream = stream,
                     .tag = name_of(tag),
                     .source = source_});
    }
  }

  /// The outcome of an allocation.
  Result<void*> record(Result<void*> block, size_t size, StreamHandle stream) const noexcept {
    if (trace::is_on()) [[unlikely]] {
      block.ok() ? record(*block, size, stream, current_tag())
                 : record_failure(block.error(), size, stream, current_tag());
    }
    return block;
  }

  /// A request that failed. Only a lack of memory gets a row, but any failure writes the trace out,
  /// as the program may end there.
  [[gnu::cold]] void record_failure(Error error, size_t size, StreamHandle stream,
                                    const Tag* tag) const noexcept {
    if (trace::is_on() && is_traced_ && error == Error::MemoryAllocationFailed && size != 0) {
      trace::record({.size = size, .stream = stream, .tag = name_of(tag), .source = source_});
    }
    trace::flush();
  }

 private:
  static trace::Source source_of(const Options& options) {
    if (options.source == Source::kPinned) {
      return trace::kPinned;
    }
    return options.device.is_cpu() ? trace::kCpu
                                   : static_cast<trace::Source>(options.device.index());
  }

  bool is_traced_;
  trace::Source source_;
};

}  // namespace millpond::pool
