// Makes, moves, describes and destroys entries, and counts their bytes. It knows nothing of the
// index. All writes to an entry's stamp, key and value are here, and with them two invariants:
//
// - Once the arena is exposed, a record's key and payload do not change until its slab is reused.
// - A stamp changes before the change that it stands for can be seen, and never comes back.
//
// Stamps also tell which entries have kept their values since a mark: those with a stamp from
// before it, and those with an odd one, which stands in for such a stamp.
//
// Nothing here waits or fails: what finds no room in the arena goes on the heap.
#pragma once

#include <memory>
#include <string_view>

#include "common/protocol/descriptor.h"
#include "server/records/arena.h"
#include "server/records/blob.h"
#include "server/records/entry.h"

namespace stele::server {

class Records {
 public:
  // Goes on reading objects between updates.
  class Borrower {
   public:
    // Its key has let go of it. The borrower takes it if it still needs it.
    virtual void take_over(std::unique_ptr<Object>& object) = 0;

   protected:
    ~Borrower() = default;
  };

  Records(std::span<char> memory, size_t slab_bytes, uint64_t first_stamp);

  // A new entry has no expiry.
  Entry* make(std::string_view key, std::string_view value, Claim claim);
  Entry* make(std::string_view key, std::unique_ptr<Blob> blob, Claim claim);
  Entry* make(std::string_view key, Type type, std::unique_ptr<Object> object);
  // Only if it can_pack().
  Entry* make_packed(std::string_view key, const Editable& hash, Claim claim);
  bool can_pack(std::string_view key, const Editable& hash) const;
  // Whether a record can hold a payload that cannot be cut into extents.
  bool fits_record(std::string_view key, size_t payload_bytes) const;
  // Of a string or a hash that lies in its entry.
  Entry* copy(const Entry& entry, std::string_view key, Claim claim);

  // Replaces the value where it lies, if nobody can be reading it and it fits exactly.
  bool overwrite(Entry& entry, std::string_view value);
  // Destroys `entry`, and returns one with its value and metadata under `key`.
  Entry* move(Entry& entry, std::string_view key, Claim claim);
  // Blob::move_out_of, for a stored blob, which must then be moved for its list to be right.
  size_t move_pieces(Entry& entry, const Slab* slab, Claim claim);
  // Returns its object, if it has one and the borrower has no use for it. That is no longer counted
  // here, and may take long to free.
  std::unique_ptr<Object> destroy(Entry& entry);
  // It may be null.
  void set_borrower(Borrower* borrower) { borrower_ = borrower; }

  uint64_t new_stamp() { return next_stamp_ += 2; }
  // The entry stays on its side of the mark.
  void restamp(Entry& entry) { set_stamp(entry, new_stamp() | (predates_mark(entry) ? 1 : 0)); }

  // All entries so far predate it, and none that is made later.
  void set_mark() { mark_ = new_stamp(); }
  bool predates_mark(const Entry& entry) const {
    return entry.stamp() < mark_ || entry.stamp() % 2 != 0;
  }
  // For a new entry that nobody has seen, with the value of one that predated the mark.
  void backdate(Entry& entry) { set_stamp(entry, entry.stamp() | 1); }
  void restamp_past_mark(Entry& entry) { set_stamp(entry, new_stamp()); }

  // Whether all of a string is in the arena.
  bool describable(const Entry& entry) const;
  // Fills in all but the time to live.
  void describe(const Entry& entry, protocol::Grant& grant);

  // The longest key and value that a record holds together. It bounds the waste at a slab's end.
  size_t max_inline_bytes() const { return max_inline_bytes_; }
  bool fits_arena(std::string_view key) const;

  static size_t memory_bytes(const Entry& entry);
  void account_edit(size_t bytes_before, size_t bytes_after) {
    live_bytes_ += bytes_after - bytes_before;
  }
  size_t live_bytes() const { return live_bytes_; }
  // Of strings and packed hashes that found no room in the arena.
  size_t heap_string_bytes() const { return heap_string_bytes_; }

  Arena& arena() { return arena_; }
  const Arena& arena() const { return arena_; }

 private:
  bool fits_inline(std::string_view key, std::string_view value) const;
  Entry* place(std::string_view key, Entry::Kind kind, std::string_view payload, Claim claim);
  Entry* place_pointer(std::string_view key, Entry::Kind kind, const void* pointer, Claim claim);
  Entry* place_blob(std::string_view key, Blob* blob, Claim claim);
  void unplace(Entry& entry);
  size_t heap_string_bytes_of(const Entry& entry) const;
  static void fill(Entry& entry, size_t key_bytes, std::string_view payload);
  void set_stamp(Entry& entry, uint64_t stamp);

  Arena arena_;
  size_t max_inline_bytes_;
  uint64_t next_stamp_;  // even
  uint64_t mark_ = 0;
  Borrower* borrower_ = nullptr;
  size_t live_bytes_ = 0;
  size_t heap_string_bytes_ = 0;
  std::string scratch_;  // a payload on its way into a record
};

}  // namespace stele::server
