#include "server/records/blob.h"

#include <algorithm>
#include <cassert>
#include <cstring>

namespace stele::server {

Blob::Blob(Arena& arena, size_t bytes, Claim claim)
    : arena_(arena), size_(bytes), claim_(claim), running_(new protocol::RunningChecksum) {
  commit(0);
}

Blob::~Blob() {
  for (const Piece& piece : pieces_) release(piece);
}

std::span<char> Blob::space() {
  assert(missing_bytes() > 0);
  if (unfilled_.empty()) unfilled_ = pieces_.emplace_back(allocate(missing_bytes(), claim_)).bytes;
  return unfilled_;
}

void Blob::commit(size_t bytes) {
  assert(bytes <= unfilled_.size());
  // Summed now, while the bytes are still in the cache.
  running_->add({unfilled_.data(), bytes});
  advance(bytes);
}

void Blob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::span<char> into = space();
    const size_t step = std::min(into.size(), bytes.size());
    running_->store_and_add(bytes.substr(0, step), into.data());
    advance(step);
    bytes.remove_prefix(step);
  }
}

void Blob::advance(size_t bytes) {
  unfilled_ = unfilled_.subspan(bytes);
  filled_ += bytes;
  if (filled_ < size_) return;
  checksum_ = running_->value();
  running_.reset();
}

Shared& Blob::owner_of(const Piece& piece) const {
  if (piece.heap) return *piece.heap;
  return arena_.slab_of(piece.bytes.data());
}

size_t Blob::move_out_of(const Slab* slab, Claim claim) {
  size_t moved = 0;
  for (Piece& piece : std::exchange(pieces_, {})) {
    if ((piece.heap ? nullptr : &arena_.slab_of(piece.bytes.data())) != slab) {
      pieces_.push_back(std::move(piece));
      continue;
    }
    for (std::span<char> rest = piece.bytes; !rest.empty();) {
      const std::span<char> into = pieces_.emplace_back(allocate(rest.size(), claim)).bytes;
      std::memcpy(into.data(), rest.data(), into.size());
      rest = rest.subspan(into.size());
    }
    moved += piece.bytes.size();
    release(piece);
  }
  return moved;
}

Blob::Piece Blob::allocate(size_t bytes, Claim claim) {
  if (const std::span<char> extent = arena_.allocate_extent(bytes, claim); !extent.empty()) {
    arena_.slab_of(extent.data()).holders.push_back(this);
    return {extent, {}};
  }
  bytes = std::min(bytes, arena_.slab_bytes());
  heap_bytes_ += bytes;
  Ref<Block> block = Block::make(bytes);
  return {{block->data(), bytes}, std::move(block)};
}

void Blob::release(const Piece& piece) {
  if (piece.heap) {
    heap_bytes_ -= piece.bytes.size();
    return;
  }
  std::vector<ExtentHolder*>& listed = arena_.slab_of(piece.bytes.data()).holders;
  listed.erase(std::find(listed.begin(), listed.end(), this));
  arena_.release(piece.bytes.data(), piece.bytes.size());
}

}  // namespace stele::server
