// One application connection. It takes the requests in order and deals with each by its route.
//
// Order within the connection: a run of reads starts only when every earlier command has been
// answered, and no later command is dealt with until the run is done. A request that must wait
// stays at the front of the queue, and is offered again when the client is next served.
//
// The client builds its parts and lends them what they need. They know it only as a Waiter.
#pragma once

#include <memory>
#include <optional>

#include "common/connection/identity.h"
#include "common/connection/limits.h"
#include "common/net/channel.h"
#include "proxy/frontend/local_commands.h"
#include "proxy/frontend/read_run.h"
#include "proxy/frontend/replica_wait.h"
#include "proxy/frontend/reply_burst.h"
#include "proxy/tunnel/download.h"
#include "proxy/tunnel/pinning.h"
#include "proxy/tunnel/upload.h"

namespace stele::proxy {

class Client final : Waiter, net::Channel::Owner, ReplyBurst::Member {
 public:
  class Owner {
   public:
    // It must destroy the client.
    virtual void on_closed(uint64_t id) = 0;
    // Its buffers hold a different number of bytes. It starts and ends with none.
    virtual void on_memory_changed(size_t from_bytes, size_t to_bytes) = 0;

   protected:
    ~Owner() = default;
  };

  // What the clients of one thread share. All of it must outlive them.
  struct Dependencies {
    net::Loop& loop;
    const Config& config;
    Stats& stats;
    Errors& errors;
    Reader& reader;
    const Shards& shards;
    UserView& users;
    UpstreamPool& upstreams;
    TunnelPool& tunnels;
    Uploader& uploader;
    ReplyBurst& burst;
    MonitorCount& monitors;
    Thread& thread;
    Owner& owner;
  };

  Client(const Dependencies& shared, std::unique_ptr<net::Stream> stream, uint64_t id);
  ~Client() { burst_.forget(*this); }

  // These close it from the loop.
  void kill();
  // The socket closes at once, but the client stays until no server can run a command of its any
  // more, or for `timeout_ns`.
  void kill_and_drain(int64_t timeout_ns);
  void kill_if_idle(int64_t now_ns);

  void on_users_changed();

  // As Listening::receive(). A stranger gets no tunnel, since its commands would go through that.
  bool receive_invalidations() {
    return state_ != State::kOpen || !identity_.authenticated || pinning_.receive();
  }

  // By a pause or in WAIT, and with no earlier command that a server counts as blocked.
  bool held() const { return blocked_here() && pinning_.quiet(); }
  bool killed() const { return state_ == State::kKilled; }
  connection::ClientReport report() const;

 private:
  // It only moves down this list.
  enum class State {
    kOpen,
    kClosing,  // it takes no further command, and closes when the earlier ones are answered
    kKilled,   // it closes at once
  };
  // What keeps it from taking the next request.
  enum class Stall { kInput, kServer, kOutput, kTurn };

  void resume() override { serve(); }
  void wake(int64_t delay_ns) override { timer_->start(delay_ns); }
  void on_received(size_t bytes) override;
  void on_writable() override { serve(); }
  void on_input_end(std::string_view error) override;
  void send_replies() override;
  void read_requests() override;

  // Does all that can be done now, which may end with the client's destruction.
  void serve();
  void collect_replies();
  Stall take_requests();
  // These give nothing if there is no reason to stop.
  std::optional<Stall> await_request();
  std::optional<Stall> advance_upload();
  Dispatch dispatch(Request& request);
  Dispatch prepare(Request& request);
  Dispatch route(const Request& request);
  Dispatch forward(const Request& request, Fallback reason);
  Dispatch run_script_in_pause(const Request& request);
  Dispatch read(const Request& request);
  Dispatch download(const Request& request);
  Dispatch begin_transaction();
  Dispatch start_run();
  Dispatch reject(const Request& request, std::string_view error);

  void flush();
  bool joins_burst(Stall stall);
  bool delays_output(Stall stall);
  bool output_full() const;
  // Kept requests count too.
  size_t input_bytes() const {
    return requests_.bytes() + replies_.kept_bytes() + pinning_.kept_bytes();
  }
  size_t output_bytes() const;
  // By the proxy rather than at a server.
  bool blocked_here() const { return router_.held() || replica_wait_.blocked(); }
  void check_limits(size_t unsent_bytes);
  void report_memory(size_t bytes);
  void close();
  void enter(State state) { state_ = std::max(state_, state); }
  // For a reply of the proxy's own, in its place among the others.
  resp::Writer reply() { return {replies_.local(), identity_.protocol}; }

  net::Loop& loop_;
  const connection::Config& config_;
  Stats& stats_;
  Errors& errors_;
  Uploader& uploader_;
  ReplyBurst& burst_;
  Owner& owner_;

  // Each of these may point into those above it.
  std::unique_ptr<net::Timer> timer_;
  connection::Identity identity_;
  net::Channel channel_{*this};
  RequestQueue requests_;
  ReplyQueue replies_{channel_.output, errors_, *this};
  Router router_;
  Forwarder forwarder_;
  LocalCommands local_commands_;
  ReplicaWait replica_wait_{forwarder_, replies_, *this};
  Pinning pinning_;
  Guard guard_;
  ReadRun run_;
  std::unique_ptr<Upload> upload_;
  protocol::SnapshotWish snapshot_wish_;
  std::unique_ptr<Download> download_;  // it is closing meanwhile

  connection::OutputWatch output_watch_;
  State state_ = State::kOpen;
  bool in_burst_ = false;  // the last serve() left its sending and its reading to that
  int64_t delayed_until_ns_ = 0;
  int64_t transaction_wait_ends_ns_ = 0;  // zero: none has begun since the last input
  int64_t drain_until_ns_ = 0;
  size_t reported_bytes_ = 0;
};

}  // namespace stele::proxy
