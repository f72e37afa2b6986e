#include "proxy/reader/record_reads.h"

#include <cassert>

#include "common/protocol/bucket.h"
#include "common/protocol/record.h"
#include "common/protocol/safeguards.h"
#include "proxy/reader/record_checks.h"

namespace stele::proxy {
namespace {

using Source = KeyRead::Source;

// After this much, other clients get a turn.
constexpr size_t kDigestTurnBytes = size_t{512} << 10;
constexpr size_t kMaxIdleRecordBytes = size_t{2} << 20;

// The record's header has served its purpose by the time that anyone uses the margin.
static_assert(protocol::kRecordHeaderBytes >= kValueMarginBefore);

size_t value_offset(const CachedDescriptor& descriptor) {
  return protocol::kRecordHeaderBytes + descriptor.key_bytes;
}

char* record_of(const KeyRead& key) { return key.value - value_offset(key.descriptor); }

// Of a record that is read into the batch's own memory. A provisional length takes in the checksum.
size_t short_record_bytes(const KeyRead& key) {
  const bool with_checksum =
      key.source == Source::kRecord && key.descriptor.from_index && !key.head_only;
  return value_offset(key.descriptor) + key.bytes_to_read() +
         (with_checksum ? protocol::kRecordChecksumBytes : 0);
}

}  // namespace

RecordReads::RecordReads(net::Loop& loop, const Config& config, const SessionSet& sessions,
                         NearCache& near_cache, const ValueMemory& memory, Owner& owner)
    : loop_(loop),
      sessions_(sessions),
      near_cache_(near_cache),
      memory_(memory),
      owner_(owner),
      verify_checksums_(config.verify_checksums),
      round_(*this),
      turn_timer_(loop.timer([this] { on_completed(); })) {}

Progress RecordReads::start(std::span<KeyRead> keys, Which which) {
  keys_ = keys;
  which_ = which;
  cursor_ = {};
  find_space();
  round_.begin();
  for (KeyRead& key : keys_) {
    if (is_read(key)) queue_reads(key);
  }
  return round_.post() == Progress::kDone ? digest() : Progress::kPending;
}

void RecordReads::trim() {
  assert(!round_.in_flight());
  if (short_records_.size() > kMaxIdleRecordBytes) short_records_ = std::vector<char>();
}

void RecordReads::find_space() {
  size_t bytes = 0;
  for (const KeyRead& key : keys_) {
    if (is_read(key) && !key.descriptor.large) bytes += protocol::padded(short_record_bytes(key));
  }
  if (short_records_.size() < bytes) short_records_.resize(2 * bytes);

  char* next = short_records_.data();
  for (KeyRead& key : keys_) {
    if (!is_read(key)) continue;
    if (key.descriptor.large) {
      find_large_space(key);
    } else {
      key.value = next + value_offset(key.descriptor);
      next += protocol::padded(short_record_bytes(key));
    }
  }
}

void RecordReads::find_large_space(KeyRead& key) {
  LargeValue& large = *key.descriptor.large;
  if (const NearCopy& copy = large.copy(); copy.owner && copy.key == key.key) {
    key.source = Source::kNearCopy;
    key.value = copy.value.data();
    key.owner = copy.owner;
    return;
  }
  const size_t bytes =
      value_offset(key.descriptor) + key.descriptor.value_bytes + kValueMarginAfter;
  key.for_near_cache = near_cache_.wants(large, bytes, loop_.now_ns());
  ValueBuffer buffer =
      key.for_near_cache ? memory_.for_near_cache(bytes) : ValueMemory::for_one_use(bytes);
  key.value = buffer.bytes + value_offset(key.descriptor);
  key.owner = std::move(buffer.owner);
}

void RecordReads::queue_reads(KeyRead& key) {
  if (!round_.attached(key)) {
    key.refusal = Fallback::kLease;
    return;
  }
  const CachedDescriptor& descriptor = key.descriptor;
  Session& session = sessions_[key.shard];
  if (key.need == Need::kSecondsLeft)
    key.word = session.lease().clock().earliest_ms(loop_.now_ns());
  if (key.source == Source::kNearCopy || key.source == Source::kAbsence) {
    return round_.add(key, descriptor.offset, &key.word, sizeof key.word);
  }
  if (!descriptor.large) {
    return round_.add(key, descriptor.offset, record_of(key), short_record_bytes(key));
  }

  const bool copied_in_digest = session.peer().mapping() != nullptr;
  const bool whole = !copied_in_digest && !descriptor.has_extents();
  round_.add(key, descriptor.offset, record_of(key),
             value_offset(descriptor) + (whole ? descriptor.value_bytes : 0));
  if (whole || copied_in_digest) return;
  char* into = key.value;
  for (const protocol::Extent& extent : descriptor.large->extents) {
    round_.add(key, extent.offset, std::exchange(into, into + extent.bytes), extent.bytes);
  }
}

void RecordReads::on_completed() {
  if (digest() == Progress::kDone) owner_.on_validated();
}

Progress RecordReads::digest() {
  for (size_t spent = 0; cursor_.key < keys_.size(); cursor_ = {.key = cursor_.key + 1}) {
    KeyRead& key = keys_[cursor_.key];
    if (!key.descriptor.large || key.source != Source::kRecord || !is_read(key)) continue;
    if (!round_.attached(key)) key.refusal = Fallback::kLease;
    if (cursor_.value_bytes == 0) checksum_.restart();
    while (key.refusal == Fallback::kNone && cursor_.value_bytes < key.descriptor.value_bytes) {
      if (spent >= kDigestTurnBytes) {
        turn_timer_->start(0);
        return Progress::kPending;
      }
      spent += digest_some(key, kDigestTurnBytes - spent);
    }
    key.word = checksum_.value();
  }
  validate();
  return Progress::kDone;
}

size_t RecordReads::digest_some(KeyRead& key, size_t budget_bytes) {
  const protocol::Extent extent = key.descriptor.value_extent(cursor_.extent);
  const size_t bytes = std::min(extent.bytes - cursor_.extent_bytes, budget_bytes);
  char* piece = key.value + cursor_.value_bytes;
  Session& session = sessions_[key.shard];
  if (session.peer().mapping() == nullptr) {
    checksum_.add({piece, bytes});
  } else {
    session.port()->reader().read_mapped(
        session.peer(), extent.offset + cursor_.extent_bytes, bytes,
        [&](std::string_view source) { checksum_.copy_and_add(source, piece); });
  }
  cursor_.value_bytes += bytes;
  cursor_.extent_bytes += bytes;
  if (cursor_.extent_bytes == extent.bytes) {
    ++cursor_.extent;
    cursor_.extent_bytes = 0;
  }
  return bytes;
}

void RecordReads::validate() {
  assert(!round_.in_flight() && cursor_.key == keys_.size());
  const int64_t now_ns = loop_.now_ns();
  for (KeyRead& key : keys_) {
    if (!is_read(key) || key.refusal != Fallback::kNone) continue;
    key.refusal = check(key, now_ns);
    if (key.refusal != Fallback::kNone) continue;
    if (key.owner) update_near_cache(key, now_ns);
    if (key.need == Need::kSecondsLeft && which_ == Which::kAnswers) {
      key.refusal = count_seconds_left(key, now_ns);
    }
  }
}

Fallback RecordReads::check(KeyRead& key, int64_t now_ns) {
  using protocol::enforced;
  using protocol::Safeguard;
  const CachedDescriptor& descriptor = key.descriptor;
  const Fallback lapse = sessions_[key.shard].lease().check_descriptor(descriptor, now_ns);
  if (lapse != Fallback::kNone && enforced(Safeguard::kChecksAfterCompletion)) return lapse;
  if (key.source == Source::kRecord) {
    const Fallback mismatch = check_record(descriptor, key.key, record_of(key));
    return mismatch != Fallback::kNone ? mismatch : check_value(key);
  }
  if (key.source == Source::kNearCopy) return check_stamp(descriptor, &key.word);
  if (key.source != Source::kAbsence) return adopt(key, now_ns);
  // Finding it missing once more would not do: it may have been there in between.
  const bool unchanged =
      key.word == descriptor.stamp ||
      (key.word != protocol::kOpenVersion && !enforced(Safeguard::kMissesConfirmedByVersion));
  return unchanged ? Fallback::kNone : Fallback::kStamp;
}

Fallback RecordReads::check_value(const KeyRead& key) const {
  const CachedDescriptor& descriptor = key.descriptor;
  if (!verify_checksums_ || key.head_only || key.narrowed) return Fallback::kNone;
  const std::string_view value(key.value, descriptor.value_bytes);
  bool intact = false;
  if (descriptor.large) {
    intact = key.word == descriptor.checksum;
  } else {
    intact = descriptor.from_index ? payload_is_intact(value)
                                   : protocol::checksum(value) == descriptor.checksum;
  }
  return intact ? Fallback::kNone : Fallback::kChecksum;
}

Fallback RecordReads::adopt(KeyRead& key, int64_t now_ns) {
  Session& session = sessions_[key.shard];
  CachedDescriptor& descriptor = key.descriptor;
  Fallback fault = adopt_record({record_of(key), short_record_bytes(key)}, key.key,
                                session.connection().greeting(), descriptor);
  // Now that its deadline and its extents are known.
  if (fault == Fallback::kNone) fault = session.lease().check_descriptor(descriptor, now_ns);
  if (fault != Fallback::kNone) return fault;

  // A slot's form fits its record, unless a checksum is about to fail.
  const RecordPart part = part_for(key.need, descriptor.kind);
  if (key.source == Source::kCandidate && part != RecordPart::kHead) {
    if (part == RecordPart::kNone || descriptor.large) return Fallback::kChecksum;
    if (check_value(key) != Fallback::kNone) return Fallback::kChecksum;
  }
  session.take_learnt(descriptor, key.key, uses_key(key.need));
  return Fallback::kNone;
}

// The answer holds from before the read until now, so it held when the stamp was sampled.
Fallback RecordReads::count_seconds_left(KeyRead& key, int64_t now_ns) const {
  const int64_t deadline_ms = key.descriptor.expires;
  if (deadline_ms == CachedDescriptor::kNever) return Fallback::kNone;
  const auto seconds_at = [deadline_ms](int64_t unix_ms) {
    return (static_cast<uint64_t>(deadline_ms - unix_ms) + 500) / 1000;
  };
  key.word = seconds_at(static_cast<int64_t>(key.word));
  const bool certain =
      key.word == seconds_at(sessions_[key.shard].lease().clock().latest_ms(now_ns));
  return certain || !protocol::enforced(protocol::Safeguard::kTtlWithinBothBounds) ? Fallback::kNone
                                                                                   : Fallback::kTtl;
}

void RecordReads::update_near_cache(KeyRead& key, int64_t now_ns) {
  LargeValue& large = *key.descriptor.large;
  if (key.source == Source::kNearCopy) return near_cache_.note_hit(large, now_ns);
  if (!key.for_near_cache) return;
  near_cache_.keep(
      large, {std::string(key.key), {key.value, key.descriptor.value_bytes}, key.owner}, now_ns);
}

}  // namespace stele::proxy
