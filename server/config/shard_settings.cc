#include "server/config/shard_settings.h"

#include <algorithm>

namespace stele::server {
namespace {

constexpr std::string_view kShardSettingNames[] = {
    "acl-pubsub-default",     "busy-reply-threshold",    "hll-sparse-max-bytes",
    "lfu-decay-time",         "lfu-log-factor",          "maxmemory",
    "maxmemory-policy",       "maxmemory-samples",       "min-replicas-to-write",
    "notify-keyspace-events", "proto-max-bulk-len",      "script-max-memory",
    "stream-node-max-bytes",  "stream-node-max-entries", "tracking-table-max-keys"};

}  // namespace

void ShardSettings::note(const settings::Setting& setting) {
  if (std::ranges::find(kShardSettingNames, setting.name) == std::end(kShardSettingNames)) return;
  values_[std::string(setting.name)] = setting.value.get();
  ++version_;
}

}  // namespace stele::server
