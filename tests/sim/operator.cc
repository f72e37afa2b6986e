#include "tests/sim/operator.h"

#include "common/base/log.h"
#include "tests/sim/machines.h"
#include "tests/sim/values.h"

namespace stele::sim {
namespace {

constexpr size_t kPieces = 8;
constexpr size_t kPieceSlots = protocol::kSlotCount / kPieces;

protocol::SlotSet slots_of_piece(size_t piece) {
  return ~protocol::SlotSet() >> (protocol::kSlotCount - kPieceSlots) << (piece * kPieceSlots);
}

}  // namespace

uint16_t slot_of_group(size_t group) { return protocol::slot_of(hash_tag(group)); }

size_t shard_of_group(const cluster::State& state, size_t group) {
  const auto has_it = [slot = slot_of_group(group)](const auto& it) { return it.slots[slot]; };
  return std::ranges::find_if(state.shards, has_it) - state.shards.begin();
}

void Operator::create() {
  const ClusterPlan& shape = *plan_.cluster;
  cluster::Plan wishes{std::vector<cluster::Plan::Shard>(shape.shards)};
  for (size_t piece = 0; piece < kPieces; ++piece)
    wishes.shards[piece / 2 % shape.shards].slots |= slots_of_piece(piece);
  for (size_t i = 0; i < std::min(plan_.servers, shape.shards * shape.parameters.copies); ++i)
    wishes.shards[i % shape.shards].servers.push_back(server_name(i));

  cluster::Transaction creation{
      .puts = {{std::string(cluster::kParametersKey), encode(shape.parameters)},
               {std::string(cluster::kPlanKey), encode(wishes)}}};
  for (size_t shard = 0; shard < shape.shards; ++shard) {
    const cluster::ShardRecord record{.slots = wishes.shards[shard].slots};
    creation.puts.push_back({cluster::shard_key(shard), encode(record)});
  }
  etcd_.write(creation);
}

void Operator::hand_over(size_t shard, int64_t later_epochs) {
  cluster::Plan wishes = etcd_.state().plan;
  wishes.shards[shard].hand_over_epoch = etcd_.state().shards[shard].epoch + later_epochs;
  write(wishes);
}

void Operator::drain(const std::string& server) {
  const cluster::Registration* registration = etcd_.state().server(server);
  if (registration == nullptr) return;
  cluster::Plan wishes = etcd_.state().plan;
  std::erase_if(wishes.drains, [this](const cluster::Plan::Drain& drain) {
    const cluster::Registration* latest = etcd_.state().server(drain.name);
    return latest == nullptr || latest->process != drain.process;
  });
  // Or soon there would be no spare.
  if (wishes.drains.size() == 2) return;
  wishes.drains.push_back({server, registration->process});
  write(wishes);
}

std::optional<size_t> Operator::move() {
  const size_t max_shards = plan_.cluster->max_shards;
  if (max_shards == 1) return std::nullopt;
  cluster::Plan wishes = etcd_.state().plan;
  const uint16_t slot = slot_of_group(dice_.below(plan_.groups()));
  const size_t choices = std::min(wishes.shards.size() + 1, max_shards);
  size_t target = dice_.below(choices);
  if (target < wishes.shards.size() && wishes.shards[target].slots[slot])
    target = (target + 1) % choices;
  if (target == wishes.shards.size()) wishes.shards.emplace_back();
  const protocol::SlotSet piece = slots_of_piece(slot / kPieceSlots);
  for (cluster::Plan::Shard& shard : wishes.shards) shard.slots &= ~piece;
  wishes.shards[target].slots |= piece;
  write(wishes);
  return target;
}

void Operator::retire_shard() {
  cluster::Plan wishes = etcd_.state().plan;
  const size_t shards = wishes.shards.size();
  if (shards == 1) return;
  const size_t retired = dice_.below(shards);
  const size_t heir = (retired + 1 + dice_.below(shards - 1)) % shards;
  wishes.shards[heir].slots |= std::exchange(wishes.shards[retired].slots, {});
  write(wishes);
}

void Operator::forget(const std::string& server) {
  log::debug("{} is forgotten", server);
  etcd_.write({.removals = {cluster::server_key(server)}});
}

void Operator::write(const cluster::Plan& wishes) {
  cluster::Transaction change{.puts = {{std::string(cluster::kPlanKey), encode(wishes)}}};
  for (size_t shard = etcd_.state().shards.size(); shard < wishes.shards.size(); ++shard)
    change.puts.push_back({cluster::shard_key(shard), encode(cluster::ShardRecord())});
  etcd_.write(change);
}

}  // namespace stele::sim
