// Passes a long SET on while it is still arriving, so the proxy neither holds nor copies its value.
//
// It takes a tunnel, because on a shared upstream a slow sender would hold up the other clients. If
// the client goes before the end, so does the tunnel, and the server drops the unfinished request.
//
// A cluster has no uploads, since its servers may turn away a value that the proxy no longer has.
#pragma once

#include <memory>

#include "common/net/channel.h"
#include "common/resp/request_parser.h"
#include "proxy/tunnel/tunnel_pool.h"

namespace stele::proxy {

class Upload {
 public:
  enum class Status { kNeedsInput, kNeedsServer, kDone, kMalformed, kLost };

  // The client's side. `parser` is in the middle of the request.
  struct Source {
    net::Channel& channel;
    resp::RequestParser& parser;
    connection::Identity& identity;
    Waiter& waiter;
  };

  Upload(const Config& config, Source source, Shard& shard, TunnelPool& tunnels,
         Registry<Upload>& under_way);

  // At kDone the reply is in the client's output. At kMalformed the parser has the error.
  Status advance();
  // While the value is spliced, a read only serves to learn that more of it has come.
  size_t max_read_bytes() const { return relaying_ && bytes_left_ > 0 ? kProbeBytes : SIZE_MAX; }
  // Those that have gone from the socket to the server since the last call, unseen by the channel.
  size_t take_relayed_bytes() { return std::exchange(relayed_bytes_, 0); }

 private:
  static constexpr size_t kProbeBytes = 512;

  Status pass_value();

  const Config& config_;
  Source source_;
  TunnelPool& tunnels_;
  Registry<Upload>::Entry registration_;
  std::unique_ptr<Tunnel> tunnel_;
  size_t bytes_left_;  // up to the end of the value
  size_t args_left_;   // after the value
  size_t relayed_bytes_ = 0;
  bool relaying_ = false;
};

// Begins one thread's uploads, and bounds their number. It must outlive them.
class Uploader {
 public:
  Uploader(const Config& config, const Shards& shards) : config_(config), shards_(shards) {}

  // Null unless the request is worth it, and can go now. The client is authenticated, and has no
  // other command outstanding.
  std::unique_ptr<Upload> begin(Upload::Source source);
  void trim() { tunnels_.trim(); }

 private:
  const Config& config_;
  const Shards& shards_;
  TunnelPool tunnels_{rdma::stream::RingSize::kLarge};
  Registry<Upload> under_way_;
};

}  // namespace stele::proxy
