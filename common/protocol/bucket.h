// A bucket of a database's key index, which lies in the arena for proxies to read.
//
// A bucket that has a version and fits its checksum is *sealed*: it was so between two updates. One
// with no version is *open*, and says nothing. A version never comes back, so one that is read
// again unchanged shows that the bucket's keys have stayed as they were.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "common/protocol/record.h"

namespace stele::protocol {

// Where a key's record is, in one word. From the top:
//
//   15 bits  the tag, which is the top of the key's hash
//    1 bit   whether the key expires
//   36 bits  the record's offset in the arena, in words
//   10 bits  its length, in units of 64 bytes, less one
//    2 bits  the form
//
// With Form::kAsk, the low 48 bits are instead a pointer of the server's. Zero is an empty slot.
class Slot {
 public:
  enum class Form : uint8_t {
    kAsk,     // the record cannot be read
    kWhole,   // it holds the value
    kListed,  // it lists the value's extents
    kHead,    // it says only that the key exists, with its type and its deadline
  };

  static constexpr uint64_t kMaxOffset = (uint64_t{1} << 39) - 1;

  static constexpr uint32_t tag_of(uint64_t hash) { return hash >> kTagShift; }
  static constexpr Slot shown(uint64_t hash, bool expires, Form form, uint64_t offset,
                              size_t bytes) {
    return {hash, expires,
            offset / 8 << 12 | (bytes - 1) / kLengthUnit << 2 | static_cast<uint64_t>(form)};
  }
  static constexpr Slot ask(uint64_t hash, bool expires, uint64_t address) {
    return {hash, expires, address};
  }

  Slot() = default;

  bool empty() const { return bits_ == 0; }
  uint32_t tag() const { return tag_of(bits_); }
  bool expires() const { return (bits_ & kExpires) != 0; }
  Form form() const { return static_cast<Form>(bits_ & 3); }
  uint64_t address() const { return bits_ & (kExpires - 1); }
  uint64_t offset() const { return (address() >> 12) * 8; }
  // At least the record's, so it may reach past the slab's end.
  size_t bytes() const { return ((bits_ >> 2 & 1023) + 1) * kLengthUnit; }

 private:
  static constexpr int kTagShift = 49;
  static constexpr uint64_t kExpires = uint64_t{1} << 48;
  static constexpr size_t kLengthUnit = 64;
  static_assert(1024 * kLengthUnit == kMaxRecordBytes);

  constexpr Slot(uint64_t hash, bool expires, uint64_t place)
      : bits_(uint64_t{tag_of(hash)} << kTagShift | (expires ? kExpires : 0) | place) {}

  uint64_t bits_;
};

inline constexpr uint64_t kOpenVersion = 0;

struct Bucket {
  static constexpr size_t kSlots = 13;
  static constexpr int kFilterBits = 22;

  static constexpr uint32_t filter_bit(uint32_t tag) { return 1U << tag % kFilterBits; }

  uint64_t version;  // from the counter that gives stamps, so it is above its records'
  uint64_t checksum;
  uint32_t db : 4;
  uint32_t depth : 6;              // its keys' hashes end in so many bits of its position
  uint32_t filter : kFilterBits;   // of the tags of the keys that found no slot
  uint32_t overflow;               // the server's own
  std::array<Slot, kSlots> slots;  // packed from the front
};

static_assert(sizeof(Bucket) == 128);

// What the checksum must be if the bucket, at that position, is sealed with that version. `seed` is
// the one that the server hashes keys with, so no client can write a value that passes for a
// bucket.
uint64_t bucket_checksum(const Bucket& bucket, uint64_t version, size_t position, uint64_t seed);

// What a copy of a bucket says of a key.
struct Finding {
  enum class Kind : uint8_t {
    kMissing,
    kSlot,       // if the key is anywhere to be read, it is in `slot`
    kSplit,      // it belongs in a later bucket
    kUnsure,     // it may have found no slot, or its tag is there twice
    kNotSealed,  // or not as a part of this database
  };

  Kind kind;
  Slot slot = {};
};

Finding search_bucket(const Bucket& copy, int db, size_t position, uint64_t seed,
                      uint64_t key_hash);

}  // namespace stele::protocol
