// The tunnels of a client that is sent things unasked: messages, invalidations or MONITOR's lines.
//
// Any shard may have something for it, and shards do not talk to each other. So the client listens
// at all of them, with a tunnel to each, and a command that changes what it listens to is
// *mirrored* at the others before it runs at one. The tunnels are parked here while they carry no
// command. The one that does, if any, is Pinning's, and is called `current`.
//
// A client that loses a tunnel has missed something, and so has one whose shard was down when it
// began to listen and is back. Both must be closed, which tells them to start afresh.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "proxy/forward/router.h"
#include "proxy/tunnel/tunnel_pool.h"

namespace stele::proxy {

class Listening {
 public:
  Listening(const connection::Identity& identity, Router& router, TunnelPool& tunnels,
            Waiter& waiter)
      : identity_(identity), router_(router), tunnels_(tunnels), waiter_(waiter) {}

  bool active() const { return !parked_.empty(); }
  // While active(), and there is no current tunnel.
  const connection::Modes& modes() const { return modes_; }
  // While active(), a shard for a command that may run at any.
  size_t home() const { return mirroring() ? main_ : parked_.back()->shard().index(); }

  // Takes a settled tunnel whose modes bind it to nothing.
  void park(std::unique_ptr<Tunnel> tunnel);
  bool can_take(const Shard& shard) const;
  // The client's own tunnel to the shard, or else one from the pool.
  std::unique_ptr<Tunnel> take(Shard& shard);

  // These two are called again, when the waiter is, until they give true. `current` is settled.
  //
  // Runs the request at every shard but `main`. The caller must then send it there, and nothing
  // that the others send later is delivered until it calls confirm().
  bool mirror(const Request& request, const Shard& main);
  // For a request that will not go through a tunnel: whatever was sent before it is delivered
  // first. If its keys are to be tracked, their invalidations wait until it has been answered.
  bool catch_up(Tunnel* current, const Request& request);
  // Whether either of those has been called for a request, and must be again.
  bool mid_request() const { return stage_ == Stage::kCatchingUp || stage_ == Stage::kMirroring; }
  // Whether a mirrored request has been run at some shards and not yet at the last.
  bool mirroring() const { return stage_ == Stage::kMirroring || confirming(); }
  bool confirming() const { return stage_ == Stage::kConfirming; }
  // Returns whether the request has had the same result everywhere.
  bool confirm(const connection::Modes& at_main);

  // For a request that a transaction has run at `main` already.
  void mirror_late(const Request& request, const Shard& main);
  // After the proxy has taken a request for which catch_up() was due.
  void on_taken(Tunnel* current, const Request& request);
  // Whether the replies so far may not be sent yet, because the shards have to catch up with them.
  bool holds_output() const { return owes_catch_up_ || holds_output_; }

  // Has every shard deliver here what other clients redirect to this one. Returns whether all do.
  bool receive(Tunnel* current);

  // Before the current tunnel delivers, and only when the client is owed no other reply.
  void resume(Tunnel* current);
  // Returns false if the client must be closed.
  [[nodiscard]] bool deliver(resp::Output& output, const Tunnel* current);
  void end_batch();
  // Ends all listening. Returns whether a server has yet to let go of the client.
  bool hang_up();
  // Once the client has no tunnel left.
  void start_afresh();
  size_t buffered_bytes() const;

 private:
  enum class Stage { kIdle, kCatchingUp, kMirroring, kConfirming };

  // A shard that was down, or too old to mirror. The waiter is woken when it is ready.
  struct Absent {
    Absent(Shard& down, Waiter& waiter) : shard(down), registration(down.waiters(), waiter) {}

    Shard& shard;
    Registry<Waiter>::Entry registration;
  };

  Tunnel* find(const Shard& shard) const;
  bool is_absent(const Shard& shard) const;
  bool all_answered(const Tunnel* current) const;
  // Parks a tunnel for each shard but `except`, which may be null, that has none and can mirror.
  void extend(const Shard* except);
  void send_to_mirrors(const Request& request, const Shard& main);
  const connection::Modes& modes(const Tunnel* current) const {
    return current != nullptr ? current->modes() : modes_;
  }

  const connection::Identity& identity_;
  Router& router_;
  TunnelPool& tunnels_;
  Waiter& waiter_;

  std::vector<std::unique_ptr<Tunnel>> parked_;  // at most one for each shard
  std::list<Absent> absent_;
  connection::Modes modes_;
  Stage stage_ = Stage::kIdle;
  size_t main_ = 0;  // while mirroring()
  bool owes_catch_up_ = false;
  bool holds_output_ = false;
  bool hanging_up_ = false;
};

}  // namespace stele::proxy
