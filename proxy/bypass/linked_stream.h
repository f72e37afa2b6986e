// A client's stream once it has a link. ProxyEnd keeps its two carriers in order; this chooses
// between them, and keeps the promises that go with a ring.
//
// Invariants: while the gate is open it is polled. While replies are on offer it is swept. While
// there is a backlog the socket is awaited. While a read is under way, either the socket is awaited
// or the timer is set.
#pragma once

#include <memory>

#include "common/bypass/proxy_end.h"
#include "common/bypass/spin.h"
#include "common/net/socket_stream.h"
#include "proxy/bypass/link_memory.h"
#include "proxy/bypass/poller.h"
#include "proxy/bypass/stats.h"

namespace stele::proxy {

class LinkedStream final : Poller::Member, net::SocketStream::Reader {
 public:
  // What the streams of one thread share. All of it must outlive them.
  struct Dependencies {
    net::Loop& loop;
    Poller& poller;
    BypassStats& stats;
    int64_t spin_ns;
  };
  // The socket's history and state at the moment of linking.
  struct Start {
    uint64_t received_bytes = 0;
    uint64_t sent_bytes = 0;
    bool reading = false;
    bool awaiting_writable = false;
  };

  // The socket must not be used except through this, and must be destroyed right after it.
  LinkedStream(const Dependencies& shared, net::SocketStream& socket, net::Stream::Handler& handler,
               std::unique_ptr<LinkMemory> memory, const Start& start);
  ~LinkedStream();

  // An application that tired of waiting for its link never mapped it, and may ask for another.
  bool mapped() const;
  void replace(std::unique_ptr<LinkMemory> memory);

  // As net::Stream's.
  void read(std::span<char> into);
  ptrdiff_t write(std::span<const std::string_view> pieces, bool as_pages);
  size_t relay_to(int socket, size_t bytes, std::string& overflow);
  size_t relay_into(std::span<char> memory);
  void await_writable();
  bool drain() { return take_back(); }

  // The socket's events. The first is for the read that was under way at the start.
  void on_socket_read(size_t bytes);
  void on_socket_writable();

 private:
  // An offer that lapses delays its reply by a millisecond, which many quick ones must pay for.
  using OfferCredit = bypass::Credit<bypass::Odds{.loss = 32, .min_pause = 64, .max_pause = 65536}>;

  bool poll(int64_t now_ns) override;
  void on_polling_ended() override;
  void sweep() override;
  void on_readable() override;

  // These may end with a call to the handler, and so with this stream's destruction.
  void resume();
  void continue_read();
  void read_socket();

  void count_socket_request(size_t bytes);
  void invite_request(size_t reply_bytes);
  int64_t spin_deadline(size_t reply_bytes) const;
  ptrdiff_t write_ring(std::span<const std::string_view> pieces);
  ptrdiff_t wake_and_write_ring(std::span<const std::string_view> pieces);
  ptrdiff_t write_socket(std::span<const std::string_view> pieces, bool as_pages);
  ptrdiff_t send(std::span<const std::string_view> pieces, bool as_pages);
  bool take_back();
  void give_up_offer();
  void count_claimed();
  bool has_room();
  void await_socket_writable();

  net::Loop& loop_;
  Poller& poller_;
  BypassStats& stats_;
  int64_t spin_ns_;
  net::SocketStream& socket_;
  net::Stream::Handler& handler_;
  std::unique_ptr<LinkMemory> memory_;
  std::optional<bypass::ProxyEnd<bypass::Link>> end_;
  std::unique_ptr<net::Timer> timer_;
  bool used_ = false;

  std::span<char> into_;  // of the read under way; empty if there is none
  bool socket_readable_ = false;
  bool awaiting_readable_ = false;
  bool plain_read_;  // the socket is being read without regard to the gate, which must stay closed
  bool invited_ = false;  // it is spinning for a request, and none has come yet
  bypass::SpinCredit spin_credit_;

  bool handler_awaits_writable_;
  bool awaiting_writable_;
  bool reply_by_ring_ = false;  // the last bytes
  // Whether anything has been read since the last write, and whether from the socket.
  bool owes_reply_ = false;
  bool owes_socket_reply_ = false;
  bool broken_ = false;
  size_t uncounted_bytes_ = 0;  // offered, and not yet known to be claimed or taken back
  uint64_t swept_head_ = 0;
  int stalled_sweeps_ = 0;
  OfferCredit offer_credit_;
  bypass::SpinCredit long_reply_credit_;
};

}  // namespace stele::proxy
