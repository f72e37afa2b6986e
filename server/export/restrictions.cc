#include "server/export/restrictions.h"

#include <algorithm>

namespace stele::server {

void Restrictions::join(Link& link) {
  const bool restricted = current() != protocol::Restriction{};
  obeyed_[&link] = restricted ? 0 : notice_.sequence;
  if (restricted) link.announce(notice_);
}

bool Restrictions::obey(Link& link, int64_t sequence) {
  const auto member = obeyed_.find(&link);
  if (member == obeyed_.end() || sequence != notice_.sequence) return false;
  member->second = sequence;
  return true;
}

void Restrictions::impose(const protocol::Restriction& restriction, int64_t now_ns) {
  notice_ = {notice_.sequence + 1, restriction};
  deadline_ns_ = now_ns + lease_ns_ + protocol::margin_ns(lease_ns_);
  for (const auto& [link, sequence] : obeyed_) link->announce(notice_);
}

bool Restrictions::in_force(int64_t now_ns) const {
  if (now_ns >= deadline_ns_) return true;
  const auto obeys = [this](const auto& member) { return member.second == notice_.sequence; };
  return std::ranges::all_of(obeyed_, obeys) &&
         !(current().no_reads && sessions_.any_may_read(now_ns));
}

}  // namespace stele::server
