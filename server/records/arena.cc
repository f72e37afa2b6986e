#include "server/records/arena.h"

#include <algorithm>
#include <bit>
#include <cassert>

#include "common/protocol/record.h"

namespace stele::server {
namespace {

constexpr size_t kMinSlabBytes = size_t{4} << 10;
constexpr size_t kMaxSlabBytes = size_t{1} << 20;
// Enough that the few open and reserved slabs are a small share.
constexpr size_t kWantedSlabs = 128;

size_t suitable_slab_bytes(size_t arena_bytes) {
  return std::clamp(std::bit_floor(arena_bytes / kWantedSlabs), kMinSlabBytes, kMaxSlabBytes);
}

}  // namespace

void Slab::on_unreferenced() {
  used_bytes = 0;
  arena->free_.push_back(this);
  ++arena->reused_slabs_;
}

Arena::Arena(std::span<char> memory, size_t slab_bytes)
    : base_(memory.data()),
      slab_shift_(
          std::countr_zero(slab_bytes != 0 ? slab_bytes : suitable_slab_bytes(memory.size()))),
      slabs_(memory.size() >> slab_shift_),
      write_reserve_(2 + slabs_.size() / 128),
      untouched_slabs_(slabs_.size()) {
  free_.reserve(slabs_.size());
  for (size_t i = slabs_.size(); i-- > 0;) {
    slabs_[i].arena = this;
    slabs_[i].base = base_ + (i << slab_shift_);
    free_.push_back(&slabs_[i]);
  }
}

char* Arena::allocate_record(size_t bytes, Claim claim) {
  Slab* slab = slab_with_room(open_records_[claim == Claim::kWrite ? 0 : 1], bytes, claim);
  return slab == nullptr ? nullptr : take(*slab, bytes);
}

std::span<char> Arena::allocate_extent(size_t bytes, Claim claim) {
  // A sliver would cost its reader a whole read.
  const size_t min_bytes = protocol::padded(std::min(bytes, slab_bytes() / 32));
  Slab* slab = slab_with_room(open_extents_[claim == Claim::kWrite ? 0 : 1], min_bytes, claim);
  if (slab == nullptr) return {};
  bytes = std::min(bytes, slab_bytes() - slab->used_bytes);
  char* extent = take(*slab, protocol::padded(bytes));
  // The next value starts on a cache line, so that it can be stored past the cache.
  constexpr size_t kLineBytes = 64;
  if (claim == Claim::kWrite) slab->used_bytes += -slab->used_bytes % kLineBytes;
  return {extent, bytes};
}

char* Arena::allocate_slab(Claim claim) {
  Slab* slab = nullptr;
  if (slab_with_room(slab, slab_bytes(), claim) == nullptr) return nullptr;
  slab->sealed = true;
  return take(*slab, slab_bytes());
}

void Arena::release(const char* at, size_t bytes) {
  bytes = protocol::padded(bytes);
  Slab& slab = slab_of(at);
  slab.live_bytes -= bytes;
  live_bytes_ -= bytes;
  released_bytes_ += bytes;
  let_go_if_dead(slab);
}

bool Arena::has_room(size_t bytes, Claim claim) const {
  const size_t slabs = bytes <= slab_bytes() / 8 ? 1 : (bytes >> slab_shift_) + 2;
  return free_.size() >= reserve_for(claim) + slabs;
}

protocol::Extent Arena::extent_of(const void* at, size_t bytes) {
  return {offset_of(at), static_cast<uint32_t>(bytes), slab_of(at).generation};
}

Slab* Arena::emptiest(size_t max_live_bytes) {
  Slab* best = nullptr;
  for (Slab& slab : slabs_) {
    if (!slab.sealed || slab.live_bytes > max_live_bytes) continue;
    const auto being_received = [](const ExtentHolder* holder) { return holder->owner == nullptr; };
    if (std::any_of(slab.holders.begin(), slab.holders.end(), being_received)) continue;
    best = &slab;
    max_live_bytes = slab.live_bytes - 1;
  }
  return best;
}

bool Arena::mostly_dead() const {
  constexpr size_t kToleratedSlabs = 32;
  return held_slabs_ > 2 * (live_bytes_ >> slab_shift_) + kToleratedSlabs;
}

void Arena::note_idle_slabs() { idle_slabs_ = std::exchange(fewest_free_slabs_, free_.size()); }

std::span<char> Arena::take_idle_slab() {
  assert(has_idle_slab() && idle_slabs_ <= free_.size());
  return {free_[untouched_slabs_++]->base, slab_bytes()};
}

size_t Arena::reserve_for(Claim claim) const {
  if (claim == Claim::kWrite) return write_reserve_;
  return claim == Claim::kPublish ? 1 : 0;
}

Slab* Arena::slab_with_room(Slab*& open, size_t bytes, Claim claim) {
  if (open != nullptr) {
    if (open->used_bytes + bytes <= slab_bytes()) return open;
    Slab& full = *std::exchange(open, nullptr);
    full.sealed = true;
    let_go_if_dead(full);
  }
  if (free_.size() <= reserve_for(claim)) return nullptr;
  open = free_.back();
  free_.pop_back();
  for (size_t* count : {&untouched_slabs_, &idle_slabs_, &fewest_free_slabs_}) {
    *count = std::min(*count, free_.size());
  }
  open->retain();
  ++held_slabs_;
  return open;
}

char* Arena::take(Slab& slab, size_t bytes) {
  char* at = slab.base + slab.used_bytes;
  slab.used_bytes += bytes;
  slab.live_bytes += bytes;
  live_bytes_ += bytes;
  return at;
}

void Arena::let_go_if_dead(Slab& slab) {
  if (!slab.sealed || slab.live_bytes > 0) return;
  slab.sealed = false;
  --held_slabs_;
  if (exposed_) {
    const auto index = static_cast<uint32_t>(&slab - slabs_.data());
    retired_.push_back({Ref<Slab>(&slab), index, slab.generation++});
  }
  slab.release();
}

}  // namespace stele::server
