// The session's attachment and lease: choosing a fabric, renewing, retirements and grants.
#include <algorithm>

#include "common/base/log.h"
#include "common/connection/client_state.h"
#include "common/protocol/databases.h"
#include "common/protocol/safeguards.h"
#include "common/resp/writer.h"
#include "proxy/reader/session.h"
#include "proxy/worker.h"
#include "rdma/fabrics.h"

namespace stele::proxy {
namespace {

constexpr int64_t kAttachAgainNs = 2 * kSecond;
constexpr int kMaxRenewalsInRound = 4;

}  // namespace

void Session::attach_from(size_t port) {
  detach();
  attach_again_ns_ = 0;
  if (port == 0) attach_errors_.clear();
  const auto& ports = worker_.ports();
  const auto& offered = greeting_.fabrics;
  for (port_ = port; port_ < ports.size(); ++port_) {
    const rdma::Endpoint& endpoint = ports[port_]->endpoint();
    if (std::find(offered.begin(), offered.end(), endpoint.name()) == offered.end()) continue;
    return send(Awaited::kTicket,
                {protocol::kCommand, "ATTACH", std::to_string(protocol::kProtocolVersion),
                 endpoint.name(), endpoint.address()});
  }

  if (!attach_errors_.empty()) {
    warn("no fabric works, so GETs go over RESP" + attach_errors_);
    attach_again_ns_ = worker_.loop().now_ns() + kAttachAgainNs;
  } else if (!ports.empty()) {
    warn("it offers no fabric that this proxy has, so GETs go over RESP");
  }
  become_ready();
}

void Session::handle_ticket(std::string_view reply) {
  const std::optional<resp::Token> ticket = resp::ReplyReader(reply).next();
  if (!ticket || ticket->type != '$') {
    return on_attached(ticket && ticket->is_error() ? std::string(ticket->text) : "no ticket");
  }
  FabricPort& port = *worker_.ports()[port_];
  try {
    attachment_ = std::make_unique<Attachment>(
        worker_.loop(), port,
        port.endpoint().connect_at(endpoint_.host, ticket->text, greeting_.arena_bytes),
        [this](const std::string& error) { on_attached(error); });
  } catch (const rdma::Error& error) {
    on_attached(error.what());
  }
}

void Session::on_attached(const std::string& error) {
  const rdma::Endpoint& endpoint = worker_.ports()[port_]->endpoint();
  if (!error.empty()) {
    attach_errors_ += fmt::format("; {}: {}", endpoint.name(), error);
    return attach_from(port_ + 1);
  }
  lease_.begin(worker_.new_session_id(), greeting_.arena_bytes, greeting_.slab_bytes);
  renew();
  last_warning_.clear();
  const std::string device = endpoint.device();
  log::info(
      "server {}: thread {} reads one-sided over fabric {}{}{}", server_.address.text(),
      worker_.index(), endpoint.name(), device.empty() ? "" : " on " + device,
      rdma::fake_device_loaded() && !device.empty() ? " (fake EFA device, not hardware)" : "");
}

void Session::detach() {
  lease_.end();
  attachment_.reset();
}

void Session::note_batch(const rdma::Batch& batch) {
  if (attachment_->survives(batch)) return;
  warn(batch.timed_out
           ? "reads go unanswered; attaching afresh"
           : "reads fail; attaching afresh: " + attachment_->port().endpoint().last_error());
  attach_from(0);
}

void Session::renew() {
  send(Awaited::kRenewal, {protocol::kCommand, "RENEW", sample_.bytes()});
  sample_.clear();
  if (!std::exchange(sample_full_, false) || ++renewals_in_round_ == kMaxRenewalsInRound) {
    renewals_in_round_ = 0;
    ++round_;
  }
}

bool Session::handle_renewal(const Request& request, std::string_view reply) {
  if (request.session != lease_.session()) return true;
  const int64_t granted_us = resp::ReplyReader(reply).integer().value_or(-1);
  if (granted_us < 0 || granted_us > greeting_.lease_ms * 1000) {
    fail("it refused to renew the lease", false);
    return false;
  }
  const bool from_request = protocol::enforced(protocol::Safeguard::kLeaseCountsFromRequest);
  lease_.extend(from_request ? request.sent_ns : worker_.loop().now_ns(),
                granted_us * kMicrosecond);
  // After a pause the answer may be too old to be of use. The next tick need not be waited for.
  if (!lease_.running(worker_.loop().now_ns()) && granted_us == greeting_.lease_ms * 1000) {
    heartbeat_out_ = true;
    renew();
  }
  become_ready();
  return true;
}

bool Session::handle_retirements(std::string_view push) {
  const auto retirements = protocol::parse_retirements(push);
  if (!retirements) return false;
  // The descriptors are void before the server hears so. Without a session there are none.
  for (const protocol::Retirement& retirement : *retirements) {
    if (lease_.session() != 0 && !lease_.retire(retirement)) return false;
  }
  resp::write_request(link_.output(),
                      {protocol::kCommand, "ACK", std::to_string(retirements->back().sequence)});
  return true;
}

bool Session::handle_change(std::string_view push) {
  const std::optional<protocol::Change> change = protocol::parse_change(push);
  const std::optional<int> db = change ? protocol::to_database(change->db) : std::nullopt;
  if (!db) return false;
  // The server wrote this after its last reply, so it is as good as a grant in that reply.
  const uint32_t session = last_answered_.session;
  if (session == 0 || session != lease_.session()) return true;
  const bool from_request = protocol::enforced(protocol::Safeguard::kPushedTtlCountsFromRequest);
  const int64_t since_ns = from_request ? last_answered_.sent_ns : worker_.loop().now_ns();
  if (protocol::parse_grant(change->grant, change->key.size(), greeting_, grant_)) {
    worker_.descriptors().put(DescriptorCache::hold(grant_, *db, change->key, session, since_ns));
  }
  return true;
}

void Session::follow(int db, std::string_view key) {
  if (key.size() > protocol::kMaxFollowedKeyBytes) return;
  resp::write_request(link_.output(), {protocol::kCommand, "FOLLOW", std::to_string(db), key});
}

resp::Output& Session::begin_fetch(Fetcher& fetcher, int db, size_t keys, int64_t now_ns) {
  requests_.push_back({Awaited::kFetch, lease_.session(), now_ns, &fetcher});
  resp::Writer request(link_.output(), resp::Protocol::kResp2);
  request.array(3 + keys);
  request.bulk(protocol::kCommand);
  request.bulk("FETCH");
  request.bulk(std::to_string(db));
  return request.output();
}

void Session::report_hit(CachedDescriptor& held, std::string_view key) {
  sample_full_ = !sample_.add(held.db, key);
  if (!sample_full_) held.reported = round_;
}

}  // namespace stele::proxy
