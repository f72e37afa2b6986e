#include "common/acl/users.h"

#include <cassert>
#include <utility>

namespace stele::acl {

UserRef Users::find(std::string_view name) const {
  const auto found = users_.find(name);
  return found != users_.end() ? found->second : nullptr;
}

std::vector<UserRef> Users::all() const {
  std::vector<UserRef> list;
  list.reserve(users_.size());
  for (const auto& [name, user] : users_) list.emplace_back(user);
  return list;
}

void Users::add(User user) {
  const auto added = std::make_shared<User>(std::move(user));
  users_[added->name] = added;
  if (added->name == kDefaultUser) default_ = added;
}

void Users::update(User user) {
  const auto found = users_.find(user.name);
  if (found == users_.end()) return add(std::move(user));
  *found->second = std::move(user);
}

bool Users::remove(std::string_view name) {
  assert(name != kDefaultUser);
  return users_.erase(std::string(name)) > 0;
}

}  // namespace stele::acl
