#include "proxy/forward/watchdog.h"

#include <algorithm>
#include <vector>

#include "common/base/log.h"

namespace stele::proxy {
namespace {

// Silence is counted in ticks, so that a pause of this process is not blamed on a connection.
constexpr int kTicksPerTimeout = 8;
constexpr int kTicksBeforeProbe = 3;
// The first tick after some progress only notices it.
constexpr int kTicksBeforeFailure = kTicksPerTimeout - 1;
// One answer may just have overtaken the connection's own reply.
constexpr int kAnswersBeforeFailure = 2;

constexpr int64_t kSupersededTickNs = 40 * kMillisecond;
constexpr int64_t kPatienceWithSilentNs = 2 * kSupersededTickNs;
constexpr int64_t kPatienceWithDroppedNs = 15 * kSupersededTickNs;

}  // namespace

Watchdog::Watchdog(net::Loop& loop, Session& session, Registry<Connection>& connections,
                   int64_t timeout_ns)
    : session_(session),
      connections_(connections),
      timeout_ns_(timeout_ns),
      timer_(loop.timer([this] { tick(); })),
      superseded_timer_(loop.timer([this] { watch_superseded(); })) {
  timer_->start(timeout_ns_ / kTicksPerTimeout);
}

void Watchdog::supersede(const FormerPrimary& former_primary) {
  for (Connection* connection : connections_) {
    if (connection->superseded()) continue;
    connection->former_primary_ = former_primary;
    connection->silence_ = {.progress = connection->activity().progress};
    connection->on_superseded();
  }
  superseded_timer_->start(kSupersededTickNs);
}

void Watchdog::watch_superseded() {
  for (Connection* connection : connections_) {
    if (!connection->superseded()) continue;
    superseded_timer_->start(kSupersededTickNs);
    const Connection::Activity activity = connection->activity();
    Connection::Silence& silence = connection->silence_;
    if (!activity.expects_bytes || activity.progress != silence.progress) {
      silence = {.progress = activity.progress};
    } else if (++silence.ticks * kSupersededTickNs >= patience_ns(*connection->former_primary_)) {
      connection->fail("it is no longer the primary");
    }
  }
}

int64_t Watchdog::patience_ns(const FormerPrimary& server) const {
  if (session_.map().lists(server.address)) return timeout_ns_;
  return server.silent ? kPatienceWithSilentNs : kPatienceWithDroppedNs;
}

void Watchdog::tick() {
  timer_->start(timeout_ns_ / kTicksPerTimeout);
  if (!session_.ready() || !session_.offers(protocol::Capability::kProbe)) return;
  const bool heartbeat_due = ++ticks_ % kTicksPerTimeout == 0;
  bool any_probed = false;
  std::vector<uint64_t> blocking_clients;
  for (Connection* connection : connections_) {
    if (connection->superseded()) continue;
    const Connection::Activity activity = connection->activity();
    Connection::Silence& silence = connection->silence_;
    if (!activity.expects_bytes || activity.progress != silence.progress) {
      silence = {.progress = activity.progress};
      if (heartbeat_due) connection->on_heartbeat_due();
    } else if (++silence.ticks >= kTicksBeforeFailure &&
               silence.unexplained >= kAnswersBeforeFailure) {
      silence = {};
      ++failures_;
      log::warning("server {}: one connection has gone silent; closing it",
                   session_.address().text());
      connection->fail(
          fmt::format("a connection was silent for {} ms", timeout_ns_ / kMillisecond));
    } else if (silence.ticks >= kTicksBeforeProbe && !probe_out_) {
      any_probed = silence.probed = true;
      if (activity.blocking_client) blocking_clients.push_back(*activity.blocking_client);
    }
  }
  if (!any_probed) return;
  // In a cluster, failing a connection puts its session in doubt.
  if (!session_.ready()) {
    for (Connection* connection : connections_) connection->silence_.probed = false;
    return;
  }
  probe_out_ = true;
  session_.probe(*this, blocking_clients);
}

void Watchdog::on_reply(std::string_view reply, int64_t /*requested_ns*/) {
  probe_out_ = false;
  const std::optional<protocol::ProbeReply> server = protocol::parse_probe_reply(reply);
  for (Connection* connection : connections_) {
    Connection::Silence& silence = connection->silence_;
    if (!std::exchange(silence.probed, false) || !server || server->holding_requests) continue;
    const std::optional<uint64_t> id = connection->activity().blocking_client;
    if (id && std::binary_search(server->blocked.begin(), server->blocked.end(), *id)) {
      silence = {.progress = silence.progress};
    } else {
      ++silence.unexplained;
    }
  }
}

}  // namespace stele::proxy
