#include "server/engine/channels.h"

#include "common/base/block.h"
#include "common/resp/glob.h"

namespace stele::server {
namespace {

int64_t& subscription_count(Client& client, Channels::Kind kind) {
  if (kind == Channels::Kind::kShardChannel) return client.shard_channels;
  return kind == Channels::Kind::kChannel ? client.channels : client.patterns;
}

void confirm_subscription(Client& client, Channels::Kind kind, std::string_view verb,
                          std::optional<std::string_view> name) {
  constexpr std::string_view kVerbPrefixes[] = {"", "p", "s"};
  resp::Writer push = client.writer();
  push.push(3);
  push.bulk(std::string(kVerbPrefixes[static_cast<size_t>(kind)]).append(verb));
  name ? push.bulk(*name) : push.null();
  push.integer(kind == Channels::Kind::kShardChannel ? client.shard_channels
                                                     : client.channels + client.patterns);
}

// A long message is copied once, however many listen.
class Broadcast {
 public:
  Broadcast(std::string_view message, Channels::Held held) : message_(message), held_(held) {}

  size_t send(const ClientIndex::Members& listeners,
              std::initializer_list<std::string_view> heading) {
    if (message_.size() >= resp::Output::kLendBytes && !copy_) {
      copy_ = Block::make(message_.size());
      message_ = {copy_->data(), message_.copy(copy_->data(), message_.size())};
    }
    for (Client* client : listeners) {
      resp::Writer push(client == held_.client ? *held_.output : client->output(),
                        client->identity.protocol);
      push.push(heading.size() + 1);
      for (const std::string_view word : heading) push.bulk(word);
      push.bulk(message_, copy_.get());
      client->awaits_commit = true;
      client->wake();
    }
    return listeners.size();
  }

 private:
  std::string_view message_;
  Channels::Held held_;
  Ref<Block> copy_;
};

}  // namespace

void Channels::subscribe(Client& client, Kind kind, resp::Args names) {
  for (const std::string_view name : names) {
    if (index(kind).join(client, name)) ++subscription_count(client, kind);
    confirm_subscription(client, kind, "subscribe", name);
  }
}

void Channels::unsubscribe(Client& client, Kind kind, resp::Args names) {
  for (const std::string_view name : names) drop(client, kind, name);
  if (!names.empty()) return;
  if (subscription_count(client, kind) == 0) return drop(client, kind, std::nullopt);
  for (const std::string& name : index(kind).names_of(client)) drop(client, kind, name);
}

void Channels::forget(Client& client) {
  for (ClientIndex& listeners : indexes_) listeners.leave_all(client);
  client.channels = client.patterns = client.shard_channels = 0;
}

size_t Channels::publish(std::string_view channel, std::string_view message, Held held) {
  Broadcast broadcast(message, held);
  size_t deliveries = 0;
  if (const ClientIndex::Members* members = index(Kind::kChannel).members(channel)) {
    deliveries += broadcast.send(*members, {"message", channel});
  }
  for (const auto& [pattern, members] : index(Kind::kPattern).names()) {
    if (resp::glob_match(pattern, channel)) {
      deliveries += broadcast.send(members, {"pmessage", pattern, channel});
    }
  }
  return deliveries;
}

size_t Channels::publish_to_shard(std::string_view channel, std::string_view message) {
  const ClientIndex::Members* members = index(Kind::kShardChannel).members(channel);
  return members != nullptr ? Broadcast(message, {}).send(*members, {"smessage", channel}) : 0;
}

void Channels::drop(Client& client, Kind kind, std::optional<std::string_view> name) {
  if (name && index(kind).leave(client, *name)) --subscription_count(client, kind);
  confirm_subscription(client, kind, "unsubscribe", name);
}

}  // namespace stele::server
