#include "proxy/reader/index_reads.h"

#include <algorithm>
#include <cassert>

#include "common/protocol/safeguards.h"

namespace stele::proxy {
namespace {

constexpr int kMaxRounds = 3;
constexpr size_t kMaxIdleLookUps = 1024;

void ask_server(KeyRead& key, Fallback reason) {
  key.source = KeyRead::Source::kUnknown;
  key.why_fetched = reason;
  key.refusal = Fallback::kNone;
}

}  // namespace

Progress IndexReads::start(int db, std::span<KeyRead> keys, int64_t now_ns) {
  assert(!round_.in_flight() && directories_awaited_ == 0);
  db_ = db;
  keys_ = keys;
  rounds_ = 0;
  moves_ = sessions_.map().moves();
  return run(now_ns);
}

void IndexReads::trim() {
  if (look_ups_.capacity() > kMaxIdleLookUps) look_ups_ = std::vector<LookUp>();
}

Progress IndexReads::run(int64_t now_ns) {
  do {
    ++rounds_;
    look_ups_.clear();
    for (KeyRead& key : keys_) {
      if (key.source == KeyRead::Source::kIndex) queue(key, now_ns);
    }
    round_.begin();
    for (LookUp& look_up : look_ups_) {
      round_.add(*look_up.key, look_up.place.offset, &look_up.bucket, sizeof look_up.bucket);
    }
    if (round_.post() == Progress::kPending) return Progress::kPending;
    now_ns = loop_.now_ns();
    if (!take_buckets(now_ns)) return Progress::kDone;
  } while (!await_directories());
  return Progress::kPending;
}

void IndexReads::queue(KeyRead& key, int64_t now_ns) {
  Session& session = sessions_[key.shard];
  const LeaseState& lease = session.lease();
  if (!lease.running(now_ns) || !session.reads_index()) return ask_server(key, Fallback::kLease);
  // A key that has left its shard meanwhile would seem to be missing there.
  if (sessions_.map().moves() != moves_) return ask_server(key, Fallback::kLease);
  const std::optional<BucketPlace> place = session.directories().find(db_, key.key);
  if (!place) return session.refresh_directory(db_);
  // The epoch is noted before the post, since a slab that a slot names may be retired after it.
  key.descriptor = {.key_hash = key.descriptor.key_hash,
                    .key_bytes = key.key.size(),
                    .expires = CachedDescriptor::kNever,
                    .epoch = lease.epoch(),
                    .session = lease.session(),
                    .db = static_cast<uint8_t>(db_),
                    .refused = Fallback::kNone,
                    .from_index = true};
  look_ups_.emplace_back(key, *place);
}

void IndexReads::on_completed() {
  const int64_t now_ns = loop_.now_ns();
  if (!take_buckets(now_ns) || (!await_directories() && run(now_ns) == Progress::kDone)) {
    owner_.on_looked_up();
  }
}

bool IndexReads::take_buckets(int64_t now_ns) {
  for (const LookUp& look_up : look_ups_) take_bucket(look_up, now_ns);
  bool any_left = false;
  for (KeyRead& key : keys_) {
    if (key.source != KeyRead::Source::kIndex) continue;
    if (rounds_ == kMaxRounds) ask_server(key, Fallback::kIndex);
    any_left = rounds_ < kMaxRounds;
  }
  return any_left;
}

void IndexReads::take_bucket(const LookUp& look_up, int64_t now_ns) {
  using Kind = protocol::Finding::Kind;
  using protocol::enforced;
  using protocol::Safeguard;
  KeyRead& key = *look_up.key;
  const BucketPlace& place = look_up.place;
  Session& session = sessions_[key.shard];
  if (key.refusal == Fallback::kReadTimeout) {
    key.source = KeyRead::Source::kServer;
    return;
  }
  if (key.refusal != Fallback::kNone) return ask_server(key, key.refusal);
  if (session.lease().check_descriptor_session(key.descriptor, now_ns) != Fallback::kNone) {
    return ask_server(key, Fallback::kLease);
  }
  if (session.lease().retired_since(place.offset, place.epoch) &&
      enforced(Safeguard::kBucketSlabCheck)) {
    return session.refresh_directory(db_);
  }

  const protocol::Finding finding =
      search_bucket(look_up.bucket, db_, place.position, place.seed, place.key_hash);
  key.descriptor.stamp = look_up.bucket.version;
  switch (finding.kind) {
    case Kind::kNotSealed:
      return session.refresh_directory(db_);
    case Kind::kSplit:
      return session.directories().note_depth(db_, place.position, look_up.bucket.depth);
    case Kind::kUnsure:
      return ask_server(key, Fallback::kIndex);
    case Kind::kSlot:
      if (!enforced(Safeguard::kRetirementsCountFromPost)) {
        key.descriptor.epoch = session.lease().epoch();
      }
      if (finding.slot.form() != protocol::Slot::Form::kAsk || enforced(Safeguard::kAskSlots)) {
        return take_slot(key, finding.slot);
      }
      [[fallthrough]];
    case Kind::kMissing:
      key.descriptor.offset = place.offset;
      key.source = KeyRead::Source::kAbsence;
      key.why_fetched = Fallback::kNone;
  }
}

void IndexReads::take_slot(KeyRead& key, protocol::Slot slot) {
  using Form = protocol::Slot::Form;
  const Form form = slot.form();
  if (form == Form::kAsk || (form == Form::kHead && uses_key(key.need))) {
    return ask_server(key, Fallback::kHeap);
  }
  if (key.need == Need::kMillisecondsLeft && slot.expires()) return ask_server(key, Fallback::kTtl);

  const protocol::Greeting& server = sessions_[key.shard].connection().greeting();
  const size_t bytes =
      std::min(slot.bytes(), server.slab_bytes - (slot.offset() & (server.slab_bytes - 1)));
  const size_t head_bytes = protocol::kRecordHeaderBytes + key.key.size();
  // Another key, with the same tag.
  if (slot.offset() >= server.arena_bytes || bytes < head_bytes) {
    return ask_server(key, Fallback::kIndex);
  }
  const bool wants_string = key.need == Need::kString || key.need == Need::kRange;
  const bool is_lead = (form == Form::kListed && wants_string) ||
                       (key.need == Need::kSecondsLeft && slot.expires() &&
                        protocol::enforced(protocol::Safeguard::kDeadlineConfirmed));
  key.source = is_lead ? KeyRead::Source::kLead : KeyRead::Source::kCandidate;
  key.why_fetched = Fallback::kNone;
  key.head_only = form != Form::kListed && !wants_string && key.need != Need::kFields;
  key.descriptor.offset = slot.offset();
  key.descriptor.value_bytes = static_cast<uint32_t>(bytes - head_bytes);
  if (slot.expires()) key.descriptor.expires = CachedDescriptor::kNever - 1;
}

bool IndexReads::await_directories() {
  for (size_t shard = 0; shard < sessions_.size(); ++shard) {
    const auto waits = [shard](const KeyRead& key) {
      return key.source == KeyRead::Source::kIndex && key.shard == shard;
    };
    if (!sessions_[shard].directories().awaited(db_) || std::ranges::none_of(keys_, waits))
      continue;
    ++directories_awaited_;
    sessions_[shard].ping(*this);
  }
  return directories_awaited_ > 0;
}

void IndexReads::on_reply(std::string_view /*reply*/, int64_t /*requested_ns*/) {
  assert(directories_awaited_ > 0);
  if (--directories_awaited_ == 0 && run(loop_.now_ns()) == Progress::kDone) owner_.on_looked_up();
}

}  // namespace stele::proxy
