// XGROUP, which takes a key and a group after each of its subcommands.
#include <memory>

#include "server/commands/data.h"
#include "server/commands/streams/access.h"
#include "server/commands/streams/families.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

struct GroupOptions {
  bool make_stream = false;
  int64_t entries_read = StreamGroup::kUnknown;
};

bool read_group_options(Call& call, bool creating, GroupOptions& options) {
  for (size_t i = 5; i < call.args.size(); ++i) {
    if (creating && is_option(call, i, "mkstream")) {
      options.make_stream = true;
    } else if (is_option(call, i, "entriesread", 1)) {
      if (!read_integer(call, ++i, options.entries_read)) return false;
      if (options.entries_read < StreamGroup::kUnknown) {
        return fail(call, "ERR value for ENTRIESREAD must be positive or -1");
      }
    } else {
      fail_subcommand(call);
      return false;
    }
  }
  return true;
}

bool find_stream_of_group(Call& call, const Stream*& stream, bool may_be_missing = false) {
  if (!find_stream(call, call.key(2), Lookup::kWrite, stream)) return false;
  return stream != nullptr || may_be_missing ||
         fail(call,
              "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may "
              "want to use the MKSTREAM option to create an empty stream automatically.");
}

// Null after an error.
const StreamGroup* find_named_group(Call& call, const Stream*& stream) {
  if (!find_stream_of_group(call, stream)) return nullptr;
  const StreamGroup* group = stream->find_group(call.args[3]);
  if (group == nullptr) fail_no_group(call, call.args[2], call.args[3]);
  return group;
}

void xgroup_create(Call& call) {
  GroupOptions options;
  const Stream* found = nullptr;
  if (!read_group_options(call, /*creating=*/true, options) ||
      !find_stream_of_group(call, found, options.make_stream)) {
    return;
  }
  if (call.args.size() > 8) return fail_subcommand(call);
  StreamId id = found != nullptr ? found->last_id : StreamId{};
  if (call.args[4] != "$" && !read_stream_id(call, 4, id)) return;
  if (found == nullptr) {
    call.store.set(call.key(2), Type::kStream, std::make_unique<Stream>());
  } else if (found->find_group(call.args[3]) != nullptr) {
    return call.reply.error("BUSYGROUP Consumer Group name already exists");
  }
  const QuietStreamEdit stream(call, call.key(2));
  StreamGroup& group = *stream->add_group(call.args[3]);
  group.last_delivered_id = id;
  group.entries_read = options.entries_read;
  call.reply.ok();
  call.notify(Event::kStream, "xgroup-create", call.key(2));
}

void xgroup_setid(Call& call) {
  GroupOptions options;
  const Stream* found = nullptr;
  if (!read_group_options(call, /*creating=*/false, options) ||
      find_named_group(call, found) == nullptr) {
    return;
  }
  if (call.args.size() > 7) return fail_subcommand(call);
  StreamId id = found->last_id;
  if (call.args[4] != "$" && !read_stream_bound(call, call.args[4], 0, id)) return;
  const QuietStreamEdit stream(call, call.key(2));
  StreamGroup& group = *stream->find_group(call.args[3]);
  group.last_delivered_id = id;
  group.entries_read = options.entries_read;
  call.reply.ok();
  call.notify(Event::kStream, "xgroup-setid", call.key(2));
}

void xgroup_destroy(Call& call) {
  const Stream* found = nullptr;
  if (!find_stream_of_group(call, found)) return;
  if (found->find_group(call.args[3]) == nullptr) return write_count(call, 0);
  QuietStreamEdit(call, call.key(2))->remove_group(call.args[3]);
  call.engine.blocking().wake_readers(call.key(2));
  write_count(call, 1);
  call.notify(Event::kStream, "xgroup-destroy", call.key(2));
}

void xgroup_createconsumer(Call& call) {
  const Stream* found = nullptr;
  const StreamGroup* group = find_named_group(call, found);
  if (group == nullptr) return;
  if (group->find_consumer(call.args[4]) != nullptr) return write_count(call, 0);
  const QuietStreamEdit stream(call, call.key(2));
  touch_consumer(call, call.key(2), *stream->find_group(call.args[3]), call.args[4]);
  write_count(call, 1);
}

void xgroup_delconsumer(Call& call) {
  const Stream* found = nullptr;
  const StreamGroup* group = find_named_group(call, found);
  if (group == nullptr) return;
  const StreamConsumer* consumer = group->find_consumer(call.args[4]);
  if (consumer == nullptr) return write_count(call, 0);
  const size_t pending = consumer->pending().size();
  QuietStreamEdit(call, call.key(2))->find_group(call.args[3])->remove_consumer(call.args[4]);
  call.notify(Event::kStream, "xgroup-delconsumer", call.key(2));
  write_count(call, pending);
}

}  // namespace

void add_stream_group_commands(Registry& registry) {
  registry.add("xgroup|create", xgroup_create);
  registry.add("xgroup|createconsumer", xgroup_createconsumer);
  registry.add("xgroup|delconsumer", xgroup_delconsumer);
  registry.add("xgroup|destroy", xgroup_destroy);
  registry.add("xgroup|setid", xgroup_setid);
}

}  // namespace stele::server
