#include "proxy/reader/record_reads.h"

#include <cassert>

#include "common/protocol/record.h"
#include "common/protocol/safeguards.h"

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

// A value that follows its key counts as one extent.
protocol::Extent value_extent(const CachedDescriptor& descriptor, size_t index) {
  if (descriptor.has_extents()) return descriptor.large->extents[index];
  return {descriptor.offset + value_offset(descriptor), descriptor.value_bytes,
          descriptor.generation};
}

}  // namespace

RecordReads::RecordReads(net::Loop& loop, const Config& config, const SessionSet& sessions,
                         NearCache& near_cache, const ValueMemory& memory, Owner& owner)
    : loop_(loop),
      near_cache_(near_cache),
      memory_(memory),
      owner_(owner),
      verify_checksums_(config.verify_checksums),
      turn_timer_(loop.timer([this] { continue_digest(); })) {
  for (size_t shard = 0; shard < sessions.size(); ++shard) {
    shards_.push_back(std::make_unique<ShardReads>(*this, sessions[shard]));
  }
}

RecordReads::Progress RecordReads::start(std::span<KeyRead> keys) {
  assert(shards_in_flight_ == 0);
  keys_ = keys;
  cursor_ = {};
  find_space();
  for (const auto& shard : shards_) {
    shard->reads.clear();
    shard->keys.clear();
  }
  for (KeyRead& key : keys_) {
    if (key.one_sided()) queue_reads(key);
  }

  for (const auto& shard : shards_) {
    if (shard->reads.empty()) continue;
    FabricPort& port = *shard->session.port();
    if (port.reader().synchronous()) {
      port.reader().read_now(shard->reads);
    } else {
      ++shards_in_flight_;
      port.start(*shard);
    }
  }
  return shards_in_flight_ == 0 ? digest() : Progress::kPending;
}

void RecordReads::trim() {
  assert(shards_in_flight_ == 0);
  if (short_records_.size() > kMaxIdleRecordBytes) short_records_ = std::vector<char>();
}

