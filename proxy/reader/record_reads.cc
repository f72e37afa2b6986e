// A run's one-sided reads, their validation, and the replies.
#include "common/protocol/record.h"
#include "common/protocol/safeguards.h"
#include "proxy/frontend/client.h"
#include "proxy/frontend/read_run.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

// After this much, other clients get a turn.
constexpr size_t kDigestTurnBytes = size_t{512} << 10;
constexpr size_t kMaxIdleScratchBytes = size_t{2} << 20;
constexpr size_t kMaxIdleItems = 1024;

constexpr std::string_view kWrongTypeError =
    "WRONGTYPE Operation against a key holding the wrong kind of value";

size_t value_offset(const CachedDescriptor& held) {
  return protocol::kRecordHeaderBytes + held.key_bytes;
}

// A value that follows its key counts as one extent.
protocol::Extent value_extent(const CachedDescriptor& held, size_t index) {
  if (held.has_extents()) return held.large->extents[index];
  return {held.offset + value_offset(held), held.value_bytes, held.generation};
}

}  // namespace

bool ReadRun::attached(const Item& item) const {
  const uint32_t session = legs_[item.shard]->session.lease().session();
  return session == item.held.session ||
         (session != 0 && !protocol::enforced(protocol::Safeguard::kSessionCheck));
}

void ReadRun::read() {
  stage_ = Stage::kReading;
  // All of the scratch space is taken first, since that may move it.
  for (Item& item : items_) {
    if (item.source == Source::kRead) find_space(item);
  }
  for (const auto& leg : legs_) {
    leg->reads.clear();
    leg->items.clear();
  }
  for (uint32_t position = 0; position < items_.size(); ++position) queue_reads(position);

  for (const auto& leg : legs_) {
    if (leg->reads.empty()) continue;
    FabricPort& port = leg->session.attachment().port();
    if (port.reader().synchronous()) {
      port.reader().read_now(leg->reads);
    } else {
      ++awaited_;
      port.start(*leg);
    }
  }
  if (awaited_ == 0) digest();
}

void ReadRun::find_space(Item& item) {
  const size_t record_bytes = value_offset(item.held) + item.held.value_bytes;
  if (!item.held.large) {
    item.scratch_offset = take_scratch(record_bytes);
    return;
  }
  LargeValue& large = *item.held.large;
  if (const NearCopy& copy = large.copy(); copy.keeper && copy.key == item.key) {
    item.space = {copy.keeper, copy.reply.data()};
    item.near_bytes = static_cast<uint32_t>(copy.reply.size());
    item.source = Source::kNearCopy;
    return;
  }
  // Two more for the line end that makes it a reply.
  const size_t bytes = record_bytes + 2;
  item.to_keep = worker_.near_cache().wants(large, bytes, worker_.loop().now_ns());
  item.space = item.to_keep ? worker_.reply_memory().for_keeping(bytes)
                            : worker_.reply_memory().for_reply(bytes);
}

void ReadRun::queue_reads(uint32_t position) {
  Item& item = items_[position];
  if (item.source != Source::kRead && item.source != Source::kNearCopy) return;
  if (!attached(item)) {
    item.refusal = Fallback::kLease;
    return;
  }
  Leg& leg = *legs_[item.shard];
  Attachment& attachment = leg.session.attachment();
  const auto queue = [&](uint64_t offset, void* into, size_t bytes) {
    leg.reads.push_back(
        {&attachment.peer(), offset, static_cast<char*>(into), static_cast<uint32_t>(bytes), 0});
    leg.items.push_back(position);
  };

  const CachedDescriptor& held = item.held;
  if (item.source == Source::kNearCopy)
    return queue(held.offset, &item.near_stamp, protocol::kStampBytes);
  char* record = record_of(item);
  const bool copied_in_digest = held.large && attachment.peer().mapping() != nullptr;
  const bool whole = !copied_in_digest && !held.has_extents();
  queue(held.offset, record, value_offset(held) + (whole ? held.value_bytes : 0));
  if (whole || copied_in_digest) return;
  char* into = record + value_offset(held);
  for (const protocol::Extent& extent : held.large->extents) {
    queue(extent.offset, std::exchange(into, into + extent.bytes), extent.bytes);
  }
}

void ReadRun::on_reads_done(Leg& leg) {
  if (leg.timed_out) {
    for (const uint32_t position : leg.items) items_[position].refusal = Fallback::kReadTimeout;
  }
  for (const uint32_t read : leg.failed) items_[leg.items[read]].refusal = Fallback::kReadError;
  if (attached(items_[leg.items.front()])) leg.session.note_batch(leg);
  if (--awaited_ > 0) return;
  digest();
  resume();
}

void ReadRun::digest() {
  stage_ = Stage::kDigesting;
  for (size_t spent = 0; digest_item_ < items_.size(); ++digest_item_) {
    Item& item = items_[digest_item_];
    if (item.source != Source::kRead || !item.held.large) continue;
    if (!attached(item)) item.refusal = Fallback::kLease;
    if (digest_value_bytes_ == 0) running_.restart();
    while (item.refusal == Fallback::kNone && digest_value_bytes_ < item.held.value_bytes) {
      if (spent >= kDigestTurnBytes) return turn_timer_->start(0);
      spent += digest_some(item, kDigestTurnBytes - spent);
    }
    item.checksum = running_.value();
    digest_extent_ = digest_extent_bytes_ = digest_value_bytes_ = 0;
  }
  stage_ = Stage::kSettled;
}

