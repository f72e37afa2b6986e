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
constexpr int64_t kAttachAgainNs = 2 * kSecond;
// A directory that proves to be unchanged is asked for this many times in a lease at most.
constexpr int64_t kDirectoriesPerLease = 64;
// While the server is evicting, a large sample of hits does not wait longer than this.
constexpr int64_t kReportNs = 20 * kMillisecond;

constexpr char kMalformedMessage[] = "it sent a message that makes no sense";

}  // namespace

Session::Session(net::Loop& loop, const Config& config, size_t shard, size_t thread,
                 std::span<const std::unique_ptr<FabricPort>> best_first,
                 DescriptorCache& descriptors)
    : loop_(loop),
      config_(config),
      shard_(shard),
      thread_(thread),
      ports_(best_first),
      descriptors_(descriptors),
      created_ns_(loop.now_ns()),
      connection_(loop, config, config.servers[shard], *this),
      report_timer_(loop.timer([this] { report_hits(); })) {}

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
  DirectoryRequest& request = directory_requests_[db];
  const int64_t now_ns = loop_.now_ns();
  if (request.unanswered || now_ns < request.not_before_ns) return;
  const int64_t lease_ns = connection_.greeting().lease_ms * kMillisecond;
  request = {.unanswered = true, .not_before_ns = now_ns + lease_ns / kDirectoriesPerLease};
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
  attach_from(0);
}

void Session::on_greeted() {
  greeted_ns_ = loop_.now_ns();
  const std::string& users = connection_.greeting().users;
  const std::optional<acl::Notice> notice =
      users.empty() ? acl::Notice{.users = {acl::User::make_default("")}}
                    : acl::parse_notice(users);
  if (!notice || !notice->changes(acl::kDefaultUser)) return connection_.fail(kMalformedMessage);
  for (Observer* observer : observers_) observer->on_users(*this, *notice, /*complete=*/true);
  for (Observer* observer : observers_) observer->on_greeted(*this);
  // A server that is starting answers the greeting late, so only a heartbeat dates its users.
  if (notice->in_use && !std::exchange(heartbeat_out_, true))
    send(Awaited::kPong, {protocol::kCommand, "PING"});
  if (offers(protocol::Capability::kRestrict))
    resp::write_request(connection_.output(), {protocol::kCommand, "HEED"});
  const int64_t version = connection_.greeting().version;
  if (version == protocol::kProtocolVersion) return attach_from(0);
  warn(version == 0
           ? "it is not a Stele server, so everything goes over RESP"
           : fmt::format("it speaks protocol version {} and this proxy version {}, so everything "
                         "goes over RESP",
                         version, protocol::kProtocolVersion));
  become_ready();
}

void Session::on_tick() {
  const int64_t now_ns = loop_.now_ns();
  if (now_ns - greeted_ns_ >= kMaxAttachWaitNs) become_ready();
  if (attach_again_ns_ != 0 && now_ns >= attach_again_ns_) attach_from(0);
  if (std::exchange(heartbeat_out_, true)) return;
  if (lease_.session() != 0) {
    hits_.tick();
    return renew();
  }
  connection_.greeting().version != 0 ? send(Awaited::kPong, {protocol::kCommand, "PING"})
                                      : send(Awaited::kPong, {"PING"});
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
      return confirm_users(asked, reply);
    case Awaited::kDirectory:
      return take_directory(asked, db, reply);
    case Awaited::kAsked:
      return asker->on_reply(asked.session == lease_.session() ? reply : "", asked.at_ns);
  }
}

