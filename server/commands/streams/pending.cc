// Commands on a group's pending entries. Each takes a key, and then the group.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "server/commands/data.h"
#include "server/commands/streams/access.h"
#include "server/commands/streams/families.h"
#include "server/commands/streams/replies.h"

namespace stele::server {
namespace {

// Null after an error.
const StreamGroup* group_in(Call& call, const Entry* entry) {
  if (entry != nullptr && entry->type() != Type::kStream) {
    fail(call, errors::kWrongType);
    return nullptr;
  }
  const StreamGroup* group =
      entry != nullptr ? entry->as<Stream>().find_group(call.args[2]) : nullptr;
  if (group == nullptr) fail_no_key_or_group(call, call.args[1], call.args[2]);
  return group;
}

bool has_idled(const Call& call, const PendingEntry& entry, int64_t min_idle_ms) {
  return min_idle_ms == 0 || elapsed_ms(call, entry.delivered_at_ms) >= min_idle_ms;
}

void xack_command(Call& call) {
  const Stream* found = nullptr;
  if (!find_stream(call, call.key(1), Lookup::kRead, found)) return;
  if (found == nullptr || found->find_group(call.args[2]) == nullptr) return write_count(call, 0);
  if (!check_stream_ids(call, 3)) return;
  const QuietStreamEdit stream(call, call.key(1));
  StreamGroup& group = *stream->find_group(call.args[2]);
  size_t acknowledged = 0;
  for (const std::string_view id : call.args.subspan(3)) {
    if (group.remove_pending(*parse_stream_id(id))) ++acknowledged;
  }
  write_count(call, acknowledged);
}

void write_pending_summary(Reply reply, const StreamGroup& group) {
  reply.array(4);
  reply.integer(std::ssize(group.pending()));
  if (group.pending().empty()) {
    reply.null();
    reply.null();
    return reply.null_array();
  }
  write_stream_id(reply, group.pending().front().id);
  write_stream_id(reply, group.pending().back().id);
  reply.array(std::ranges::count_if(
      group.consumers(), [](const auto& named) { return !named.second.pending().empty(); }));
  for (const auto& [name, consumer] : group.consumers()) {
    if (consumer.pending().empty()) continue;
    reply.words({name, Digits(std::ssize(consumer.pending())).view()});
  }
}

struct PendingQuery {
  int64_t min_idle_ms = 0;
  StreamId first;
  StreamId last;
  int64_t count = 0;
  std::optional<std::string_view> consumer;
};

bool read_pending_query(Call& call, PendingQuery& query) {
  if (call.args.size() < 6 || call.args.size() > 9) return fail(call, errors::kSyntax);
  size_t position = 3;
  if (is_option(call, position, "idle")) {
    if (!read_integer(call, position + 1, query.min_idle_ms)) return false;
    position += 2;
    if (position + 2 >= call.args.size()) return fail(call, errors::kSyntax);
  }
  if (position + 3 < call.args.size()) query.consumer = call.args[position + 3];
  return read_integer(call, position + 2, query.count) &&
         read_range_start(call, position, query.first) &&
         read_range_end(call, position + 1, query.last);
}

std::vector<const PendingEntry*> select_pending(const Call& call, const StreamGroup& group,
                                                const PendingQuery& query) {
  std::vector<const PendingEntry*> selected;
  const auto consider = [&](const PendingEntry& entry) {
    if (std::ssize(selected) >= query.count || entry.id > query.last) return false;
    if (has_idled(call, entry, query.min_idle_ms)) selected.push_back(&entry);
    return true;
  };
  if (!query.consumer) {
    group.pending().walk(query.first, consider);
  } else if (const StreamConsumer* consumer = group.find_consumer(*query.consumer)) {
    consumer->pending().walk(query.first, [&](StreamConsumer::Held held) {
      return consider(*group.pending().find(held.id));
    });
  }
  return selected;
}

void xpending_command(Call& call) {
  const bool summary = call.args.size() == 3;
  PendingQuery query;
  if (!summary && !read_pending_query(call, query)) return;
  const StreamGroup* group = group_in(call, call.store.find(call.key(1), Lookup::kRead));
  if (group == nullptr) return;
  if (summary) return write_pending_summary(call.reply, *group);
  const std::vector<const PendingEntry*> selected = select_pending(call, *group, query);
  call.reply.array(selected.size());
  for (const PendingEntry* entry : selected) {
    call.reply.array(4);
    write_stream_id(call.reply, entry->id);
    call.reply.bulk(entry->consumer->name());
    call.reply.integer(std::max<int64_t>(elapsed_ms(call, entry->delivered_at_ms), 0));
    call.reply.integer(static_cast<int64_t>(entry->deliveries));
  }
}

struct ClaimTerms {
  int64_t min_idle_ms = 0;
  bool just_ids = false;
  bool force = false;
  // Neither counts if it is negative.
  int64_t delivered_at_ms = -1;
  int64_t deliveries = -1;
};

// Hands pending entries over to the consumer that a command names after its group.
class Claimer {
 public:
  enum class Outcome : uint8_t { kClaimed, kLeft, kGone };