size_t ReadRun::digest_some(Item& item, size_t budget_bytes) {
  const protocol::Extent extent = value_extent(item.held, digest_extent_);
  const size_t bytes = std::min(extent.bytes - digest_extent_bytes_, budget_bytes);
  char* piece = record_of(item) + value_offset(item.held) + digest_value_bytes_;
  Attachment& attachment = legs_[item.shard]->session.attachment();
  if (attachment.peer().mapping() == nullptr) {
    running_.add({piece, bytes});
  } else {
    attachment.port().reader().read_mapped(
        attachment.peer(), extent.offset + digest_extent_bytes_, bytes,
        [&](std::string_view source) { running_.copy_and_add(source, piece); });
  }
  digest_value_bytes_ += bytes;
  digest_extent_bytes_ += bytes;
  if (digest_extent_bytes_ == extent.bytes) {
    ++digest_extent_;
    digest_extent_bytes_ = 0;
  }
  return bytes;
}

ReadRun::Outcome ReadRun::answer(resp::Writer reply) {
  // Read only now: every check must be made after the last completion.
  const int64_t now_ns = worker_.loop().now_ns();
  size_t first_refused = items_.size();
  for (size_t position = items_.size(); position-- > 0;) {
    Item& item = items_[position];
    if (item.refusal == Fallback::kNone) item.refusal = check(item, now_ns);
    if (item.refusal == Fallback::kNone) continue;
    first_refused = position;
    refuse(item);
  }

  Outcome outcome;
  size_t position = 0;
  size_t answered = 0;
  for (; answered < commands_.size() && commands_[answered].end_item <= first_refused; ++answered) {
    const Command& command = commands_[answered];
    if (command.multiple) reply.array(command.end_item - position);
    while (position < command.end_item)
      write_item(items_[position++], command.multiple, reply, now_ns);
    ++worker_.stats().calls[(command.multiple ? mget_command() : get_command()).id];
    outcome.consumed_bytes = command.end_byte;
  }
  if (answered < commands_.size()) {
    const Item& refused = items_[first_refused];
    outcome.refusal = refused.refusal;
    outcome.plain_requests = refused.ask_plainly ? 1 : 0;
    // Trying again would only make the client wait for the same trouble.
    if (refused.refusal == Fallback::kReadTimeout)
      outcome.plain_requests = commands_.size() - answered;
  }

  commands_.clear();
  items_.clear();
  if (items_.capacity() > kMaxIdleItems) items_.shrink_to_fit();
  if (scratch_.size() > kMaxIdleScratchBytes) scratch_ = std::vector<char>();
  scratch_used_ = digest_item_ = 0;
  input_ = {};
  client_ = {};
  return outcome;
}

Fallback ReadRun::check(const Item& item, int64_t now_ns) {
  if (item.source != Source::kRead && item.source != Source::kNearCopy) return Fallback::kNone;
  const CachedDescriptor& held = item.held;
  const Fallback standing = legs_[item.shard]->session.lease().check_descriptor(held, now_ns);
  if (standing != Fallback::kNone &&
      protocol::enforced(protocol::Safeguard::kChecksAfterCompletion)) {
    return standing;
  }
  if (item.source == Source::kNearCopy) return check_stamp(held, &item.near_stamp);
  const char* record = record_of(item);
  const Fallback identity = check_record(held, item.key, record);
  if (identity != Fallback::kNone || !worker_.config().verify_checksums) return identity;
  const uint64_t checksum =
      held.large ? item.checksum
                 : protocol::checksum({record + value_offset(held), held.value_bytes});
  return checksum == held.checksum ? Fallback::kNone : Fallback::kChecksum;
}

void ReadRun::write_item(Item& item, bool multiple, resp::Writer reply, int64_t now_ns) {
  Stats& stats = worker_.stats();
  ++(item.source == Source::kMissing ? stats.misses : stats.hits);
  if (item.source == Source::kRead || item.source == Source::kNearCopy) {
    ++stats.one_sided_gets;
    stats.near_cache_gets += item.source == Source::kNearCopy ? 1 : 0;
    if (item.held.large) return write_large(item, reply.output(), now_ns);
    return reply.bulk({record_of(item) + value_offset(item.held), item.held.value_bytes});
  }
  stats.count_fallbacks(item.why_fetched, 1);
  if (item.source == Source::kFetchedValue)
    return reply.bulk({record_of(item), item.held.value_bytes});
  item.source == Source::kOtherType && !multiple ? reply.error(kWrongTypeError) : reply.null();
}

void ReadRun::write_large(Item& item, resp::Output& output, int64_t now_ns) {
  std::span<char> reply(item.space.bytes, item.near_bytes);
  if (item.source == Source::kNearCopy) {
    worker_.near_cache().note_hit(*item.held.large, now_ns);
  } else {
    // The record's header has served its purpose, and is longer than the reply's.
    reply = resp::frame_bulk({item.space.bytes + value_offset(item.held), item.held.value_bytes});
  }
  if (item.to_keep) {
    worker_.near_cache().keep(*item.held.large, {std::string(item.key), reply, item.space.keeper},
                              now_ns);
  }
  output.lend({reply.data(), reply.size()}, item.space.keeper.get());
}

// Makes the next run fetch the key, unless the trouble was not the descriptor's.
void ReadRun::refuse(const Item& item) {
  if (item.ask_plainly || item.refusal == Fallback::kLease) return;
  if (item.refusal == Fallback::kReadTimeout) return;
  CachedDescriptor* held = worker_.descriptors().find(item.held.key_hash);
  if (held == nullptr || held->stamp != item.held.stamp) return;
  held->refused = item.refusal;
  if (held->large) worker_.near_cache().drop(*held->large);
}

}  // namespace stele::proxy
