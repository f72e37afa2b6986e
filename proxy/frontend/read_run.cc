// Gathering a run, planning it, and fetching its unknown keys. The reads and the answer are in
// read_run_reads.cc.
#include "proxy/frontend/read_run.h"

#include <algorithm>

#include "common/protocol/record.h"
#include "common/protocol/safeguards.h"
#include "proxy/frontend/client.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxRunKeys = 256;
// A run ends with the request that takes it past this, so that replies flow as they are read.
constexpr size_t kMaxRunBytes = size_t{512} << 10;

bool is_read(resp::Args args) {
  if (args.size() == 2 && resp::is_word(args[0], "get")) return true;
  return args.size() >= 2 && resp::is_word(args[0], "mget");
}

}  // namespace

ReadRun::ReadRun(Worker& worker)
    : worker_(worker), turn_timer_(worker.loop().timer([this] { on_turn(); })) {
  for (const auto& shard : worker.shards()) {
    legs_.push_back(std::make_unique<Leg>(*this, shard->session()));
  }
}

ReadRun::~ReadRun() = default;

bool ReadRun::begins_with_other(std::string_view input, const resp::RequestLimits& limits) {
  lookahead_.restart();
  return lookahead_.parse(input, limits) == resp::RequestParser::Status::kComplete &&
         !is_read(lookahead_.args());
}

void ReadRun::start(Client& client, const Request& first, std::string_view rest, int64_t now_ns) {
  client_ = Ref<Client>(&client);
  input_ = Ref<Block>(first.block);
  db_ = client.identity().db;
  size_t end_byte = first.bytes.size();
  add(first.args, end_byte);

  // An inline request's words live in its parser, so only the first may be one.
  const resp::RequestLimits limits = client.request_limits();
  lookahead_.restart();
  while (items_.size() < kMaxRunKeys && rest.starts_with('*') &&
         lookahead_.parse(rest, limits) == resp::RequestParser::Status::kComplete &&
         is_read(lookahead_.args()) && lookahead_.args().size() <= kMaxRunKeys) {
    rest.remove_prefix(lookahead_.consumed());
    end_byte += lookahead_.consumed();
    add(lookahead_.args(), end_byte);
  }
  plan(now_ns);
  const auto is_stale = [](const Item& item) {
    return item.source == Source::kUnknown && item.why_fetched == Fallback::kStamp;
  };
  if (std::none_of(items_.begin(), items_.end(), is_stale)) return fetch(now_ns);
  stage_ = Stage::kPausing;
  turn_timer_->start(0);
}

void ReadRun::add(resp::Args args, size_t end_byte) {
  for (const std::string_view key : args.subspan(1)) {
    Item& item = items_.emplace_back();
    item.key = key;
    item.held.key_hash = DescriptorCache::hash(db_, key);
    item.refusal = Fallback::kNone;
    worker_.descriptors().prefetch_bucket(item.held.key_hash);
  }
  commands_.push_back({items_.size(), end_byte, args[0].size() == 4});
}

void ReadRun::plan(int64_t now_ns) {
  for (const Item& item : items_) worker_.descriptors().prefetch_descriptor(item.held.key_hash);
  for (Item& item : items_) plan_item(item, now_ns);
  keep_affordable();

  // Requests before the first unknown key need not wait for its fetch, and go stale meanwhile.
  const auto is_unknown = [](const Item& item) { return item.source == Source::kUnknown; };
  const size_t known = std::find_if(items_.begin(), items_.end(), is_unknown) - items_.begin();
  if (known < commands_.front().end_item) return;
  while (commands_.back().end_item > known) commands_.pop_back();
  items_.resize(commands_.back().end_item);
}

void ReadRun::plan_item(Item& item, int64_t now_ns) {
  item.source = Source::kUnknown;
  const int shard = worker_.slots().owner(item.key);
  item.refusal = worker_.read_obstacle(shard, now_ns);
  item.ask_plainly = item.refusal != Fallback::kNone;
  if (item.ask_plainly) return;
  item.shard = static_cast<uint16_t>(shard);

  Session& session = legs_[shard]->session;
  CachedDescriptor* held = worker_.descriptors().find(item.held.key_hash);
  if (held == nullptr || held->db != db_ || held->key_bytes != item.key.size()) {
    item.why_fetched = Fallback::kNoDescriptor;
    return;
  }
  item.why_fetched = held->refused != Fallback::kNone
                         ? held->refused
                         : session.lease().check_descriptor(*held, now_ns);
  if (item.why_fetched != Fallback::kNone) return;
  held->note_read();
  session.note_hit(*held, item.key);
  item.held = *held;
  item.source = Source::kRead;
}

