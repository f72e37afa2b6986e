#include "server/engine/client_index.h"

#include <map>

namespace stele::server {

bool Roster::join(Client& client, std::string_view name) {
  Seats& seats = by_client_[&client];
  if (seats.contains(name)) return false;
  auto& [kept_name, members] = *by_name_.try_emplace(std::string(name)).first;
  seats.emplace(kept_name, Seat{members.insert(members.end(), &client), next_serial_++});
  return true;
}

bool Roster::leave(Client& client, std::string_view name) {
  const auto seats = by_client_.find(&client);
  if (seats == by_client_.end()) return false;
  const auto seat = seats->second.extract(name);
  if (seat.empty()) return false;
  if (seats->second.empty()) by_client_.erase(seats);
  vacate(name, seat.mapped());
  return true;
}

void Roster::leave_all(Client& client) {
  if (by_client_.empty()) return;
  const auto seats = by_client_.extract(&client);
  if (seats.empty()) return;
  for (const auto& [name, seat] : seats.mapped()) vacate(name, seat);
}

const Roster::Members* Roster::members(std::string_view name) const {
  if (empty()) return nullptr;
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? &found->second : nullptr;
}

std::vector<std::string> Roster::names_of(const Client& client) const {
  const auto seats = by_client_.find(&client);
  if (seats == by_client_.end()) return {};
  std::map<uint64_t, std::string_view> in_order;
  for (const auto& [name, seat] : seats->second) in_order.emplace(seat.serial, name);
  std::vector<std::string> names;
  names.reserve(in_order.size());
  for (const auto& [serial, name] : in_order) names.emplace_back(name);
  return names;
}

void Roster::vacate(std::string_view name, Seat seat) {
  const auto found = by_name_.find(name);
  found->second.erase(seat.place);
  if (found->second.empty()) by_name_.erase(found);
}

}  // namespace stele::server
