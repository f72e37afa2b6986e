#include "common/settings/missing.h"

namespace stele::settings {
namespace {

constexpr std::string_view kNoPersistence =
    "Stele has no persistence, and its data is gone when it stops";
constexpr std::string_view kNoUsers =
    "a proxy learns its ACL users from its servers, so define them there";
constexpr std::string_view kNoReplicas = "Stele has no replication";

constexpr MissingFeature kMissingFeatures[] = {
    {"appendonly", "no", true, kNoPersistence},
    {"tls-cluster", "no", true, "Stele has no cluster bus; a proxy reaches shards by rediss://"},
    {"user", std::nullopt, true, kNoUsers},
    {"aclfile", "", true, kNoUsers},
    {"rename-command", std::nullopt, true, "Stele cannot rename or hide commands"},
    {"replicaof", "no one", true, kNoReplicas},
    {"slaveof", "no one", true, kNoReplicas},
    {"min-replicas-to-write", "0", true, kNoReplicas},
    {"min-slaves-to-write", "0", true, kNoReplicas},
    {"sentinel", std::nullopt, true, kNoReplicas},
    {"cluster-enabled", "no", true, "Stele has no cluster bus; shard with slots and a proxy"},
    // Stock files have `save` lines, and Redis takes snapshots without any, so the line does not
    // show that its author counts on them.
    {"save", "", false, kNoPersistence},
    {"loadmodule", std::nullopt, false, "Stele has no modules"},
    {"databases", "16", false, "Stele always has 16 databases"},
    {"daemonize", "no", false, "Stele stays in the foreground and logs to standard error"},
};

}  // namespace

const MissingFeature* find_missing_feature(std::string_view directive) {
  for (const MissingFeature& feature : kMissingFeatures) {
    if (feature.directive == directive) return &feature;
  }
  return nullptr;
}

}  // namespace stele::settings
