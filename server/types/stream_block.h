// A run of a stream's entries in one heap block. It starts with the field names of its first entry,
// which every entry with the same names shares. Then come the entries:
//
//   head     the bytes of the next three, times four, plus the flags
//   id       milliseconds since the block's first id, and a sequence number, which within that
//            first millisecond also counts from it
//   count    of the fields, if the entry has names of its own
//   texts    the values, each after its name in that case
//   tail     the bytes of all the above, written backwards, for walking that way
//
// Numbers take seven bits a byte. A text is twice its length and then its bytes or, if it spells an
// integer, one odd number. A deleted entry keeps its place, so positions, which are byte offsets,
// never change. The ids of the other entries ascend.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>

#include "server/types/digits.h"
#include "server/types/stream_id.h"

namespace stele::server {

// Names and values in turn.
using StreamFields = std::span<const std::string_view>;

// The settings stream-node-max-bytes and stream-node-max-entries. Zero is no bound.
struct StreamBlockLimits {
  uint64_t bytes = 0;
  uint64_t entries = 0;
};

class StreamBlock {
 public:
  // Of one entry's names and values, and of a block before its last entry.
  static constexpr size_t kMaxTextBytes = size_t{1} << 30;

  // A view, which is valid until the block is appended to.
  class Item {
   public:
    StreamId id() const { return id_; }
    bool deleted() const { return deleted_; }
    size_t position() const { return position_; }
    size_t next_position() const { return next_position_; }

    size_t field_count() const {
      const char* count = names_ != nullptr ? names_ : fields_;
      return take_number(count);
    }
    // Calls `visit(std::string_view)` for names and values in turn. A view lasts for that call.
    template <typename Visit>
    void for_each_text(Visit&& visit) const {
      const char* values = fields_;
      const char* shared_names = names_;
      const char*& names = names_ != nullptr ? shared_names : values;
      for (size_t left = take_number(names); left > 0; --left) {
        take_text(names, visit);
        take_text(values, visit);
      }
    }

   private:
    friend class StreamBlock;

    StreamId id_;
    const char* names_ = nullptr;  // the block's, if it shares them
    const char* fields_ = nullptr;
    size_t position_ = 0;
    size_t next_position_ = 0;
    bool deleted_ = false;
  };

  // With its first entry, and room for at least `expected_bytes`.
  StreamBlock(std::pmr::memory_resource& heap, StreamId id, StreamFields fields,
              size_t expected_bytes);
  StreamBlock(std::pmr::memory_resource& heap, const StreamBlock& other);
  StreamBlock(const StreamBlock&) = delete;
  StreamBlock& operator=(const StreamBlock&) = delete;
  ~StreamBlock() { heap_.deallocate(bytes_, capacity_, 1); }

  // The entries that are not deleted. There may be none.
  size_t size() const { return size_; }
  // The position of the first of those, or else end().
  size_t front() const { return front_; }
  size_t end() const { return end_; }
  Item at(size_t position) const;
  // The position of the first entry, not deleted, whose id is at least `id`, or else end().
  size_t seek(StreamId id) const;
  // The position of the entry before, deleted or not. `position` is above front().
  size_t previous(size_t position) const;
  // Of the entry that was appended last, deleted or not.
  StreamId last_id() const;

  // Whether Redis would put these fields in the same node, so that `~` trims the same entries.
  bool has_room(StreamFields fields, StreamBlockLimits limits) const;
  // `id` is above the first entry's and those of all that are not deleted.
  void append(StreamId id, StreamFields fields);
  void erase(const Item& item);
  void shrink_to_fit() { set_capacity(end_); }

 private:
  static constexpr uint64_t kDeleted = 1;
  static constexpr uint64_t kOwnNames = 2;

  static uint64_t take_number(const char*& at) {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = static_cast<uint8_t>(*at++);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
  }
  template <typename Visit>
  static void take_text(const char*& at, Visit&& visit) {
    const uint64_t code = take_number(at);
    if (code % 2 == 0) {
      visit(std::string_view(at, code / 2));
      at += code / 2;
    } else {
      const auto magnitude = static_cast<int64_t>(code / 4);
      visit(Digits((code & 2) != 0 ? -magnitude : magnitude).view());
    }
  }

  bool has_names(StreamFields fields) const;
  // Returns where the `bytes` go.
  char* extend(size_t bytes);
  void set_capacity(size_t bytes);

  std::pmr::memory_resource& heap_;
  StreamId first_id_;
  char* bytes_ = nullptr;
  size_t capacity_ = 0;
  size_t end_ = 0;
  size_t front_ = 0;
  size_t listpack_bytes_ = 0;  // what Redis would take for the names and the entries
  uint32_t size_ = 0;
  uint32_t deleted_ = 0;
};

}  // namespace stele::server
