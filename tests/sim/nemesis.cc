#include "tests/sim/nemesis.h"

#include <algorithm>
#include <cassert>

#include "common/base/log.h"

namespace stele::sim {

Nemesis::Nemesis(World& world, const Plan& plan, Network& network, Deployment& deployment,
                 Operator& the_operator)
    : world_(world),
      plan_(plan),
      shape_(*plan.cluster),
      dice_(world.dice()),
      network_(network),
      deployment_(deployment),
      etcd_(deployment.etcd()),
      operator_(the_operator) {}

void Nemesis::strike(Mishap mishap) {
  if (mishap != Mishap::kHandOver && mishap < Mishap::kRestartPrimary)
    return strike_anywhere(mishap);
  if (const std::optional<Target> target = choose_target()) strike_at(*target, mishap);
}

void Nemesis::rest() {
  resting_ = true;
  etcd_.lie_in_wait(Etcd::Change::kNone, 0, {});
}

bool Nemesis::worn_off() const {
  const auto is_over = [this](int64_t until_ns) { return until_ns < world_.now_ns(); };
  return !forbids_writes() && std::ranges::all_of(deployment_.hosts(), [&](const Host& host) {
    return is_over(host.paused_until_ns()) &&
           std::ranges::all_of(host.unheard_until_ns,
                               [&](auto& cut) { return is_over(cut.second); });
  });
}

void Nemesis::strike_anywhere(Mishap mishap) {
  Node& server = any_of(deployment_.servers());
  switch (mishap) {
    case Mishap::kDrain:
      return operator_.drain(server.host->name());
    case Mishap::kMove:
      operator_.move();
      return;
    case Mishap::kRetireShard:
      return operator_.retire_shard();
    case Mishap::kHoldUpConnection:
      return network_.hold_up_a_connection();
    case Mishap::kDropConnection:
      return network_.drop_a_connection();
    case Mishap::kCutLink: {
      Host& other = any_host();
      const int64_t duration_ns = spell_ns();
      const size_t way = dice_.below(3);
      if (way != 0) network_.cut(*server.host, other, duration_ns);
      if (way != 1) network_.cut(other, *server.host, duration_ns);
      return;
    }
    case Mishap::kSplit: {
      Side side;
      for (Host& host : deployment_.hosts()) {
        if (dice_.one_in(2)) side.push_back(&host);
      }
      return isolate(*server.host, side, spell_ns());
    }
    case Mishap::kPause: {
      Host& host = *(dice_.one_in(4) ? any_of(deployment_.proxies()) : server).host;
      host.pause(spell_ns());
      return log::debug("{} is paused until {} ms", host.name(),
                        host.paused_until_ns() / kMillisecond);
    }
    case Mishap::kEtcdOutage:
      return cut_off_etcd(spell_ns());
    case Mishap::kCutFromEtcd:
      return network_.part(*server.host, etcd_.host(), spell_ns());
    case Mishap::kRestartProxy:
      return restart(any_of(deployment_.proxies()));
    case Mishap::kRestartServer:
      return restart(server);
    default:
      assert(mishap == Mishap::kStopServer);
      return deployment_.stop(server, spell_ns());
  }
}

void Nemesis::strike_at(const Target& target, Mishap mishap) {
  Host& primary = *target.primary.host;
  switch (mishap) {
    case Mishap::kHandOver:
      return operator_.hand_over(target.shard);
    case Mishap::kRestartShard:
      for (Node* replica : target.replicas) restart(*replica);
      return restart(target.primary);
    case Mishap::kRestartPrimary:
      return restart(target.primary);
    case Mishap::kForgetPrimary:
      return forget_primary(target);
    case Mishap::kIsolatePrimary:
      return isolate(primary, any_side(), long_spell_ns());
    case Mishap::kStrandPrimary:
      return isolate(primary, deployment_.readers, long_spell_ns());
    case Mishap::kFreezePrimary:
      return freeze_primary(target);
    case Mishap::kStrandPrimaryLong:
      return strand_primary_long(target);
    case Mishap::kKillPrimaryAhead:
      return kill_primary_ahead(target);
    case Mishap::kIsolateAtJoin:
      return isolate_at_join(target);
    case Mishap::kKillAtHandover:
      return kill_at_handover(target);
    case Mishap::kMoveBehindProxy:
      deafen_first_proxy();
      operator_.move();
      return;
    case Mishap::kMoveAtFirstReads:
      return move_at_first_reads(target);
    case Mishap::kDelaySwap:
      return delay_swap(target);
    case Mishap::kDelayDrop:
      return delay_drop(target);
    default:
      assert(mishap == Mishap::kKillTargetAtMove);
      return kill_target_at_move();
  }
}

void Nemesis::forget_primary(const Target& target) {
  deafen_first_proxy();
  if (!deployment_.kill(target.primary, spell_ns(), /*silently=*/false)) return;
  if (dice_.one_in(2)) operator_.hand_over(target.shard, 1);
  operator_.forget(target.primary.host->name());
}

void Nemesis::freeze_primary(const Target& target) {
  Host& primary = *target.primary.host;
  const int64_t held_ns = 2 * shape_.heartbeat_ns();
  const int64_t paused_ns = long_spell_ns();
  for (const Node* replica : target.replicas) network_.cut(*replica->host, primary, held_ns);
  later(held_ns - 1, [&primary, paused_ns] { primary.pause(paused_ns); });
  later(2 * held_ns, [this, &primary, paused_ns] {
    isolate(primary, deployment_.readers, paused_ns + shape_.promise_ns());
  });
}

// Nothing is written meanwhile, so the two logs are still the same.
void Nemesis::strand_primary_long(const Target& target) {
  const int64_t away_ns = 2 * shape_.promise_ns();
  writes_resume_ns_ = world_.now_ns() + away_ns + shape_.promise_ns() / 2;
  later(shape_.promise_ns() / 4, [this, &primary = *target.primary.host, away_ns] {
    isolate(primary, deployment_.readers, away_ns);
    network_.part(primary, etcd_.host(), 2 * away_ns);
  });
  later(shape_.promise_ns() / 4 * 7, [this, shard = target.shard] { operator_.hand_over(shard); });
}

void Nemesis::kill_primary_ahead(const Target& target) {
  if (target.replicas.empty()) return;
  const Node& behind = *target.replicas[dice_.below(target.replicas.size())];
  const int64_t lag_ns = dice_.between(1, shape_.parameters.patience_ns());
  network_.cut(*target.primary.host, *behind.host, lag_ns + 1);
  later(lag_ns, [this, &primary = target.primary] {
    deployment_.kill(primary, spell_ns(), /*silently=*/true);
  });
  later(shape_.promise_ns() + dice_.between(1, shape_.parameters.patience_ns()),
        [this, shard = target.shard] { operator_.hand_over(shard); });
}

void Nemesis::isolate_at_join(const Target& target) {
  if (!target.replicas.empty()) restart(*target.replicas.front());
  etcd_.lie_in_wait(Etcd::Change::kJoin, 4 * shape_.promise_ns(), [this](Host& proposer) {
    isolate(proposer, any_side(), long_spell_ns());
    return 0;
  });
}

void Nemesis::kill_at_handover(const Target& target) {
  deafen_first_proxy();
  operator_.hand_over(target.shard);
  etcd_.lie_in_wait(Etcd::Change::kHandover, 2 * shape_.promise_ns(), [this](Host& proposer) {
    later(0, [this, &proposer] {
      deployment_.kill(deployment_.server(proposer.name()), spell_ns(), /*silently=*/false);
    });
    return 0;
  });
}

void Nemesis::move_at_first_reads(const Target& target) {
  Node& proxy = deployment_.proxies().front();
  // The move would otherwise wait for its predecessor's lease.
  const int64_t down_ns = plan_.lease_ns;
  deployment_.kill(proxy, down_ns, /*silently=*/false);
  const int64_t attached_ns = down_ns + 16 * plan_.latency_ns;
  const int64_t late_ns = plan_.lease_ns / 4 * 3;
  later(attached_ns, [this, &proxy, &primary = *target.primary.host, late_ns] {
    network_.cut(primary, *proxy.host, late_ns);
  });
  later(attached_ns + late_ns / 4 * 3, [this] { operator_.move(); });
}

void Nemesis::delay_swap(const Target& target) {
  const bool moves = !dice_.one_in(3) && operator_.move();
  if (!moves) operator_.hand_over(target.shard);
  etcd_.lie_in_wait(moves ? Etcd::Change::kMove : Etcd::Change::kHandover, 2 * shape_.promise_ns(),
                    [this](Host& proposer) {
                      network_.part(proposer, etcd_.host(), long_spell_ns());
                      return dice_.between(1, shape_.promise_ns() / 4 * 3);
                    });
}

void Nemesis::delay_drop(const Target& target) {
  const int64_t held_ns = shape_.promise_ns() + dice_.between(1, shape_.promise_ns());
  for (const Node* replica : target.replicas)
    network_.part(*target.primary.host, *replica->host, 2 * held_ns);
  etcd_.lie_in_wait(Etcd::Change::kDrop, shape_.promise_ns(), [this, held_ns](Host& proposer) {
    network_.part(proposer, etcd_.host(), held_ns);
    return held_ns;
  });
}

void Nemesis::kill_target_at_move() {
  const std::optional<size_t> shard = operator_.move();
  const std::optional<Target> target = shard ? target_of(*shard) : std::nullopt;
  if (!target) return;
  const int64_t lag_ns = shape_.parameters.patience_ns();
  for (const Node* replica : target->replicas)
    network_.cut(*target->primary.host, *replica->host, lag_ns);
  etcd_.lie_in_wait(Etcd::Change::kMove, 2 * lag_ns, [this, &primary = target->primary](Host&) {
    later(0, [this, &primary] { deployment_.kill(primary, spell_ns(), /*silently=*/true); });
    return 0;
  });
}

std::optional<Nemesis::Target> Nemesis::choose_target() {
  const cluster::State& state = etcd_.state();
  if (dice_.one_in(8)) return target_of(dice_.below(state.shards.size()));
  return target_of(shard_of_group(state, dice_.below(plan_.groups())));
}

std::optional<Nemesis::Target> Nemesis::target_of(size_t shard) {
  const std::vector<cluster::Member>& members = etcd_.state().shards[shard].members;
  if (members.empty()) return std::nullopt;
  Target target{shard, deployment_.server(members.front().name)};
  for (const cluster::Member& member : std::span(members).subspan(1))
    target.replicas.push_back(&deployment_.server(member.name));
  return target;
}

Host& Nemesis::any_host() { return deployment_.hosts()[dice_.below(deployment_.hosts().size())]; }

Nemesis::Side Nemesis::any_side() {
  Side side;
  // Those of etcd and the servers come first.
  for (size_t i = 1 + plan_.servers; i < deployment_.hosts().size(); ++i) {
    if (dice_.one_in(2)) side.push_back(&deployment_.hosts()[i]);
  }
  return side;
}

void Nemesis::isolate(Host& host, Side side, int64_t duration_ns) {
  std::string names = host.name();
  std::erase(side, &host);
  for (const Host* inside : side) names.append(", ") += inside->name();
  log::debug("cut off for {} ms: {}", duration_ns / kMillisecond, names);
  side.push_back(&host);
  for (Host& outside : deployment_.hosts()) {
    if (std::ranges::count(side, &outside) > 0) continue;
    for (Host* inside : side) network_.part(*inside, outside, duration_ns);
  }
}

// Its fabric still works.
void Nemesis::deafen_first_proxy() {
  if (plan_.proxies > 0) isolate(*deployment_.proxies().front().host, {}, shape_.promise_ns());
}

void Nemesis::restart(Node& node) {
  const int64_t down_ns = dice_.one_in(2) ? spell_ns() : 1;
  deployment_.kill(node, down_ns, /*silently=*/dice_.one_in(2));
}

void Nemesis::later(int64_t delay_ns, std::function<void()> run) {
  world_.after(delay_ns, [this, run = std::move(run)] {
    if (!resting_) run();
  });
}

}  // namespace stele::sim
