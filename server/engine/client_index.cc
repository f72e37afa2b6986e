#include "server/engine/client_index.h"

#include <map>

namespace stele::server {

bool ClientIndex::join(Client& client, std::string_view name) {
  Memberships& memberships = by_client_[&client];
  if (memberships.contains(name)) return false;
  auto& [kept_name, members] = *by_name_.try_emplace(std::string(name)).first;
  memberships.emplace(kept_name,
                      Membership{members.insert(members.end(), &client), next_serial_++});
  return true;
}

bool ClientIndex::leave(Client& client, std::string_view name) {
  const auto memberships = by_client_.find(&client);
  if (memberships == by_client_.end()) return false;
  const auto membership = memberships->second.extract(name);
  if (membership.empty()) return false;
  if (memberships->second.empty()) by_client_.erase(memberships);
  remove_member(name, membership.mapped());
  return true;
}

void ClientIndex::leave_all(Client& client) {
  if (by_client_.empty()) return;
  const auto memberships = by_client_.extract(&client);
  if (memberships.empty()) return;
  for (const auto& [name, membership] : memberships.mapped()) remove_member(name, membership);
}

const ClientIndex::Members* ClientIndex::members(std::string_view name) const {
  if (empty()) return nullptr;
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? &found->second : nullptr;
}

std::vector<std::string> ClientIndex::names_of(const Client& client) const {
  const auto memberships = by_client_.find(&client);
  if (memberships == by_client_.end()) return {};
  std::map<uint64_t, std::string_view> in_order;
  for (const auto& [name, membership] : memberships->second)
    in_order.emplace(membership.serial, name);
  std::vector<std::string> names;
  names.reserve(in_order.size());
  for (const auto& [serial, name] : in_order) names.emplace_back(name);
  return names;
}

void ClientIndex::remove_member(std::string_view name, Membership membership) {
  const auto found = by_name_.find(name);
  found->second.erase(membership.place);
  if (found->second.empty()) by_name_.erase(found);
}

}  // namespace stele::server
