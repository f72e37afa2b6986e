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
constexpr size_t kMaxIdleKeys = 1024;
constexpr size_t kMaxIdleFetchedBytes = size_t{1} << 20;

}  // namespace

ReadBatch::ReadBatch(net::Loop& loop, const Config& config, const SessionSet& sessions,
                     DescriptorCache& descriptors, NearCache& near_cache, const ValueMemory& memory,
                     FetchCounts& fetch_counts)
    : loop_(loop),
      sessions_(sessions),
      descriptors_(descriptors),
      near_cache_(near_cache),
      fetch_counts_(fetch_counts),
      record_reads_(loop, config, sessions, near_cache, memory, *this),
      pause_timer_(loop.timer([this] { on_pause_over(); })) {
  for (size_t shard = 0; shard < sessions.size(); ++shard) {
    fetches_.push_back(std::make_unique<ShardFetch>(*this, sessions[shard]));
  }
}

void ReadBatch::add(std::span<const std::string_view> keys, Shared* owner) {
  assert(stage_ == Stage::kFilling && !keys.empty());
  if (key_owners_.empty() || key_owners_.back().get() != owner) key_owners_.emplace_back(owner);
  for (const std::string_view key : keys) {
    KeyRead& read = keys_.emplace_back();
    read.key = key;
    read.descriptor.key_hash = DescriptorCache::hash(db_, key);
    descriptors_.prefetch_bucket(read.descriptor.key_hash);
  }
  group_ends_.push_back(keys_.size());
}

void ReadBatch::start(int64_t now_ns, size_t max_group_bytes) {
  assert(stage_ == Stage::kFilling && !keys_.empty() && owner_ != nullptr);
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
  if (fetched_values_.capacity() > kMaxIdleFetchedBytes) std::string().swap(fetched_values_);
  record_reads_.trim();
}

void ReadBatch::attempt(int64_t now_ns) {
  ++attempts_;
  plan(now_ns);
  const auto is_stale = [](const KeyRead& key) {
    return key.source == KeyRead::Source::kUnknown && key.why_fetched == Fallback::kStamp;
  };
  if (std::none_of(keys_.begin(), keys_.end(), is_stale)) return fetch(now_ns);
  stage_ = Stage::kPausing;
  pause_timer_->start(0);
}

void ReadBatch::plan(int64_t now_ns) {
  for (const KeyRead& key : keys_) descriptors_.prefetch_descriptor(key.descriptor.key_hash);
  for (KeyRead& key : keys_) plan_key(key, now_ns);
  limit_groups();

  // Groups before the first unknown key need not wait for its fetch, and go stale meanwhile.
  const auto unknown = std::find_if(keys_.begin(), keys_.end(), [](const KeyRead& key) {
    return key.source == KeyRead::Source::kUnknown;
  });
  if (unknown == keys_.end()) return;
  if (const size_t known = group_of(unknown - keys_.begin()); known > 0) keep_groups(known);
}

void ReadBatch::plan_key(KeyRead& key, int64_t now_ns) {
  key.owner = {};
  key.descriptor.value_bytes = 0;
  const int shard = sessions_.slots().owner(key.key);
  key.refusal = sessions_.obstacle(shard, now_ns);
  key.source =
      key.refusal == Fallback::kNone ? KeyRead::Source::kUnknown : KeyRead::Source::kServer;
  if (key.refusal != Fallback::kNone) return;
  key.shard = static_cast<uint16_t>(shard);

  CachedDescriptor* cached = descriptors_.find(key.descriptor.key_hash);
  if (cached == nullptr || cached->db != db_ || cached->key_bytes != key.key.size()) {
    key.why_fetched = Fallback::kNoDescriptor;
    return;
  }
  Session& session = sessions_[shard];
  key.why_fetched = cached->refused != Fallback::kNone
                        ? cached->refused
                        : session.lease().check_descriptor(*cached, now_ns);
  if (key.why_fetched != Fallback::kNone) return;
  cached->note_read();
  session.note_hit(*cached, key.key);
  key.descriptor = *cached;
  key.source = KeyRead::Source::kRecord;
}

