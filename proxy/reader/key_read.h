// The state of one key of a batch. ReadBatch decides where its answer comes from, and RecordReads
// reads and validates those whose source is a record.
#pragma once

#include <span>
#include <string_view>

#include "proxy/reader/descriptor_cache.h"
#include "proxy/reader/value_memory.h"

namespace stele::proxy {

struct KeyRead {
  enum class Source : uint8_t {
    kUnknown,   // to be fetched
    kRecord,    // a one-sided read of the record
    kNearCopy,  // the near cache, and a one-sided read of the stamp
    kFetchedValue,
    kMissing,
    kOtherType,
    kServer,  // nothing is done for it here
  };

  bool one_sided() const { return source == Source::kRecord || source == Source::kNearCopy; }

  // Unless one_sided(), only its `key_hash` and `value_bytes` have a meaning.
  CachedDescriptor descriptor;
  std::string_view key;
  char* value;          // where it lies, once that is known
  Ref<Shared> owner;    // of a large value's memory; others lie in the batch's own
  uint64_t near_stamp;  // as read
  uint64_t checksum;    // of a large value, once digested
  uint32_t offset;      // in the batch's own memory, while that may still move
  uint16_t shard;
  Source source;
  Fallback why_fetched;
  Fallback refusal;  // why it has no answer; kNone if it has, or may yet
  bool for_near_cache;
};

}  // namespace stele::proxy
