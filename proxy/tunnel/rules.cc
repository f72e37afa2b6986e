#include "proxy/tunnel/rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/connection/handshake.h"

namespace stele::proxy {
namespace {

bool concerns_all_shards(const Request& request) {
  const commands::Route route = request.command->routing.route;
  return route == commands::Route::kAllShards || route == commands::Route::kScan;
}

}  // namespace

// A key or a group that is named "block" only costs a tunnel.
bool may_block(const Request& request) {
  const auto is_block = [](std::string_view word) { return resp::is_word(word, "block"); };
  return request.command->routing.has(commands::kMayWait) &&
         (request.command->keys.keyword != commands::KeyWord::kStreams ||
          std::ranges::any_of(request.args, is_block));
}

bool needs_tunnel(const Request& request) {
  const commands::Routing& routing = request.command->routing;
  return routing.route == commands::Route::kPinned &&
         (!routing.has(commands::kMayWait) || may_block(request));
}

bool needs_several(const Request& request, const Placement& placement, const Shards& shards) {
  return placement.kind == Placement::Kind::kSeveralShards ||
         placement.kind == Placement::Kind::kUnserved ||
         (shards.several() && concerns_all_shards(request)) ||
         (shards.in_cluster() && request.command->routing.route == commands::Route::kScan);
}

bool counts_replicas(const Request& request, const Shards& shards) {
  return shards.in_cluster() && request.is("wait");
}

// Every shard has all the subscribers.
bool suits_any_shard(const Request& request) {
  return request.command->has(commands::kPubSub) &&
         !request.command->routing.has(commands::kListens);
}

bool queues_at_any_shard(const Request& request) {
  return !concerns_all_shards(request) && !request.command->has(commands::kNoMulti) &&
         !request.is("multi") && !request.is("exec") && !request.is("discard") &&
         (!request.is("client|reply") || resp::is_word(request.args[2], "on"));
}

std::string_view harmless_error_in_transaction(const Request& request) {
  if (request.is("multi")) return "ERR MULTI calls can not be nested";
  return request.is("watch") ? "ERR WATCH inside MULTI is not allowed" : "";
}

bool changes_subscriptions(const Request& request) {
  return request.command->has(commands::kPubSub) &&
         request.command->routing.has(commands::kListens);
}

Placement place_all(std::span<const KeptRequest> requests, const Shards& shards) {
  Placement all;
  std::vector<size_t> key_positions;
  for (const KeptRequest& kept : requests) {
    const ParsedRequest request(kept);
    if (!request->runnable || suits_any_shard(*request)) continue;
    const Placement placement = Placement::of(*request, shards.slots(), key_positions);
    const bool several = needs_several(*request, placement, shards);
    all.include(several ? Placement{Placement::Kind::kSeveralShards} : placement);
  }
  return all;
}

bool may_stay(const ReplayLog& log, size_t shard, const Shards& shards) {
  Placement placement = place_all(log.watches(), shards);
  placement.include(place_all(log.transaction(), shards));
  if (placement.kind == Placement::Kind::kAnywhere) return log.transaction().empty();
  return placement.kind == Placement::Kind::kOneShard && placement.shard == shard;
}

bool is_about_proxy(const Request& request) {
  return request.command->routing.has(commands::kAboutProxy) ||
         !connection::credentials_in(*request.command, request.args).empty();
}

// A password is the proxy's to check.
bool sets_protocol(const Request& request) {
  return request.is("hello") && request.args.size() == 2;
}

bool is_restricted(const Request& request, const connection::Modes& modes,
                   resp::Protocol protocol) {
  const commands::Command& command = *request.command;
  if (modes.subscribed() && protocol == resp::Protocol::kResp2) {
    return !command.has(commands::kPubSub) || !command.routing.has(commands::kListens);
  }
  return modes.monitoring &&
         command.has(commands::kReadOnly | commands::kWrite | commands::kMayReplicate);
}

std::string restriction_error(const Request& request, const connection::Modes& modes,
                              resp::Protocol protocol) {
  if (!modes.subscribed() || protocol != resp::Protocol::kResp2)
    return "ERR Replica can't interact with the keyspace";
  return fmt::format(
      "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are "
      "allowed in this context",
      request.command->name);
}

// An older server has no subscribers but those of slot 0, and publishes to no others.
std::string_view mirroring_error(const Request& request, const Shards& shards) {
  const bool is_old = request.command->routing.has(commands::kToSubscribers) || request.is("hello");
  if (is_old || shards.all_mirror()) return {};
  return "ERR one of the servers is too old for this command";
}

// The server need not hear of the read, and its reply has no fixed place among the invalidations:
// Redis too sends them late in broadcast mode, and to another connection under REDIRECT.
bool allows_one_sided_reads(const connection::Modes& modes) {
  const connection::TrackingMode& tracking = modes.tracking;
  if (modes.subscribed() || modes.monitoring || modes.receiving) return false;
  return tracking.broadcast || (tracking.opt_in && !tracking.caching && tracking.redirect != 0);
}

}  // namespace stele::proxy
