// Decides, for a client that has or wants state at a server, which commands go through its tunnel.
//
// The tunnel and the shared upstreams never have commands of one client outstanding at the same
// time, and the tunnel goes back to the pool as soon as the server reports no state left.
#pragma once

#include <memory>

#include "proxy/forward/forwarder.h"
#include "proxy/tunnel/tunnel.h"

namespace stele::proxy {

class Pinning {
 public:
  enum class Verdict {
    kTaken,
    kWait,
    kForProxy,       // the proxy is to deal with it as usual
    kForProxyMuted,  // likewise, but the client has turned replies off
  };

  Pinning(Client& client, Worker& worker) : client_(client), worker_(worker) {}

  bool active() const { return tunnel_ || deferred_count_ > 0; }
  // For a kDedicated command when not active(). False if it must wait.
  bool begin(const Request& request);
  // For any command when active().
  Verdict offer(const Request& request);

  // After kForProxyMuted: CLIENT REPLY SKIP counts commands at the server, so it is shown one.
  void use_up_skip();

  // Passes on the tunnel's replies. False if it was lost, and the client's state with it.
  bool deliver(resp::Output& output);
  void end_batch();
  // The client has finished sending, and `all_sent` says whether all of that has been passed on.
  void on_input_end(bool all_sent);
  void close();

  connection::Modes modes() const;
  // Whether a reply of the proxy's own would come in its right place.
  bool quiet() const { return !tunnel_ || tunnel_->settled() || !tunnel_->shard_is_stele(); }
  bool blocking() const { return blocking_; }

 private:
  Verdict offer_deferred(const Request& request);
  bool open(const Placement& placement);
  Verdict pass(const Request& request);
  Verdict refuse(std::string_view error);
  void release_if_done();

  Client& client_;
  Worker& worker_;
  std::unique_ptr<Tunnel> tunnel_;
  bool blocking_ = false;
  bool resetting_ = false;
  bool caught_up_ = false;  // an empty batch was sent for the command on offer
  // With several servers, a transaction's server is not known before its first key. Until then the
  // proxy answers MULTI and keyless commands itself, and keeps them here.
  resp::Output deferred_;
  size_t deferred_count_ = 0;
};

}  // namespace stele::proxy
