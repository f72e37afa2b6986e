#include "server/access/access.h"

#include <utility>

#include "common/acl/authorize.h"
#include "common/acl/notice.h"
#include "server/config/users.h"

namespace stele::server {

Access::Access(const Config& config, int64_t first_serial)
    : plain_default_(acl::User::make_default(config.connections.requirepass)),
      next_serial_(first_serial) {
  for (acl::User& user : configured_users(config)) {
    user.serial = next_serial_++;
    users_.add(std::move(user));
  }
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
  if (old == nullptr || old->describe(acl::Wording::kExact) != user.describe(acl::Wording::kExact))
    note_change(user.name);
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
  restricts_ = true;
}

}  // namespace stele::server
