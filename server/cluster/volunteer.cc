#include "server/cluster/volunteer.h"

#include <algorithm>

#include "server/cluster/choices.h"

namespace stele::server {

void Volunteer::advance(const cluster::Member& self, int64_t now_ns) {
  const cluster::State& state = view_.state();
  if (view_.proposing() || state.drains(self.name)) return;
  std::optional<std::pair<size_t, size_t>> best;  // the rank, and the shard
  for (size_t shard = 0; shard < state.shards.size(); ++shard) {
    if (!may_found(state, shard)) continue;
    const std::pair claim(founding_rank(state, shard, self.name), shard);
    best = std::min(best.value_or(claim), claim);
  }
  if (!best) return withdraw();
  if (!vacant_since_ns_) vacant_since_ns_ = now_ns;
  const auto [rank, shard] = *best;
  if (now_ns - *vacant_since_ns_ < static_cast<int64_t>(rank) * view_.parameters().promise_ns())
    return;
  withdraw();
  const cluster::ShardRecord& old = state.shards[shard];
  const cluster::ShardRecord founded{.epoch = old.epoch + 1,
                                     .members = {self},
                                     .slots = old.slots,
                                     .handed_over = old.members.empty() || old.slots.none()};
  view_.propose(view_.swap_of(shard, founded), ClusterView::Binding::kUntilDecided);
}

}  // namespace stele::server
