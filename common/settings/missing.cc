#include "common/settings/missing.h"

namespace stele::settings {
namespace {

constexpr std::string_view kNoUsers =
    "a proxy learns its ACL users from its servers, so define them there";
constexpr std::string_view kOnlyAtServer = "that is a setting of stele-server";

constexpr MissingFeature kMissingFeatures[] = {
    {"appendonly", "no", true, "Stele has snapshots, but no append-only file"},
    {"tls-cluster", "no", true, "Stele has no cluster bus; a proxy reaches shards by rediss://"},
    {"user", std::nullopt, true, kNoUsers},
    {"aclfile", "", true, kNoUsers},
    {"rename-command", std::nullopt, true, "Stele cannot rename or hide commands"},
    {"replicaof", "no one", true, kOnlyAtServer},
    {"slaveof", "no one", true, kOnlyAtServer},
    {"min-replicas-to-write", "0", true, kOnlyAtServer},
    {"min-slaves-to-write", "0", true, kOnlyAtServer},
    {"sentinel", std::nullopt, true, "Stele has no Sentinel; its clusters fail over by etcd"},
    {"cluster-enabled", "no", true, "Stele has no cluster bus; its clusters are set up with etcd"},
    {"save", "", false, kOnlyAtServer},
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
