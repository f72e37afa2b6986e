// What a node lends to the roles that it plays. All of it outlives them.
#pragma once

#include <functional>
#include <memory>

#include "server/cluster/peer_link.h"
#include "server/cluster/view.h"
#include "server/engine/engine.h"
#include "server/export/export.h"
#include "server/log/log.h"
#include "server/log/replayer.h"

namespace stele::server {

struct NodeContext {
  const cluster::State& state() const { return view.state(); }
  const cluster::Parameters& parameters() const { return view.parameters(); }
  // The link has sent its Hello.
  std::unique_ptr<PeerLink> dial(const cluster::Member& callee, peer::Hello hello,
                                 std::string_view tail = {}) const {
    const protocol::ServerAddress& at = callee.address;
    const bool tls =
        at.port == 0 || (engine.config().connections.tls.replication && at.tls_port != 0);
    auto link = std::make_unique<PeerLink>(
        exported.streams(), net::Address{at.host, tls ? at.tls_port : at.port, tls},
        parameters().secret, parameters().patience_ns(), on_frames);
    hello.callee_id = callee.id;
    link->send(hello, tail);
    return link;
  }

  net::Loop& loop;
  Engine& engine;
  Export& exported;
  ClusterView& view;
  Log& log;
  Uncommitted& uncommitted;
  Replayer& replayer;
  // For a link to call. The role's take_frames() follows.
  std::function<void()> on_frames;
  // Asks for the role's advance() no later than that. It comes every heartbeat anyway.
  std::function<void(int64_t at_ns)> advance_by;
};

}  // namespace stele::server
