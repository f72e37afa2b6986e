#include "proxy/tunnel/tunnel_pool.h"

#include <cassert>

namespace stele::proxy {
namespace {

constexpr size_t kMaxIdleTunnels = 128;

}  // namespace

std::unique_ptr<Tunnel> TunnelPool::take(Shard& shard, Waiter& waiter) {
  if (shard.index() >= idle_.size()) idle_.resize(shard.index() + 1);
  auto& idle = idle_[shard.index()];
  while (!idle.empty() && !idle.back()->reusable()) idle.pop_back();
  if (idle.empty()) idle.push_back(std::make_unique<Tunnel>(shard, rings_));
  std::unique_ptr<Tunnel> tunnel = std::move(idle.back());
  idle.pop_back();
  tunnel->set_waiter(&waiter);
  return tunnel;
}

void TunnelPool::give_back(std::unique_ptr<Tunnel> tunnel) {
  assert(tunnel->settled() && tunnel->modes().none());
  tunnel->go_on();
  tunnel->set_waiter(nullptr);
  auto& idle = idle_[tunnel->shard().index()];
  if (tunnel->reusable() && idle.size() < kMaxIdleTunnels) idle.push_back(std::move(tunnel));
}

void TunnelPool::trim() {
  for (auto& idle : idle_) idle.erase(idle.begin(), idle.begin() + (std::ssize(idle) + 2) / 4);
}

}  // namespace stele::proxy
