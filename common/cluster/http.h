// One HTTP/1.1 connection to a member of etcd, which carries one request at a time.
//
// Threading and ownership are those of net::Loop. It does nothing after calling its handler, so the
// handler may destroy it, or give it the next request.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/net/channel.h"
#include "common/net/tls_streams.h"

namespace stele::cluster {

class HttpConnection final : net::Channel::Owner {
 public:
  class Handler {
   public:
    // More of the response has arrived. What the handler leaves in `body` is there the next time.
    virtual void on_response(unsigned status, std::string& body, bool complete) = 0;
    // If not `sent`, no byte of the request has left.
    virtual void on_lost(std::string why, bool sent) = 0;

   protected:
    ~Handler() = default;
  };

  // `tls` must outlive it. It connects in the background.
  HttpConnection(net::Loop& loop, net::TlsStreams& tls, const net::Address& to, int64_t timeout_ns);
  ~HttpConnection();

  // An empty `token` is not sent.
  void post(std::string_view target, std::string_view token, std::string json, Handler& handler);
  // Whether it is open, and has no request under way.
  bool reusable() const { return channel_.is_open() && handler_ == nullptr; }

 private:
  struct Parser;

  void on_received(size_t bytes) override;
  void on_writable() override { send(); }
  void on_input_end(std::string_view error) override;

  void send();
  // Returns what is wrong with the response, if anything is.
  std::string parse();
  void lose(std::string why);

  std::string host_;
  net::Channel channel_{*this};
  std::unique_ptr<net::Operation> dialing_;
  std::unique_ptr<Parser> parser_;
  Handler* handler_ = nullptr;  // null between requests
};

}  // namespace stele::cluster
