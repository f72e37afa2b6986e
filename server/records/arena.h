// Cuts the exported memory into slabs, and hands out room by appending to an open one.
//
// A slab goes free → open → sealed → free. It is free again when nothing refers to it: not the
// arena, which lets go when the last live byte dies; not a reply that is still being sent from it;
// and, once the arena is exposed, not the Retired that the sessions hold until every reader has
// let go.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "common/base/shared.h"
#include "common/protocol/descriptor.h"

namespace stele::server {

class Arena;
class Entry;

// What the arena knows of a long string, whose extents it holds.
struct ExtentHolder {
  Entry* owner = nullptr;  // null until the string is stored
};

struct Slab final : Shared {
  void on_unreferenced() override;

  Arena* arena = nullptr;
  char* base = nullptr;
  uint32_t used_bytes = 0;
  uint32_t live_bytes = 0;
  uint32_t generation = 0;
  bool sealed = false;
  // A slab holds records, which can be walked; or extents of these; or buckets, which fill it.
  std::vector<ExtentHolder*> holders;
};

// Who asks for room. Each may dig deeper into the free slabs than the one before, so compaction
// always has a slab, and values that are being read displace values that are only written.
enum class Claim : uint8_t { kWrite, kPublish, kCompact };

class Arena {
 public:
  struct Retired {
    Ref<Slab> hold;
    uint32_t slab;
    uint32_t generation;
  };

  // `slab_bytes` is a power of two, or zero to suit the arena's size.
  Arena(std::span<char> memory, size_t slab_bytes);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Null or empty if there is no room.
  char* allocate_record(size_t bytes, Claim claim);
  // Up to `bytes`: an extent ends where its slab does.
  std::span<char> allocate_extent(size_t bytes, Claim claim);
  char* allocate_slab(Claim claim);
  void release(const char* at, size_t bytes);
  // Whether a value of this size and its record would find room.
  bool has_room(size_t bytes, Claim claim) const;

  bool contains(const void* at) const {
    return reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(base_) < bytes();
  }
  Slab& slab_of(const void* at) { return slabs_[offset_of(at) >> slab_shift_]; }
  char* base() const { return base_; }
  size_t offset_of(const void* at) const { return static_cast<const char*>(at) - base_; }
  protocol::Extent extent_of(const void* at, size_t bytes);

  // From now on a proxy may be reading any of it, so every slab is retired before it is reused.
  void expose() { exposed_ = true; }
  bool exposed() const { return exposed_; }
  // Slabs that have emptied since then. The caller takes them over.
  std::vector<Retired>& retired() { return retired_; }

  // The sealed slab with the fewest live bytes that can be moved, if it has at most
  // `max_live_bytes`.
  Slab* emptiest(size_t max_live_bytes);
  // Counting slabs that only wait to be reused, which need no more work.
  bool short_of_slabs() const { return slabs_.size() - held_slabs_ < 2 * write_reserve_; }
  // Whether writes will soon find none, unless those that wait come back.
  bool few_free_slabs() const { return free_.size() <= write_reserve_ + write_reserve_ / 2; }
  bool mostly_dead() const;

  // A slab is idle if it stays free from one call of the first to the next. The second hands out,
  // once each, the idle ones that have been written to, so that their pages can be given back.
  void note_idle_slabs();
  bool has_idle_slab() const { return untouched_slabs_ < idle_slabs_; }
  std::span<char> take_idle_slab();

  size_t bytes() const { return slabs_.size() << slab_shift_; }
  size_t slab_bytes() const { return size_t{1} << slab_shift_; }
  size_t free_slabs() const { return free_.size(); }
  size_t waiting_slabs() const { return slabs_.size() - held_slabs_ - free_.size(); }
  uint64_t reused_slabs() const { return reused_slabs_; }
  uint64_t released_bytes() const { return released_bytes_; }

 private:
  friend struct Slab;

  size_t reserve_for(Claim claim) const;
  Slab* slab_with_room(Slab*& open, size_t bytes, Claim claim);
  char* take(Slab& slab, size_t bytes);
  void let_go_if_dead(Slab& slab);

  char* base_;
  unsigned slab_shift_;
  std::vector<Slab> slabs_;
  size_t write_reserve_;
  // A stack, so that memory which is already resident and cached is used first.
  std::vector<Slab*> free_;
  // These count from the bottom of that stack.
  size_t untouched_slabs_;
  size_t idle_slabs_ = 0;
  size_t fewest_free_slabs_ = 0;  // since note_idle_slabs()
  std::vector<Retired> retired_;
  // Moved values have slabs of their own: they outlive fresh ones, and writes may not use up the
  // reserve through them.
  std::array<Slab*, 2> open_records_{};
  std::array<Slab*, 2> open_extents_{};
  bool exposed_ = false;
  size_t held_slabs_ = 0;  // open or sealed
  size_t live_bytes_ = 0;
  uint64_t released_bytes_ = 0;
  uint64_t reused_slabs_ = 0;
};

}  // namespace stele::server