// Drops the groups that would take too much memory, and those after one that is the server's.
void ReadBatch::limit_groups() {
  size_t bytes = 0;
  for (size_t group = 0, position = 0; group < groups(); ++group) {
    Fallback refusal = Fallback::kNone;
    for (; position < group_ends_[group]; ++position) {
      bytes += keys_[position].descriptor.value_bytes;
      if (refusal == Fallback::kNone) refusal = keys_[position].refusal;
    }
    // The server's reply can be streamed.
    if (bytes > max_group_bytes_ + kMaxBatchBytes) refusal = Fallback::kNoDescriptor;
    if (refusal != Fallback::kNone) leave_to_server(group_begin(group), position, refusal);
    if (refusal != Fallback::kNone || bytes >= kMaxBatchBytes) return keep_groups(group + 1);
  }
}

void ReadBatch::keep_groups(size_t count) {
  assert(count > 0 && count <= groups());
  group_ends_.resize(count);
  keys_.resize(group_ends_.back());
}

void ReadBatch::on_pause_over() {
  const int64_t now_ns = loop_.now_ns();
  plan(now_ns);
  fetch(now_ns);
  tell_owner_if_done();
}

void ReadBatch::fetch(int64_t now_ns) {
  assert(fetches_out_ == 0);
  stage_ = Stage::kFetching;
  for (KeyRead& key : keys_) {
    if (key.source != KeyRead::Source::kUnknown) continue;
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
  fetched_values_.clear();
  if (fetches_out_ == 0) read();
}

void ReadBatch::follow_if_hot(const KeyRead& key) {
  CachedDescriptor* stale = descriptors_.find(key.descriptor.key_hash);
  assert(stale != nullptr);
  stale->note_read();
  if (stale->reads < kReadsWorthFollowing) return;
  stale->reads = 0;
  sessions_[key.shard].follow(db_, key.key);
}

void ReadBatch::on_fetched(ShardFetch& fetch, std::string_view reply, int64_t requested_ns) {
  assert(stage_ == Stage::kFetching && fetches_out_ > 0);
  if (!protocol::enforced(protocol::Safeguard::kTtlCountsFromRequest))
    requested_ns = loop_.now_ns();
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

  const bool replans = !protocol::enforced(protocol::Safeguard::kDescriptorsFixedFirst);
  for (KeyRead& key : keys_) {
    if (key.source == KeyRead::Source::kFetchedValue) key.value = &fetched_values_[key.offset];
    if (key.source != KeyRead::Source::kRecord || !replans) continue;
    if (const auto* newer = descriptors_.find(key.descriptor.key_hash)) key.descriptor = *newer;
  }
  limit_groups();
  read();
  tell_owner_if_done();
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
  if (record_reads_.start(keys_) == RecordReads::Progress::kDone) conclude();
}

void ReadBatch::on_validated() {
  conclude();
  tell_owner_if_done();
}

void ReadBatch::conclude() {
  stage_ = Stage::kDone;
  const auto is_refused = [](const KeyRead& key) { return key.refusal != Fallback::kNone; };
  const auto first = std::find_if(keys_.begin(), keys_.end(), is_refused);
  if (first == keys_.end()) return;
  // limit_groups() has made such a group the last.
  if (first->source == KeyRead::Source::kServer) return;
  std::for_each(first, keys_.end(), [this](const KeyRead& key) { mark_stale(key); });

  const size_t group = group_of(first - keys_.begin());
  const Fallback reason = first->refusal;
  // Trying again would only mean waiting as long again.
  if (reason == Fallback::kReadTimeout) return leave_to_server(group_begin(group), keys(), reason);
  if (group > 0) return keep_groups(group);
  if (attempts_ < kMaxAttempts) return attempt(loop_.now_ns());
  keep_groups(1);
  leave_to_server(0, keys(), reason);
}

// Makes the next plan fetch the key, if it was refused through a fault of its descriptor.
void ReadBatch::mark_stale(const KeyRead& key) {
  if (!key.one_sided() || key.refusal == Fallback::kNone) return;
  if (key.refusal == Fallback::kLease || key.refusal == Fallback::kReadTimeout) return;
  CachedDescriptor* cached = descriptors_.find(key.descriptor.key_hash);
  if (cached == nullptr || cached->stamp != key.descriptor.stamp) return;
  cached->refused = key.refusal;
  if (cached->large) near_cache_.drop(*cached->large);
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
