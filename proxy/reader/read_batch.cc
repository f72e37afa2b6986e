#include "proxy/reader/read_batch.h"

#include <algorithm>

#include "common/protocol/record.h"
#include "common/protocol/safeguards.h"
#include "common/resp/writer.h"

namespace stele::proxy {
namespace {

// A batch ends with the group that takes it past this, so that replies flow as they are read.
constexpr size_t kMaxBatchBytes = size_t{512} << 10;
// A key that changes faster than it can be read one-sided is left to the server.
constexpr int kMaxAttempts = 3;
// Fewer groups than this between two that are the server's are not worth a round trip of their own.
constexpr size_t kMinGroupsBetween = 8;
constexpr size_t kMaxIdleKeys = 1024;
constexpr size_t kMaxIdleFetchedBytes = size_t{1} << 20;

bool any_from(std::span<const KeyRead> keys, KeyRead::Source source) {
  return std::ranges::any_of(keys, [source](const KeyRead& key) { return key.source == source; });
}

// A grant gives no deadline, and only a deadline gives the seconds left.
bool tells_time_left(const CachedDescriptor& descriptor, Need need) {
  if (descriptor.expires == CachedDescriptor::kNever) return true;
  return need != Need::kMillisecondsLeft && (need != Need::kSecondsLeft || descriptor.from_index);
}

}  // namespace

using protocol::enforced;
using protocol::Safeguard;

ReadBatch::ReadBatch(net::Loop& loop, const Config& config, const SessionSet& sessions,
                     DescriptorCache& descriptors, NearCache& near_cache, const ValueMemory& memory,
                     FetchCounts& fetch_counts)
    : loop_(loop),
      sessions_(sessions),
      descriptors_(descriptors),
      fetch_counts_(fetch_counts),
      index_reads_(loop, sessions, *this),
      record_reads_(loop, config, sessions, near_cache, memory, *this),
      pause_timer_(loop.timer([this] { on_pause_over(); })) {
  for (size_t shard = 0; shard < sessions.size(); ++shard) add_session(sessions[shard]);
}

void ReadBatch::add_session(Session& session) {
  fetches_.push_back(std::make_unique<ShardFetch>(*this, session));
  index_reads_.add_session(session);
  record_reads_.add_session(session);
}

void ReadBatch::add(std::span<const std::string_view> keys, Need need, Shared* owner, Scope scope) {
  assert(stage_ == Stage::kFilling && !keys.empty());
  if (key_owners_.empty() || key_owners_.back().get() != owner) key_owners_.emplace_back(owner);
  for (const std::string_view key : keys) {
    const uint64_t hash = DescriptorCache::hash(db_, key);
    descriptors_.prefetch_bucket(hash);
    keys_.emplace_back(key, hash, need, scope);
  }
}

void ReadBatch::start(int64_t now_ns, size_t max_group_bytes) {
  assert(stage_ == Stage::kFilling && owner_ != nullptr);
  assert(groups() > 0 && group_ends_.back() == keys());
  attempts_ = 0;
  max_group_bytes_ = std::min<size_t>(max_group_bytes, protocol::kMaxValueBytes);
  attempt(now_ns);
}

void ReadBatch::clear() {
  assert(!in_progress());
  stage_ = Stage::kFilling;
  keys_.clear();
  group_ends_.clear();
  key_owners_.clear();
  if (keys_.capacity() > kMaxIdleKeys) keys_.shrink_to_fit();
  if (guesses_.capacity() > kMaxIdleKeys) guesses_ = std::vector<CachedDescriptor*>();
  if (fetched_values_.capacity() > kMaxIdleFetchedBytes) std::string().swap(fetched_values_);
  index_reads_.trim();
  record_reads_.trim();
}

void ReadBatch::attempt(int64_t now_ns) {
  ++attempts_;
  fetched_values_.clear();
  if (plan(now_ns)) return read();
  const auto may_be_pushed = [this](const KeyRead& key) {
    return key.source == KeyRead::Source::kUnknown && key.why_fetched == Fallback::kStamp &&
           !sessions_[key.shard].reads_index();
  };
  if (std::ranges::none_of(keys_, may_be_pushed)) return look_up(now_ns);
  stage_ = Stage::kPausing;
  pause_timer_->start(0);
}

bool ReadBatch::plan(int64_t now_ns) {
  guesses_.clear();
  for (const KeyRead& key : keys_) {
    guesses_.push_back(descriptors_.prefetch_descriptor(key.descriptor.key_hash));
  }
  bool warm = true;
  auto guess = guesses_.begin();
  for (KeyRead& key : keys_) {
    plan_key(key, *guess++, now_ns);
    warm &= key.source == KeyRead::Source::kRecord;
  }
  limit_groups();
  return warm;
}

void ReadBatch::plan_key(KeyRead& key, CachedDescriptor* guess, int64_t now_ns) {
  using Source = KeyRead::Source;
  key.owner = {};
  key.descriptor.large = {};
  key.descriptor.value_bytes = 0;
  key.head_only = key.narrowed = key.for_near_cache = false;
  const int shard = sessions_.slots().owner(key.key);
  key.refusal = sessions_.obstacle(shard, key.need, now_ns);
  key.source = key.refusal == Fallback::kNone ? Source::kUnknown : Source::kServer;
  if (key.refusal != Fallback::kNone) return;
  key.shard = static_cast<uint16_t>(shard);
  key.why_fetched = key.unreadable;
  if (key.unreadable != Fallback::kNone) return;

  Session& session = sessions_[shard];
  CachedDescriptor* cached = descriptors_.find(key.descriptor.key_hash, guess);
  key.why_fetched = Fallback::kNoDescriptor;
  if (cached != nullptr && cached->db == db_ && cached->key_bytes == key.key.size()) {
    const RecordPart part = part_for(key.need, cached->kind);
    if (cached->refused != Fallback::kNone) {
      key.why_fetched = cached->refused;
    } else if (part != RecordPart::kNone && tells_time_left(*cached, key.need)) {
      key.why_fetched = session.lease().check_descriptor(*cached, now_ns);
    }
    if (key.why_fetched == Fallback::kNone) {
      cached->note_read();
      if (uses_key(key.need)) session.note_hit(*cached, key.key);
      key.descriptor = *cached;
      return plan_read(key, part);
    }
  }
  if (session.reads_index() && key.key.size() <= protocol::kMaxKeyBytes)
    key.source = Source::kIndex;
}

void ReadBatch::on_pause_over() {
  const int64_t now_ns = loop_.now_ns();
  plan(now_ns);
  look_up(now_ns);
  tell_owner_if_done();
}

void ReadBatch::look_up(int64_t now_ns) {
  stage_ = Stage::kLookingUp;
  if (!any_from(keys_, KeyRead::Source::kIndex) ||
      index_reads_.start(db_, keys_, now_ns) == Progress::kDone) {
    follow_leads();
  }
}

void ReadBatch::on_looked_up() {
  follow_leads();
  tell_owner_if_done();
}

void ReadBatch::follow_leads() {
  stage_ = Stage::kFollowing;
  if (!any_from(keys_, KeyRead::Source::kLead) ||
      record_reads_.start(keys_, RecordReads::Which::kLeads) == Progress::kDone) {
    fetch();
  }
}

void ReadBatch::fetch() {
  using Source = KeyRead::Source;
  assert(fetches_out_ == 0);
  stage_ = Stage::kFetching;
  const int64_t now_ns = loop_.now_ns();
  for (KeyRead& key : keys_) prepare_for_fetch(key, now_ns);
  limit_groups();
  // Groups before the first unknown key need not wait for its fetch, and go stale meanwhile.
  const auto unknown = std::ranges::find(keys_, Source::kUnknown, &KeyRead::source);
  if (const size_t known = group_of(unknown - keys_.begin()); known > 0) keep_groups(known);

  for (KeyRead& key : keys_) {
    if (key.source != Source::kUnknown) continue;
    fetches_[key.shard]->keys.push_back(&key);
    if (key.why_fetched == Fallback::kStamp) follow_if_hot(key);
  }
  for (const auto& fetch : fetches_) {
    if (fetch->keys.empty()) continue;
    ++fetches_out_;
    resp::Writer request(fetch->session.begin_fetch(*fetch, db_, fetch->keys.size(), now_ns),
                         resp::Protocol::kResp2);
    for (const KeyRead* key : fetch->keys) request.bulk(key->key);
  }
  if (fetches_out_ == 0) return read();
  if (!enforced(Safeguard::kReadsFollowFetch)) {
    record_reads_.start(keys_, RecordReads::Which::kAnswers);
  }
}

// Acts on what the look-ups have found.
void ReadBatch::prepare_for_fetch(KeyRead& key, int64_t now_ns) {
  using Source = KeyRead::Source;
  if (key.source == Source::kLead && key.refusal == Fallback::kNone) {
    plan_read(key, part_for(key.need, key.descriptor.kind));
  } else if (key.source == Source::kLead) {
    key.source = key.refusal == Fallback::kReadTimeout ? Source::kServer : Source::kUnknown;
    key.why_fetched = key.refusal;
  } else if (key.source == Source::kAbsence) {
    descriptors_.erase(key.descriptor.key_hash);
    // Alone, it has nothing to make a snapshot with.
    if (keys() == 1 || !enforced(Safeguard::kMissesConfirmed)) key.source = Source::kMissing;
  }
  if (key.source != Source::kUnknown) return;
  key.descriptor.large = {};
  key.descriptor.value_bytes = 0;
  key.head_only = false;
  // The session may have ended during the look-ups.
  key.refusal =
      key.need == Need::kString ? sessions_.obstacle(key.shard, key.need, now_ns) : key.why_fetched;
  if (key.refusal != Fallback::kNone) key.source = Source::kServer;
}

void ReadBatch::follow_if_hot(const KeyRead& key) {
  CachedDescriptor* stale = descriptors_.find(key.descriptor.key_hash);
  if (stale == nullptr || sessions_[key.shard].reads_index()) return;
  stale->note_read();
  if (stale->reads < kReadsWorthFollowing) return;
  stale->reads = 0;
  sessions_[key.shard].follow(db_, key.key);
}

void ReadBatch::on_fetched(ShardFetch& fetch, std::string_view reply, int64_t requested_ns) {
  assert(stage_ == Stage::kFetching && fetches_out_ > 0);
  if (!enforced(Safeguard::kTtlCountsFromRequest)) requested_ns = loop_.now_ns();
  resp::ReplyReader reader(reply);
  bool well_formed = reader.array() == fetch.keys.size();
  for (KeyRead* key : fetch.keys) {
    const auto fetched = well_formed ? protocol::parse_fetched(reader) : std::nullopt;
    well_formed = fetched.has_value();
    if (fetched) take_fetched(*key, *fetched, requested_ns);
    if (key->source != KeyRead::Source::kUnknown) continue;
    key->source = KeyRead::Source::kServer;
    key->refusal = fetched ? key->why_fetched : Fallback::kLease;
  }
  fetch.keys.clear();
  if (--fetches_out_ > 0) return;

  for (KeyRead& key : keys_) {
    if (key.source == KeyRead::Source::kFetchedValue) key.value = &fetched_values_[key.offset];
    if (key.one_sided()) break_order_for_simulator(key);
  }
  limit_groups();
  if (any_from(keys_, KeyRead::Source::kIndex)) {
    look_up(loop_.now_ns());
  } else {
    enforced(Safeguard::kReadsFollowFetch) ? read() : conclude();
  }
  tell_owner_if_done();
}

// Finds the key anew after the fetch, which the programs never do.
void ReadBatch::break_order_for_simulator(KeyRead& key) {
  if (key.source != KeyRead::Source::kRecord) {
    if (!enforced(Safeguard::kLookUpsPrecedeFetch)) key.source = KeyRead::Source::kIndex;
  } else if (key.need == Need::kString && !enforced(Safeguard::kDescriptorsFixedFirst)) {
    if (const auto* newer = descriptors_.find(key.descriptor.key_hash)) key.descriptor = *newer;
  }
}

void ReadBatch::take_fetched(KeyRead& key, const protocol::Fetched& fetched, int64_t requested_ns) {
  using Kind = protocol::Fetched::Kind;
  if (fetched.kind == Kind::kAskPlainly) return;
  ++(fetched.kind == Kind::kMissing ? fetch_counts_.misses : fetch_counts_.hits);

  if (auto granted = sessions_[key.shard].take_grant(fetched.grant, db_, key.key, requested_ns)) {
    if (CachedDescriptor* cached = descriptors_.find(granted->key_hash)) cached->note_read();
    key.descriptor = std::move(*granted);
    // A descriptor alone is not yet an answer.
    key.source = KeyRead::Source::kRecord;
  } else {
    descriptors_.erase(key.descriptor.key_hash);
  }

  if (fetched.value) {
    key.source = KeyRead::Source::kFetchedValue;
    key.descriptor.value_bytes = static_cast<uint32_t>(fetched.value->size());
    key.offset = static_cast<uint32_t>(fetched_values_.size());
    fetched_values_.append(*fetched.value);
  } else if (fetched.kind != Kind::kString) {
    key.source =
        fetched.kind == Kind::kMissing ? KeyRead::Source::kMissing : KeyRead::Source::kOtherType;
  }
}

void ReadBatch::read() {
  assert(fetches_out_ == 0);
  stage_ = Stage::kReading;
  if (record_reads_.start(keys_, RecordReads::Which::kAnswers) == Progress::kDone) conclude();
}

void ReadBatch::on_validated() {
  stage_ == Stage::kFollowing ? fetch() : conclude();
  tell_owner_if_done();
}

void ReadBatch::conclude() {
  stage_ = Stage::kDone;
  const auto is_refused = [](const KeyRead& key) { return key.refusal != Fallback::kNone; };
  const auto first = std::find_if(keys_.begin(), keys_.end(), is_refused);
  if (first == keys_.end()) return;
  // limit_groups() has made such groups the last.
  if (first->source == KeyRead::Source::kServer) return;
  std::for_each(first, keys_.end(), [this](KeyRead& key) { note_refusal(key); });

  const size_t group = group_of(first - keys_.begin());
  const Fallback reason = first->refusal;
  // Trying again would only mean waiting as long again.
  if (reason == Fallback::kReadTimeout) return leave_to_server(group_begin(group), keys(), reason);
  if (group > 0) return keep_groups(group);
  if (attempts_ < kMaxAttempts) return attempt(loop_.now_ns());
  keep_groups(1);
  leave_to_server(0, keys(), reason);
}

// Keeps the next plan from being refused in the same way.
void ReadBatch::note_refusal(KeyRead& key) {
  const Fallback reason = key.refusal;
  if (!key.one_sided() || reason == Fallback::kNone) return;
  if (reason == Fallback::kLease || reason == Fallback::kReadTimeout) return;
  if (key.descriptor.from_index) {
    // The index would lead to the same record, unless the key has changed or moved.
    const bool changed = reason == Fallback::kStamp || reason == Fallback::kGeneration;
    const bool looked_up = key.source >= KeyRead::Source::kCandidate;
    if (reason == Fallback::kTtl || (looked_up && !changed) || attempts_ == kMaxAttempts - 1) {
      key.unreadable = reason;
    }
    if (reason == Fallback::kTtl) return;
  }
  CachedDescriptor* cached = descriptors_.find(key.descriptor.key_hash);
  if (cached != nullptr && cached->stamp == key.descriptor.stamp) cached->refuse(reason);
}

// Drops the groups that would take too much memory, and those after some that are the server's.
void ReadBatch::limit_groups() {
  size_t bytes = 0;
  for (size_t group = 0, position = 0; group < groups(); ++group) {
    bool refused = false;
    for (; position < group_ends_[group]; ++position) {
      bytes += keys_[position].max_reply_bytes();
      refused |= keys_[position].refusal != Fallback::kNone;
    }
    // The server's reply can be streamed.
    const bool too_long = bytes > max_group_bytes_ + kMaxBatchBytes;
    if (too_long) leave_to_server(group_begin(group), position, Fallback::kNoDescriptor);
    if (refused || too_long) return leave_stretch_to_server(group);
    if (bytes >= kMaxBatchBytes) return keep_groups(group + 1);
  }
}

// Reads wait for the commands before them, so each stretch that is forwarded costs a round trip.
void ReadBatch::leave_stretch_to_server(size_t first_group) {
  size_t last = first_group;
  for (size_t group = last + 1; group < groups() && group <= last + kMinGroupsBetween; ++group) {
    if (refusal_in(group) != Fallback::kNone) last = group;
  }
  keep_groups(last + 1);
  for (size_t group = first_group; group <= last; ++group) {
    const Fallback reason = refusal_in(group);
    leave_to_server(group_begin(group), group_ends_[group],
                    reason != Fallback::kNone ? reason : Fallback::kOrder);
  }
}

Fallback ReadBatch::refusal_in(size_t group) const {
  for (size_t key = group_begin(group); key < group_ends_[group]; ++key) {
    if (keys_[key].refusal != Fallback::kNone) return keys_[key].refusal;
  }
  return Fallback::kNone;
}

void ReadBatch::keep_groups(size_t count) {
  assert(count > 0 && count <= groups());
  group_ends_.resize(count);
  keys_.erase(keys_.begin() + static_cast<ptrdiff_t>(group_ends_.back()), keys_.end());
}

void ReadBatch::leave_to_server(size_t first_key, size_t end_key, Fallback reason) {
  for (KeyRead& key : std::span(keys_).subspan(first_key, end_key - first_key)) {
    key.source = KeyRead::Source::kServer;
    key.refusal = reason;
  }
}

void ReadBatch::tell_owner_if_done() {
  if (done()) owner_->on_done(*this);
}

size_t ReadBatch::group_of(size_t key) const {
  return std::upper_bound(group_ends_.begin(), group_ends_.end(), key) - group_ends_.begin();
}

}  // namespace stele::proxy