  // The group must exist.
  Claimer(Call& call, const ClaimTerms& terms)
      : call_(call),
        terms_(terms),
        stream_(call, call.key(1)),
        group_(*stream_->find_group(call.args[2])) {}

  StreamGroup& group() { return group_; }

  // An entry that the stream has lost stops being pending.
  Outcome claim(StreamId id) {
    const Stream::Cursor entry = stream_->find(id);
    if (!entry) return group_.remove_pending(id) ? Outcome::kGone : Outcome::kLeft;
    const PendingEntry* pending = group_.pending().find(id);
    if (pending != nullptr ? !has_idled(call_, *pending, std::max<int64_t>(terms_.min_idle_ms, 0))
                           : !terms_.force) {
      return Outcome::kLeft;
    }
    if (consumer_ == nullptr)
      consumer_ = &touch_consumer(call_, call_.key(1), group_, call_.args[3]);
    PendingEntry claimed{
        id, consumer_, call_.store.now_ms(),
        (pending != nullptr ? pending->deliveries : 1) + (terms_.just_ids ? 0 : 1)};
    if (terms_.deliveries >= 0) claimed.deliveries = terms_.deliveries;
    if (terms_.delivered_at_ms >= 0) {
      claimed.delivered_at_ms = std::min(claimed.delivered_at_ms, terms_.delivered_at_ms);
    }
    group_.set_pending(claimed);
    claimed_.push_back(*entry);
    return Outcome::kClaimed;
  }

  void write_claimed() {
    call_.reply.array(claimed_.size());
    for (const StreamBlock::Item& entry : claimed_) {
      terms_.just_ids ? write_stream_id(call_.reply, entry.id())
                      : write_stream_entry(call_.reply, entry);
    }
  }

