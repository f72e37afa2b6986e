#include "proxy/forward/forwarder.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "proxy/forward/merges.h"
#include "proxy/frontend/client.h"
#include "proxy/worker.h"

namespace stele::proxy {

Placement Forwarder::place(const Request& request) {
  using Kind = Placement::Kind;
  if (worker_.shards().size() == 1) return {Kind::kOneShard};
  Placement placement;
  const auto include = [&](uint16_t slot) {
    const int owner = worker_.slots().owner(slot);
    if (owner < 0) {
      placement = {Kind::kUnserved, 0, slot};
    } else if (placement.kind == Kind::kAnywhere) {
      placement = {Kind::kOneShard, static_cast<size_t>(owner)};
    } else if (placement.kind == Kind::kOneShard && placement.shard != static_cast<size_t>(owner)) {
      placement.kind = Kind::kSeveralShards;
    }
  };
  if (request.route->pubsub) include(0);
  // With a malformed key count it goes anywhere, for the error.
  if (commands::find_keys(*request.command, request.args, key_positions_)) {
    for (const size_t position : key_positions_) include(protocol::slot_of(request.args[position]));
  }
  return placement;
}

Forwarder::Reach Forwarder::reach(const Placement& placement, Shard*& shard) {
  using Kind = Placement::Kind;
  const auto& shards = worker_.shards();
  shard = shards[placement.shard].get();
  if (placement.kind == Kind::kSeveralShards) {
    client_.reply().error(kCrossSlotError);
    return Reach::kFailed;
  }
  if (placement.kind == Kind::kAnywhere) {
    const auto ready =
        std::find_if(shards.begin(), shards.end(), [](auto& s) { return s->ready(); });
    if (ready != shards.end()) shard = ready->get();
  } else if (placement.kind == Kind::kUnserved) {
    const bool contested = worker_.slots().owner(placement.slot) == protocol::SlotMap::kContested;
    const std::optional<size_t> unheard = worker_.slots().unheard();
    if (contested || !unheard) {
      client_.reply().error(fmt::format("CLUSTERDOWN Hash slot not served: {} server owns slot {}",
                                        contested ? "more than one" : "no", placement.slot));
      return Reach::kFailed;
    }
    // The slot may be that server's, or another's that is about to answer.
    shard = shards[*unheard].get();
  }
  const Reach reach = await(*shard);
  if (reach == Reach::kFailed) fail(*shard);
  return reach;
}

bool Forwarder::forward(const Request& request) {
  const Placement placement = place(request);
  const bool splits = request.route->merge != nullptr || request.command == &mget_command();
  if (splits && placement.kind == Placement::Kind::kSeveralShards) {
    if (request.command->keys.step != 2 || request.args.size() % 2 == 1) return split(request);
    // Any one server would complain of the others' keys first.
    client_.reply().error("ERR wrong number of arguments for 'mset' command");
    return true;
  }

  Shard* shard = nullptr;
  const Reach reached = reach(placement, shard);
  if (reached != Reach::kReady) return reached == Reach::kFailed;
  Upstream* upstream = upstream_for(*shard, request);
  if (upstream == nullptr) return false;
  request.write_to(replies_.expect(shard->index(), *upstream, request));
  if (request.route->sets_string) {
    shard->keep_warm(*upstream, client_.identity().db, request.args[1]);
  }
  return true;
}

bool Forwarder::broadcast(const Request& request, const Merge& merge, bool best_effort) {
  std::vector<std::pair<size_t, Upstream*>> targets;
  for (const auto& shard : worker_.shards()) {
    const Reach reached = await(*shard);
    if (reached == Reach::kWait) return false;
    if (reached == Reach::kFailed && !best_effort) return fail(*shard);
    if (reached == Reach::kFailed) continue;
    targets.emplace_back(shard->index(), upstream_for(*shard, request));
    if (targets.back().second == nullptr) return false;
  }
  if (targets.empty()) return fail(*worker_.shards().front());
  replies_.begin_merge(targets.size(), merge);
  for (const auto& [shard, upstream] : targets) {
    request.write_to(replies_.expect(shard, *upstream, request));
  }
  return true;
}

bool Forwarder::scan(const Request& request) {
  const size_t shards = worker_.shards().size();
  const std::string_view text = request.args[1];
  uint64_t cursor = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), cursor);
  if (shards == 1) return forward(request);
  if (error != std::errc() || end != text.end()) {
    client_.reply().error("ERR invalid cursor");
    return true;
  }

  Shard* shard = nullptr;
  const Reach reached = reach({Placement::Kind::kOneShard, cursor % shards}, shard);
  if (reached != Reach::kReady) return reached == Reach::kFailed;
  Upstream* upstream = upstream_for(*shard, request);
  if (upstream == nullptr) return false;
  const std::string own_cursor = std::to_string(cursor / shards);
  std::vector<std::string_view> args(request.args.begin(), request.args.end());
  args[1] = own_cursor;
  replies_.begin_merge(1, [at = shard->index(), shards](Parts parts, resp::Output& output) {
    rewrite_scan_cursor(parts.front(), at, shards, output);
  });
  resp::Writer(replies_.expect(shard->index(), *upstream, request), resp::Protocol::kResp2)
      .words(args);
  return true;
}

