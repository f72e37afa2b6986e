// One client's socket: parses its requests, hands them to the engine, and sends the replies of a
// batch together. Its owner destroys it some time after it has called release().
#pragma once

#include <memory>
#include <optional>

#include "common/connection/limits.h"
#include "common/net/channel.h"
#include "common/resp/request_parser.h"
#include "server/cluster/node.h"
#include "server/engine/client.h"
#include "server/export/proxy_commands.h"
#include "server/staging.h"

namespace stele::server {

class Connection final : public Client, net::Channel::Owner {
 public:
  class Owner {
   public:
    // A batch of commands has run, and may have made background work due.
    virtual void after_commands() = 0;
    // Of Client::memory_bytes(), as of the end of a turn. It starts and ends at zero.
    virtual void on_memory_changed(size_t from_bytes, size_t to_bytes) = 0;
    virtual void release(Connection& connection) = 0;

   protected:
    ~Owner() = default;
  };

  // All but the stream must outlive it. `node` is null outside a cluster.
  Connection(net::Loop& loop, Engine& engine, Export& exported, Node* node, Owner& owner,
             std::unique_ptr<net::Stream> stream);
  ~Connection();

  // It reads nothing before this.
  void start() { channel_.receive(); }
  void close_if_idle(int64_t now_ns);

  resp::Output& output() override { return channel_.output; }
  void wake() override;
  void close(Close when) override;
  size_t input_bytes() const override { return channel_.input.size() + staging_.held_bytes(); }
  bool deferred() const override { return deferred_ || awaits_proxies || awaits_snapshot; }

 private:
  enum class State { kOpen, kClosing, kAborted, kReleased };
  // What follows a request: another, the frames of a cluster's peer, or a stream's negotiation.
  enum class Next { kRequest, kPeer, kStream };
  enum class Stall { kInput, kOther };

  void on_received(size_t bytes) override;
  void on_writable() override { serve(); }
  void on_input_end(std::string_view error) override;

  void note_transfer();
  void serve();
  Stall run_requests();
  bool parse_request();
  Engine::Execution run(resp::Args args);
  void run_with_secret(resp::Args args);
  void ask_for_stream(std::string_view version);
  void hand_over();
  size_t flush();
  void receive();
  void check_limits();
  void unpin_slabs();
  void report_memory(size_t bytes);
  void fail(std::string_view error);

  net::Loop& loop_;
  Engine& engine_;
  Export& export_;
  Node* node_;
  Owner& owner_;
  resp::RequestParser parser_;
  net::Channel channel_{*this};
  Staging staging_{engine_, *this, channel_, parser_};
  std::unique_ptr<ProxyCommands> proxy_commands_;
  std::unique_ptr<net::Timer> resume_;
  std::unique_ptr<net::Timer> unpin_timer_;  // while output is backed up
  connection::OutputWatch output_watch_;
  size_t reported_bytes_ = 0;
  State state_ = State::kOpen;
  bool serving_ = false;
  Next next_ = Next::kRequest;
  std::optional<int64_t> stream_version_;  // once it has asked for one
  // The parser holds a request that the engine has deferred. The input may not move meanwhile,
  // unless the block that the request lies in is kept here.
  bool deferred_ = false;
  Ref<Block> paused_request_;
};

}  // namespace stele::server
