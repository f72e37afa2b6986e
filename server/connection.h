// One client's socket: parses its requests, hands them to the engine, and sends the replies of a
// batch together. The server owns it, and destroys it some time after it has called release().
#pragma once

#include <memory>

#include "common/connection/limits.h"
#include "common/net/channel.h"
#include "common/resp/request_parser.h"
#include "server/engine/client.h"
#include "server/export/proxy_commands.h"

namespace stele::server {

class Server;

class Connection final : public Client, net::Channel::Owner {
 public:
  Connection(Server& server, std::unique_ptr<net::Stream> stream);
  ~Connection();

  // It reads nothing before this.
  void start() { channel_.receive(); }
  void close_if_idle(int64_t now_ns);

  resp::Output& output() override { return channel_.output; }
  void wake() override;
  void close(bool at_once) override;
  size_t input_bytes() const override { return channel_.input.size(); }

 private:
  enum class State { kOpen, kClosing, kAborted, kReleased };

  void on_received(size_t bytes) override;
  void on_writable() override { serve(); }
  void on_input_end(std::string_view error) override;

  void serve();
  // Returns whether it stopped for want of input.
  bool run_requests();
  bool run(resp::Args args);
  void stage_large_value();
  void receive();
  void check_limits();
  void fail(std::string_view error);

  Server& server_;
  // Declared before the channel, whose read may point into it.
  std::unique_ptr<Blob> staging_;
  net::Channel channel_{*this};
  resp::RequestParser parser_;
  std::unique_ptr<ProxyCommands> proxy_commands_;
  std::unique_ptr<net::Timer> resume_;
  connection::OutputWatch output_watch_;
  State state_ = State::kOpen;
  bool serving_ = false;
  // The parser holds a request that must wait for a script. The input may not move meanwhile.
  bool deferred_ = false;
};

}  // namespace stele::server