void Forwarder::stop_waiting() {
  if (awaited_ != nullptr) std::exchange(awaited_, nullptr)->forget(client_.identity().id);
}

Forwarder::Reach Forwarder::await(Shard& shard) {
  if (shard.ready()) {
    if (awaited_ == &shard) stop_waiting();
    return Reach::kReady;
  }
  if (impatient_) return Reach::kFailed;
  const int64_t now_ns = worker_.loop().now_ns();
  if (awaited_ != &shard) {
    stop_waiting();
    awaited_ = &shard;
    awaited_since_ns_ = now_ns;
    awaited_failures_ = shard.failed_attempts();
  }
  if (shard.failed_attempts() == awaited_failures_) {
    const int64_t left_ns = awaited_since_ns_ + shard.session().patience_ns() - now_ns;
    if (left_ns > 0) {
      shard.notify(client_.identity().id);
      client_.wake(left_ns);
      return Reach::kWait;
    }
  }
  stop_waiting();
  impatient_ = true;
  return Reach::kFailed;
}

bool Forwarder::fail(Shard& shard) {
  client_.reply().error(shard.unreachable_error(shard.session().trouble()));
  return true;
}

Upstream* Forwarder::upstream_for(Shard& shard, const Request& request) {
  const bool bulky = request.bytes.size() >= kBulkLaneBytes ||
                     (!request.route->terse && replies_.expects_large_replies());
  Lane lane = bulky ? Lane::kBulk : Lane::kShort;
  if (request.route->script) lane = Lane::kScript;
  const connection::Identity& identity = client_.identity();
  return replies_.choose(shard.index(), shard.upstream(identity.db, identity.protocol, lane));
}

bool Forwarder::split(const Request& request) {
  struct Part {
    size_t shard;
    Upstream* upstream;
    std::vector<std::string_view> args;
  };
  std::vector<Part> parts;
  std::vector<uint16_t> sources;
  for (const size_t position : key_positions_) {
    const auto owner = static_cast<size_t>(worker_.slots().owner(request.args[position]));
    auto part = std::find_if(parts.begin(), parts.end(), [&](auto& p) { return p.shard == owner; });
    if (part == parts.end()) {
      Shard& shard = *worker_.shards()[owner];
      const Reach reached = await(shard);
      if (reached != Reach::kReady) return reached == Reach::kFailed && fail(shard);
      part = parts.insert(parts.end(), {owner, upstream_for(shard, request), {request.args[0]}});
      if (part->upstream == nullptr) return false;
    }
    const resp::Args words = request.args.subspan(position, request.command->keys.step);
    part->args.insert(part->args.end(), words.begin(), words.end());
    sources.push_back(static_cast<uint16_t>(part - parts.begin()));
  }

  Merge merge = request.route->merge;
  if (!merge) {
    merge = [sources = std::move(sources)](Parts replies, resp::Output& output) {
      merge_scattered(replies, sources, output);
    };
  }
  replies_.begin_merge(parts.size(), std::move(merge));
  for (const Part& part : parts) {
    resp::Writer(replies_.expect(part.shard, *part.upstream, request), resp::Protocol::kResp2)
        .words(part.args);
  }
  return true;
}

}  // namespace stele::proxy
