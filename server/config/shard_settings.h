// The settings that CONFIG SET has changed and that concern a shard's data rather than its server.
// In a cluster they go to the replicas, so that a failover does not undo them.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/settings/table.h"

namespace stele::server {

class ShardSettings {
 public:
  // It has been set. One of the server's own is ignored.
  void note(const settings::Setting& setting);

  // By name, as CONFIG GET gives them.
  const std::map<std::string, std::string>& values() const { return values_; }
  // It rises with each change.
  uint64_t version() const { return version_; }

 private:
  std::map<std::string, std::string> values_;
  uint64_t version_ = 0;
};

}  // namespace stele::server
