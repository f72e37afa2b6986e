#include "tools/cluster/placement.h"

#include <algorithm>
#include <cassert>
#include <numeric>

namespace stele::cluster::tool {
namespace {

// For each shard, the numbers of its hosts.
using Layout = std::vector<std::vector<size_t>>;

// How many servers each host gives. No host can give a shard two.
std::optional<std::vector<size_t>> take_evenly(const std::vector<Host>& hosts, size_t shards,
                                               size_t copies) {
  std::vector<size_t> taken(hosts.size());
  const auto load = [&](size_t host) {
    return std::pair(hosts[host].members + taken[host], hosts[host].primaries);
  };
  for (size_t server = 0; server < shards * copies; ++server) {
    std::optional<size_t> best;
    for (size_t host = 0; host < hosts.size(); ++host) {
      if (taken[host] == std::min(hosts[host].spares.size(), shards)) continue;
      if (!best || load(host) < load(*best)) best = host;
    }
    if (!best) return std::nullopt;
    ++taken[*best];
  }
  return taken;
}

// Puts the host of `shard`'s primary first, where the earlier shards have theirs already. It may
// take an earlier shard's host if that shard can go to another, and so on down a chain: the chain
// that ends at the host with the fewest primaries is the one taken.
void choose_primary(Layout& layout, size_t shard, std::vector<size_t>& primaries) {
  std::map<size_t, size_t> comes_from;  // a host that is within reach, and the shard that gets it
  std::vector<size_t> reached;
  const auto reach_from = [&](size_t from) {
    for (const size_t host : layout[from]) {
      if (comes_from.emplace(host, from).second) reached.push_back(host);
    }
  };
  reach_from(shard);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (size_t earlier = 0; earlier < shard; ++earlier) {
      if (layout[earlier].front() == reached[next]) reach_from(earlier);
    }
  }
  size_t host = std::ranges::min(reached, {}, [&](size_t each) { return primaries[each]; });
  ++primaries[host];
  for (bool done = false; !done;) {
    std::vector<size_t>& hosts = layout[comes_from[host]];
    done = comes_from[host] == shard;
    const auto chosen = std::ranges::find(hosts, host);
    host = hosts.front();
    std::iter_swap(hosts.begin(), chosen);
  }
}

}  // namespace

std::vector<protocol::SlotSet> share_slots(const std::vector<protocol::SlotSet>& owned,
                                           size_t wanted) {
  assert(wanted > 0);
  std::vector<protocol::SlotSet> plan = owned;
  plan.resize(std::max(plan.size(), wanted));
  // Those that have the most stay, and get the odd slots.
  std::vector<size_t> by_size(plan.size());
  std::iota(by_size.begin(), by_size.end(), size_t{0});
  std::ranges::stable_sort(by_size, std::greater(), [&](size_t at) { return plan[at].count(); });
  std::vector<size_t> room(plan.size());
  for (size_t rank = 0; rank < wanted; ++rank) {
    room[by_size[rank]] =
        protocol::kSlotCount / wanted + (rank < protocol::kSlotCount % wanted ? 1 : 0);
  }

  protocol::SlotSet kept;
  for (size_t shard = 0; shard < plan.size(); ++shard) {
    for (size_t slot = 0; slot < protocol::kSlotCount; ++slot) {
      if (!plan[shard][slot]) continue;
      plan[shard][slot] = room[shard] > 0;
      if (room[shard] > 0) --room[shard];
    }
    kept |= plan[shard];
  }
  for (size_t slot = 0, shard = 0; slot < protocol::kSlotCount; ++slot) {
    if (kept[slot]) continue;
    while (room[shard] == 0) ++shard;
    plan[shard].set(slot);
    --room[shard];
  }
  return plan;
}

std::optional<std::vector<std::vector<std::string>>> place_shards(
    const std::map<std::string, Host>& hosts, size_t shards, size_t copies) {
  std::vector<Host> listed;
  std::vector<size_t> primaries;
  for (const auto& [id, host] : hosts) {
    listed.push_back(host);
    primaries.push_back(host.primaries);
  }
  const auto taken = take_evenly(listed, shards, copies);
  if (!taken) return std::nullopt;

  // Dealt in turn, a host's servers all go to different shards.
  Layout layout(shards);
  for (size_t host = 0, dealt = 0; host < listed.size(); ++host) {
    for (size_t i = 0; i < (*taken)[host]; ++i) layout[dealt++ % shards].push_back(host);
  }
  for (size_t shard = 0; shard < shards; ++shard) choose_primary(layout, shard, primaries);

  std::vector<std::vector<std::string>> placed(shards);
  std::vector<size_t> used(listed.size());
  for (size_t shard = 0; shard < shards; ++shard) {
    for (const size_t host : layout[shard]) {
      placed[shard].push_back(listed[host].spares[used[host]++]);
    }
  }
  return placed;
}

}  // namespace stele::cluster::tool
