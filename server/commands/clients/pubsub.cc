// SUBSCRIBE, PUBLISH and their kin.
#include "common/resp/glob.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

template <Channels::Kind kind>
void subscribe_command(Call& call) {
  call.engine.channels().subscribe(call.client, kind, call.args.subspan(1));
}

void ssubscribe_command(Call& call) {
  if (call.nested)
    return call.reply.error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client");
  subscribe_command<Channels::Kind::kShardChannel>(call);
}

template <Channels::Kind kind>
void unsubscribe_command(Call& call) {
  call.engine.channels().unsubscribe(call.client, kind, call.args.subspan(1));
}

void publish_command(Call& call) {
  write_count(call, call.engine.channels().publish(call.args[1], call.args[2]));
}

void spublish_command(Call& call) {
  write_count(call, call.engine.channels().publish_to_shard(call.args[1], call.args[2]));
}

template <Channels::Kind kind>
void pubsub_channels(Call& call) {
  if (call.args.size() > 3) return fail_subcommand(call);
  const ClientIndex& listeners = call.engine.channels().listeners(kind);
  std::vector<std::string_view> names;
  for (const auto& [name, members] : listeners.names()) {
    if (call.args.size() == 2 || resp::glob_match(call.args[2], name)) names.push_back(name);
  }
  call.reply.words(names);
}

template <Channels::Kind kind>
void pubsub_numsub(Call& call) {
  const ClientIndex& listeners = call.engine.channels().listeners(kind);
  call.reply.array(2 * (call.args.size() - 2));
  for (const std::string_view name : call.args.subspan(2)) {
    const ClientIndex::Members* members = listeners.members(name);
    call.reply.bulk(name);
    call.reply.integer(members != nullptr ? std::ssize(*members) : 0);
  }
}

void pubsub_numpat(Call& call) {
  call.reply.integer(
      std::ssize(call.engine.channels().listeners(Channels::Kind::kPattern).names()));
}

}  // namespace

void add_pubsub_commands(Registry& registry) {
  registry.add("subscribe", subscribe_command<Channels::Kind::kChannel>);
  registry.add("psubscribe", subscribe_command<Channels::Kind::kPattern>);
  registry.add("unsubscribe", unsubscribe_command<Channels::Kind::kChannel>);
  registry.add("punsubscribe", unsubscribe_command<Channels::Kind::kPattern>);
  registry.add("ssubscribe", ssubscribe_command);
  registry.add("sunsubscribe", unsubscribe_command<Channels::Kind::kShardChannel>);
  registry.add("publish", publish_command);
  registry.add("spublish", spublish_command);
  registry.add("pubsub|channels", pubsub_channels<Channels::Kind::kChannel>);
  registry.add("pubsub|shardchannels", pubsub_channels<Channels::Kind::kShardChannel>);
  registry.add("pubsub|numsub", pubsub_numsub<Channels::Kind::kChannel>);
  registry.add("pubsub|shardnumsub", pubsub_numsub<Channels::Kind::kShardChannel>);
  registry.add("pubsub|numpat", pubsub_numpat);
}

}  // namespace stele::server
