#include "server/export/proxy_commands.h"

#include <algorithm>

#include "common/acl/authorize.h"
#include "common/acl/notice.h"
#include "common/base/log.h"
#include "common/connection/handshake.h"
#include "common/protocol/databases.h"
#include "common/protocol/messages.h"
#include "common/protocol/safeguards.h"
#include "server/export/forwarding_commands.h"

namespace stele::server {
namespace {

// Renewals and retirements share the connection, and must not queue behind many values.
constexpr size_t kFetchReplyBytes = size_t{1} << 20;
// A proxy that is this far behind is sent no more descriptors.
constexpr size_t kMaxPushBacklogBytes = size_t{256} << 10;
// One that is this far behind must connect again, and is then told of the users afresh.
constexpr size_t kMaxNoticeBacklogBytes = size_t{16} << 20;
constexpr std::string_view kNoSession = "ERR this connection has no session";

}  // namespace

ProxyCommands::ProxyCommands(Engine& engine, Export& exported, Client& client)
    : engine_(engine), store_(engine.store()), export_(exported), client_(client) {
  engine_.tracking().set_reachable(client_, false);
}

ProxyCommands::~ProxyCommands() {
  detach();
  export_.restrictions().leave(*this);
  export_.users().leave(*this);
  export_.topology().leave(*this);
}

Engine::Execution ProxyCommands::execute(resp::Args args) {
  struct Subcommand {
    std::string_view name;
    size_t min_args;
    void (ProxyCommands::*run)(resp::Args);
  };
  static constexpr Subcommand kSubcommands[] = {
      {"fetch", 2, &ProxyCommands::fetch},   {"describe", 1, &ProxyCommands::describe},
      {"renew", 1, &ProxyCommands::renew},   {"ack", 1, &ProxyCommands::acknowledge},
      {"ping", 0, &ProxyCommands::ping},     {"hello", 0, &ProxyCommands::hello},
      {"attach", 3, &ProxyCommands::attach}, {"heed", 0, &ProxyCommands::heed},
      {"obey", 1, &ProxyCommands::obey},     {"follow", 2, &ProxyCommands::follow},
      {"probe", 1, &ProxyCommands::probe},   {"index", 1, &ProxyCommands::index},
      {"know", 1, &ProxyCommands::know},     {"map", 0, &ProxyCommands::map},
  };
  if (const std::string_view error = refusal(); !error.empty()) {
    client_.writer().error(error);
    // These have no reply to wait for, and a client's commands follow them.
    if (args.size() > 1 && (resp::is_word(args[1], "adopt") || resp::is_word(args[1], "as") ||
                            resp::is_word(args[1], "expect")))
      client_.close(Client::Close::kAfterReplies);
    return Engine::Execution::kDone;
  }
  export_.users().publish_changes(engine_.access());
  if (const auto execution = ForwardingCommands(engine_, client_).execute(args)) {
    accepted_any_ = true;
    return *execution;
  }
  for (const Subcommand& subcommand : kSubcommands) {
    if (args.size() >= 2 + subcommand.min_args && resp::is_word(args[1], subcommand.name)) {
      accepted_any_ = true;
      (this->*subcommand.run)(args.subspan(2));
      return Engine::Execution::kDone;
    }
  }
  client_.writer().error("ERR unknown subcommand or wrong number of arguments for 'stele' command");
  return Engine::Execution::kDone;
}

std::string_view ProxyCommands::refusal() const {
  if (!client_.identity.authenticated) return connection::kNoAuthError;
  if (!engine_.access().restricts() || acl::may_read_every_key(*client_.own_user())) return {};
  return "NOPERM a proxy's user must be able to read every key, with GET and HGETALL";
}

void ProxyCommands::hello(resp::Args args) {
  Access& access = engine_.access();
  const acl::User& user = *client_.own_user();
  const auto capabilities = protocol::Capabilities::parse(args.empty() ? "" : args[0]);
  const bool knows_users = capabilities.has(protocol::Capability::kUsers);
  if (!knows_users && user.name == acl::kDefaultUser && !acl::is_unrestricted(user.rights)) {
    return client_.writer().error(
        "NOPERM the default user is restricted, and this proxy is too old to hold its clients to "
        "that");
  }
  client_.multiplexed = client_.shard.is_session = true;
  export_.users().join(*this, knows_users);
  protocol::Greeting greeting = export_.greeting();
  if (knows_users)
    greeting.users = acl::format_notice(user.name, access.in_use(), access.all_as_changes());
  if (const ShardGate* gate = engine_.shard_gate()) {
    export_.topology().join(*this);
    follows_map_ = capabilities.has(protocol::Capability::kCluster);
    if (follows_map_) greeting.topology = export_.topology().text();
    if (store_.follows_primary()) greeting.slots.reset();
    greeting.lease_ms = std::min(greeting.lease_ms, gate->longest_lease_ns() / kMillisecond);
  }
  protocol::write_greeting(client_.output(), greeting);
}

void ProxyCommands::attach(resp::Args args) {
  resp::Writer reply = client_.writer();
  if (resp::parse_integer(args[0]) != protocol::kProtocolVersion) {
    return reply.error(
        fmt::format("ERR this server speaks protocol version {}", protocol::kProtocolVersion));
  }
  detach();
  if (export_.sessions().size() >= engine_.config().max_sessions) {
    return reply.error("ERR max number of sessions reached");
  }
  try {
    admission_ = export_.exporters().admit(args[1], args[2]);
  } catch (const rdma::Error& error) {
    return reply.error(fmt::format("ERR {}", error.what()));
  }
  session_ = &export_.sessions().attach(*this);
  client_.multiplexed = client_.shard.is_session = true;
  export_.topology().join(*this);
  capabilities_ =
      args.size() > 3 ? protocol::Capabilities::parse(args[3]) : protocol::Capabilities::baseline();
  reply.bulk(admission_->ticket());
  log::debug("{} attached over {}", client_.identity.address, args[1]);
}

void ProxyCommands::renew(resp::Args args) {
  if (session_ == nullptr) return client_.writer().error(kNoSession);
  export_.users().note_heartbeat(*this, engine_.host().now_ns());
  const ShardGate* gate = engine_.shard_gate();
  const int64_t longest_ns = gate != nullptr ? gate->lease_ns() : export_.lease_ns();
  protocol::write_renewal(client_.output(), export_.renew(*session_, longest_ns), capabilities_);
  if (engine_.in_script()) return;
  const Update update(store_, engine_.unix_ms());
  std::vector<Key> keys;
  std::string_view sample = args[0].substr(0, protocol::kMaxSampleBytes);
  while (const auto hit = protocol::HitSample::take(sample)) {
    if (protocol::to_database(hit->db)) keys.push_back({hit->db, hit->key});
  }
  store_.touch(keys);
}

void ProxyCommands::index(resp::Args args) {
  const std::optional<int> db = protocol::to_database(resp::parse_integer(args[0]));
  if (session_ == nullptr || !session_->leased) return client_.writer().error(kNoSession);
  if (!db) return client_.writer().error("ERR syntax error");
  Exposure& exposure = store_.exposure();
  exposure.list(*db);
  if (!engine_.in_script()) exposure.step();
  protocol::write_directory(client_.output(), exposure.directory(*db));
}

void ProxyCommands::acknowledge(resp::Args args) {
  const std::optional<int64_t> sequence = resp::parse_integer(args[0]);
  if (session_ != nullptr && sequence > 0) export_.sessions().acknowledge(*session_, *sequence);
}

void ProxyCommands::fetch(resp::Args args) {
  const std::optional<int> db = protocol::to_database(resp::parse_integer(args[0]));
  const resp::Args keys = args.subspan(1);
  if (session_ == nullptr || !session_->leased) return client_.writer().error(kNoSession);
  if (!db || keys.size() > protocol::kMaxFetchKeys)
    return client_.writer().error("ERR syntax error");

  using Kind = protocol::Fetched::Kind;
  client_.writer().array(keys.size());
  if (!may_fetch()) {
    for (size_t i = 0; i < keys.size(); ++i)
      protocol::write_fetched(client_.output(), Kind::kAskPlainly);
    return;
  }
  const Update update(store_, engine_.unix_ms());
  size_t budget_bytes = kFetchReplyBytes;
  uint64_t gets = 0;
  for (const std::string_view key : keys) {
    const Kind kind = fetch_key(*db, key, budget_bytes);
    if (kind != Kind::kString) protocol::write_fetched(client_.output(), kind);
    if (kind == Kind::kAskPlainly) continue;
    ++(kind == Kind::kMissing ? store_.stats().misses : store_.stats().hits);
    ++gets;
  }
  engine_.count_gets(gets);
}

bool ProxyCommands::may_fetch() const {
  const ShardGate* gate = engine_.shard_gate();
  return !engine_.in_script() && !engine_.loading() && (gate == nullptr || gate->allows_changes());
}

protocol::Fetched::Kind ProxyCommands::fetch_key(int db, std::string_view key,
                                                 size_t& budget_bytes) {
  using Kind = protocol::Fetched::Kind;
  if (!engine_.owns(key)) return Kind::kAskPlainly;
  const Entry* entry = store_.find({db, key}, Lookup::kWrite);
  // Renewals share the connection, so this reply cannot wait for the replicas.
  if (!store_.is_committed({db, key})) return Kind::kAskPlainly;
  if (entry == nullptr) return Kind::kMissing;
  // A proxy takes whatever a descriptor describes for a string.
  if (entry->type() != Type::kString &&
      (entry->kind() != Entry::Kind::kPackedHash ||
       protocol::enforced(protocol::Safeguard::kHashesNeverFetched))) {
    return Kind::kOtherType;
  }

  const bool published = store_.publish(db, entry, grant_);
  const StringValue value = store_.string(*entry);
  const bool with_value =
      value.size() < engine_.config().large_value_bytes && value.size() <= budget_bytes;
  if (!published && !with_value) return Kind::kAskPlainly;
  protocol::begin_fetched_string(client_.output(), published ? &grant_ : nullptr);
  if (with_value) {
    budget_bytes -= value.size();
    value.write(client_.writer());
  } else {
    client_.writer().null();
  }
  return Kind::kString;
}

void ProxyCommands::describe(resp::Args args) {
  const auto decline = [this] {
    protocol::write_fetched(client_.output(), protocol::Fetched::Kind::kAskPlainly);
  };
  if (!may_fetch() || !engine_.owns(args[0])) return decline();
  const Update update(store_, engine_.unix_ms());
  const int db = client_.identity.db;
  const Entry* entry = store_.find({db, args[0]}, Lookup::kPeek);
  if (entry == nullptr || entry->type() != Type::kString || !store_.publish(db, entry, grant_)) {
    return decline();
  }
  protocol::begin_fetched_string(client_.output(), &grant_);
  client_.writer().null();
}

void ProxyCommands::follow(resp::Args args) {
  const std::optional<int> db = protocol::to_database(resp::parse_integer(args[0]));
  if (session_ == nullptr || !session_->leased || !db) return;
  if (!capabilities_.has(protocol::Capability::kFollow)) return;
  follows_ = true;
  export_.followers().follow(*this, {*db, args[1]});
}

void ProxyCommands::probe(resp::Args args) {
  const std::vector<uint64_t> ids = protocol::parse_client_ids(args[0]);
  protocol::ProbeReply reply{.holding_requests = engine_.in_script()};
  for (const Client* client : engine_.clients()) {
    reply.holding_requests |= client->deferred() || !client->shard.held.empty();
    if (client->blocked && std::binary_search(ids.begin(), ids.end(), client->identity.id)) {
      reply.blocked.push_back(client->identity.id);
    }
  }
  protocol::write_probe_reply(client_.output(), reply);
}

void ProxyCommands::heed(resp::Args /*args*/) { export_.restrictions().join(*this); }

void ProxyCommands::obey(resp::Args args) {
  Restrictions& restrictions = export_.restrictions();
  if (!restrictions.obey(*this, resp::parse_integer(args[0]).value_or(0))) return;
  if (session_ != nullptr && restrictions.current().no_reads) session_->reads_until_ns = 0;
}

void ProxyCommands::ping(resp::Args /*args*/) {
  export_.users().note_heartbeat(*this, engine_.host().now_ns());
  const ShardGate* gate = engine_.shard_gate();
  client_.writer().status(gate == nullptr || gate->allows_changes() ? "PONG" : protocol::kStandby);
}

void ProxyCommands::know(resp::Args args) {
  export_.users().acknowledge(*this, resp::parse_integer(args[0]).value_or(0));
}

void ProxyCommands::map(resp::Args /*args*/) {
  if (engine_.shard_gate() == nullptr)
    return client_.writer().error("ERR this server is in no cluster");
  client_.writer().bulk(export_.topology().text());
}

void ProxyCommands::detach() {
  if (session_ != nullptr) Sessions::detach(*std::exchange(session_, nullptr));
  if (std::exchange(follows_, false)) export_.followers().forget(*this);
  admission_.reset();
}

void ProxyCommands::announce(std::span<const protocol::Retirement> retirements) {
  protocol::write_retirements(client_.output(), retirements);
  client_.wake();
}

void ProxyCommands::announce(const protocol::RestrictionNotice& notice) {
  protocol::write_restriction(client_.output(), notice);
  client_.wake();
}

void ProxyCommands::announce_users(int64_t sequence, bool in_use, std::string_view changes) {
  if (client_.killed) return;
  if (client_.output().size() > kMaxNoticeBacklogBytes) return client_.close(Client::Close::kNow);
  protocol::write_users_push(
      client_.output(), {sequence, acl::format_notice(client_.own_user()->name, in_use, changes)});
  client_.wake();
}

void ProxyCommands::dismiss() {
  log::warning("closing {}: the default user has changed, and that proxy is too old to be told",
               client_.identity.address);
  client_.close(Client::Close::kNow);
}

void ProxyCommands::announce_topology(std::string_view text) {
  if (!follows_map_) return;
  if (client_.output().size() > kMaxNoticeBacklogBytes) return client_.close(Client::Close::kNow);
  protocol::write_topology_push(client_.output(), text);
  client_.wake();
}

void ProxyCommands::end_session() { client_.close(Client::Close::kAfterReplies); }

void ProxyCommands::ended() {
  log::warning("ended the session of {}: its lease ran out while slabs waited to be reused",
               client_.identity.address);
  session_ = nullptr;
  client_.close(Client::Close::kNow);
}

void ProxyCommands::push(Key key, const protocol::Grant& grant) {
  if (session_ == nullptr || client_.output().size() > kMaxPushBacklogBytes) return;
  protocol::write_change(client_.output(), key.db, key.name, grant);
  client_.wake();
}

}  // namespace stele::server
