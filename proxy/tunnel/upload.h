// Passes a long SET on while it is still arriving, so the proxy neither holds nor copies its value.
//
// It takes a tunnel, because on a shared upstream a slow sender would hold up the other clients. If
// the client goes before the end, so does the tunnel, and the server drops the unfinished request.
#pragma once

#include <memory>

#include "common/net/channel.h"
#include "common/resp/request_parser.h"
#include "proxy/tunnel/tunnel.h"

namespace stele::proxy {

class Worker;

class Upload {
 public:
  enum class Status { kNeedsInput, kNeedsServer, kDone, kMalformed, kLost };

  // Null unless the request that `parser` is in the middle of is worth it, and can go now.
  static std::unique_ptr<Upload> begin(Client& client, net::Channel& channel,
                                       resp::RequestParser& parser);

  Upload(Client& client, net::Channel& channel, resp::RequestParser& parser, Shard& shard);
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  // At kDone the reply is in the client's output. At kMalformed the parser has the error.
  Status advance();
  // While the value is spliced, a read only serves to learn that more of it has come.
  size_t max_read_bytes() const { return relaying_ && bytes_left_ > 0 ? kProbeBytes : SIZE_MAX; }

 private:
  static constexpr size_t kProbeBytes = 512;

  Status pass_value();

  Client& client_;
  net::Channel& channel_;
  resp::RequestParser& parser_;
  std::unique_ptr<Tunnel> tunnel_;
  size_t bytes_left_;  // up to the end of the value
  size_t args_left_;   // after the value
  bool relaying_ = false;
};

}  // namespace stele::proxy
