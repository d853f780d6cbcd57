#include "segments.h"

namespace millpond::torch {

Segments::Hole Segments::as_hole(Pieces::const_iterator piece) {
  return {piece->second.kind, piece->second.size, piece->first};
}

bool Segments::continues_segment(Pieces::const_iterator piece) const {
  return piece != pieces_.end() && piece->first != piece->second.segment;
}

void Segments::add_hole(char* start, size_t size, const Piece& like) {
  if (size != 0) {
    holes_.insert(as_hole(pieces_.emplace(start, Piece{size, like.segment, like.kind}).first));
  }
}

void Segments::add_segment(char* start, size_t size, Kind kind) {
  add_hole(start, size, {.segment = start, .kind = kind});
}

char* Segments::take(size_t size, Kind kind) {
  const auto hole = holes_.lower_bound({kind, size, nullptr});
  if (hole == holes_.end() || std::get<0>(*hole) != kind) {
    return nullptr;
  }
  char* start = std::get<char*>(*hole);
  return take_at(start, size) ? start : nullptr;
}

bool Segments::take_at(char* start, size_t size) {
  auto found = pieces_.upper_bound(start);
  if (found == pieces_.begin()) {
    return false;
  }
  const auto [hole_start, hole] = *--found;
  const auto before = static_cast<size_t>(start - hole_start);
  if (hole.taken || before + size > hole.size) {
    return false;
  }
  holes_.erase(as_hole(found));
  pieces_.erase(found);
  pieces_.emplace(start, Piece{size, hole.segment, hole.kind, true});
  add_hole(hole_start, before, hole);
  add_hole(start + size, hole.size - before - size, hole);
  return true;
}

void Segments::give_back(char* block) {
  auto piece = pieces_.find(block);
  piece->second.taken = false;
  if (const auto next = std::next(piece); continues_segment(next) && !next->second.taken) {
    piece->second.size += next->second.size;
    holes_.erase(as_hole(next));
    pieces_.erase(next);
  }
  if (continues_segment(piece) && !std::prev(piece)->second.taken) {
    const auto previous = std::prev(piece);
    holes_.erase(as_hole(previous));
    previous->second.size += piece->second.size;
    pieces_.erase(piece);
    piece = previous;
  }
  holes_.insert(as_hole(piece));
}

bool Segments::is_empty_segment(Pieces::const_iterator piece) const {
  return !piece->second.taken && !continues_segment(piece) && !continues_segment(std::next(piece));
}

std::vector<Segments::Piece> Segments::left_behind_for(const Owner& owner) const {
  std::vector<Piece> found;
  for (auto piece = pieces_.begin(); piece != pieces_.end(); ++piece) {
    const Owner& other = piece->second.kind.stream;
    if (other.handle == owner.handle && other.id != 0 && other != owner && !other.captured &&
        is_empty_segment(piece)) {
      found.push_back(piece->second);
    }
  }
  return found;
}

void Segments::pass_on(const std::vector<Piece>& segments, const Owner& heir) {
  for (const Piece& segment : segments) {
    const auto piece = pieces_.find(segment.segment);
    if (piece != pieces_.end() && piece->second.kind == segment.kind && is_empty_segment(piece)) {
      auto hole = holes_.extract(as_hole(piece));
      piece->second.kind.stream = heir;
      hole.value() = as_hole(piece);
      holes_.insert(std::move(hole));
    }
  }
}

std::vector<Segments::Piece> Segments::remove_empty_segments() {
  std::vector<Piece> removed;
  for (auto hole = holes_.begin(); hole != holes_.end();) {
    const auto piece = pieces_.find(std::get<char*>(*hole));
    if (!is_empty_segment(piece)) {
      ++hole;
      continue;
    }
    removed.push_back(piece->second);
    pieces_.erase(piece);
    hole = holes_.erase(hole);
  }
  return removed;
}

}  // namespace millpond::torch