void Session::on_failed() {
  warn("unreachable: " + connection_.failure());
  detach();
  restrict({});
  heartbeat_out_ = false;
  attach_again_ns_ = 0;
  // The server closes this connection to end a session, so one loss says little about the server.
  if (std::exchange(ready_, false) && !connection_.silent()) {
    connection_.dial_now();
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
  if (reads_again && lease_.session() != 0 && !std::exchange(heartbeat_out_, true)) renew();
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
  directory_requests_[db].unanswered = false;
  std::optional<protocol::Directory> directory =
      protocol::parse_directory(reply, connection_.greeting());
  if (!directory) return connection_.fail(kMalformedMessage);
  if (directories_.set(db, std::move(*directory), lease_))
    directory_requests_[db].not_before_ns = 0;
}

void Session::attach_from(size_t port) {
  detach();
  attach_again_ns_ = 0;
  if (port == 0) attach_errors_.clear();
  const auto& offered = connection_.greeting().fabrics;
  const bool host_only = config_.reads_on_host_only(config_.servers[shard_]);
  for (port_ = port; port_ < ports_.size(); ++port_) {
    const rdma::Endpoint& endpoint = ports_[port_]->endpoint();
    if (std::find(offered.begin(), offered.end(), endpoint.name()) == offered.end()) continue;
    if (host_only && rdma::leaves_host(endpoint.name())) continue;
    return send(Awaited::kTicket,
                {protocol::kCommand, "ATTACH", std::to_string(protocol::kProtocolVersion),
                 endpoint.name(), endpoint.address(), config_.capabilities.format()});
  }

  if (!attach_errors_.empty()) attach_again_ns_ = loop_.now_ns() + kAttachAgainNs;
  if (host_only && std::ranges::any_of(offered, rdma::leaves_host)) {
    warn(
        "GETs go over TLS, which does not cover one-sided reads: `auto` uses no fabric that leaves "
        "the host. Name one with --fabric to read keys and values unencrypted" +
        attach_errors_);
  } else if (!attach_errors_.empty()) {
    warn("no fabric works, so GETs go over RESP" + attach_errors_);
  } else if (!ports_.empty()) {
    warn("it offers no fabric that this proxy has, so GETs go over RESP");
  }
  become_ready();
}

void Session::take_ticket(std::string_view reply) {
  const std::optional<resp::Token> ticket = resp::ReplyReader(reply).next();
  if (!ticket || ticket->type != '$') {
    return on_attached(ticket && ticket->is_error() ? std::string(ticket->text) : "no ticket");
  }
  FabricPort& port = *ports_[port_];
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
  const rdma::Endpoint& endpoint = ports_[port_]->endpoint();
  if (!error.empty()) {
    attach_errors_ += fmt::format("; {}: {}", endpoint.name(), error);
    return attach_from(port_ + 1);
  }
  assert(attachment_);
  const protocol::Greeting& greeting = connection_.greeting();
  lease_.begin(descriptors_.new_session_id(), greeting.arena_bytes, greeting.slab_bytes);
  directories_.reset(greeting.slab_bytes);
  renew();
  // Now, so that a large index is sealed by the time that it is first read.
  if (reads_index()) refresh_directory(0);
  last_warning_.clear();
  const std::string device = endpoint.device();
  log::info(
      "server {}: thread {} reads one-sided over fabric {}{}{}", address().text(), thread_,
      endpoint.name(), device.empty() ? "" : " on " + device,
      rdma::fake_device_loaded() && !device.empty() ? " (fake EFA device, not hardware)" : "");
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
  directory_requests_ = {};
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
  lease_.extend(from_request ? asked.at_ns : now_ns, renewal->granted_us * kMicrosecond);
  lease_.clock().set(renewal->unix_us, asked.at_ns, now_ns);
  server_evicts_ = renewal->evicting;
  if (server_evicts_) report_timer_->start(kReportNs);
  // After a pause the answer may be too old to be of use. The next tick need not be waited for.
  if (!lease_.running(loop_.now_ns()) && renewal->granted_us == lease_us) {
    heartbeat_out_ = true;
    renew();
  }
  become_ready();
}

void Session::report_hits() {
  if (!server_evicts_ || heartbeat_out_) return;
  if (!hits_.worth_sending()) return report_timer_->start(kReportNs);
  heartbeat_out_ = true;
  renew();
}

void Session::become_ready() {
  if (std::exchange(ready_, true)) return;
  for (Observer* observer : observers_) observer->on_ready();
}

bool Session::starting_up() const { return loop_.now_ns() - created_ns_ < kStartUpNs; }

void Session::warn(const std::string& message) {
  if (std::exchange(last_warning_, message) != message && thread_ == 0) {
    log::warning("server {}: {}", address().text(), message);
  }
}

}  // namespace stele::proxy
