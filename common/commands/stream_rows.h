// The command table's rows for streams.
#pragma once

#include "common/commands/row.h"

namespace stele::commands {

inline constexpr CommandRow kStreamRows[] = {
    {"xack", -4, kWrite | kFast, {1, 1, 1}, "Mark entries as processed", {.flags = kShortReply}},
    {"xadd",
     -5,
     kWrite | kDenyOom | kFast,
     {1, 1, 1},
     "Append an entry to a stream",
     {.flags = kShortReply}},
    {"xautoclaim", -6, kWrite | kFast, {1, 1, 1}, "Take over the next idle entries"},
    {"xclaim", -6, kWrite | kFast, {1, 1, 1}, "Take over pending entries"},
    {"xdel", -3, kWrite | kFast, {1, 1, 1}, "Remove entries", {.flags = kShortReply}},
    {"xgroup", -2, 0, {}, "Manage consumer groups"},
    {"xgroup|create", -5, kWrite | kDenyOom, {2, 2, 1}, "Add a consumer group"},
    {"xgroup|createconsumer", 5, kWrite | kDenyOom, {2, 2, 1}, "Add a consumer to a group"},
    {"xgroup|delconsumer", 5, kWrite, {2, 2, 1}, "Remove a consumer from a group"},
    {"xgroup|destroy", 4, kWrite, {2, 2, 1}, "Remove a consumer group"},
    {"xgroup|help", 2, kLoading | kStale, {}, "List the subcommands"},
    {"xgroup|setid", -5, kWrite, {2, 2, 1}, "Move a group's place in the stream"},
    {"xinfo", -2, 0, {}, "Inspect streams"},
    {"xinfo|consumers", 4, kReadOnly, {2, 2, 1}, "Describe a group's consumers"},
    {"xinfo|groups", 3, kReadOnly, {2, 2, 1}, "Describe a stream's groups"},
    {"xinfo|help", 2, kLoading | kStale, {}, "List the subcommands"},
    {"xinfo|stream", -3, kReadOnly, {2, 2, 1}, "Describe a stream"},
    {"xlen", 2, kReadOnly | kFast, {1, 1, 1}, "Count a stream's entries", {.flags = kShortReply}},
    {"xpending", -3, kReadOnly, {1, 1, 1}, "List a group's unacknowledged entries"},
    {"xrange", -4, kReadOnly, {1, 1, 1}, "Read entries by id"},
    {"xread",
     -4,
     kReadOnly | kBlocking,
     {.keyword = KeyWord::kStreams},
     "Read new entries, or wait for some"},
    {"xreadgroup",
     -7,
     kWrite | kBlocking,
     {.keyword = KeyWord::kStreams},
     "Read entries as a group's consumer"},
    {"xrevrange", -4, kReadOnly, {1, 1, 1}, "Read entries by id, newest first"},
    {"xsetid", -3, kWrite | kDenyOom | kFast, {1, 1, 1}, "Set a stream's last id"},
    {"xtrim", -4, kWrite, {1, 1, 1}, "Remove the oldest entries", {.flags = kShortReply}},
};

}  // namespace stele::commands
