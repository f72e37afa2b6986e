// A connection that stands for one client while that client has state at the server: a transaction,
// a WATCH, a blocked command, replies turned off, or any of the modes in listening.h.
//
// Bytes pass through uncounted. The proxy does not model that state: it ends each batch with STELE
// SYNC, whose answer says that the batch has been dealt with and what state it left.
#pragma once

#include <string>

#include "common/connection/client_state.h"
#include "common/net/link.h"
#include "common/resp/reply_parser.h"
#include "proxy/forward/shard.h"
#include "proxy/tunnel/replay_log.h"

namespace stele::proxy {

// Whether a value is a push or one of MONITOR's lines, by its first two bytes. It cannot tell these
// from a reply of a script's own making.
bool is_unasked(std::string_view start);

class Tunnel final : net::Link::Owner, Connection {
 public:
  Tunnel(Shard& shard, rdma::stream::RingSize rings);

  Shard& shard() const { return shard_; }
  bool shard_is_stele() const { return has_sync_; }
  // Null while it is idle in the pool.
  void set_waiter(Waiter* waiter) { waiter_ = waiter; }
  // It is told of each SYNC, and of what is answered. May be null.
  void set_log(ReplayLog* log) { log_ = log; }

  // Where the requests of the client with this identity go.
  resp::Output& requests(const connection::Identity& identity);
  // The replies to that many of the next requests are not passed on. What comes unasked still is.
  void swallow(size_t replies) { swallowed_ += replies; }
  size_t relay(net::Stream& from, size_t bytes, size_t bytes_left) {
    return link_.relay(from, bytes, bytes_left);
  }
  // Asks for the state that the requests leave. A heartbeat that is due goes as an empty batch.
  void end_batch(const connection::Identity& identity);
  // Ends a batch with a subcommand of STELE that is answered as SYNC is. Nothing behind that
  // answer is delivered before go_on(), or a further request.
  void ask(const connection::Identity& identity, resp::Args words);
  void go_on();
  // Sets the server's flag of CLIENT CACHING.
  void set_caching(const connection::Identity& identity, bool caching);
  // The client has finished sending. A server drops a blocked client on hearing that.
  void finish();

  // Passes on what has arrived, and takes over changes to the identity.
  void deliver(resp::Output& output, connection::Identity& identity);
  // For a tunnel that only listens: passes on whole messages, so that others' can come between.
  void deliver_whole(resp::Output& output);
  size_t buffered_bytes() const { return partial_.size(); }

  // Everything sent has been answered, and modes() is current. Never so if the server is not
  // Stele, which makes the tunnel the client's for good.
  bool answered() const { return has_sync_ && !batch_open_ && syncs_out_ == 0; }
  bool between_replies() const { return scanner_.between_replies(); }
  bool settled() const { return answered() && between_replies(); }
  // Whether what the server sends unasked would suit a client with this identity.
  bool in_step_with(const connection::Identity& identity) const {
    return state_.protocol == identity.protocol && (!has_sync_ || user_ == identity.user->name);
  }
  const connection::Modes& modes() const { return state_.modes; }
  // If not, the waiter is woken when there may be.
  bool has_room(size_t max_unsent_bytes);
  // Whether a blocking command is among the requests that have not settled.
  bool blocking() const { return blocking_; }
  void note_blocking_command() { blocking_ = true; }
  bool lost() const { return lost_; }
  bool reusable() const { return !lost_ && !finished_ && !superseded(); }
  using Connection::superseded;
  // It is lost() from now on, and the waiter is woken.
  void close();

  // Once it is lost(), what became of the unanswered requests.
  enum class Fate {
    kRedirected,  // none has run
    kUnsent,      // likewise, since there was no connection
    kUnknown,
    kCutOff,  // in mid-reply, or after finish()
  };
  Fate fate() const;

 private:
  Activity activity() const override;
  void on_heartbeat_due() override;
  void fail(std::string_view /*why*/) override { close(); }
  void on_superseded() override;
  void on_replies() override;
  void on_sent() override;
  void on_connected() override { connected_ = true; }
  void on_lost(std::string_view why) override;

  bool stopped() const { return stops_ && syncs_out_ == 0; }
  // With no identity, as deliver_whole().
  void take_input(resp::Output& output, connection::Identity* identity);
  // Does nothing until all of it has arrived.
  void take_state(connection::Identity* identity);
  void take_redirection();

  Shard& shard_;
  Registry<Connection>::Entry registration_{shard_.connections(), *this};
  rdma::stream::RingSize rings_;
  Waiter* waiter_ = nullptr;
  ReplayLog* log_ = nullptr;
  net::Link link_;
  resp::ReplyScanner scanner_;
  resp::Output partial_;  // the start of a message, in deliver_whole()
  bool has_sync_;
  bool in_cluster_;
  int64_t told_version_ = -1;
  uint64_t adopted_id_ = 0;
  std::string user_;
  connection::ClientState state_{};
  size_t swallowed_ = 0;
  size_t syncs_out_ = 0;
  bool swallowing_ = false;  // the value that is being scanned
  bool scanning_error_ = false;
  bool redirected_ = false;
  bool batch_open_ = false;
  bool stops_ = false;
  bool heartbeat_due_ = false;
  bool congested_ = false;
  bool blocking_ = false;
  bool finished_ = false;
  bool connected_ = false;
  bool lost_ = false;
  std::string dial_error_;
};

}  // namespace stele::proxy