// Drops the requests that would take too much memory, and those after one that is already refused.
void ReadRun::keep_affordable() {
  size_t bytes = 0;
  size_t position = 0;
  for (size_t kept = 0; kept < commands_.size();) {
    bool refused = false;
    for (; position < commands_[kept].end_item; ++position) {
      Item& item = items_[position];
      bytes += item.held.value_bytes;
      // Only an MGET can come to this. Forwarded, its reply streams under the output limit.
      if (bytes > protocol::kMaxValueBytes + kMaxRunBytes) {
        item.refusal = Fallback::kNoDescriptor;
        item.ask_plainly = true;
      }
      refused |= item.refusal != Fallback::kNone;
    }
    ++kept;
    if (!refused && bytes < kMaxRunBytes) continue;
    commands_.resize(kept);
    items_.resize(position);
    // Nothing is fetched or read for the refused request.
    for (size_t i = kept > 1 ? commands_[kept - 2].end_item : 0; refused && i < position; ++i) {
      items_[i].source = Source::kMissing;
    }
  }
}

void ReadRun::fetch(int64_t now_ns) {
  stage_ = Stage::kFetching;
  for (const auto& leg : legs_) leg->items.clear();
  for (uint32_t position = 0; position < items_.size(); ++position) {
    const Item& item = items_[position];
    if (item.source != Source::kUnknown) continue;
    legs_[item.shard]->items.push_back(position);
    if (item.why_fetched == Fallback::kStamp) follow_if_worthwhile(item);
  }
  for (const auto& leg : legs_) {
    if (leg->items.empty()) continue;
    ++awaited_;
    resp::Writer keys(leg->session.begin_fetch(*leg, db_, leg->items.size(), now_ns),
                      resp::Protocol::kResp2);
    for (const uint32_t position : leg->items) keys.bulk(items_[position].key);
  }
  if (awaited_ == 0) read();
}

void ReadRun::follow_if_worthwhile(const Item& item) {
  CachedDescriptor* stale = worker_.descriptors().find(item.held.key_hash);
  stale->note_read();
  if (stale->reads < kReadsWorthFollowing) return;
  stale->reads = 0;
  legs_[item.shard]->session.follow(db_, item.key);
}

void ReadRun::on_fetched(Leg& leg, std::string_view reply, int64_t requested_ns) {
  if (!protocol::enforced(protocol::Safeguard::kTtlCountsFromRequest)) {
    requested_ns = worker_.loop().now_ns();
  }
  resp::ReplyReader reader(reply);
  bool sound = reader.array() == leg.items.size();
  for (const uint32_t position : leg.items) {
    const std::optional<protocol::Fetched> fetched =
        sound ? protocol::parse_fetched(reader) : std::nullopt;
    sound = fetched.has_value();
    Item& item = items_[position];
    if (fetched) take_fetched(item, *fetched, leg, requested_ns);
    if (item.source != Source::kUnknown) continue;
    item.refusal = fetched ? item.why_fetched : Fallback::kLease;
    item.ask_plainly = true;
  }
  if (--awaited_ > 0) return;

  if (!protocol::enforced(protocol::Safeguard::kDescriptorsFixedFirst)) {
    for (Item& item : items_) {
      const CachedDescriptor* newer = worker_.descriptors().find(item.held.key_hash);
      if (item.source == Source::kRead && newer != nullptr) item.held = *newer;
    }
  }
  keep_affordable();
  read();
  resume();
}

void ReadRun::take_fetched(Item& item, const protocol::Fetched& fetched, Leg& leg,
                           int64_t requested_ns) {
  using Kind = protocol::Fetched::Kind;
  if (fetched.kind == Kind::kAskPlainly) return;
  Stats& stats = worker_.stats();
  --stats.calls[get_command().id];
  --(fetched.kind == Kind::kMissing ? stats.misses : stats.hits);

  if (protocol::parse_grant(fetched.grant, item.key.size(), leg.session.greeting(), grant_)) {
    item.held =
        DescriptorCache::hold(grant_, db_, item.key, leg.session.lease().session(), requested_ns);
    item.held.note_read();
    worker_.descriptors().put(item.held);
    // A descriptor alone is not yet an answer.
    item.source = Source::kRead;
  } else {
    worker_.descriptors().erase(item.held.key_hash);
  }

  if (fetched.value) {
    item.source = Source::kFetchedValue;
    item.held.value_bytes = static_cast<uint32_t>(fetched.value->size());
    item.scratch_offset = take_scratch(fetched.value->size());
    fetched.value->copy(record_of(item), fetched.value->size());
  } else if (fetched.kind != Kind::kString) {
    item.source = fetched.kind == Kind::kMissing ? Source::kMissing : Source::kOtherType;
  }
}

uint32_t ReadRun::take_scratch(size_t bytes) {
  const size_t offset = std::exchange(scratch_used_, scratch_used_ + protocol::padded(bytes));
  if (scratch_.size() <= scratch_used_) scratch_.resize(2 * scratch_used_ + 1);
  return static_cast<uint32_t>(offset);
}

void ReadRun::on_turn() {
  if (stage_ == Stage::kPausing) {
    const int64_t now_ns = worker_.loop().now_ns();
    plan(now_ns);
    fetch(now_ns);
  } else {
    digest();
  }
  resume();
}

void ReadRun::resume() {
  if (settled()) client_->serve();
}

}  // namespace stele::proxy
