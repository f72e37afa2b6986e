#include "common/protocol/capabilities.h"

#include <algorithm>
#include <utility>

namespace stele::protocol {
namespace {

constexpr std::pair<Capability, std::string_view> kCapabilityNames[] = {
    {Capability::kFollow, "follow"},     {Capability::kDescribe, "describe"},
    {Capability::kProbe, "probe"},       {Capability::kCache, "cache"},
    {Capability::kIndex, "index"},       {Capability::kListen, "listen"},
    {Capability::kRestrict, "restrict"}, {Capability::kUsers, "users"},
    {Capability::kCluster, "cluster"},
};

}  // namespace

Capabilities Capabilities::all() {
  Capabilities capabilities;
  for (const auto& [capability, name] : kCapabilityNames) capabilities.bits_ |= bit(capability);
  return capabilities;
}

Capabilities Capabilities::parse(std::string_view names) {
  Capabilities capabilities;
  while (!names.empty()) {
    const std::string_view word = names.substr(0, names.find(','));
    names.remove_prefix(std::min(word.size() + 1, names.size()));
    for (const auto& [capability, name] : kCapabilityNames) {
      if (word == name) capabilities.bits_ |= bit(capability);
    }
  }
  return capabilities;
}

std::string Capabilities::format() const {
  std::string names;
  for (const auto& [capability, name] : kCapabilityNames) {
    if (has(capability)) names.append(names.empty() ? "" : ",").append(name);
  }
  return names;
}

}  // namespace stele::protocol
