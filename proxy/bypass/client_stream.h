// A client's socket that can be given a link at any time. Until then it only counts its bytes.
#pragma once

#include <unordered_map>

#include "common/bypass/rendezvous.h"
#include "proxy/bypass/linked_stream.h"

namespace stele::proxy {

class ClientStream final : public net::Stream, net::Stream::Handler {
 public:
  // One thread's streams, by their sockets' inodes. They enter and leave it themselves.
  using Directory = std::unordered_multimap<uint32_t, ClientStream*>;

  ClientStream(const LinkedStream::Dependencies& shared, Directory& directory,
               std::unique_ptr<net::SocketStream> socket);
  ~ClientStream() override;

  // Answers a request that came on `rendezvous`, which must be from the owner of the other end.
  void link(int rendezvous, const bypass::LinkRequest& request, LinkBudget& budget);

  void set_handler(net::Stream::Handler& handler) override { handler_ = &handler; }
  void read(std::span<char> into) override;
  ptrdiff_t write(std::span<const std::string_view> pieces) override;
  ptrdiff_t write_pages(std::span<const std::string_view> pieces) override;
  size_t relay_to(int socket, size_t bytes, std::string& overflow) override;
  size_t relay_into(std::span<char> memory) override;
  void await_writable() override;
  bool drain() override { return !linked_ || linked_->drain(); }
  void finish_writing() override;

  net::Address peer() const override { return socket_->peer(); }
  net::Address local() const override { return socket_->local(); }
  bool peer_is_loopback() const override { return socket_->peer_is_loopback(); }
  bool bypassed() const override { return linked_ != nullptr; }

 private:
  void on_read(size_t bytes) override;
  void on_writable() override;
  void on_read_end(std::string_view error) override { handler_->on_read_end(error); }

  bypass::LinkAnswer judge(int rendezvous, const bypass::LinkRequest& request) const;
  ptrdiff_t count_sent(ptrdiff_t bytes);

  const LinkedStream::Dependencies& shared_;
  Directory& directory_;
  std::unique_ptr<net::SocketStream> socket_;
  uint32_t inode_;
  net::Stream::Handler* handler_ = nullptr;
  LinkedStream::Start state_;
  std::unique_ptr<LinkedStream> linked_;
};

}  // namespace stele::proxy
