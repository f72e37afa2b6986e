// Which clients have signed up for which names: keys that they watch or wait for, or channels.
// Joining and leaving take constant time, and both sides are listed in the order of joining.
#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/base/string_map.h"

namespace stele::server {

class Client;

class ClientIndex {
 public:
  using Members = std::list<Client*>;

  // Both return whether anything changed.
  bool join(Client& client, std::string_view name);
  bool leave(Client& client, std::string_view name);
  void leave_all(Client& client);

  bool empty() const { return by_name_.empty(); }
  // No name is without members.
  const StringMap<Members>& names() const { return by_name_; }
  // Null if there are none.
  const Members* members(std::string_view name) const;
  std::vector<std::string> names_of(const Client& client) const;

 private:
  struct Membership {
    Members::iterator place;
    uint64_t serial;
  };
  // The views are of by_name_'s keys.
  using Memberships = std::unordered_map<std::string_view, Membership, StringHash>;

  void remove_member(std::string_view name, Membership membership);

  StringMap<Members> by_name_;
  std::unordered_map<const Client*, Memberships> by_client_;
  uint64_t next_serial_ = 0;
};

}  // namespace stele::server
