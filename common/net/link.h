// A connection that the proxy opens to a server. Requests may be queued at once; they are sent
// together when the loop has handled the events that are ready, so many clients share one write.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "common/net/channel.h"

namespace stele::net {

class Link final : Channel::Owner {
 public:
  // The owner may close or destroy the link in any of these.
  class Owner {
   public:
    virtual void on_connected() {}
    // It consumes what it can of input(), and calls receive() when it wants more.
    virtual void on_replies() = 0;
    // Some of output() has been sent.
    virtual void on_sent() {}
    // The link is already closed.
    virtual void on_lost(std::string_view why) = 0;

   protected:
    ~Owner() = default;
  };

  Link(Loop& loop, Owner& owner);

  // May put another stream on top of the one that has just connected.
  using Layer = std::function<std::unique_ptr<Stream>(std::unique_ptr<Stream>)>;

  void connect(const Address& address, int64_t timeout_ns, Layer layer = {});
  void close();
  // Connected or connecting.
  bool in_use() const { return dialing_ || channel_.is_open(); }
  bool connected() const { return channel_.is_open(); }
  Address peer() { return channel_.stream().peer(); }

  // Grows whenever the peer shows that it is there, by sending or by taking what was stuck.
  uint64_t progress() const { return progress_; }
  // Whether the peer could be heard now, rather than being held back by the owner.
  bool receiving() const { return channel_.receiving(); }

  resp::Input& input() { return channel_.input; }
  void receive(size_t frame_bytes = 0) { channel_.receive(frame_bytes); }

  // What is appended to it will be sent.
  resp::Output& output() {
    send_soon();
    return channel_.output;
  }
  size_t unsent_bytes() const { return channel_.output.size(); }
  // Takes up to `bytes` straight from `from` if nothing else is left to send, and returns how many.
  // `bytes_left` is how many the request still lacks.
  size_t relay(Stream& from, size_t bytes, size_t bytes_left);
  // Tells the server, after what is queued, that no more will come.
  void finish();

 private:
  void on_received(size_t /*bytes*/) override {
    ++progress_;
    owner_.on_replies();
  }
  void on_writable() override {
    ++progress_;
    send();
  }
  void on_input_end(std::string_view error) override;

  void send_soon() {
    if (!std::exchange(send_due_, true)) send_timer_->start(0);
  }
  void send();
  void lose(std::string_view why);

  Loop& loop_;
  Owner& owner_;
  Channel channel_{*this};
  std::unique_ptr<Operation> dialing_;
  std::unique_ptr<Timer> send_timer_;
  uint64_t progress_ = 0;
  bool send_due_ = false;
  bool finishing_ = false;
};

}  // namespace stele::net
