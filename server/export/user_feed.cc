#include "server/export/user_feed.h"

#include <algorithm>

#include "common/protocol/messages.h"

namespace stele::server {

void UserFeed::join(Link& link, bool knows_users) { members_[&link].knows_users = knows_users; }

void UserFeed::leave(Link& link) {
  const auto member = members_.extract(&link);
  if (!member) return;
  departed_.trusts_until_ns = std::max(departed_.trusts_until_ns, member.mapped().trusts_until_ns);
  departed_.outdated_until_ns =
      std::max(departed_.outdated_until_ns, member.mapped().outdated_until_ns);
}

void UserFeed::note_heartbeat(Link& link, int64_t now_ns) {
  const auto member = members_.find(&link);
  if (member == members_.end()) return;
  member->second.trusts_until_ns = now_ns + lease_ns_ + protocol::margin_ns(lease_ns_);
}

void UserFeed::acknowledge(Link& link, int64_t sequence) {
  const auto member = members_.find(&link);
  if (member != members_.end() && sequence == sequence_) member->second.outdated_until_ns = 0;
}

void UserFeed::publish(Access& access) {
  const bool default_changed = access.changed().contains(std::string(acl::kDefaultUser));
  const bool in_use = access.in_use();
  const std::string changes = access.take_changes();
  ++sequence_;
  departed_.outdated_until_ns = departed_.trusts_until_ns;
  for (auto& [link, member] : members_) {
    // All the clients of a proxy that knows no users are the default one.
    if (!member.knows_users && !default_changed) continue;
    member.outdated_until_ns = member.trusts_until_ns;
    member.knows_users ? link->announce_users(sequence_, in_use, changes) : link->dismiss();
  }
}

bool UserFeed::in_force(int64_t now_ns) const {
  const auto outdated = [now_ns](const auto& member) {
    return now_ns < member.second.outdated_until_ns;
  };
  return now_ns >= departed_.outdated_until_ns && std::ranges::none_of(members_, outdated);
}

}  // namespace stele::server
