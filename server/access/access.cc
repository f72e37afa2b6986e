#include "server/access/access.h"

#include <algorithm>
#include <utility>

#include "common/acl/authorize.h"
#include "common/acl/notice.h"
#include "server/config/users.h"

namespace stele::server {
namespace {

bool differ(const acl::User& a, const acl::User& b) {
  return a.describe(acl::Wording::kExact) != b.describe(acl::Wording::kExact);
}

}  // namespace

Access::Access(const Config& config, int64_t first_serial)
    : plain_default_(acl::User::make_default(config.connections.requirepass)),
      next_serial_(first_serial) {
  for (acl::User& user : configured_users(config)) {
    user.serial = next_serial_++;
    users_.add(std::move(user));
  }
  for (const acl::UserRef& user : users_.all()) at_start_.push_back(*user);
  restricts_ = in_use();
}

bool Access::in_use() const {
  const acl::User& user = *users_.default_user();
  return users_.size() > 1 || !user.enabled || !acl::is_unrestricted(user.rights) ||
         user.no_password != plain_default_.no_password ||
         user.password_hashes != plain_default_.password_hashes;
}

acl::UserRef Access::find_or_powerless(std::string_view name) {
  if (acl::UserRef user = users_.find(name)) return user;
  restricts_ = true;
  return std::make_shared<acl::User>(name);
}

void Access::set(acl::User user) {
  const acl::UserRef old = users_.find(user.name);
  user.serial = old != nullptr ? old->serial : next_serial_++;
  if (old == nullptr || differ(*old, user)) note_change(user.name);
  users_.update(std::move(user));
}

bool Access::remove(std::string_view name) {
  if (!users_.remove(name)) return false;
  note_change(name);
  return true;
}

void Access::replace_all(std::vector<acl::User> users) {
  for (const acl::UserRef& user : users_.all()) {
    if (user != users_.default_user()) remove(user->name);
  }
  for (acl::User& user : users) set(std::move(user));
}

void Access::copy(std::vector<acl::User> users, bool as_started) {
  if (as_started) {
    const std::vector<acl::User> others = std::exchange(users, at_start_);
    for (acl::User& user : users) {
      const auto other = std::ranges::find(others, user.name, &acl::User::name);
      if (other != others.end()) user.serial = other->serial;
    }
  }
  for (const acl::UserRef& user : users_.all()) {
    const bool stays = std::ranges::find(users, user->name, &acl::User::name) != users.end();
    if (!stays && user != users_.default_user()) remove(user->name);
  }
  for (acl::User& user : users) {
    const acl::UserRef old = users_.find(user.name);
    // The default user is never replaced, so its serial says nothing.
    if (old == users_.default_user()) user.serial = old->serial;
    if (old == nullptr || old->serial != user.serial || differ(*old, user)) note_change(user.name);
    next_serial_ = std::max(next_serial_, user.serial + 1);
    users_.update(std::move(user));
  }
  ++version_;
  as_started_ = as_started;
}

std::string Access::take_changes() {
  const std::vector<std::string> names(changed_.begin(), changed_.end());
  changed_.clear();
  return acl::format_changes(users_, names);
}

const std::string& Access::all_as_changes() {
  if (!all_.empty()) return all_;
  std::vector<std::string> names;
  for (const acl::UserRef& user : users_.all()) names.push_back(user->name);
  return all_ = acl::format_changes(users_, names);
}

void Access::note_change(std::string_view name) {
  changed_.emplace(name);
  all_.clear();
  ++version_;
  as_started_ = false;
  restricts_ = true;
}

}  // namespace stele::server
