#include "server/commands/access/revocation.h"

#include <algorithm>

#include "common/acl/authorize.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

// Whatever password opened the one opens the other.
bool keeps_logins(const acl::User& old, const acl::User& successor) {
  const auto still_opens = [&](const std::string& hash) { return successor.accepts_hash(hash); };
  return successor.open() || (successor.enabled && !old.no_password &&
                              std::ranges::all_of(old.password_hashes, still_opens));
}

// Returns whether the connection may stay. ACL LOAD closes the clients of every user but the
// default one. A proxy stands for other users' clients too, so it stays if it could log in again.
bool keep_own_user(const acl::Users& users, Client& client) {
  acl::UserRef& own = client.proxy_user ? client.proxy_user : client.identity.user;
  if (!client.is_proxy()) return users.holds(*own);
  if (!users.holds(*own)) {
    const acl::UserRef successor = users.find(own->name);
    if (successor == nullptr || !keeps_logins(*own, *successor)) return false;
    own = successor;
  }
  return acl::may_read_every_key(*own);
}

// Likewise, for the user that a proxy's connection acts for.
bool keep_acting_user(Access& access, Client& client) {
  acl::UserRef& user = client.identity.user;
  if (access.users().holds(*user)) return true;
  user = access.find_or_powerless(user->name);
  return !client.holds_state();
}

bool has_lost_channel(const Channels& channels, const Client& client, const acl::User& user) {
  using Kind = Channels::Kind;
  for (const Kind kind : {Kind::kChannel, Kind::kPattern, Kind::kShardChannel}) {
    for (const std::string& name : channels.listeners(kind).names_of(client)) {
      if (!acl::may_hear(user, name, kind == Kind::kPattern)) return true;
    }
  }
  return false;
}

bool may_stay(Engine& engine, Client& client) {
  Access& access = engine.access();
  if (!keep_own_user(access.users(), client) || !keep_acting_user(access, client)) return false;
  const auto lost_channel = [&](const acl::UserRef& user) {
    return user != nullptr && access.changed().contains(user->name) &&
           has_lost_channel(engine.channels(), client, *user);
  };
  return !client.subscribed() ||
         !(lost_channel(client.identity.user) || lost_channel(client.proxy_user));
}

}  // namespace

void close_revoked_clients(Engine& engine, const Client& caller) {
  for (Client* client : engine.clients()) {
    if (client->killed || client->identity.user == nullptr) continue;
    client->identity.authenticated |= engine.access().users().default_user()->open();
    if (!may_stay(engine, *client)) engine.kill(*client, caller);
  }
}

void apply_user_changes(Call& call) {
  Engine& engine = call.engine;
  close_revoked_clients(engine, call.client);
  // A proxy that has shut itself out would drop the reply long before that.
  if (!call.client.killed || !call.client.is_proxy()) engine.pause().await_proxies(call.client);
}

}  // namespace stele::server
