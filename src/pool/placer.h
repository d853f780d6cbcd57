#pragma once

#include <array>
#include <span>
#include <vector>

#include "pool/growth.h"
#include "pool/holes.h"
#include "pool/ledger.h"
#include "pool/state.h"

namespace millpond::pool {

/// An allocation that missed, and what has been learnt while serving it.
struct Request {
  size_t size = 0;
  size_t alignment = 0;
  /// A stream's lane, a capture's, or the shared one.
  Lane* lane = nullptr;
  /// The stream, if it may be made to wait; otherwise the host does.
  StreamHandle stream = nullptr;
  CaptureSite site;

  /// Memory is short: look at every hole, and take the smallest slab that will do.
  bool frugal = false;
  /// The device refused more than this.
  size_t device_room = SIZE_MAX;
  bool views_refused = false;
};

/// Finds a place for a request in its own lane and the shared one, and otherwise makes one by
/// growing or by moving pages. It never waits. The pool's mutex guards it, and no lane may be
/// locked at a call. Calls may throw std::bad_alloc, losing nothing.
class Placer {
 public:
  Placer(State& state, Guards& guards, Ledger& ledger)
      : state_(state), guards_(guards), ledger_(ledger), growth_(state) {}

  /// The block, if one lane has room for it as it stands; otherwise 0.
  Address take_cached(Request& request);

  struct Outlook {
    Address address = 0;
    bool needs_only_a_view = false;
  };

  /// The block, if `place` would need neither growth nor a new view; otherwise which it would.
  Outlook place_without_driver(Request& request);

  /// The block, or 0 if there is no room.
  Result<Address> place(Request& request);

  /// Whether `place` would succeed if it had all of `other`'s blocks too.
  bool would_fit_with(Request& request, Lane& other);

 private:
  /// The lanes that may serve a request, locked.
  class Sources {
   public:
    Sources(const Request& request, Lane& shared, Lane* other = nullptr);
    ~Sources();
    Sources(const Sources&) = delete;
    Sources& operator=(const Sources&) = delete;
    [[nodiscard]] std::span<Lane* const> lanes() const { return {lanes_.data(), count_}; }

   private:
    std::array<Lane*, 4> lanes_{};
    size_t count_ = 0;
  };

  /// A finished block, growth, a new view over `runs_`, or none of them.
  struct Decision {
    Address address = 0;
    std::optional<Growth::Step> step;
    bool make_view = false;
  };

  static bool wants_slot(const Request& request);
  static Shape shape_of(const Request& request);
  [[nodiscard]] size_t room_for(const Request& request) const;
  [[nodiscard]] bool can_use_view(const Request& request) const;
  // The lane is locked for these two.
  [[nodiscard]] size_t share_left(const Lane& lane) const;
  [[nodiscard]] bool is_past_its_share(const Request& request) const;

  Address take_from(const Sources& sources, Request& request);
  Decision decide(Request& request);
  Decision decide_within_lane(Request& request);
  Error carry_out(const Decision& decision, Request& request);
  Address commit(Request& request, Window window);
  void stock(Lane& lane, Range block);
  Result<Address> place_guarded(Request& request);
  void record(Request& request, Address address, size_t size, Ledger::Live::node_type entry);

  State& state_;
  Guards& guards_;
  Ledger& ledger_;
  Growth growth_;
  Holes holes_;
  std::vector<Range> parts_;
  std::vector<Range> runs_;
};

}  // namespace millpond::pool
