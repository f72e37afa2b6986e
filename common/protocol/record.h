// A record, as it lies in the arena.
//
//   0       8          16      20             24    24 + key
//   ┌───────┬──────────┬───────┬──────────────┬─────┬─────────┬───────────────────┐
//   │ stamp │ deadline │ sizes │ access, kind │ key │ payload │ payload's checksum│
//   └───────┴──────────┴───────┴──────────────┴─────┴─────────┴───────────────────┘
//
// Records and extents start at multiples of 8, and none crosses the end of a slab. Integers are
// little-endian.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stele::protocol {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kStampBytes = 8;
inline constexpr size_t kRecordHeaderBytes = 24;
// The low half of what checksum.h gives.
inline constexpr size_t kRecordChecksumBytes = 4;
// No descriptor holds this stamp.
inline constexpr uint64_t kDeadStamp = 0;
inline constexpr int64_t kNoDeadline = -1;
inline constexpr int kKeyLengthBits = 14;
inline constexpr int kAccessBits = 28;
// A longer key is never in the arena.
inline constexpr size_t kMaxKeyBytes = (size_t{1} << kKeyLengthBits) - 1;
inline constexpr size_t kMaxRecordBytes = size_t{64} << 10;
inline constexpr size_t kMaxValueBytes = size_t{512} << 20;
// From this size on a string lies in extents, and a hash on the server's heap.
inline constexpr size_t kLargeValueBytes = size_t{32} << 10;

constexpr size_t padded(size_t bytes) { return (bytes + 7) & ~size_t{7}; }

enum class ValueType : uint8_t { kString, kHash, kList, kSet, kSortedSet, kStream };

// As TYPE gives it.
constexpr std::string_view type_name(ValueType type) {
  constexpr std::array<std::string_view, 6> kNames = {"string", "hash", "list",
                                                      "set",    "zset", "stream"};
  return kNames[static_cast<size_t>(type)];
}

// What a record's payload is.
enum class RecordKind : uint8_t {
  // A pointer to a value on the server's heap, of the ValueType with the same number. That value is
  // edited with no change to the record, which says only that the key exists, and until when.
  kText,
  kHash,
  kList,
  kSet,
  kSortedSet,
  kStream,
  // These three have their payload's length in `sizes`, and its checksum behind it.
  kInline = 8,  // the string itself
  kPackedHash,  // packed_hash.h
  kListedBlob,  // a pointer, and the string's checksum, of 8 bytes each; then its Extents
  kBlob,        // a pointer to a long string whose extents are not listed
};

inline constexpr size_t kExtentListOffset = 16;

constexpr bool has_readable_payload(RecordKind kind) {
  return kind >= RecordKind::kInline && kind < RecordKind::kBlob;
}

// Nothing for a kind that this build does not know.
constexpr std::optional<ValueType> type_of(RecordKind kind) {
  if (kind <= RecordKind::kStream) return static_cast<ValueType>(kind);
  if (kind < RecordKind::kInline || kind > RecordKind::kBlob) return std::nullopt;
  return kind == RecordKind::kPackedHash ? ValueType::kHash : ValueType::kString;
}

struct RecordHeader {
  RecordKind kind() const { return static_cast<RecordKind>(kind_bits); }
  size_t key_bytes() const { return has_readable_payload(kind()) ? sizes & kMaxKeyBytes : sizes; }
  size_t payload_bytes() const {
    return has_readable_payload(kind()) ? sizes >> kKeyLengthBits : sizeof(uint64_t);
  }

  uint64_t stamp;
  int64_t deadline_ms;  // by the server's wall clock
  uint32_t sizes;
  uint32_t access : kAccessBits;  // the server's own
  uint32_t kind_bits : 4;
};

static_assert(sizeof(RecordHeader) == kRecordHeaderBytes);

}  // namespace stele::protocol
