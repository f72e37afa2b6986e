#include "server/engine/channels.h"

#include "common/base/block.h"
#include "server/engine/glob.h"

namespace stele::server {
namespace {

int64_t& subscription_count(Client& client, Channels::Kind kind) {
  return kind == Channels::Kind::kChannel ? client.channels : client.patterns;
}

void confirm_subscription(Client& client, std::string_view verb,
                          std::optional<std::string_view> name) {
  resp::Writer push = client.writer();
  push.push(3);
  push.bulk(verb);
  name ? push.bulk(*name) : push.null();
  push.integer(client.channels + client.patterns);
}

// A long message is copied once, however many listen.
class Broadcast {
 public:
  explicit Broadcast(std::string_view message) : message_(message) {}

  size_t send(const ClientIndex::Members& listeners,
              std::initializer_list<std::string_view> heading) {
    if (message_.size() >= resp::Output::kLendBytes && !copy_) {
      copy_ = Block::make(message_.size());
      message_ = {copy_->data(), message_.copy(copy_->data(), message_.size())};
    }
    for (Client* client : listeners) {
      resp::Writer push = client->writer();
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
  Ref<Block> copy_;
};

}  // namespace

void Channels::subscribe(Client& client, Kind kind, resp::Args names) {
  for (const std::string_view name : names) {
    if (index(kind).join(client, name)) ++subscription_count(client, kind);
    confirm_subscription(client, kind == Kind::kChannel ? "subscribe" : "psubscribe", name);
  }
}

void Channels::unsubscribe(Client& client, Kind kind, resp::Args names) {
  for (const std::string_view name : names) drop(client, kind, name);
  if (!names.empty()) return;
  if (subscription_count(client, kind) == 0) return drop(client, kind, std::nullopt);
  for (const std::string& name : index(kind).names_of(client)) drop(client, kind, name);
}

void Channels::forget(Client& client) {
  channels_.leave_all(client);
  patterns_.leave_all(client);
  client.channels = client.patterns = 0;
}

size_t Channels::publish(std::string_view channel, std::string_view message) {
  Broadcast broadcast(message);
  size_t deliveries = 0;
  if (const ClientIndex::Members* members = channels_.members(channel)) {
    deliveries += broadcast.send(*members, {"message", channel});
  }
  for (const auto& [pattern, members] : patterns_.names()) {
    if (glob_match(pattern, channel)) {
      deliveries += broadcast.send(members, {"pmessage", pattern, channel});
    }
  }
  return deliveries;
}

void Channels::drop(Client& client, Kind kind, std::optional<std::string_view> name) {
  if (name && index(kind).leave(client, *name)) --subscription_count(client, kind);
  confirm_subscription(client, kind == Kind::kChannel ? "unsubscribe" : "punsubscribe", name);
}

}  // namespace stele::server
