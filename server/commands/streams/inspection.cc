// XINFO, which takes a key after each of its subcommands.
#include <algorithm>
#include <optional>

#include "server/commands/streams/access.h"
#include "server/commands/streams/families.h"
#include "server/commands/streams/replies.h"

namespace stele::server {
namespace {

// Null after an error.
const Stream* find_inspected_stream(Call& call) {
  const Stream* stream = nullptr;
  if (find_stream(call, call.key(2), Lookup::kRead, stream) && stream == nullptr) {
    fail(call, errors::kNoSuchKey);
  }
  return stream;
}

// Writes a name in a map. Its value follows.
resp::Writer& labelled(resp::Writer& reply, std::string_view name) {
  reply.bulk(name);
  return reply;
}

void write_group_progress(resp::Writer reply, const Stream& stream, const StreamGroup& group) {
  write_stream_id(labelled(reply, "last-delivered-id"), group.last_delivered_id);
  reply.bulk("entries-read");
  group.entries_read != StreamGroup::kUnknown ? reply.integer(group.entries_read) : reply.null();
  reply.bulk("lag");
  const std::optional<int64_t> lag = stream.lag(group);
  lag ? reply.integer(*lag) : reply.null();
}

void xinfo_consumers(Call& call) {
  const Stream* stream = find_inspected_stream(call);
  if (stream == nullptr) return;
  const StreamGroup* group = stream->find_group(call.args[3]);
  if (group == nullptr) {
    fail_no_group(call, call.args[2], call.args[3]);
    return;
  }
  resp::Writer& reply = call.reply;
  reply.array(group->consumers().size());
  for (const auto& [name, consumer] : group->consumers()) {
    reply.map(3);
    labelled(reply, "name").bulk(name);
    labelled(reply, "pending").integer(std::ssize(consumer.pending()));
    labelled(reply, "idle").integer(std::max<int64_t>(elapsed_ms(call, consumer.seen_at_ms), 0));
  }
}

void xinfo_groups(Call& call) {
  const Stream* stream = find_inspected_stream(call);
  if (stream == nullptr) return;
  resp::Writer& reply = call.reply;
  reply.array(stream->groups().size());
  for (const auto& [name, group] : stream->groups()) {
    reply.map(6);
    labelled(reply, "name").bulk(name);
    labelled(reply, "consumers").integer(std::ssize(group.consumers()));
    labelled(reply, "pending").integer(std::ssize(group.pending()));
    write_group_progress(reply, *stream, group);
  }
}

// Begins a map that has `more` pairs after these.
void begin_stream_info(resp::Writer reply, const Stream& stream, size_t more) {
  reply.map(7 + more);
  labelled(reply, "length").integer(std::ssize(stream));
  // The tree of blocks stands in for Redis's radix tree, which has a root even when it is empty.
  labelled(reply, "radix-tree-keys").integer(std::ssize(stream.blocks()));
  labelled(reply, "radix-tree-nodes").integer(std::ssize(stream.blocks()) + 1);
  write_stream_id(labelled(reply, "last-generated-id"), stream.last_id);
  write_stream_id(labelled(reply, "max-deleted-entry-id"), stream.max_deleted_id);
  labelled(reply, "entries-added").integer(static_cast<int64_t>(stream.entries_added));
  write_stream_id(labelled(reply, "recorded-first-entry-id"), stream.first_id());
}

void write_brief_stream_info(resp::Writer reply, const Stream& stream) {
  const auto write_end = [&](std::string_view name, Stream::Cursor entry) {
    reply.bulk(name);
    entry ? write_stream_entry(reply, *entry) : reply.null();
  };
  begin_stream_info(reply, stream, 3);
  labelled(reply, "groups").integer(std::ssize(stream.groups()));
  write_end("first-entry", stream.first_from({}));
  write_end("last-entry", stream.last_up_to(StreamId::max()));
}

void write_delivery(resp::Writer reply, const PendingEntry& entry, bool with_consumer) {
  reply.array(with_consumer ? 4 : 3);
  write_stream_id(reply, entry.id);
  if (with_consumer) reply.bulk(entry.consumer->name());
  reply.integer(entry.delivered_at_ms);
  reply.integer(static_cast<int64_t>(entry.deliveries));
}

// Here and in the next, `count` bounds each list of entries.
void write_full_group_info(resp::Writer reply, const Stream& stream, const StreamGroup& group,
                           size_t count) {
  write_group_progress(reply, stream, group);
  labelled(reply, "pel-count").integer(std::ssize(group.pending()));
  write_id_list(labelled(reply, "pending"), group.pending(), {}, count,
                [&](const PendingEntry& entry) { write_delivery(reply, entry, true); });
  labelled(reply, "consumers").array(group.consumers().size());
  for (const auto& [name, consumer] : group.consumers()) {
    reply.map(4);
    labelled(reply, "name").bulk(name);
    labelled(reply, "seen-time").integer(consumer.seen_at_ms);
    labelled(reply, "pel-count").integer(std::ssize(consumer.pending()));
    write_id_list(labelled(reply, "pending"), consumer.pending(), {}, count,
                  [&](StreamConsumer::Held held) {
                    write_delivery(reply, *group.pending().find(held.id), false);
                  });
  }
}

void write_full_stream_info(resp::Writer reply, const Stream& stream, size_t count) {
  begin_stream_info(reply, stream, 2);
  StreamRange(stream.first_from({}), count).write(labelled(reply, "entries"));
  labelled(reply, "groups").array(stream.groups().size());
  for (const auto& [name, group] : stream.groups()) {
    reply.map(7);
    labelled(reply, "name").bulk(name);
    write_full_group_info(reply, stream, group, count);
  }
}

void xinfo_stream(Call& call) {
  constexpr size_t kDefaultCount = 10;
  const Stream* stream = find_inspected_stream(call);
  if (stream == nullptr) return;
  if (call.args.size() == 3) return write_brief_stream_info(call.reply, *stream);
  const bool counted = call.args.size() == 6 && is_option(call, 4, "count");
  if (!is_option(call, 3, "full") || (call.args.size() > 4 && !counted)) {
    return fail_subcommand(call);
  }
  int64_t count = -1;
  if (counted && !read_integer(call, 5, count)) return;
  write_full_stream_info(call.reply, *stream,
                         count < 0    ? kDefaultCount
                         : count == 0 ? SIZE_MAX
                                      : static_cast<size_t>(count));
}

}  // namespace

void add_stream_inspection_commands(Registry& registry) {
  registry.add("xinfo|consumers", xinfo_consumers);
  registry.add("xinfo|groups", xinfo_groups);
  registry.add("xinfo|stream", xinfo_stream);
}

}  // namespace stele::server
