#include "server/export/export.h"

namespace stele::server {
namespace {

constexpr int64_t kEvictingLatelyNs = 10 * kSecond;

}  // namespace

Export::Export(net::Loop& loop, const Config& config, Store& store,
               std::span<const std::unique_ptr<rdma::Exporter>> exporters,
               rdma::stream::Setup writes)
    : loop_(loop),
      config_(config),
      store_(store),
      exporters_(loop, exporters),
      streams_(loop, std::move(writes)),
      sessions_(store.records().arena(), lease_ns()),
      followers_(store),
      lapse_timer_(loop.timer([this] {
        next_lapse_ns_ = 0;
        advance_sessions();
      })) {}

protocol::Greeting Export::greeting() const {
  const Arena& arena = store_.records().arena();
  protocol::Capabilities capabilities = protocol::Capabilities::all();
  if (!config_.cluster.enabled()) capabilities.remove(protocol::Capability::kCluster);
  return {.slots = config_.slots,
          .lease_ms = static_cast<int64_t>(config_.lease_ms),
          .arena_bytes = arena.bytes(),
          .slab_bytes = arena.slab_bytes(),
          .fabrics = exporters_.names(),
          .capabilities = capabilities};
}

protocol::Renewal Export::renew(Sessions::Session& session, int64_t longest_ns) {
  const int64_t now_ns = loop_.now_ns();
  if (const uint64_t evicted = store_.stats().evicted;
      std::exchange(evicted_keys_, evicted) < evicted) {
    evicting_until_ns_ = now_ns + kEvictingLatelyNs;
  }
  // A session that may not read is kept alive all the same, so that it keeps its descriptors.
  const int64_t kept_ns = sessions_.renew(session, now_ns);
  const int64_t granted_ns = restrictions_.current().no_reads ? 0 : std::min(kept_ns, longest_ns);
  if (granted_ns > 0) {
    const int64_t margin_ns = protocol::margin_ns(std::min(lease_ns(), longest_ns));
    session.reads_until_ns = std::max(session.reads_until_ns, now_ns + granted_ns + margin_ns);
  }
  return {.granted_us = granted_ns / kMicrosecond,
          .unix_us = loop_.unix_us(),
          .evicting = now_ns < evicting_until_ns_};
}

void Export::push_changes() {
  // The clock is read afresh: proxies count a time to live from their last answered request, which
  // may be more recent than the update that changed the key.
  if (followers_.has_work() && !store_.updating()) followers_.push_changes(loop_.unix_us() / 1000);
  if (sessions_.has_work()) advance_sessions();
}

void Export::advance_sessions() {
  const int64_t now_ns = loop_.now_ns();
  const std::optional<int64_t> lapse_ns = sessions_.advance(now_ns);
  if (!lapse_ns || (next_lapse_ns_ != 0 && next_lapse_ns_ <= *lapse_ns)) return;
  next_lapse_ns_ = *lapse_ns;
  lapse_timer_->start(*lapse_ns - now_ns);
}

}  // namespace stele::server
