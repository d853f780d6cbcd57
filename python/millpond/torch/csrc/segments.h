#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <vector>

namespace millpond::torch {

/// Places the blocks of one private pool in the segments that it has been given. It only keeps
/// books: the owner gets and returns the memory, and guards it.
class Segments {
 public:
  /// A stream, told apart from others that have had its handle.
  struct Owner {
    const void* handle = nullptr;
    /// 0 for PyTorch's own streams. Otherwise CUDA's id, or in a capture the handle's generation.
    uint64_t id = 0;
    bool captured = false;

    // NOLINTNEXTLINE(modernize-use-nullptr): it objects to the compiler's own 0.
    friend auto operator<=>(const Owner&, const Owner&) = default;
  };

  /// A segment serves only requests of its own kind.
  struct Kind {
    /// A freed block is reused only on this stream, which orders the two uses.
    Owner stream;
    /// Small blocks are kept apart, or one of them would split a large hole for good.
    bool small = false;
    /// Or one tag's sleep would take another's blocks with it.
    const char* tag = nullptr;

    // NOLINTNEXTLINE(modernize-use-nullptr): it objects to the compiler's own 0.
    friend auto operator<=>(const Kind&, const Kind&) = default;
  };

  /// A block or a hole.
  struct Piece {
    size_t size = 0;
    char* segment = nullptr;
    Kind kind;
    bool taken = false;
  };

  void add_segment(char* start, size_t size, Kind kind);

  /// The front of the smallest hole that fits, or null.
  char* take(size_t size, Kind kind);

  /// Takes exactly this range. False unless all of it is in one hole.
  bool take_at(char* start, size_t size);

  void give_back(char* block);

  /// Forgets the segments that hold no block, and returns them.
  std::vector<Piece> remove_empty_segments();

  /// The empty segments of the streams that had the handle of `owner` before it, outside capture.
  [[nodiscard]] std::vector<Piece> left_behind_for(const Owner& owner) const;

  /// Gives `heir` those of such segments that are still here.
  void pass_on(const std::vector<Piece>& segments, const Owner& heir);

  /// By address. Together they cover every segment.
  [[nodiscard]] const std::map<char*, Piece>& pieces() const { return pieces_; }

 private:
  using Pieces = std::map<char*, Piece>;
  using Hole = std::tuple<Kind, size_t, char*>;

  static Hole as_hole(Pieces::const_iterator piece);
  void add_hole(char* start, size_t size, const Piece& like);
  [[nodiscard]] bool continues_segment(Pieces::const_iterator piece) const;
  [[nodiscard]] bool is_empty_segment(Pieces::const_iterator piece) const;

  Pieces pieces_;
  std::set<Hole> holes_;
};

}  // namespace millpond::torch
