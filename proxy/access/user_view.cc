#include "proxy/access/user_view.h"

#include <algorithm>
#include <utility>

#include "common/acl/authorize.h"

namespace stele::proxy {
namespace {

bool has_named_user(const Config& config) {
  return std::ranges::any_of(config.servers, [&](const ServerConfig& server) {
    return config.user_for(server) != acl::kDefaultUser;
  });
}

// Whether the operator has set what the default user's clients give here, if only to nothing, apart
// from what the servers ask of it.
bool has_own_password_rule(const Config& config) {
  const std::string& requirepass = config.connections.requirepass;
  if (has_named_user(config)) return !requirepass.empty();
  return std::ranges::any_of(config.servers, [&](const ServerConfig& server) {
    return config.password_for(server) != requirepass;
  });
}

acl::User first_default_user(const Config& config) {
  acl::User user = acl::User::make_default(config.connections.requirepass);
  user.enabled = !has_named_user(config);
  return user;
}

void limit_to(acl::User& user, const acl::Rights& rights) {
  if (acl::is_unrestricted(rights) || rights == user.rights) return;
  if (acl::is_unrestricted(user.rights)) {
    user.rights = rights;
  } else if (std::ranges::count(user.limits, rights) == 0) {
    user.limits.push_back(rights);
  }
}

}  // namespace

UserView::UserView(const Config& config, SessionSet& sessions, Owner& owner)
    : config_(config),
      map_(sessions.map()),
      owner_(owner),
      users_(first_default_user(config)),
      in_use_(has_named_user(config)) {
  sessions.observe(*this);
}

bool UserView::must_verify(const acl::User& user, std::string_view hash) const {
  return user.enabled && !user.accepts_hash(hash) &&
         (user.name != acl::kDefaultUser || default_by_servers_);
}

void UserView::accept_hash(const acl::User& user, std::string hash) {
  // A server that takes any password beside one that has gone silent would accept them without end.
  constexpr size_t kMaxHashes = 64;
  acl::User changed = user;
  if (changed.password_hashes.size() == kMaxHashes) changed.password_hashes.clear();
  changed.password_hashes.push_back(std::move(hash));
  users_.update(std::move(changed));
}

void UserView::on_session_added(Session& session) {
  servers_.emplace_back();
  session.observe(*this);
}

void UserView::on_users(Session& session, const acl::Notice& notice, bool complete) {
  Server& server = servers_[session.shard()];
  std::map<std::string, bool> changed;  // whether each has been replaced
  // A cluster's further shard has been given the users that the others have.
  const bool joins = map_.followed() && heard_;
  for (const acl::User& user : notice.users) {
    const auto old = server.users.find(user.name);
    changed[user.name] = old != server.users.end() ? old->second.serial != user.serial
                                                   : user.name == acl::kDefaultUser && !joins;
  }
  for (const std::string& name : notice.removed) {
    server.users.erase(name);
    changed.try_emplace(name);
  }
  if (complete) server.users.clear();
  for (const acl::User& user : notice.users) server.users.insert_or_assign(user.name, user);
  server.own_user = notice.own_user;
  server.in_use = notice.in_use;
  heard_ = true;
  // The proxy's own user limits all the others.
  if (complete || notice.changes(notice.own_user)) {
    for (const acl::UserRef& user : users_.all()) changed.try_emplace(user->name);
  }
  forget_idle_shards(changed);
  publish(changed);
}

void UserView::on_map_changed() {
  std::map<std::string, bool> changed;
  forget_idle_shards(changed);
  if (!changed.empty()) publish(changed);
}

void UserView::forget_idle_shards(std::map<std::string, bool>& changed) {
  const auto is_heard = [this](size_t shard) { return !servers_[shard].users.empty(); };
  if (std::ranges::none_of(map_.shards_with_slots(), is_heard)) return;
  for (size_t shard = 0; shard < servers_.size(); ++shard) {
    if (map_.has_slots(shard) || !is_heard(shard)) continue;
    for (const Server& server : servers_) {
      for (const auto& [name, user] : server.users) changed.try_emplace(name);
    }
    servers_[shard] = {};
  }
}

void UserView::publish(std::map<std::string, bool>& changed) {
  const bool in_use = std::ranges::any_of(servers_, &Server::in_use);
  if (std::exchange(in_use_, in_use) != in_use) changed.try_emplace(std::string(acl::kDefaultUser));

  for (const auto& [name, replaced] : changed) refresh(name, replaced);
  owner_.on_users_changed();
  wake_waiters();
}

void UserView::on_users_confirmed(int64_t until_ns) {
  current_until_ns_ = std::max(current_until_ns_, until_ns);
  wake_waiters();
}

std::optional<acl::User> UserView::merged(std::string_view name) const {
  acl::User user = acl::User::make_default("");
  user.name = name;
  for (const Server& server : servers_) {
    if (server.users.empty()) continue;
    const auto theirs = server.users.find(name);
    if (theirs == server.users.end()) return std::nullopt;
    user.enabled &= theirs->second.enabled;
    user.no_password &= theirs->second.no_password;
    limit_to(user, theirs->second.rights);
    if (const auto own = server.users.find(server.own_user); own != server.users.end())
      limit_to(user, own->second.rights);
  }
  return user;
}

void UserView::refresh(std::string_view name, bool replaced) {
  std::optional<acl::User> user = merged(name);
  if (!user) {
    users_.remove(name);
    return;
  }
  user->serial = ++last_serial_;
  if (name == acl::kDefaultUser) {
    default_by_servers_ = in_use_ && !user->no_password && !has_own_password_rule(config_);
    if (!default_by_servers_) {
      acl::User own = acl::User::make_default(config_.connections.requirepass);
      user->no_password = own.no_password;
      user->password_hashes = std::move(own.password_hashes);
    }
    // Its clients outlast a server's restart, unless their login may no longer hold. A proxy that
    // is the default user itself has just proved that it does.
    replaced &= has_named_user(config_) && (default_by_servers_ || !user->enabled);
  }
  replaced ? users_.add(std::move(*user)) : users_.update(std::move(*user));
}

void UserView::wake_waiters() {
  for (Waiter* waiter : waiters_) waiter->wake(0);
}

}  // namespace stele::proxy
