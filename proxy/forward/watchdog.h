// Fails the connections to one server that have gone silent while the server itself has not.
//
// Silence alone says nothing: a long script holds up every request, and a blocking command may wait
// for ever. So the watchdog asks the server, over the session, whether either is the reason. A
// connection fails once it has been silent for most of the server timeout, and two answers have
// given no reason. A server that cannot be asked leaves its connections to TCP's keepalive.
//
// A connection to a shard's former primary is *superseded*. It takes no further command, but what
// it has been given may still be answered or redirected. After a handover that comes soon, and is
// waited for. A server that the map has dropped gets little time, and less if it was silent
// already.
#pragma once

#include <memory>
#include <optional>

#include "common/base/registry.h"
#include "proxy/session/session.h"

namespace stele::proxy {

// A connection that carries commands to a server.
class Connection {
 public:
  struct Activity {
    uint64_t progress;  // as net::Link counts it
    bool expects_bytes;
    std::optional<uint64_t> blocking_client;  // if it may be in a blocking command
  };

  virtual Activity activity() const = 0;
  // Once in each timeout. A connection that only listens should ask for a sign of life.
  virtual void on_heartbeat_due() {}
  // If many clients share it, it keeps a copy until all that it has been given is answered.
  virtual void drain(const std::shared_ptr<void>& /*unfinished*/) {}
  // It closes, and tells its users from the loop.
  virtual void fail(std::string_view why) = 0;

  // It should close if no command is at stake.
  virtual void on_superseded() {}

  bool superseded() const { return former_primary_.has_value(); }

 protected:
  ~Connection() = default;

  // For one that connects again, to whichever server is the primary now.
  void start_afresh() { former_primary_.reset(); }

 private:
  friend class Watchdog;

  struct Silence {
    uint64_t progress = 0;
    int ticks = 0;
    int unexplained = 0;  // answers
    bool probed = false;  // the probe that is under way was sent during it
  };

  Silence silence_;
  std::optional<FormerPrimary> former_primary_;
};

class Watchdog final : Session::Asker {
 public:
  Watchdog(net::Loop& loop, Session& session, Registry<Connection>& connections,
           int64_t timeout_ns);

  // All the connections that there are now.
  void supersede(const FormerPrimary& former_primary);
  uint64_t failures() const { return failures_; }
  void reset_failures() { failures_ = 0; }

 private:
  void tick();
  void watch_superseded();
  int64_t patience_ns(const FormerPrimary& server) const;
  void on_reply(std::string_view reply, int64_t requested_ns) override;

  Session& session_;
  Registry<Connection>& connections_;
  int64_t timeout_ns_;
  std::unique_ptr<net::Timer> timer_;
  std::unique_ptr<net::Timer> superseded_timer_;
  uint64_t ticks_ = 0;
  bool probe_out_ = false;
  uint64_t failures_ = 0;
};

}  // namespace stele::proxy
