#include "server/cluster/command_gate.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/protocol/safeguards.h"
#include "server/engine/requests.h"

namespace stele::server {
namespace {

bool is_data_command(const commands::Command& command) {
  using namespace commands;  // NOLINT(google-build-using-namespace)
  return command.keys.any() || command.has(kWrite | kReadOnly | kMayReplicate) ||
         command.routing.has(kListens | kChangesUsers | kMayWait) || command.name == "sync" ||
         command.name == "function|list" || command.name == "function|dump";
}

}  // namespace

using protocol::enforced;
using protocol::Safeguard;

CommandGate::CommandGate(const NodeContext& context) : context_(context), engine_(context.engine) {
  for (const commands::Command& command : commands::all_commands())
    uses_data_.push_back(is_data_command(command));
  engine_.set_shard_gate(this);
}

void CommandGate::set_primary(const Primary* primary) {
  assert(holders_.empty());
  primary_ = primary;
  stalled_since_ns_ = 0;
  for (auto& [client, wait] : waits_) {
    wait.batch = 0;
    client->wake();
  }
}

void CommandGate::on_slots_changed() {
  slots_version_ = map_version_;
  for (Client* client : engine_.clients()) {
    if (!client->blocked) continue;
    const SavedRequest& request = engine_.blocking().request_of(*client);
    const Reach reach = reach_of(*client, request.command(), request.args());
    if (reach.foreign_slot) dismiss_blocked(*client, reach);
  }
}

void CommandGate::review() {
  if (primary_ == nullptr && waits_.empty()) return;
  const int64_t now_ns = context_.loop.now_ns();
  if (!holders_.empty()) release_replies(now_ns);
  const bool serves = primary_ != nullptr && primary_->serves(now_ns);
  if (serves || primary_ == nullptr) {
    stalled_since_ns_ = 0;
  } else if (stalled_since_ns_ == 0) {
    stalled_since_ns_ = now_ns;
  }
  const bool has_room = serves && !primary_->replicas().full();
  for (const auto& [client, wait] : waits_) {
    const bool may_run = wait.stalled && has_room && primary_->replicas().has_committed(wait.batch);
    if (may_run || wait.map_version != map_version_ || now_ns - wait.since_ns > longest_wait_ns())
      client->wake();
  }
}

void CommandGate::drop_held_replies() {
  if (!holders_.empty()) release_replies(context_.loop.now_ns());
  if (primary_->replicas().pending() == 0) return;
  const bool drops = enforced(Safeguard::kHeldRepliesDropped);
  for (Client* client : engine_.clients()) {
    ShardState& state = client->shard;
    if (state.held.empty() && !state.shows_data()) continue;
    drops ? client->close(Client::Close::kNow) : client->wake();
    state.held.clear();
    state.held_bytes = 0;
  }
  holders_.clear();
}

void CommandGate::redirect_waiting_clients() {
  for (Client* client : engine_.clients()) {
    if (client->blocked) {
      const SavedRequest& request = engine_.blocking().request_of(*client);
      dismiss_blocked(*client, reach_of(*client, request.command(), request.args()));
    }
    engine_.watches().break_all(*client);
    if (client->shard.redirected || !client->modes().listening()) continue;
    if (client->shard.map_version) {
      redirect(*client);
    } else {
      engine_.reset_modes(*client);
      client->close(Client::Close::kAfterReplies);
    }
  }
}

void CommandGate::on_replica_added() {
  for (Client* client : engine_.clients()) {
    if (!client->blocked) continue;
    const SavedRequest& request = engine_.blocking().request_of(*client);
    if (request.command().name == "wait" &&
        resp::parse_integer(request.args()[1]) <= engine_.replicas())
      engine_.interrupt(*client, {});
  }
}

ShardGate::Verdict CommandGate::judge(Client& client, const commands::Command& command,
                                      resp::Args args, std::string& error) {
  if (!uses_data(client, command, args)) return Verdict::kRun;
  if (primary_ != nullptr && !primary_->serves(engine_.now_ns())) {
    wait_of(client).stalled = true;
    return keep_waiting(client, error);
  }
  const std::optional<int64_t> expected = client.shard.map_version;
  const Reach reach = reach_of(client, command, args);
  const bool outdated = reach.has_keyless && means_other_slots(client);
  if (primary_ != nullptr && !reach.foreign_slot && !outdated) {
    if (is_too_early(client, command, args)) return keep_waiting(client, error);
    if (!waits_.empty()) waits_.erase(&client);
    client.shard.used_data = true;
    return Verdict::kRun;
  }
  if (expected > map_version_) {
    if (!waits_.contains(&client)) context_.view.refresh();
    wait_of(client).stalled = false;
    return keep_waiting(client, error);
  }
  waits_.erase(&client);
  if (!expected) {
    error = refusal(reach.foreign_slot);
    return Verdict::kRefuse;
  }
  redirect(client);
  return Verdict::kRedirected;
}

int64_t CommandGate::lease_ns() const {
  return primary_ != nullptr ? primary_->lease_ns(context_.loop.now_ns()) : 0;
}

size_t CommandGate::hold_replies(Client& client) {
  ShardState& state = client.shard;
  const size_t fresh_bytes = client.output().size() - state.judged_bytes;
  const uint64_t batch =
      state.shows_data() && primary_ != nullptr ? primary_->replicas().pending() : 0;
  state.used_data = state.sent_unasked = false;
  if (state.held.empty()) {
    if (batch == 0 || !enforced(Safeguard::kRepliesAwaitCommit)) return 0;
    holders_.push_back(&client);
  }
  if (state.held.empty() || batch > state.held.back().batch)
    state.held.push_back({batch, 0, engine_.now_ns()});
  state.held.back().bytes += fresh_bytes;
  return state.held_bytes += fresh_bytes;
}

void CommandGate::forget(Client& client) {
  waits_.erase(&client);
  if (!client.shard.held.empty()) std::erase(holders_, &client);
}

bool CommandGate::uses_data(const Client& client, const commands::Command& command,
                            resp::Args args) const {
  if (uses_data_[command.id]) return true;
  // An operator may set any server, but a proxy means the shard.
  if (command.id == config_set_ && client.shard.map_version) return true;
  if (!client.transaction || command.name != "exec") return false;
  return client.watch != Client::Watch::kNone ||
         any_request(client, command, args, [this](const commands::Command& each, resp::Args) {
           return uses_data_[each.id];
         });
}

CommandGate::Reach CommandGate::reach_of(const Client& client, const commands::Command& command,
                                         resp::Args args) {
  const protocol::SlotSet& slots = engine_.config().slots;
  Reach reach;
  any_request(client, command, args, [&](const commands::Command& each, resp::Args words) {
    if (!uses_data_[each.id] && each.id != config_set_) return false;
    const bool has_keys =
        commands::find_keys(each, words, key_positions_) && !key_positions_.empty();
    reach.has_keyless |= !has_keys;
    for (size_t i = 0; has_keys && i < key_positions_.size() && !reach.foreign_slot; ++i) {
      const uint16_t slot = protocol::slot_of(words[key_positions_[i]]);
      if (primary_ == nullptr || !slots[slot]) reach.foreign_slot = slot;
    }
    return reach.foreign_slot.has_value();
  });
  return reach;
}

// What goes to every shard would miss the keys that have moved since the proxy's map. And a process
// at a dead member's address may lead another shard.
bool CommandGate::means_other_slots(const Client& client) const {
  const ShardState& state = client.shard;
  if (primary_ == nullptr || !state.map_version) return false;
  if (state.number && std::cmp_not_equal(*state.number, primary_->shard())) return true;
  return *state.map_version < slots_version_ && enforced(Safeguard::kSlotsExpected);
}

bool CommandGate::is_too_early(Client& client, const commands::Command& command, resp::Args args) {
  const ReplicaSet& replicas = primary_->replicas();
  if (replicas.full() && may_write(client, command, args, engine_.scripts())) {
    wait_of(client).stalled = true;
    return true;
  }
  if (command.name != "wait") return false;
  Wait& wait = wait_of(client);
  wait.stalled = true;
  if (wait.batch == 0) wait.batch = replicas.pending();
  return !replicas.has_committed(wait.batch);
}

CommandGate::Wait& CommandGate::wait_of(Client& client) {
  const int64_t since_ns = stalled_since_ns_ != 0 ? stalled_since_ns_ : engine_.now_ns();
  Wait& wait = waits_.try_emplace(&client, Wait{since_ns}).first->second;
  wait.map_version = map_version_;
  return wait;
}

ShardGate::Verdict CommandGate::keep_waiting(Client& client, std::string& error) {
  if (engine_.now_ns() - waits_.at(&client).since_ns <= longest_wait_ns()) return Verdict::kWait;
  waits_.erase(&client);
  error = context_.view.reachable() ? "CLUSTERDOWN the shard is not serving"
                                    : "CLUSTERDOWN the shard cannot go on until etcd answers";
  return Verdict::kRefuse;
}

std::string CommandGate::refusal(std::optional<uint16_t> slot) const {
  if (!slot) return "CLUSTERDOWN this server is not a primary; use stele-proxy, which finds them";
  for (const cluster::ShardRecord& record : context_.state().shards) {
    if (!record.slots[*slot] || record.members.empty()) continue;
    const protocol::ServerAddress& at = record.members.front().address;
    return fmt::format("MOVED {} {}:{}", *slot, at.host, at.main_port());
  }
  return "CLUSTERDOWN Hash slot not served";
}

void CommandGate::redirect(Client& client) {
  engine_.reset_modes(client);
  waits_.erase(&client);
  protocol::write_redirection(client.output(), context_.exported.topology().text());
  client.shard.redirected = enforced(Safeguard::kRedirectionIsFinal);
  client.wake();
}

void CommandGate::dismiss_blocked(Client& client, const Reach& reach) {
  client.shard.map_version ? redirect(client)
                           : engine_.interrupt(client, refusal(reach.foreign_slot));
}

void CommandGate::release_replies(int64_t now_ns) {
  const ReplicaSet& replicas = primary_->replicas();
  std::erase_if(holders_, [&](Client* client) {
    ShardState& state = client->shard;
    auto held = state.held.begin();
    for (; held != state.held.end() && replicas.has_committed(held->batch); ++held)
      state.held_bytes -= held->bytes;
    if (held != state.held.begin()) {
      state.held.erase(state.held.begin(), held);
      client->wake();
    } else if (now_ns - held->since_ns > longest_wait_ns() && !engine_.in_script()) {
      client->close(Client::Close::kNow);
    }
    return state.held.empty();
  });
}

}  // namespace stele::server
