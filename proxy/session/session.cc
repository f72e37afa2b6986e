#include "proxy/session/session.h"

#include <algorithm>
#include <cassert>

#include "common/base/log.h"
#include "common/protocol/databases.h"
#include "common/protocol/safeguards.h"
#include "common/resp/writer.h"
#include "rdma/fabrics.h"

namespace stele::proxy {
namespace {

// A server that is starting beside the proxy may not listen for this long.
constexpr int64_t kStartUpNs = kSecond / 2;
// Commands wait this long for a slow fabric, so that first reads are not wasted on RESP.
constexpr int64_t kMaxAttachWaitNs = 1500 * kMillisecond;
// Enough for a server that has just woken to be heard.
constexpr int64_t kMaxSilentWaitNs = 100 * kMillisecond;
// While the server is evicting, a large sample of hits does not wait longer than this.
constexpr int64_t kReportNs = 20 * kMillisecond;

constexpr char kMalformedMessage[] = "it sent a message that makes no sense";

}  // namespace

Session::Session(net::Loop& loop, const Config& config, const ClusterMap& map, size_t shard,
                 size_t thread, std::span<const std::unique_ptr<FabricPort>> best_first,
                 DescriptorCache& descriptors)
    : loop_(loop),
      config_(config),
      map_(map),
      shard_(shard),
      thread_(thread),
      descriptors_(descriptors),
      created_ns_(loop.now_ns()),
      connection_(loop, config, *this),
      retry_timer_(loop.timer([this] { retry(); })),
      fabrics_(best_first),
      report_timer_(loop.timer([this] { report_hits(); })) {
  if (!map.followed()) connection_.open(config.servers[shard]);
}

void Session::follow_map(const ServerConfig& seed, bool afresh) {
  const std::vector<protocol::ServerAddress> last_members = standing_.assigned().servers;
  const Standing::Change change = standing_.assign(map_.shard(shard_));
  if (afresh || change == Standing::Change::kOtherPrimary) {
    FormerPrimary former{.silent = connection_.silent() || connection_.overdue()};
    if (!afresh && !last_members.empty()) former.address = last_members.front();
    return change_primary(seed, former);
  }
  if (!standing_.maps_agree()) lease_.surrender();
  if (change == Standing::Change::kLostSlots && lease_.session() != 0 &&
      protocol::enforced(protocol::Safeguard::kLostSlotsEndSession)) {
    detach();
    // Not before the next tick, since the server is about to close the connection.
    fabrics_.restart_at(loop_.now_ns());
  }
}

void Session::show_map(const protocol::Topology& topology) {
  for (Observer* observer : observers_) observer->on_map(*this, topology);
}

void Session::attempt_now() {
  if (!starting_up()) connection_.dial_now();
}

int64_t Session::max_wait_ns() const {
  const int64_t timeout_ns = config_.server_timeout_ns();
  return connection_.silent() ? std::min(kMaxSilentWaitNs, timeout_ns) : timeout_ns;
}

std::optional<Asked> Session::note_write(uint64_t key_hash) {
  CachedDescriptor* cached = descriptors_.find(key_hash);
  if (cached == nullptr) return std::nullopt;
  if (reads_index()) {
    // The next read starts at the bucket, and saves the round trip that would find this out.
    cached->refuse(Fallback::kStamp);
    return std::nullopt;
  }
  if (!offers(protocol::Capability::kDescribe) || !cached->read_lately) return std::nullopt;
  cached->read_lately = false;
  // Only a session that the server has leased hears of every retirement from now on.
  const int64_t now_ns = loop_.now_ns();
  if (!lease_.running(now_ns)) return std::nullopt;
  return asked_at(now_ns);
}

void Session::take_description(Asked asked, int db, std::string_view key, std::string_view reply) {
  resp::ReplyReader reader(reply);
  const std::optional<protocol::Fetched> fetched = protocol::parse_fetched(reader);
  if (fetched && asked.session == lease_.session()) cache_grant(fetched->grant, db, key, asked);
}

void Session::probe(Asker& asker, std::span<const uint64_t> client_ids) {
  assert(ready_ && offers(protocol::Capability::kProbe));
  send(Awaited::kAsked, {protocol::kCommand, "PROBE", protocol::format_client_ids(client_ids)});
  requests_.back().asker = &asker;
}

resp::Output& Session::begin_fetch(Asker& asker, int db, size_t keys, int64_t now_ns) {
  assert(lease_.session() != 0 && keys > 0 && keys <= protocol::kMaxFetchKeys);
  requests_.push_back({Awaited::kAsked, asked_at(now_ns), &asker});
  resp::Writer request(connection_.output(), resp::Protocol::kResp2);
  request.array(3 + keys);
  request.bulk(protocol::kCommand);
  request.bulk("FETCH");
  request.bulk(std::to_string(db));
  return request.output();
}

// Retirements come over the same connection, so none that was heard before it can concern it.
std::optional<CachedDescriptor> Session::take_grant(std::string_view grant, int db,
                                                    std::string_view key, int64_t requested_ns) {
  return cache_grant(grant, db, key, asked_at(requested_ns));
}

std::optional<CachedDescriptor> Session::cache_grant(std::string_view grant, int db,
                                                     std::string_view key, Asked asked) {
  if (!protocol::parse_grant(grant, key.size(), connection_.greeting(), grant_))
    return std::nullopt;
  const CachedDescriptor descriptor = DescriptorCache::from_grant(grant_, db, key, asked);
  descriptors_.put(descriptor);
  return descriptor;
}

void Session::take_learnt(const CachedDescriptor& descriptor, std::string_view key, bool used) {
  CachedDescriptor* cached = descriptors_.put(descriptor);
  if (cached != nullptr && used) hits_.note_hit(*cached, key);
}

void Session::refresh_directory(int db) {
  assert(lease_.session() != 0 && reads_index());
  const int64_t lease_ns = connection_.greeting().lease_ms * kMillisecond;
  if (!directories_.begin_request(db, loop_.now_ns(), lease_ns)) return;
  send(Awaited::kDirectory, {protocol::kCommand, "INDEX", std::to_string(db)});
  requests_.back().db = db;
}

void Session::ping(Asker& asker) {
  send(Awaited::kAsked, {protocol::kCommand, "PING"});
  requests_.back().asker = &asker;
}

void Session::follow(int db, std::string_view key) {
  if (key.size() > protocol::kMaxFollowedKeyBytes) return;
  if (!offers(protocol::Capability::kFollow)) return;
  resp::write_request(connection_.output(),
                      {protocol::kCommand, "FOLLOW", std::to_string(db), key});
}

void Session::note_batch(const rdma::Batch& batch) {
  if (attachment_->survives(batch)) return;
  warn(batch.timed_out
           ? "reads go unanswered; attaching afresh"
           : "reads fail; attaching afresh: " + attachment_->port().endpoint().last_error());
  attach_afresh();
}

void Session::on_greeted() {
  if (!accept_server()) return;
  greeted_ns_ = loop_.now_ns();
  const std::string& users = connection_.greeting().users;
  const std::optional<acl::Notice> notice =
      users.empty() ? acl::Notice{.users = {acl::User::make_default("")}}
                    : acl::parse_notice(users);
  if (!notice || !notice->changes(acl::kDefaultUser)) return connection_.fail(kMalformedMessage);
  for (Observer* observer : observers_) observer->on_users(*this, *notice, /*complete=*/true);
  for (Observer* observer : observers_) observer->on_greeted(*this);
  // A server that is starting answers the greeting late, so only a heartbeat dates its users.
  if (notice->in_use && !map_.followed()) send_heartbeat();
  if (offers(protocol::Capability::kRestrict))
    resp::write_request(connection_.output(), {protocol::kCommand, "HEED"});
  // Its answer makes the session ready, and so must follow the notice of any pause.
  if (map_.followed()) retry();
  const int64_t version = connection_.greeting().version;
  if (version == protocol::kProtocolVersion) return attach_afresh();
  warn(version == 0
           ? "it is not a Stele server, so everything goes over RESP"
           : fmt::format("it speaks protocol version {} and this proxy version {}, so everything "
                         "goes over RESP",
                         version, protocol::kProtocolVersion));
  on_attach_settled();
}

void Session::on_tick() {
  const int64_t now_ns = loop_.now_ns();
  if (now_ns - greeted_ns_ >= kMaxAttachWaitNs) on_attach_settled();
  if (fabrics_.restart_due(now_ns)) attach_afresh();
  if (map_.followed() && connection_.overdue()) hold_commands("it is silent", /*since_ns=*/0);
  if (!heartbeat_out_ && lease_.session() != 0) hits_.tick();
  send_heartbeat();
}

void Session::on_message(std::string_view reply_or_push) {
  if (reply_or_push.starts_with('>')) return take_push(reply_or_push);
  if (requests_.empty()) return connection_.fail(kMalformedMessage);
  const std::string_view reply = reply_or_push;
  const auto [awaited, asked, asker, db] = requests_.front();
  requests_.pop_front();
  last_answered_ = asked;
  switch (awaited) {
    case Awaited::kTicket:
      return take_ticket(reply);
    case Awaited::kRenewal:
      heartbeat_out_ = false;
      confirm_users(asked, reply);
      return take_renewal(asked, reply);
    case Awaited::kPong:
      heartbeat_out_ = false;
      confirm_users(asked, reply);
      return take_standing(asked, !reply.substr(1).starts_with(protocol::kStandby));
    case Awaited::kDirectory:
      return take_directory(asked, db, reply);
    case Awaited::kAsked:
      return asker->on_reply(asked.session == lease_.session() ? reply : "", asked.at_ns);
  }
}

void Session::on_failed() {
  // The server closes this connection to end a session, so one loss says little about the server.
  const bool one_loss = (map_.followed() ? accepted_ : ready_) && !connection_.silent();
  const bool too_early = std::exchange(too_early_, false);
  if (!map_.followed() || (!one_loss && !too_early)) warn("unreachable: " + connection_.failure());
  end_connection();
  set_ready(false);
  if (one_loss) {
    connection_.dial_now();
  } else if (too_early) {
    connection_.dial_after(retry_delay_ns());
  } else {
    if (!starting_up()) ++failed_attempts_;
    for (Observer* observer : observers_) observer->on_unreachable();
  }
  for (const Request& request : std::exchange(requests_, {})) {
    if (request.asker != nullptr) request.asker->on_reply("", 0);
  }
}

void Session::send(Awaited awaited, std::initializer_list<std::string_view> words) {
  requests_.push_back({awaited, asked_at(loop_.now_ns())});
  resp::write_request(connection_.output(), words);
}

void Session::send_heartbeat() {
  if (std::exchange(heartbeat_out_, true)) return;
  if (lease_.session() != 0) return renew();
  connection_.greeting().version != 0 ? send(Awaited::kPong, {protocol::kCommand, "PING"})
                                      : send(Awaited::kPong, {"PING"});
}

void Session::end_connection() {
  detach();
  restrict({});
  heartbeat_out_ = accepted_ = false;
  fabrics_.on_connection_ended();
}

bool Session::accept_server() {
  const auto refuse = [this](std::string why) {
    connection_.fail(std::move(why));
    return false;
  };
  if (!offers(protocol::Capability::kCluster) || connection_.greeting().topology.empty())
    return !map_.followed() || refuse("it belongs to no cluster");
  const auto topology = protocol::parse_topology(connection_.greeting().topology);
  if (!topology) return refuse(kMalformedMessage);
  take_map(*topology);
  if (!connection_.greeted()) return false;
  if (!map_.followed()) return refuse("it belongs to a cluster, and other servers do not");
  if (!topology->cluster_id.empty() && topology->cluster_id != map_.topology().cluster_id)
    return refuse("it belongs to another cluster");
  // It has yet to hear of its promotion, or it is a new process with neither the keys nor the
  // users.
  too_early_ = !standing_.is_primary(connection_.greeting().slots);
  if (too_early_) return refuse("it is not the primary");
  standing_.doubt("no answer yet", /*since_ns=*/0);
  return accepted_ = true;
}

void Session::take_map(const protocol::Topology& topology) {
  const bool agreed = standing_.maps_agree();
  standing_.claim(topology, shard_);
  show_map(topology);
  if (!standing_.maps_agree()) return lease_.surrender();
  if (!agreed && lease_.session() != 0) send_heartbeat();
}

void Session::change_primary(const ServerConfig& seed, const FormerPrimary& former) {
  const protocol::Topology::Shard& shard = standing_.assigned();
  if (shard.slots.none() || shard.servers.empty()) {
    connection_.close(map_.created() ? "it has no member" : "the cluster has not been created");
  } else if (const ServerConfig primary = seed.peer(shard.servers[0]); primary.address.port == 0) {
    connection_.close(fmt::format("its primary on {} has no port {} TLS, unlike the seed",
                                  primary.address.host, seed.address.tls ? "for" : "without"));
    if (thread_ == 0) log::warning("shard {}: {}", shard_, connection_.failure());
  } else {
    connection_.open(primary);
    if (thread_ == 0) log::info("shard {}: its primary is {}", shard_, primary.address.text());
  }
  end_connection();
  for (const Request& request : std::exchange(requests_, {})) {
    if (request.asker != nullptr) orphans_.push_back(request.asker);
  }
  set_ready(false);
  unready_since_ns_ = loop_.now_ns();
  retry_timer_->start(0);
  for (Observer* observer : observers_) observer->on_primary_changed(former);
}

void Session::hold_commands(std::string_view why, int64_t since_ns) {
  standing_.doubt(why, since_ns);
  if (!ready_) return;
  set_ready(false);
  retry_timer_->start(retry_delay_ns());
}

void Session::take_standing(Asked heartbeat, bool serves) {
  if (!map_.followed()) return;
  if (!serves) return doubt("it is not serving");
  if (standing_.is_dispelled_by(heartbeat.at_ns)) set_ready(true);
}

void Session::retry() {
  if (!ready_ && accepted_) {
    send_heartbeat();
    retry_timer_->start(retry_delay_ns());
  }
  if (orphans_.empty()) return;
  for (Asker* asker : std::exchange(orphans_, {})) asker->on_reply("", 0);
}

void Session::take_push(std::string_view push) {
  switch (protocol::kind_of_push(push)) {
    case protocol::Push::kRetire:
      return take_retirements(push);
    case protocol::Push::kChanged:
      return take_change(push);
    case protocol::Push::kRestrict:
      return take_restriction(push);
    case protocol::Push::kUsers:
      return take_users(push);
    case protocol::Push::kMap: {
      const std::optional<protocol::Topology> topology = protocol::parse_topology_push(push);
      return topology ? take_map(*topology) : connection_.fail(kMalformedMessage);
    }
    case protocol::Push::kUnknown:
      // Anything that a proxy must heed is sent only to one that named its capability.
      return;
  }
}

void Session::take_retirements(std::string_view push) {
  const auto retirements = protocol::parse_retirements(push);
  if (!retirements) return connection_.fail(kMalformedMessage);
  for (const protocol::Retirement& retirement : *retirements) {
    // Without a session there are no descriptors to void.
    if (lease_.session() != 0 && !lease_.retire(retirement.slab)) {
      return connection_.fail(kMalformedMessage);
    }
  }
  resp::write_request(connection_.output(),
                      {protocol::kCommand, "ACK", std::to_string(retirements->back().sequence)});
}

void Session::take_restriction(std::string_view push) {
  const std::optional<protocol::RestrictionNotice> notice = protocol::parse_restriction(push);
  if (!notice) return connection_.fail(kMalformedMessage);
  // Renewals that are answered from now on grant nothing.
  if (notice->restriction.no_reads) lease_.surrender();
  const bool reads_again = restriction_.restriction.no_reads && !notice->restriction.no_reads;
  restrict(*notice);
  if (reads_again && lease_.session() != 0) send_heartbeat();
}

void Session::restrict(const protocol::RestrictionNotice& notice) {
  restriction_ = notice;
  const std::shared_ptr<void> unfinished(nullptr, [this, sequence = notice.sequence](void*) {
    if (sequence == 0 || sequence != restriction_.sequence) return;
    resp::write_request(connection_.output(),
                        {protocol::kCommand, "OBEY", std::to_string(sequence)});
  });
  for (Observer* observer : observers_) observer->on_pause_changed(unfinished);
}

void Session::take_users(std::string_view push) {
  const std::optional<protocol::UsersPush> users = protocol::parse_users_push(push);
  const std::optional<acl::Notice> notice = users ? acl::parse_notice(users->notice) : std::nullopt;
  if (!notice) return connection_.fail(kMalformedMessage);
  for (Observer* observer : observers_) observer->on_users(*this, *notice, /*complete=*/false);
  resp::write_request(connection_.output(),
                      {protocol::kCommand, "KNOW", std::to_string(users->sequence)});
}

// A change is pushed before any later reply, so no lease outlasts what is known of the users.
void Session::confirm_users(Asked heartbeat, std::string_view reply) {
  if (!offers(protocol::Capability::kUsers) || reply.starts_with('-')) return;
  const int64_t until_ns = heartbeat.at_ns + connection_.greeting().lease_ms * kMillisecond;
  for (Observer* observer : observers_) observer->on_users_confirmed(until_ns);
}

void Session::take_change(std::string_view push) {
  const std::optional<protocol::Change> change = protocol::parse_change(push);
  const std::optional<int> db = change ? protocol::to_database(change->db) : std::nullopt;
  if (!db) return connection_.fail(kMalformedMessage);
  // The server wrote this after its last reply, so it is as good as a grant in that reply.
  if (last_answered_.session == 0 || last_answered_.session != lease_.session()) return;
  const bool from_request = protocol::enforced(protocol::Safeguard::kPushedTtlCountsFromRequest);
  take_grant(change->grant, *db, change->key, from_request ? last_answered_.at_ns : loop_.now_ns());
}

void Session::take_directory(Asked asked, int db, std::string_view reply) {
  if (asked.session != lease_.session()) return;
  std::optional<protocol::Directory> directory =
      protocol::parse_directory(reply, connection_.greeting());
  if (!directory) return connection_.fail(kMalformedMessage);
  directories_.set(db, std::move(*directory), lease_);
}

void Session::attach_afresh() {
  fabrics_.restart();
  attach_next();
}

void Session::attach_next() {
  detach();
  const auto& offered = connection_.greeting().fabrics;
  const bool host_only = config_.reads_on_host_only(connection_.server());
  if (FabricPort* port = fabrics_.choose(offered, host_only)) {
    const rdma::Endpoint& endpoint = port->endpoint();
    return send(Awaited::kTicket,
                {protocol::kCommand, "ATTACH", std::to_string(protocol::kProtocolVersion),
                 endpoint.name(), endpoint.address(), config_.capabilities.format()});
  }
  if (!fabrics_.give_up(loop_.now_ns(), map_.followed())) return;
  if (const std::string why = fabrics_.why_none(offered, host_only); !why.empty()) warn(why);
  on_attach_settled();
}

void Session::take_ticket(std::string_view reply) {
  const std::optional<resp::Token> ticket = resp::ReplyReader(reply).next();
  if (!ticket || ticket->type != '$') {
    return on_attached(ticket && ticket->is_error() ? std::string(ticket->text) : "no ticket");
  }
  FabricPort& port = fabrics_.chosen();
  try {
    attachment_ = std::make_unique<Attachment>(
        loop_, port,
        port.endpoint().connect_at(connection_.endpoint().host, ticket->text,
                                   connection_.greeting().arena_bytes),
        [this](const std::string& error) { on_attached(error); });
  } catch (const rdma::Error& error) {
    on_attached(error.what());
  }
}

void Session::on_attached(const std::string& error) {
  if (!error.empty()) {
    fabrics_.note_failure(error);
    return attach_next();
  }
  assert(attachment_);
  const protocol::Greeting& greeting = connection_.greeting();
  lease_.begin(descriptors_.new_session_id(), greeting.arena_bytes, greeting.slab_bytes);
  directories_.reset(greeting.slab_bytes);
  renew();
  // Now, so that a large index is sealed by the time that it is first read.
  if (reads_index()) refresh_directory(0);
  last_warning_.clear();
  report_attachment();
}

void Session::report_attachment() {
  const rdma::Endpoint& endpoint = attachment_->port().endpoint();
  const std::string device = endpoint.device();
  std::string report = fmt::format(
      "server {}: thread {} reads one-sided over fabric {}{}{}", address().text(), thread_,
      endpoint.name(), device.empty() ? "" : " on " + device,
      rdma::fake_device_loaded() && !device.empty() ? " (fake EFA device, not hardware)" : "");
  // In a cluster, every move ends the session.
  if (std::exchange(last_report_, report) == report && map_.followed()) return;
  log::info("{}", report);
  if (address().tls && rdma::leaves_host(endpoint.name())) {
    warn(
        fmt::format("TLS does not cover fabric {}: the keys and values that are read one-sided "
                    "cross the network without its encryption or its proof of who sent them",
                    endpoint.name()));
  }
}

void Session::detach() {
  lease_.end();
  attachment_.reset();
  directories_.forget_requests();
  server_evicts_ = false;
}

void Session::renew() {
  send(Awaited::kRenewal, {protocol::kCommand, "RENEW", hits_.sample()});
  hits_.clear_sample();
}

void Session::take_renewal(Asked asked, std::string_view reply) {
  if (asked.session != lease_.session()) return;
  const int64_t lease_us = connection_.greeting().lease_ms * 1000;
  const std::optional<protocol::Renewal> renewal = protocol::parse_renewal(reply);
  if (!renewal || renewal->granted_us < 0 || renewal->granted_us > lease_us ||
      (reads_index() && renewal->unix_us == 0)) {
    return connection_.fail("it refused to renew the lease");
  }
  const int64_t now_ns = loop_.now_ns();
  const bool from_request = protocol::enforced(protocol::Safeguard::kLeaseCountsFromRequest);
  const bool usable = !map_.followed() || standing_.maps_agree();
  if (usable)
    lease_.extend(from_request ? asked.at_ns : now_ns, renewal->granted_us * kMicrosecond);
  lease_.clock().set(renewal->unix_us, asked.at_ns, now_ns);
  server_evicts_ = renewal->evicting;
  if (server_evicts_) report_timer_->start(kReportNs);
  // After a pause the answer may be too old to be of use. The next tick need not be waited for.
  if (usable && !lease_.running(loop_.now_ns()) && renewal->granted_us == lease_us)
    send_heartbeat();
  on_attach_settled();
  if (!map_.followed()) return;
  if (!restriction_.restriction.no_reads) return take_standing(asked, renewal->granted_us > 0);
  // Being granted nothing says nothing now.
  if (!std::exchange(heartbeat_out_, true)) send(Awaited::kPong, {protocol::kCommand, "PING"});
}

void Session::report_hits() {
  if (!server_evicts_ || heartbeat_out_) return;
  if (!hits_.worth_sending()) return report_timer_->start(kReportNs);
  send_heartbeat();
}

// A cluster's commands do not wait for that.
void Session::on_attach_settled() {
  if (!map_.followed()) set_ready(true);
}

void Session::set_ready(bool ready) {
  if (std::exchange(ready_, ready) == ready) return;
  if (!ready) unready_since_ns_ = loop_.now_ns();
  for (Observer* observer : observers_) ready ? observer->on_ready() : observer->on_unready();
}

bool Session::starting_up() const { return loop_.now_ns() - created_ns_ < kStartUpNs; }

void Session::warn(const std::string& message) {
  if (std::exchange(last_warning_, message) != message && thread_ == 0) {
    log::warning("server {}: {}", address().text(), message);
  }
}

}  // namespace stele::proxy
