// XREAD and XREADGROUP, waiting or not.
#include <fmt/core.h>

#include <memory>
#include <optional>
#include <string>

#include "common/base/string_map.h"
#include "server/commands/streams/access.h"
#include "server/commands/streams/families.h"
#include "server/commands/streams/replies.h"
#include "server/engine/engine.h"
#include "server/types/digits.h"

namespace stele::server {
namespace {

// For a reader that has waited and gave no COUNT.
constexpr size_t kEntriesAfterWait = 1000;
constexpr std::string_view kLastButOneId = "18446744073709551615-18446744073709551614";

// Its views are of the request's arguments.
struct StreamRead {
  bool in_group = false;
  std::string_view group;
  std::string_view consumer;
  bool no_ack = false;
  std::optional<size_t> count;
  std::optional<int64_t> timeout_ms;
  resp::Args keys;
  resp::Args ids;
};

bool read_block_option(Call& call, size_t position, StreamRead& read) {
  if (call.engine.in_script()) {
    return fail(call, fmt::format("ERR {} command is not allowed with BLOCK option from scripts",
                                  call.args[0]));
  }
  return read_at_least(call, position, INT64_MIN, "ERR timeout is not an integer or out of range",
                       read.timeout_ms.emplace()) &&
         (*read.timeout_ms >= 0 || fail(call, "ERR timeout is negative"));
}

bool fail_outside_group(Call& call, std::string_view option) {
  return fail(call,
              fmt::format("ERR The {} option is only supported by XREADGROUP. You called XREAD "
                          "instead.",
                          option));
}

bool read_stream_read(Call& call, bool in_group, StreamRead& read) {
  size_t i = 1;
  for (; !is_option(call, i, "streams", 1); ++i) {
    if (is_option(call, i, "group", 2)) {
      if (!in_group) return fail_outside_group(call, "GROUP");
      read.in_group = true;
      read.group = call.args[++i];
      read.consumer = call.args[++i];
    } else if (is_option(call, i, "count", 1)) {
      int64_t count = 0;
      if (!read_integer(call, ++i, count)) return false;
      read.count = count > 0 ? std::optional<size_t>(count) : std::nullopt;
    } else if (is_option(call, i, "block", 1)) {
      if (!read_block_option(call, ++i, read)) return false;
    } else if (is_option(call, i, "noack")) {
      if (!in_group) return fail_outside_group(call, "NOACK");
      read.no_ack = true;
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  const resp::Args streams = call.args.subspan(i + 1);
  if (streams.size() % 2 != 0) {
    return fail(call,
                "ERR Unbalanced XREAD list of streams: for each stream key an ID or '$' must be "
                "specified.");
  }
  read.keys = streams.first(streams.size() / 2);
  read.ids = streams.last(streams.size() / 2);
  return read.in_group == in_group || fail(call, "ERR Missing GROUP option for XREADGROUP");
}

bool check_read_source(Call& call, const StreamRead& read, size_t index) {
  const Stream* stream = nullptr;
  if (!find_stream(call, {call.db(), read.keys[index]}, Lookup::kRead, stream)) return false;
  if (read.in_group && (stream == nullptr || stream->find_group(read.group) == nullptr)) {
    return fail_no_key_or_group(call, read.keys[index], read.group,
                                " in XREADGROUP with GROUP option");
  }
  if (read.ids[index] == "$") {
    return !read.in_group ||
           fail(call,
                "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the "
                "history of this consumer by specifying a proper ID, or use the > ID to get new "
                "messages. The $ ID would just return an empty result set.");
  }
  if (read.ids[index] == ">") {
    return read.in_group || fail(call,
                                 "ERR The > ID can be specified only when calling XREADGROUP using "
                                 "the GROUP <group> <consumer> option.");
  }
  return parse_stream_id(read.ids[index]) || fail_stream_id(call);
}

// For an id that has been checked. As in Redis, ">" is the same as the highest id.
StreamId resolve_read_id(std::string_view text, const Stream* stream) {
  if (text == ">") return StreamId::max();
  if (text == "$") return stream != nullptr ? stream->last_id : StreamId{};
  return *parse_stream_id(text);
}

Stream::Cursor first_entry_after(const Stream& stream, StreamId id) {
  Stream::Cursor entry = stream.first_from(id.next().value_or(id));
  if (entry && entry->id() == id) entry.next();
  return entry;
}

void begin_read_reply(resp::Writer reply, size_t streams) {
  reply.resp3() ? reply.map(streams) : reply.array(streams);
}

// The writers below call it once the consumer has been met, whose notification must not land
// inside their reply. `alone` says that this stream is all of it.
void begin_stream_reply(resp::Writer reply, Key key, bool alone) {
  if (alone) begin_read_reply(reply, 1);
  if (!reply.resp3()) reply.array(2);
  reply.bulk(key.name);
}

// The edit that reading one of the streams from `id` on makes, which is all that a replica repeats.
QuietStreamEdit edit_for_reader(Call& call, const StreamRead& read, Key key, std::string_view id) {
  const Digits count(static_cast<int64_t>(read.count.value_or(0)));
  const std::string_view plain[] = {"XREADGROUP",  "GROUP",  read.group,
                                    read.consumer, "COUNT",  count.view(),
                                    "STREAMS",     key.name, id};
  const std::string_view with_no_ack[] = {"XREADGROUP", "GROUP", read.group, read.consumer, "COUNT",
                                          count.view(), "NOACK", "STREAMS",  key.name,      id};
  return {call, key, read.no_ack ? resp::Args(with_no_ack) : resp::Args(plain)};
}

void write_new_entries(Call& call, const StreamRead& read, Key key, Stream::Cursor first,
                       resp::Writer reply, bool alone) {
  const StreamRange range(first, read.count.value_or(SIZE_MAX));
  if (!read.in_group) {
    begin_stream_reply(reply, key, alone);
    return range.write(reply);
  }
  // A reader that has waited is met even if there is nothing, as one is that reads its history.
  const QuietStreamEdit stream = edit_for_reader(call, read, key, first ? ">" : kLastButOneId);
  StreamGroup& group = *stream->find_group(read.group);
  StreamConsumer& consumer = touch_consumer(call, key, group, read.consumer);
  begin_stream_reply(reply, key, alone);
  range.write(reply, [&](StreamId id) {
    stream->advance(group, id);
    if (!read.no_ack) group.set_pending({id, &consumer, call.store.now_ms(), 1});
  });
}

void write_pending_again(Call& call, const StreamRead& read, Key key, std::string_view id,
                         resp::Writer reply, bool alone) {
  const StreamId first = *parse_stream_id(id)->next();
  const QuietStreamEdit stream = edit_for_reader(call, read, key, id);
  StreamGroup& group = *stream->find_group(read.group);
  StreamConsumer& consumer = touch_consumer(call, key, group, read.consumer);
  begin_stream_reply(reply, key, alone);
  write_id_list(reply, consumer.pending(), first, read.count.value_or(SIZE_MAX),
                [&](StreamConsumer::Held held) {
                  const Stream::Cursor entry = stream->find(held.id);
                  if (!entry) {
                    reply.array(2);
                    write_stream_id(reply, held.id);
                    return reply.null_array();
                  }
                  write_stream_entry(reply, *entry);
                  // It stays with its consumer, so the list under this walk does not change.
                  group.set_pending({held.id, &consumer, call.store.now_ms(),
                                     group.pending().find(held.id)->deliveries + 1});
                });
}

// Returns whether the stream had anything to say.
bool write_read_source(Call& call, const StreamRead& read, size_t index, resp::Writer reply,
                       bool alone) {
  const Key key{call.db(), read.keys[index]};
  const Entry* entry = call.store.find(key, Lookup::kRead);
  if (entry == nullptr) return false;
  const Stream& stream = entry->as<Stream>();
  StreamId after = resolve_read_id(read.ids[index], &stream);
  if (read.in_group && after != StreamId::max()) {
    write_pending_again(call, read, key, read.ids[index], reply, alone);
    return true;
  }
  if (read.in_group) after = stream.find_group(read.group)->last_delivered_id;
  const Stream::Cursor first = first_entry_after(stream, after);
  if (first) write_new_entries(call, read, key, first, reply, alone);
  return static_cast<bool>(first);
}

// Returns false, and writes nothing, if no stream has anything to say.
bool write_read_sources(Call& call, const StreamRead& read) {
  if (read.keys.size() == 1) return write_read_source(call, read, 0, call.reply, /*alone=*/true);
  // A key may be named twice, so only serving them tells how many there will be.
  resp::Output served;
  size_t count = 0;
  for (size_t i = 0; i < read.keys.size(); ++i) {
    if (write_read_source(call, read, i, {served, call.reply.protocol()}, /*alone=*/false)) ++count;
  }
  if (count == 0) return false;
  begin_read_reply(call.reply, count);
  call.reply.output().splice(served);
  return true;
}

// Where a waiting reader stands in each of its streams.
class StreamWait final : public Blocking::Condition {
 public:
  StreamWait(Call& call, const StreamRead& read) {
    if (read.in_group) group_.emplace(read.group);
    for (size_t i = 0; i < read.keys.size(); ++i) {
      const Entry* entry = call.store.find({call.db(), read.keys[i]}, Lookup::kPeek);
      const Stream* stream = entry != nullptr ? &entry->as<Stream>() : nullptr;
      places_.emplace(read.keys[i], Place{resolve_read_id(read.ids[i], stream),
                                          stream != nullptr ? stream->entries_added : 0});
    }
  }

  bool is_met(std::string_view key, const Entry* entry) const override {
    if (entry == nullptr || entry->type() != Type::kStream) return group_.has_value();
    const Stream& stream = entry->as<Stream>();
    const std::optional<StreamId> after = place_in(key, stream);
    if (!after) return true;
    // Redis also answers, with no entries, for one that was added and is gone again.
    return stream.last_id > *after && (first_entry_after(stream, *after) ||
                                       stream.entries_added != places_.find(key)->second.added);
  }

  // The id that it has read up to, unless its group is gone.
  std::optional<StreamId> place_in(std::string_view key, const Stream& stream) const {
    if (!group_) return places_.find(key)->second.after;
    const StreamGroup* group = stream.find_group(*group_);
    return group != nullptr ? std::optional(group->last_delivered_id) : std::nullopt;
  }

 private:
  struct Place {
    StreamId after;
    uint64_t added;  // the stream's entries_added when the wait began
  };

  std::optional<std::string> group_;
  StringMap<Place> places_;
};

// The reader is served from the key that became ready, whatever its other keys hold by now.
bool end_stream_wait(Call& call, StreamRead read, const Blocking::Turn& turn) {
  const Entry* entry = call.store.find(turn.key, Lookup::kWrite);
  if (entry == nullptr || entry->type() != Type::kStream) {
    return fail(call, "UNBLOCKED the stream key no longer exists");
  }
  const Stream& stream = entry->as<Stream>();
  const auto after = static_cast<const StreamWait&>(turn.condition).place_in(turn.key.name, stream);
  if (!after) {
    return fail(call, "NOGROUP the consumer group this client was blocked on no longer exists");
  }
  read.count = read.count.value_or(kEntriesAfterWait);
  write_new_entries(call, read, turn.key, first_entry_after(stream, *after), call.reply,
                    /*alone=*/true);
  return true;
}

template <bool kInGroup>
void xread_command(Call& call) {
  StreamRead read;
  if (!read_stream_read(call, kInGroup, read)) return;
  Blocking& blocking = call.engine.blocking();
  if (blocking.turn()) {
    end_stream_wait(call, read, *blocking.turn());
    return;
  }
  for (size_t i = 0; i < read.keys.size(); ++i) {
    if (!check_read_source(call, read, i)) return;
  }
  if (write_read_sources(call, read)) return;
  if (!read.timeout_ms || call.nested) return call.reply.null_array();
  auto wait = std::make_unique<StreamWait>(call, read);
  call.engine.block(call, read.keys, Type::kStream, *read.timeout_ms);
  blocking.set_condition(call.client, std::move(wait));
}

}  // namespace

void add_stream_read_commands(Registry& registry) {
  registry.add("xread", xread_command</*kInGroup=*/false>);
  registry.add("xreadgroup", xread_command</*kInGroup=*/true>);
}

}  // namespace stele::server
