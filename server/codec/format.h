// The constants of RDB, the format of Redis's snapshots and of what DUMP gives.
#pragma once

#include <bit>
#include <cstdint>

namespace stele::server::rdb {

// Numbers are copied to and from the format as they lie in memory.
static_assert(std::endian::native == std::endian::little);

// Redis 7.0's.
inline constexpr uint16_t kVersion = 10;
// Redis 8.8's. Valkey's went the same way as far as 11, and then on from 80.
inline constexpr uint16_t kNewestRedisVersion = 14;
inline constexpr uint16_t kValkeyVersion = 80;

constexpr bool is_readable(uint64_t version) {
  return version <= kNewestRedisVersion || version == kValkeyVersion;
}

// The byte before a value, which tells its type and layout.
enum class Form : uint8_t {
  kString = 0,
  kList = 1,
  kSet = 2,
  kSortedSetWithTextScores = 3,
  kHash = 4,
  kSortedSet = 5,
  kHashZipmap = 9,
  kListZiplist = 10,
  kSetIntset = 11,
  kSortedSetZiplist = 12,
  kHashZiplist = 13,
  kListOfZiplists = 14,
  kStream1 = 15,
  kHashListpack = 16,
  kSortedSetListpack = 17,
  kListOfListpacks = 18,
  kStream2 = 19,
  kSetListpack = 20,           // since version 11
  kStream3 = 21,               // likewise
  kHashListpackWithTtls = 25,  // since 12. A hash stays so after its last TTL has gone.
  kStream4 = 26,               // since 13
  kStream5 = 27,               // since 14
};

// What may stand in place of a Form.
namespace opcode {

inline constexpr uint8_t kSlotSizes = 244;
inline constexpr uint8_t kFunctionLibrary = 245;  // its source, as a string
// The same, in the layout of Redis 7.0's release candidates.
inline constexpr uint8_t kEarlyFunctionLibrary = 246;
inline constexpr uint8_t kModuleState = 247;
inline constexpr uint8_t kIdleSeconds = 248;
inline constexpr uint8_t kFrequency = 249;
inline constexpr uint8_t kProperty = 250;  // of the file: a name and a value
inline constexpr uint8_t kDatabaseSizes = 251;
inline constexpr uint8_t kExpiryMs = 252;
inline constexpr uint8_t kExpirySeconds = 253;
inline constexpr uint8_t kDatabase = 254;
inline constexpr uint8_t kEnd = 255;  // the checksum follows

}  // namespace opcode

// What each node of a kListOfListpacks is.
inline constexpr uint64_t kPlainNode = 1;  // one huge element
inline constexpr uint64_t kPackedNode = 2;

// The first byte of a length, or of a string. One below kLength14 is the length itself.
namespace prefix {

inline constexpr uint8_t kLength14 = 0x40;  // with the high six bits
inline constexpr uint8_t kLength32 = 0x80;
inline constexpr uint8_t kLength64 = 0x81;
inline constexpr uint8_t kInteger8 = 0xc0;
inline constexpr uint8_t kInteger16 = 0xc1;
inline constexpr uint8_t kInteger32 = 0xc2;
inline constexpr uint8_t kCompressed = 0xc3;

}  // namespace prefix

}  // namespace stele::server::rdb
