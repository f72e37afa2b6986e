// The storage of a HashIndex: an array of cache-line buckets that grows and shrinks at its end, and
// never moves. Segment k holds buckets [2^(k-1), 2^k), and is touched only as it fills.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace stele {

struct alignas(64) Bucket {
  static constexpr size_t kSlots = 7;

  // A chain is packed from its front, so the first zero slot ends it.
  std::array<uint64_t, kSlots> slots;
  Bucket* overflow;
};

class Buckets {
 public:
  Buckets() = default;
  Buckets(const Buckets&) = delete;
  Buckets& operator=(const Buckets&) = delete;
  ~Buckets() { clear(); }

  size_t size() const { return size_; }
  size_t memory_bytes() const { return (size_ + overflows_) * sizeof(Bucket); }
  Bucket& operator[](size_t i) const { return segments_[std::bit_width(i)][i - std::bit_floor(i)]; }

  void push_back();
  // Whatever slots the last bucket still has are lost.
  void pop_back();
  void clear();

  void add_slot(Bucket& chain, uint64_t slot);
  // Fills the hole at `slot`, which lies in `chain`, with the chain's last slot.
  void remove_slot(Bucket& chain, uint64_t& slot);
  // Moves the slots of `from` for which `moves` is true to `to`.
  template <typename Predicate>
  void move_slots(Bucket& from, Bucket& to, Predicate moves) {
    Bucket taken = from;
    from = {};
    for (Bucket* bucket = &taken; bucket != nullptr; bucket = bucket->overflow) {
      for (const uint64_t slot : bucket->slots) {
        if (slot != 0) add_slot(moves(slot) ? to : from, slot);
      }
    }
    free_overflow(taken);
  }

 private:
  void free_overflow(Bucket& chain);

  std::vector<Bucket*> segments_;
  size_t size_ = 0;
  size_t overflows_ = 0;
};

}  // namespace stele
