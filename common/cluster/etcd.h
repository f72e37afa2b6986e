// The Coordinator of real clusters, which speaks to etcd's JSON gateway.
//
// It stays with one member until that fails, and then takes its watches to the next. A request is
// sent again only if it cannot have had an effect: it only reads, never left, or was turned away
// for its token. A failure can come at once, so a caller waits a little before it tries again.
// A watch does not notice that its member has frozen until a transaction does.
#pragma once

#include <memory>

#include "common/cluster/coordinator.h"
#include "common/cluster/etcd_settings.h"
#include "common/net/tls.h"

namespace stele::cluster {

// By then, `done` has been called.
inline constexpr int64_t kEtcdDeadlineNs = 1500 * kMillisecond;

// For the certificates below. They call for no file unless an endpoint is https.
net::TlsSettings tls_settings_of(const EtcdSettings& settings);

std::unique_ptr<Coordinator> make_etcd_coordinator(net::Loop& loop, EtcdSettings settings,
                                                   std::shared_ptr<const net::Tls> certificates);

}  // namespace stele::cluster
