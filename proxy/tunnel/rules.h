// What a runnable request needs of the servers, as far as it and the client's modes can tell.
#pragma once

#include <string>
#include <string_view>

#include "common/connection/identity.h"
#include "proxy/forward/router.h"
#include "proxy/tunnel/replay_log.h"

namespace stele::proxy {

// Whether its client could be blocked at the server.
bool may_block(const Request& request);
// Whether it cannot go through a connection that clients share.
bool needs_tunnel(const Request& request);
// Whether no one server can run it. In a cluster, none knows the cursors of SCAN.
bool needs_several(const Request& request, const Placement& placement, const Shards& shards);
// Whether, outside a transaction, it is a WAIT for which the proxy asks every shard.
bool counts_replicas(const Request& request, const Shards& shards);

// Whether, in a transaction, it can run wherever that transaction's keys are.
bool suits_any_shard(const Request& request);
// Whether any server would queue it, unless its keys say otherwise.
bool queues_at_any_shard(const Request& request);
// The error that it gets in a transaction without dooming that; empty if none.
std::string_view harmless_error_in_transaction(const Request& request);
// Whether it is SUBSCRIBE, UNSUBSCRIBE or one of their kind.
bool changes_subscriptions(const Request& request);
// Where the requests of one transaction can run together.
Placement place_all(std::span<const KeptRequest> requests, const Shards& shards);
// Whether the client's watches and transaction still belong at that shard. A transaction that has
// no key yet belongs at none.
bool may_stay(const ReplayLog& log, size_t shard, const Shards& shards);

// Whether the proxy must run it itself even in a transaction, or with replies off.
bool is_about_proxy(const Request& request);
// Whether it is a HELLO that a server can answer.
bool sets_protocol(const Request& request);
// Whether any server will refuse it, or answer PING as a subscriber's, in its own words.
bool is_restricted(const Request& request, const connection::Modes& modes, resp::Protocol protocol);
// Those words, for one that has keys.
std::string restriction_error(const Request& request, const connection::Modes& modes,
                              resp::Protocol protocol);
// For a request that is to be mirrored; empty if it can be.
std::string_view mirroring_error(const Request& request, const Shards& shards);
// For a client that listens.
bool allows_one_sided_reads(const connection::Modes& modes);

}  // namespace stele::proxy