void RecordReads::find_space() {
  const auto space_for = [](const KeyRead& key) {
    return protocol::padded(value_offset(key.descriptor) + key.descriptor.value_bytes);
  };
  size_t bytes = 0;
  for (const KeyRead& key : keys_) {
    if (key.source == Source::kRecord && !key.descriptor.large) bytes += space_for(key);
  }
  if (short_records_.size() < bytes) short_records_.resize(2 * bytes);

  char* next = short_records_.data();
  for (KeyRead& key : keys_) {
    if (key.source != Source::kRecord) continue;
    if (key.descriptor.large) {
      find_large_space(key);
    } else {
      key.value = std::exchange(next, next + space_for(key)) + value_offset(key.descriptor);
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
      key.for_near_cache ? memory_.for_near_cache(bytes) : memory_.for_one_use(bytes);
  key.value = buffer.bytes + value_offset(key.descriptor);
  key.owner = std::move(buffer.owner);
}

void RecordReads::queue_reads(KeyRead& key) {
  if (!attached(key)) {
    key.refusal = Fallback::kLease;
    return;
  }
  ShardReads& shard = *shards_[key.shard];
  rdma::Peer& peer = shard.session.peer();
  const auto queue = [&](uint64_t offset, void* into, size_t bytes) {
    shard.reads.push_back(
        {&peer, offset, static_cast<char*>(into), static_cast<uint32_t>(bytes), 0});
    shard.keys.push_back(&key);
  };

  const CachedDescriptor& descriptor = key.descriptor;
  if (key.source == Source::kNearCopy) {
    return queue(descriptor.offset, &key.near_stamp, protocol::kStampBytes);
  }
  const bool copied_in_digest = descriptor.large && peer.mapping() != nullptr;
  const bool whole = !copied_in_digest && !descriptor.has_extents();
  queue(descriptor.offset, record_of(key),
        value_offset(descriptor) + (whole ? descriptor.value_bytes : 0));
  if (whole || copied_in_digest) return;
  char* into = key.value;
  for (const protocol::Extent& extent : descriptor.large->extents) {
    queue(extent.offset, std::exchange(into, into + extent.bytes), extent.bytes);
  }
}

void RecordReads::on_completed(ShardReads& reads) {
  assert(shards_in_flight_ > 0);
  if (reads.timed_out) {
    for (KeyRead* key : reads.keys) key->refusal = Fallback::kReadTimeout;
  }
  for (const uint32_t read : reads.failed) reads.keys[read]->refusal = Fallback::kReadError;
  if (attached(*reads.keys.front())) reads.session.note_batch(reads);
  if (--shards_in_flight_ == 0) continue_digest();
}

RecordReads::Progress RecordReads::digest() {
  for (size_t spent = 0; cursor_.key < keys_.size(); cursor_ = {.key = cursor_.key + 1}) {
    KeyRead& key = keys_[cursor_.key];
    if (key.source != Source::kRecord || !key.descriptor.large) continue;
    if (!attached(key)) key.refusal = Fallback::kLease;
    if (cursor_.value_bytes == 0) checksum_.restart();
    while (key.refusal == Fallback::kNone && cursor_.value_bytes < key.descriptor.value_bytes) {
      if (spent >= kDigestTurnBytes) {
        turn_timer_->start(0);
        return Progress::kPending;
      }
      spent += digest_some(key, kDigestTurnBytes - spent);
    }
    key.checksum = checksum_.value();
  }
  validate();
  return Progress::kDone;
}

size_t RecordReads::digest_some(KeyRead& key, size_t budget_bytes) {
  const protocol::Extent extent = value_extent(key.descriptor, cursor_.extent);
  const size_t bytes = std::min(extent.bytes - cursor_.extent_bytes, budget_bytes);
  char* piece = key.value + cursor_.value_bytes;
  Session& session = shards_[key.shard]->session;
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

void RecordReads::continue_digest() {
  if (digest() == Progress::kDone) owner_.on_validated();
}

void RecordReads::validate() {
  assert(shards_in_flight_ == 0 && cursor_.key == keys_.size());
  const int64_t now_ns = loop_.now_ns();
  for (KeyRead& key : keys_) {
    if (!key.one_sided() || key.refusal != Fallback::kNone) continue;
    key.refusal = check(key, now_ns);
    if (key.descriptor.large && key.refusal == Fallback::kNone) update_near_cache(key, now_ns);
  }
}

Fallback RecordReads::check(const KeyRead& key, int64_t now_ns) const {
  const CachedDescriptor& descriptor = key.descriptor;
  const Fallback lapse = shards_[key.shard]->session.lease().check_descriptor(descriptor, now_ns);
  if (lapse != Fallback::kNone && protocol::enforced(protocol::Safeguard::kChecksAfterCompletion)) {
    return lapse;
  }
  if (key.source == Source::kNearCopy) return check_stamp(descriptor, &key.near_stamp);
  const Fallback mismatch = check_record(descriptor, key.key, record_of(key));
  if (mismatch != Fallback::kNone || !verify_checksums_) return mismatch;
  const uint64_t checksum =
      descriptor.large ? key.checksum : protocol::checksum({key.value, descriptor.value_bytes});
  return checksum == descriptor.checksum ? Fallback::kNone : Fallback::kChecksum;
}

void RecordReads::update_near_cache(KeyRead& key, int64_t now_ns) {
  LargeValue& large = *key.descriptor.large;
  if (key.source == Source::kNearCopy) return near_cache_.note_hit(large, now_ns);
  if (!key.for_near_cache) return;
  near_cache_.keep(
      large, {std::string(key.key), {key.value, key.descriptor.value_bytes}, key.owner}, now_ns);
}

bool RecordReads::attached(const KeyRead& key) const {
  const uint32_t session = shards_[key.shard]->session.lease().session();
  return session == key.descriptor.session ||
         (session != 0 && !protocol::enforced(protocol::Safeguard::kSessionCheck));
}

}  // namespace stele::proxy
