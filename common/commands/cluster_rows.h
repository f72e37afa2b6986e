// The command table's rows for Redis Cluster's commands.
#pragma once

#include "common/commands/row.h"

namespace stele::commands {

inline constexpr CommandRow kClusterRows[] = {
    {"asking", 1, kFast, {}, "Allow a key that is being imported"},
    {"cluster", -2, 0, {}, "Inspect and change a Redis Cluster"},
    {"cluster|addslots", -3, kAdmin | kStale | kNoAsyncLoading, {}, "Claim slots"},
    {"cluster|addslotsrange", -4, kAdmin | kStale | kNoAsyncLoading, {}, "Claim ranges of slots"},
    {"cluster|bumpepoch", 2, kAdmin | kStale | kNoAsyncLoading, {}, "Advance the epoch"},
    {"cluster|count-failure-reports",
     3,
     kAdmin | kStale,
     {},
     "Count reports that a node has failed"},
    {"cluster|countkeysinslot", 3, kStale, {}, "Count a slot's keys"},
    {"cluster|delslots", -3, kAdmin | kStale | kNoAsyncLoading, {}, "Give up slots"},
    {"cluster|delslotsrange", -4, kAdmin | kStale | kNoAsyncLoading, {}, "Give up ranges of slots"},
    {"cluster|failover", -2, kAdmin | kStale | kNoAsyncLoading, {}, "Replace the master"},
    {"cluster|flushslots", 2, kAdmin | kStale | kNoAsyncLoading, {}, "Give up all slots"},
    {"cluster|forget", 3, kAdmin | kStale | kNoAsyncLoading, {}, "Drop a node"},
    {"cluster|getkeysinslot", 4, kStale, {}, "List a slot's keys"},
    {"cluster|help", 2, kLoading | kStale, {}, "List the subcommands"},
    {"cluster|info", 2, kStale, {}, "Report the cluster's state"},
    {"cluster|keyslot", 3, kStale, {}, "A key's slot"},
    {"cluster|links", 2, kStale, {}, "List the connections between nodes"},
    {"cluster|meet", -4, kAdmin | kStale | kNoAsyncLoading, {}, "Add a node"},
    {"cluster|myid", 2, kStale, {}, "This node's name"},
    {"cluster|nodes", 2, kStale, {}, "Describe the nodes"},
    {"cluster|replicas", 3, kAdmin | kStale, {}, "List a node's replicas"},
    {"cluster|replicate", 3, kAdmin | kStale | kNoAsyncLoading, {}, "Follow a master"},
    {"cluster|reset", -2, kAdmin | kNoScript | kStale, {}, "Leave the cluster"},
    {"cluster|saveconfig", 2, kAdmin | kStale | kNoAsyncLoading, {}, "Save the cluster's layout"},
    {"cluster|set-config-epoch", 3, kAdmin | kStale | kNoAsyncLoading, {}, "Set the epoch"},
    {"cluster|setslot", -4, kAdmin | kStale | kNoAsyncLoading, {}, "Move a slot"},
    {"cluster|shards", 2, kStale, {}, "Describe the shards"},
    {"cluster|slaves", 3, kAdmin | kStale, {}, "The old name of REPLICAS"},
    {"cluster|slots", 2, kStale, {}, "Map slots to nodes"},
    {"readonly", 1, kLoading | kStale | kFast, {}, "Allow reads at a replica"},
    {"readwrite", 1, kLoading | kStale | kFast, {}, "Send reads to the master"},
};

}  // namespace stele::commands
