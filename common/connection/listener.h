// A program's listening sockets.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/fd.h"
#include "common/connection/config.h"
#include "common/net/loop.h"

namespace stele::connection {

class Listener {
 public:
  using Accepted = std::function<void(Fd, bool tls)>;

  // Binds and listens, or throws std::runtime_error with the cause. Clients queue until start().
  explicit Listener(const Config& config);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // `loop` must outlive the listener.
  void start(net::Loop& loop, Accepted accepted);
  // As in "127.0.0.1:6379, /run/stele.sock, 127.0.0.1:6390 (TLS)".
  const std::string& description() const { return description_; }
  std::span<const Fd> plain_sockets() const { return std::span(sockets_).first(plain_count_); }

 private:
  void listen_tcp(std::string_view bind, uint16_t port);
  void listen_unix(const std::string& path, uint32_t permissions);
  void add(Fd socket, const std::string& name);
  void watch();
  void accept_some(int socket, bool tls);
  void turn_away(int socket, bool tls);

  std::vector<Fd> sockets_;  // the plain ones, and then those for TLS
  size_t plain_count_ = SIZE_MAX;
  std::string description_;
  std::string unix_path_;
  // Given up for a moment when descriptors run out, so that the client can be told.
  Fd spare_;
  net::Loop* loop_ = nullptr;
  Accepted accepted_;
  std::vector<std::unique_ptr<net::Operation>> watches_;
  std::unique_ptr<net::Timer> resume_;
  bool warned_ = false;
};

// How many TLS handshakes each of a program's threads may have under way.
inline size_t max_handshakes(const Config& config, size_t threads = 1) {
  return std::max<size_t>(config.maxclients / threads, 64);
}

}  // namespace stele::connection
