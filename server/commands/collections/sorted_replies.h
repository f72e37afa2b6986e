// The reply that lists members of a sorted set.
#pragma once

#include "server/commands/data.h"
#include "server/types/sorted_set.h"

namespace stele::server {

inline void write_sorted_members(resp::Writer reply, const SortedSet& set, Ranks ranks,
                                 bool downwards, bool with_scores) {
  begin_members(reply, ranks.count, with_scores);
  set.order().visit(ranks, downwards, [&](Scored member) {
    begin_member(reply, with_scores);
    reply.bulk(member.name);
    if (with_scores) reply.real(member.score);
  });
}

}  // namespace stele::server
