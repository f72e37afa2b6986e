// The state of one key of a batch, and its result. ReadBatch decides where its answer comes from.
// IndexReads looks for those that have no descriptor, and RecordReads reads and validates.
#pragma once

#include <span>
#include <string_view>

#include "proxy/reader/value_memory.h"
#include "proxy/session/descriptor_cache.h"
#include "proxy/session/need.h"

namespace stele::proxy {

struct KeyRead {
  enum class Source : uint8_t {
    // These four have yet to become one of the others.
    kIndex,    // its bucket is to be read
    kLead,     // a slot's record, which must give a descriptor before it can be read for an answer
    kUnknown,  // to be fetched
    kServer,   // nothing is done for it here
    // These are read one-sided, in the last round.
    kRecord,     // the record of a descriptor
    kNearCopy,   // only its stamp; the value is in the near cache
    kCandidate,  // a slot's record, which becomes a descriptor if it is the key's
    kAbsence,    // the version of a bucket that did not have the key
    // These are answers.
    kFetchedValue,
    kMissing,
    kOtherType,
  };

  KeyRead(std::string_view name, uint64_t hash, Need needed, Scope within)
      : descriptor{.key_hash = hash}, key(name), scope(within), need(needed) {}

  bool one_sided() const { return source >= Source::kRecord && source <= Source::kAbsence; }
  size_t bytes_to_read() const { return head_only ? 0 : descriptor.value_bytes; }
  size_t max_reply_bytes() const { return bytes_to_read() * scope.copies; }

  // For kLead, kCandidate and kAbsence it is provisional: `stamp` is the bucket's version,
  // `expires` is only kNever or not, and `value_bytes` is a bound. For an answer only `key_hash`
  // and `value_bytes` have a meaning.
  CachedDescriptor descriptor;
  std::string_view key;
  char* value = nullptr;  // where it lies, once that is known
  Ref<Shared> owner;      // of a large value's memory; others lie in the batch's own
  // What came of reading: a stamp or a version alone, a large value's checksum, or the seconds
  // left.
  uint64_t word = 0;
  Scope scope;
  // Of a fetched value, in the batch's own memory. If `narrowed`, of the range, in what was read.
  uint32_t offset = 0;
  uint16_t shard = 0;
  Need need;
  Source source = Source::kUnknown;
  Fallback why_fetched = Fallback::kNone;
  Fallback refusal = Fallback::kNone;     // why it has no answer; kNone if it has, or may yet
  Fallback unreadable = Fallback::kNone;  // why an earlier attempt found that it must be asked for
  bool head_only : 1 = false;
  bool narrowed : 1 = false;  // the descriptor's extents have been cut down to the range
  bool for_near_cache : 1 = false;
};

static_assert(sizeof(KeyRead) == 128);

struct ReadResult {
  // kOtherType: the key is there, and its type does not suit the need.
  enum class Kind : uint8_t { kFound, kMissing, kOtherType, kAskServer };

  static constexpr int64_t kNeverExpires = -1;

  Kind kind;
  // Why the server was asked, or must be. kNone if the answer cost it nothing.
  Fallback fallback;
  bool from_near_cache;
  protocol::ValueType type;
  int64_t number;         // the length, or the time left
  std::span<char> value;  // the string, the range, or the packed hash
  // If null, the value goes with the batch. Otherwise it stays while this is referenced, and has
  // margins (value_memory.h), into which every user must write the same bytes.
  Shared* owner;
};

// Has the record read, now that the key has a real descriptor and `part` of it gives what is
// needed.
void plan_read(KeyRead& key, RecordPart part);
// Once its batch is done.
ReadResult result_of(const KeyRead& read);

}  // namespace stele::proxy
