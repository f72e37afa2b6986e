// A connection between two servers of a cluster, which carries the frames of messages.h.
//
// It calls nobody back but to say that there is news, and its owner then takes what it wants. So
// the owner may destroy it at any time, and holds its peer back by not taking frames.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/net/channel.h"
#include "rdma/stream/hub.h"
#include "server/cluster/messages.h"

namespace stele::server {

class PeerLink final : net::Channel::Owner {
 public:
  // Dials. Frames may be sent at once.
  PeerLink(rdma::stream::Hub& streams, const net::Address& to, std::string_view secret,
           int64_t timeout_ns, std::function<void()> on_news);
  // Takes over a client's connection, with what has arrived on it.
  PeerLink(net::Loop& loop, net::Channel& accepted, std::function<void()> on_news);

  // The next frame, which stays the next, and valid, until pop().
  std::optional<peer::Frame> front();
  void pop(const peer::Frame& frame) { channel_.input.consume(frame.bytes); }

  // Frames go together once the loop has handled the events that are ready.
  template <typename Message>
  void send(const Message& message, std::string_view tail = {}, Shared* owner = nullptr) {
    send(Message::kType, {reinterpret_cast<const char*>(&message), sizeof message}, tail, owner);
  }
  // What fits goes now.
  void flush();

  // Why it has ended; empty while it has not. Frames that came before can still be taken.
  const std::string& failure() const { return failure_; }
  // When bytes last came, or else when it was made.
  int64_t heard_ns() const { return heard_ns_; }
  int64_t sent_ns() const { return sent_ns_; }

 private:
  PeerLink(net::Loop& loop, std::function<void()> on_news);

  void on_received(size_t bytes) override;
  void on_writable() override { flush(); }
  void on_input_end(std::string_view error) override;

  void send(uint8_t type, std::string_view message, std::string_view tail, Shared* owner);
  void fail(std::string_view why);

  net::Loop& loop_;
  std::function<void()> on_news_;
  net::Channel channel_{*this};
  std::unique_ptr<net::Operation> dialing_;
  std::unique_ptr<net::Timer> send_timer_;
  bool send_due_ = false;
  int64_t heard_ns_;
  int64_t sent_ns_;
  std::string failure_;
};

}  // namespace stele::server
