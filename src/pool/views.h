#pragma once

#include <list>
#include <span>
#include <vector>

#include "pool/backing.h"
#include "pool/hold.h"
#include "pool/holes.h"

namespace millpond::pool {

/// Runs of pages mapped a second time, side by side, so that scattered holes serve as one block.
///
/// A block in a view borrows its bytes from their home, and they merge there again when it is
/// freed. The home range therefore never fragments into unbacked holes, and a view stays good for
/// whenever the same pages are free again.
struct View {
  struct Alias {
    Range home;
    Address address;
    bool mapped;
  };

  Range range;
  /// Home ranges, in the view's order. Empty once the view is retired, and takes no new block.
  std::vector<Range> runs;
  std::vector<Alias> aliases;
  size_t live_blocks = 0;
  uint64_t last_use = 0;
  /// What may still be using the view's addresses through freed blocks.
  Hold hold;
};

/// A place in a view.
struct Window {
  View* view = nullptr;
  Address address = 0;
};

/// The views of a pool. The pool's mutex guards it.
class Views {
 public:
  explicit Views(Backing& backing) : backing_(backing) {}
  ~Views();
  Views(const Views&) = delete;
  Views& operator=(const Views&) = delete;

  /// Room for `shape` in an existing view, all of it in `holes`; `parts` gets its home ranges.
  Window find(const Holes& holes, const Shape& shape, std::vector<Range>& parts);

  /// Chooses the runs of a new view, and returns how many bytes they fall short of `size`.
  size_t plan(const Holes& holes, size_t size, std::vector<Range>& runs) const;

  /// Maps the runs as a new view, after making room among the old ones.
  Error create(std::span<const Range> runs);

  /// Retires every view, and removes those that nothing uses.
  Error clear();

  /// After `clear`, unmaps every alias of the pages in `idle`.
  Error unmap_aliases(std::vector<Range> idle);

  Error grant_access_again();

  /// Whether some view stays mapped only until its blocks are freed and idle.
  [[nodiscard]] bool has_retired() const { return views_.size() > cached_.size(); }

  void forget_history() { bytes_mapped_ = 0; }
  /// Bytes mapped into views since `forget_history`.
  [[nodiscard]] size_t bytes_mapped() const { return bytes_mapped_; }

 private:
  /// Bounds both the addresses that idle views take and the time of `find`.
  static constexpr size_t kCachedViews = 128;

  Error map(View& view, std::span<const Range> runs);
  Error unmap(View::Alias& alias);
  void retire(View& view);
  Error destroy_retired();
  Error destroy(std::list<View>::iterator view);

  Backing& backing_;
  std::list<View> views_;
  /// Those not retired, oldest first: searched in that order, a repeated workload repeats its
  /// choices.
  std::vector<View*> cached_;
  uint64_t clock_ = 0;
  size_t bytes_mapped_ = 0;
};

}  // namespace millpond::pool
