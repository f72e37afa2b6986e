// A stream whose bytes go through rings. Threading and ownership are those of common/net/loop.h.
//
// Its socket only tells of ends. END gives the number of chunks that were sent, since it may
// overtake them. A socket that ends without it has lost its stream, and so has one whose rings
// fail. No write is ever sent again.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/net/channel.h"
#include "rdma/stream/rings.h"

namespace stele::rdma::stream {

class RingStream final : public net::Stream, net::Channel::Owner, Rings::Owner {
 public:
  // The socket is idle, and the rings are connected.
  RingStream(Hub& hub, net::Channel& socket, std::unique_ptr<Rings> rings);
  ~RingStream() override;

  void set_handler(Handler& handler) override { handler_ = &handler; }
  void read(std::span<char> into) override;
  bool lends_input() const override { return true; }
  std::string_view peek() override { return duplex().receiver().peek(); }
  void skip(size_t bytes) override;
  ptrdiff_t write(std::span<const std::string_view> pieces) override;
  void announce(size_t bytes) override { announced_bytes_ = bytes; }
  size_t relay(Stream& from, size_t bytes, std::string& overflow) override;
  void await_writable() override;
  void finish_writing() override { say_end(); }

  net::Address peer() const override { return socket_.stream().peer(); }
  net::Address local() const override { return socket_.stream().local(); }
  bool peer_is_loopback() const override { return socket_.stream().peer_is_loopback(); }

 private:
  void on_received(size_t /*bytes*/) override { take_messages(); }
  void on_writable() override { flush_socket(); }
  void on_input_end(std::string_view error) override;
  void on_news() override;

  Duplex& duplex() const { return rings_->duplex(); }
  bool can_send() const { return !loss_ && !said_end_; }
  bool readable() const { return duplex().receiver().readable() || input_ended(); }
  bool writable() const { return !can_send() || !duplex().space().empty(); }
  // Given that the rings have nothing readable.
  bool input_ended() const;
  std::string input_error() const;
  // Empty unless the fabric has lost the stream.
  std::string_view fabric_fault() const;

  size_t send(size_t payload_bytes);
  void send_if_due();
  void deliver();
  void note_read(size_t bytes);
  void take_messages();
  void say_end();
  void flush_socket();
  void lose(std::string_view why);
  void await_tail();

  Hub& hub_;
  net::Channel socket_{*this};
  std::unique_ptr<Rings> rings_;
  Handler* handler_ = nullptr;
  std::span<char> into_;  // empty unless a read is under way
  bool awaiting_writable_ = false;
  bool writer_went_last_ = false;

  size_t announced_bytes_ = 0;  // that have yet to be written
  bool said_end_ = false;
  std::optional<uint64_t> peers_chunks_;  // from its END
  std::optional<std::string> loss_;       // why nothing more can be sent
  std::unique_ptr<net::Timer> tail_timer_;
  bool tail_overdue_ = false;
};

}  // namespace stele::rdma::stream
