// What a command needs to know of a key, and so which part of a record has to be read for it.
#pragma once

#include <cstdint>

#include "common/protocol/record.h"

namespace stele::proxy {

enum class Need : uint8_t {
  // Of a key of any type. As in Redis, these do not count as using it.
  kType,
  kSecondsLeft,
  kMillisecondsLeft,  // only the server can tell, unless the key is missing or never expires
  // Of a string.
  kLength,
  kRange,
  kString,
  // Of a hash.
  kFields,
};

// What a command's other arguments add to that.
struct Scope {
  // For Need::kRange, as GETRANGE takes them. No string is long enough for more bits to matter.
  int32_t start = 0;
  int32_t stop = 0;
  // How many times over the reply may hold the value, as that of HMGET can.
  uint32_t copies = 1;
};

constexpr bool uses_key(Need need) { return need >= Need::kLength; }

constexpr bool suits(Need need, protocol::RecordKind kind) {
  using protocol::ValueType;
  return !uses_key(need) ||
         type_of(kind) == (need == Need::kFields ? ValueType::kHash : ValueType::kString);
}

enum class RecordPart : uint8_t {
  kHead,  // the header and the key
  kValue,
  kNone,  // what is needed is on the server's heap
};

constexpr RecordPart part_for(Need need, protocol::RecordKind kind) {
  if (!uses_key(need) || !suits(need, kind)) return RecordPart::kHead;
  if (!has_readable_payload(kind)) return RecordPart::kNone;
  return need == Need::kLength ? RecordPart::kHead : RecordPart::kValue;
}

}  // namespace stele::proxy