 private:
  Call& call_;
  ClaimTerms terms_;
  QuietStreamEdit stream_;
  StreamGroup& group_;
  StreamConsumer* consumer_ = nullptr;  // made only once it has something
  std::vector<StreamBlock::Item> claimed_;
};

bool read_claim_number(Call& call, size_t position, std::string_view what, int64_t& value) {
  const auto parsed = resp::parse_integer(call.args[position]);
  if (!parsed) {
    return fail(call, fmt::format("ERR Invalid {} argument for {}", what,
                                  resp::to_upper(call.command.name)));
  }
  value = *parsed;
  return true;
}

bool read_xclaim_options(Call& call, size_t position, ClaimTerms& terms, StreamId& last_id) {
  for (size_t i = position; i < call.args.size(); ++i) {
    if (is_option(call, i, "force")) {
      terms.force = true;
    } else if (is_option(call, i, "justid")) {
      terms.just_ids = true;
    } else if (is_option(call, i, "idle", 1)) {
      int64_t idle_ms = 0;
      if (!read_claim_number(call, ++i, "IDLE option", idle_ms)) return false;
      terms.delivered_at_ms = elapsed_ms(call, idle_ms);
    } else if (is_option(call, i, "time", 1)) {
      if (!read_claim_number(call, ++i, "TIME option", terms.delivered_at_ms)) return false;
    } else if (is_option(call, i, "retrycount", 1)) {
      if (!read_claim_number(call, ++i, "RETRYCOUNT option", terms.deliveries)) return false;
    } else if (is_option(call, i, "lastid", 1)) {
      if (!read_stream_id(call, ++i, last_id)) return false;
    } else {
      return fail(call,
                  fmt::format("ERR Unrecognized XCLAIM option '{}'", up_to_nul(call.args[i])));
    }
  }
  return true;
}

void xclaim_command(Call& call) {
  constexpr size_t kFirstId = 5;
  ClaimTerms terms;
  if (group_in(call, call.store.find(call.key(1), Lookup::kRead)) == nullptr ||
      !read_claim_number(call, 4, "min-idle-time", terms.min_idle_ms)) {
    return;
  }
  size_t options = kFirstId;
  while (options < call.args.size() && parse_stream_id(call.args[options])) ++options;
  StreamId last_id;
  if (!read_xclaim_options(call, options, terms, last_id)) return;

  Claimer claimer(call, terms);
  claimer.group().last_delivered_id = std::max(claimer.group().last_delivered_id, last_id);
  for (size_t i = kFirstId; i < options; ++i) claimer.claim(*parse_stream_id(call.args[i]));
  claimer.write_claimed();
}

bool read_xautoclaim_options(Call& call, ClaimTerms& terms, int64_t& count) {
  constexpr std::string_view kBadCount = "ERR COUNT must be > 0";
  for (size_t i = 6; i < call.args.size(); ++i) {
    if (is_option(call, i, "count", 1)) {
      if (!read_at_least(call, ++i, 1, kBadCount, count)) return false;
      if (count > INT64_MAX / 16) return fail(call, kBadCount);
    } else if (is_option(call, i, "justid")) {
      terms.just_ids = true;
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  return true;
}

void xautoclaim_command(Call& call) {
  constexpr int64_t kLooksPerEntry = 10;
  const Entry* entry = call.store.find(call.key(1), Lookup::kRead);
  ClaimTerms terms;
  StreamId first;
  int64_t count = 100;
  if (!read_claim_number(call, 4, "min-idle-time", terms.min_idle_ms) ||
      !read_range_start(call, 5, first) || !read_xautoclaim_options(call, terms, count) ||
      group_in(call, entry) == nullptr) {
    return;
  }

  Claimer claimer(call, terms);
  const StreamIdList<PendingEntry>& pending = claimer.group().pending();
  std::vector<StreamId> gone;
  const PendingEntry* next = pending.first_from(first);
  for (int64_t looks = kLooksPerEntry * count; next != nullptr && looks > 0 && count > 0; --looks) {
    const StreamId id = next->id;
    const Claimer::Outcome outcome = claimer.claim(id);
    if (outcome == Claimer::Outcome::kGone) gone.push_back(id);
    if (outcome != Claimer::Outcome::kLeft) --count;
    next = id.next() ? pending.first_from(*id.next()) : nullptr;
  }
  call.reply.array(3);
  write_stream_id(call.reply, next != nullptr ? next->id : StreamId{});
  claimer.write_claimed();
  call.reply.array(gone.size());
  for (const StreamId id : gone) write_stream_id(call.reply, id);
}

}  // namespace

void add_stream_pending_commands(Registry& registry) {
  registry.add("xack", xack_command);
  registry.add("xautoclaim", xautoclaim_command);
  registry.add("xclaim", xclaim_command);
  registry.add("xpending", xpending_command);
}

}  // namespace stele::server
