#include "server/engine/engine.h"

#include <fmt/core.h>

#include <cassert>
#include <utility>

#include "common/connection/handshake.h"
#include "server/engine/requests.h"

namespace stele::server {
namespace {

// About a hundred microseconds of freeing.
constexpr size_t kDisposalStepBlocks = 2048;
constexpr int64_t kSignOfLifeNs = int64_t{1} << 20;

// It must outlast the update, whose listeners ask who it was at the commit.
class ActorScope {
 public:
  ActorScope(Client*& actor, Client* client)
      : actor_(actor), before_(std::exchange(actor, client)) {}
  ActorScope(const ActorScope&) = delete;
  ActorScope& operator=(const ActorScope&) = delete;
  ~ActorScope() { actor_ = before_; }

 private:
  Client*& actor_;
  Client* before_;
};

}  // namespace

Engine::Engine(Config& config, Store& store, Host& host, Registry registry)
    : config_(config),
      store_(store),
      host_(host),
      evictor_(store, config.memory),
      expirer_(store),
      deferrals_(store, evictor_),
      registry_(std::move(registry)),
      watches_(store),
      blocking_(store),
      gate_(config, host),
      notifications_(store, config.notify_keyspace_events, channels_, actor_),
      tracking_(store.journal(), config, gate_, actor_),
      scripts_(config.script_max_memory),
      admission_(config, store, evictor_, access_, pause_, gate_, scripts_, shard_gate_, loading_),
      started_ns_(host.now_ns()) {
  for (int i = 0; i < 5; ++i) run_id_ += fmt::format("{:08x}", store.random().next() >> 32);
  begin_batch();
}

void Engine::connect(Client& client) {
  connection::Identity& identity = client.identity;
  identity.id = next_client_id_++;
  connection::log_out(identity, access_.users());
  identity.created_ns = identity.active_ns = host_.now_ns();
  client.position = clients_.size();
  clients_.push_back(&client);
  tracking_.set_reachable(client, true);
}

void Engine::disconnect(Client& client) {
  assert(clients_[client.position] == &client);
  reset_modes(client);
  tracking_.set_reachable(client, false);
  pause_.forget(client);
  gate_.forget(client);
  deferrals_.forget(client);
  if (write_gate_ != nullptr) write_gate_->forget(client);
  if (shard_gate_ != nullptr) shard_gate_->forget(client);
  clients_.back()->position = client.position;
  clients_[client.position] = clients_.back();
  clients_.pop_back();
}

void Engine::begin_batch() { unix_minus_now_ns_ = host_.unix_us() * kMicrosecond - read_clock(); }

Engine::Execution Engine::execute(Client& client, resp::Args args) {
  assert(!args.empty() && !client.blocked && store_.updating() == in_script());
  if (in_script() && !gate_.admits(client)) return Execution::kDeferred;
  const commands::Resolution request = commands::resolve(args, client.identity.last_command);
  client.identity.last_command = request.command;
  client.identity.active_ns = now_ns_;

  if (shard_gate_ != nullptr && request.runnable && client.identity.authenticated) {
    const ShardGate::Verdict verdict = ask_shard_gate(client, *request.command, args);
    if (verdict == ShardGate::Verdict::kWait) return Execution::kDeferred;
    if (verdict != ShardGate::Verdict::kRun) return Execution::kDone;
  }
  if (!request.runnable && connection::is_http(args)) [[unlikely]] {
    client.close(Client::Close::kNow);
  } else if (const std::string error =
                 admission_.refusal(client, request, args, now_ns_, unix_ms());
             !error.empty()) {
    refuse(client, request.command, error);
  } else if (pause_.holds(client, *request.command, args, scripts_)) {
    pause_.hold(client);
    return Execution::kDeferred;
  } else if (is_queued(client, *request.command)) {
    enqueue(client, *request.command, args);
  } else if (in_script()) {
    // The few commands that are allowed beside a busy script write no key, and share its update.
    run(client, *request.command, args, /*nested=*/false);
  } else if (must_wait(client, *request.command, args)) {
    return Execution::kDeferred;
  } else {
    // As many blocks as its arguments can take up, so that freeing keeps pace with any load.
    if (store_.disposer().has_work()) store_.disposer().step(args.size());
    const ActorScope scope(actor_, &client);
    const Update update(store_, unix_ms());
    run(client, *request.command, args, /*nested=*/false);
  }
  finish(client);
  if (blocking_.has_ready_keys()) serve_ready_keys();
  return Execution::kDone;
}

void Engine::reject(Client& client, std::string_view error, const commands::Command* command) {
  refuse(client, command, error);
  finish(client);
}

void Engine::tick(int64_t now_ns) {
  read_clock();  // for connections, which date their transfers by it
  while (Client* client = blocking_.overdue(now_ns)) interrupt(*client, {});
  if (blocking_.next_deadline_ns() != Blocking::kNever) host_.tick_by(blocking_.next_deadline_ns());
  pause_.end_if_due(now_ns);
  if (pause_.level() != Pause::Level::kNone && !pause_.awaits_proxies())
    host_.tick_by(pause_.ends_ns());
  store_.keep_expired(pause_.level() != Pause::Level::kNone);
  deferrals_.forget_absent(now_ns);
  stats_.sample(now_ns, store_.used_bytes());
}

bool Engine::has_work() const {
  return (evictor_.has_work() && may_drop_keys()) || tracking_.has_work() ||
         store_.disposer().has_work() || deferrals_.has_work() || store_.exposure().has_work() ||
         (blocking_.has_ready_keys() && !loading_);
}

bool Engine::may_drop_keys() const {
  return pause_.wanted() == Pause::Level::kNone && !loading_ && !store_.follows_primary() &&
         (write_gate_ == nullptr || !write_gate_->closed()) &&
         (shard_gate_ == nullptr || shard_gate_->allows_changes());
}

ShardGate::Verdict Engine::ask_shard_gate(Client& client, const commands::Command& command,
                                          resp::Args args) {
  std::string error;
  const ShardGate::Verdict verdict = shard_gate_->judge(client, command, args, error);
  if (verdict == ShardGate::Verdict::kRefuse) reject(client, error, &command);
  return verdict;
}

void Engine::set_slots(const protocol::SlotSet& slots) {
  const bool loses = (config_.slots & ~slots).any();
  config_.slots = slots;
  admission_.on_slots_changed();
  store_.set_slots(slots);
  if (!loses) return;
  watches_.break_foreign();
  tracking_.invalidate_all();
}

void Engine::set_replaying(bool replaying) {
  store_.set_replaying(replaying);
  notifications_.configure(replaying ? EventSet() : config_.notify_keyspace_events);
}

bool Engine::replay(Client& client, const commands::Command& command, resp::Args args) {
  assert(store_.updating() && store_.replaying());
  const uint64_t errors_before = stats_.total_errors;
  Call call{*this,   store_, notifications_,   client,
            command, args,   reply_to(client), /*nested=*/true};
  registry_.run(call);
  attributed_errors_ = stats_.total_errors;
  return stats_.total_errors == errors_before;
}

bool Engine::make_room() {
  return evictor_.make_room(Evictor::Demand::kMayGrow, unix_ms()) != Evictor::Room::kNone;
}

void Engine::set_loading(bool loading) {
  loading_ = loading;
  store_.exposure().hide(loading);
  notifications_.configure(loading ? EventSet() : config_.notify_keyspace_events);
}

void Engine::step() {
  assert(!in_script());
  begin_batch();
  if (evictor_.has_work() && may_drop_keys()) evictor_.step(unix_ms());
  tracking_.step();
  store_.disposer().step(kDisposalStepBlocks);
  if (deferrals_.has_work()) deferrals_.step(now_ns_);
  store_.exposure().step();
  // A stream that expired or was evicted ends its groups' waits.
  serve_ready_keys();
}

void Engine::serve_ready_keys() {
  if (loading_) return;
  // Each retry names its client.
  const ActorScope scope(actor_, actor_);
  blocking_.serve_ready_keys(*this, unix_ms());
}

void Engine::count_gets(uint64_t calls) {
  static const uint16_t get = commands::find_command("get")->id;
  stats_.commands[get].calls += calls;
  stats_.total_commands += calls;
}

protocol::Restriction Engine::restriction() const {
  const EventSet& events = config_.notify_keyspace_events;
  const bool reports_misses = events.has(Event::kKeyMiss) && events.has_channels();
  return {pause_.wanted(), pause_.wanted() == Pause::Level::kAll || reports_misses};
}

void Engine::on_proxies_obey() {
  assert(!in_script());
  pause_.on_proxies_obey(read_clock());
  if (pause_.level() == Pause::Level::kNone) return;
  store_.keep_expired(true);
  host_.tick_by(pause_.ends_ns());
}

void Engine::run_unanswered(Client& client, const commands::Command& command, resp::Args args) {
  assert(command.has(commands::kPubSub) || !command.keys.any());
  // Confirmations of subscriptions go to the client's own output, whatever its reply mode.
  resp::Output earlier;
  earlier.splice(client.output());
  Call call{*this,   store_, notifications_,   client,
            command, args,   reply_to(client), /*nested=*/false};
  registry_.run(call);
  attributed_errors_ = stats_.total_errors;
  client.output().clear();
  client.output().splice(earlier);
}

void Engine::reset_stats() {
  stats_ = {};
  attributed_errors_ = 0;
  store_.stats() = {.changes = store_.stats().changes};
  store_.disposer().reset_freed_objects();
}

void Engine::run_nested(Client& client, const commands::Command& command, resp::Args args) {
  run(client, command, args, /*nested=*/true);
}

void Engine::count_refusal(const commands::Command* command, std::string_view error) {
  if (command != nullptr) ++stats_.commands[command->id].rejected;
  stats_.count_error(error);
  attributed_errors_ = stats_.total_errors;
}

void Engine::revoke_descriptors(DatabaseSet databases) {
  while (store_.exposure().described(databases)) {
    store_.exposure().revoke_some(databases);
    in_script() ? gate_.pause_if_due(host_.now_ns()) : host_.keep_alive();
  }
}

void Engine::block(const Call& call, resp::Args keys, Type type, int64_t timeout_ms) {
  assert(!call.nested);
  const bool endless = timeout_ms == 0 || timeout_ms >= (Blocking::kNever - now_ns_) / kMillisecond;
  const int64_t deadline_ns = endless ? Blocking::kNever : now_ns_ + timeout_ms * kMillisecond;
  blocking_.block(call.client, call.command, call.args, keys, type, deadline_ns);
  if (!endless) host_.tick_by(blocking_.next_deadline_ns());
}

void Engine::interrupt(Client& client, std::string_view error) {
  Reply reply = reply_to(client);
  if (!error.empty()) {
    reply.error(error);
  } else if (client.identity.last_command->name == "wait") {
    reply.integer(replicas());
  } else {
    reply.null_array();
  }
  note_failure(*client.identity.last_command);
  resume(client);
}

void Engine::end_transaction(Client& client) {
  client.transaction.reset();
  watches_.unwatch_all(client);
}

void Engine::on_config_changed(Client& caller) {
  if (!loading_) notifications_.configure(config_.notify_keyspace_events);
  if (restriction().no_reads) pause_.await_proxies(caller);
}

void Engine::reset_modes(Client& client) {
  end_transaction(client);
  blocking_.release(client);
  channels_.forget(client);
  tracking_.stop(client);
  monitors_.forget(client);
}

void Engine::kill(Client& victim, const Client& caller) {
  // Until the engine hears that it has gone, it must not take a list's element with it.
  reset_modes(victim);
  victim.killed = victim.awaits_commit = true;
  victim.close(&victim == &caller ? Client::Close::kAfterReplies : Client::Close::kNow);
}

void Engine::refuse(Client& client, const commands::Command* command, std::string_view error) {
  deferrals_.forget(client);
  std::string abort;
  if (command != nullptr && command->name == "exec") {
    end_transaction(client);
    // Redis drops the generic code here.
    if (error.starts_with("ERR ")) error.remove_prefix(4);
    error = abort = fmt::format("EXECABORT Transaction discarded because of: {}", error);
  } else if (client.transaction) {
    client.transaction->doomed = true;
  }
  if (!client.muted()) client.writer().error(error);
  count_refusal(command, error);
}

bool Engine::must_wait(Client& client, const commands::Command& command, resp::Args args) {
  if (write_gate_ != nullptr && !write_gate_->admits(client, command, args)) [[unlikely]] {
    return true;
  }
  return !deferrals_.admits(client, command, args, admission_.room_for(command));
}

void Engine::enqueue(Client& client, const commands::Command& command, resp::Args args) {
  Transaction& transaction = *client.transaction;
  if (!transaction.doomed && client.watch != Client::Watch::kBroken) {
    const size_t bytes = transaction.memory_bytes + SavedRequest::memory_bytes(args);
    if (bytes > config_.connections.client_query_buffer_limit) {
      transaction = {};
      refuse(client, &command, "ERR the transaction is larger than client-query-buffer-limit");
      return;
    }
    transaction.requests.emplace_back(command, args);
    transaction.memory_bytes = bytes;
    transaction.needs_memory |= needs_memory(command, args, scripts_);
  }
  reply_to(client).status("QUEUED");
}

void Engine::run(Client& client, const commands::Command& command, resp::Args args, bool nested) {
  assert(store_.updating());
  const int64_t start_ns = now_ns_;
  Call call{*this, store_, notifications_, client, command, args, reply_to(client), nested};
  if (monitors_.empty() && tracking_.clients() == 0) [[likely]] {
    registry_.run(call);
  } else {
    run_observed(call);
  }
  if (command.routing.route == commands::Route::kRead) settle_keys(call);
  const int64_t duration_ns = read_clock() - start_ns;

  // A long pipeline or transaction does not let the loop run.
  if (shard_gate_ != nullptr && now_ns_ / kSignOfLifeNs != start_ns / kSignOfLifeNs)
    host_.keep_alive();

  CommandStats& counted = stats_.commands[command.id];
  ++counted.calls;
  counted.duration_ns += duration_ns;
  if (config_.latency_tracking) counted.latency.add(duration_ns);
  ++stats_.total_commands;
  note_failure(command);

  const int64_t duration_us = duration_ns / kMicrosecond;
  const int64_t slow_us = config_.slowlog_log_slower_than_us;
  if (duration_us >= slow_us && slow_us >= 0 && !command.has(commands::kSkipSlowlog)) [[unlikely]] {
    slowlog_.add(client.identity, command, args, client.staged_excerpt, unix_ms() / 1000,
                 duration_us);
    slowlog_.trim(config_.slowlog_max_len);
  }
}

void Engine::run_observed(Call& call) {
  const commands::Command& command = call.command;
  const bool is_script = command.routing.has(commands::kRunsScript);
  const Client* busy = call.nested || is_script ? actor_ : nullptr;
  const auto describe = [&] {
    return monitors_.describe(call.client, command, call.args, host_.unix_us());
  };
  // A script is shown before its commands, and any other command after it has run. By then the
  // store has taken a long value.
  const bool described_early = is_script || call.client.staged_value != nullptr;
  const std::string line = described_early ? describe() : "";
  if (is_script) monitors_.send(line, busy);
  if (is_script) tracking_.on_script(call.client, command, call.args);
  registry_.run(call);
  if (is_script) return;
  monitors_.send(described_early ? line : describe(), busy);
  tracking_.on_command_done(call.client, command, call.args);
}

// A proxy may have had to pass the read on, and should not have to next time. What a script reads
// says nothing of that.
void Engine::settle_keys(const Call& call) {
  using commands::Read;
  if (!store_.exposure().listed(call.db()) || in_script()) return;
  const Read read = call.command.routing.read;
  const Reading reading =
      read == Read::kGet || read == Read::kMget ? Reading::kWhole : Reading::kPart;
  const size_t end = call.command.keys.last < 0 ? call.args.size() : 2;
  for (size_t i = 1; i < end; ++i) store_.settle(call.key(i), reading);
}

void Engine::note_failure(const commands::Command& command) {
  if (stats_.total_errors == attributed_errors_) return;
  attributed_errors_ = stats_.total_errors;
  ++stats_.commands[command.id].failed;
}

Reply Engine::reply_to(Client& client) {
  return {client.muted() ? unsent_ : client.output(), client.identity.protocol, stats_};
}

void Engine::finish(Client& client) {
  client.staged_value.reset();
  if (!unsent_.empty()) unsent_.clear();
  if (client.tracking.caching && !client.transaction) [[unlikely]] {
    const commands::Command* last = client.identity.last_command;
    client.tracking.caching = last != nullptr && last->name.starts_with("client|");
  }
  if (client.reply_mode == Client::ReplyMode::kOn || client.blocked) return;
  if (client.reply_mode == Client::ReplyMode::kSkip) client.reply_mode = Client::ReplyMode::kOn;
  if (client.reply_mode == Client::ReplyMode::kSkipNext) {
    client.reply_mode = Client::ReplyMode::kSkip;
  }
}

void Engine::resume(Client& client) {
  blocking_.release(client);
  client.identity.active_ns = host_.now_ns();
  finish(client);
  client.wake();
}

// The call was counted when it blocked.
void Engine::retry(Client& client, const commands::Command& command, resp::Args args) {
  actor_ = &client;
  client.blocked = false;
  Call call{*this,   store_, notifications_,   client,
            command, args,   reply_to(client), /*nested=*/false};
  registry_.run(call);
  note_failure(command);
  if (!client.blocked) resume(client);
}

}  // namespace stele::server
