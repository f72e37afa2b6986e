// The little of sockets and epoll that the benchmark's tools need. Failures throw.
#pragma once

#include <sys/epoll.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stele::bench {

// The most that one system call moves, so that a large value holds up a tool's other connections
// for tens of microseconds rather than milliseconds.
inline constexpr size_t kChunkBytes = size_t{256} << 10;

class Fd {
 public:
  // Takes a system call's result; `call` names it in the error.
  Fd(int fd, const char* call);
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&&) = delete;
  ~Fd();

  int get() const { return fd_; }

 private:
  int fd_;
};

Fd connect_to(const std::string& host, uint16_t port);
Fd listen_on_loopback(uint16_t port);
Fd accept_from(const Fd& listener);

// Never blocks. Empty if nothing has arrived, and no value once the peer has gone.
std::optional<std::string_view> receive(const Fd& socket, std::span<char> buffer);

// Bytes waiting to be sent. Short pieces are copied; long ones are sent from where they lie.
class Output {
 public:
  void copy(std::string_view bytes) { text_.append(bytes); }
  // `bytes` must stay valid until they are sent.
  void borrow(std::string_view bytes);
  bool empty() const { return text_.empty() && loans_.empty(); }
  // Sends `limit_bytes` at most, and never blocks. False once the peer has gone.
  bool flush(const Fd& socket, size_t limit_bytes);

 private:
  struct Loan {
    size_t text_offset;  // the copied bytes that go before it
    std::string_view unsent;
  };

  std::string text_;
  size_t text_sent_ = 0;
  std::vector<Loan> loans_;
  size_t loans_sent_ = 0;
};

// Level-triggered. A socket is always watched for input, and leaves the set when it is closed.
class Poller {
 public:
  Poller();
  void add(const Fd& socket, void* owner);
  void watch_output(const Fd& socket, void* owner, bool wanted);
  std::span<const epoll_event> wait(int timeout_ms);

 private:
  Fd epoll_;
  std::vector<epoll_event> events_;
};

}  // namespace stele::bench
