// Timers, watches and streams on Asio. Only asio_loop.cc includes this.
//
// A handle shares its state with the Asio operations under way, since those complete even after
// they are cancelled. The state outlives the handle, and then ignores them.
#pragma once

#include <netinet/tcp.h>
#include <sys/uio.h>

#include <utility>
// Boost 1.74 uses std::exchange without including <utility>, so that comes first.
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "common/base/shared.h"
#include "common/net/refusals.h"
#include "common/net/socket_address.h"
#include "common/net/socket_stream.h"
#include "common/net/splice.h"
#include "common/net/time_slice.h"

namespace stele::net {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::generic::stream_protocol, Executor>;

// Room for one operation at a time, so that starting it does not allocate.
struct OperationMemory {
  alignas(std::max_align_t) char bytes[192];
};

template <typename T>
struct OperationAllocator {
  using value_type = T;

  explicit OperationAllocator(OperationMemory* home) : memory(home) {}
  template <typename U>
  OperationAllocator(const OperationAllocator<U>& other) : memory(other.memory) {}

  T* allocate(size_t /*count*/) {
    static_assert(sizeof(T) <= sizeof(OperationMemory));
    return reinterpret_cast<T*>(memory->bytes);
  }
  void deallocate(T* /*operation*/, size_t /*count*/) {}
  bool operator==(const OperationAllocator&) const = default;

  OperationMemory* memory;
};

template <typename Function>
struct PlacedHandler {
  using allocator_type = OperationAllocator<char>;
  allocator_type get_allocator() const { return allocator_type(memory); }

  template <typename... Results>
  void operator()(const Results&... results) {
    function(results...);
  }

  OperationMemory* memory;
  Function function;
};

template <typename Function>
PlacedHandler<Function> placed(OperationMemory& memory, Function function) {
  return {&memory, std::move(function)};
}

template <typename Derived>
struct HandleState : Shared {
  void on_unreferenced() override { delete static_cast<Derived*>(this); }
};

class AsioTimer final : public Timer {
 public:
  AsioTimer(asio::io_context& io, std::function<void()> fired)
      : state_(new State(io, std::move(fired))) {}
  ~AsioTimer() override { disarm(); }

  void start(int64_t delay_ns) override {
    disarm();
    delay_ns <= 0 ? fire_soon() : fire_after(delay_ns);
  }
  void cancel() override { disarm(); }

 private:
  using Clock = std::chrono::steady_clock;

  struct State final : HandleState<State> {
    State(asio::io_context& io, std::function<void()> callback)
        : timer(io.get_executor()), fired(std::move(callback)) {}

    asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
    std::function<void()> fired;
    OperationMemory memory;
    uint64_t setting = 0;
    bool waiting = false;
    bool posted = false;
    bool due = false;
  };

  void disarm() {
    ++state_->setting;
    state_->due = false;
    if (std::exchange(state_->waiting, false)) state_->timer.cancel();
  }

  void fire_soon() {
    state_->due = true;
    if (std::exchange(state_->posted, true)) return;
    asio::post(state_->timer.get_executor(), placed(state_->memory, [state = state_] {
                 state->posted = false;
                 if (std::exchange(state->due, false)) state->fired();
               }));
  }

  void fire_after(int64_t delay_ns) {
    constexpr int64_t kLongestNs = int64_t{1} << 60;
    state_->waiting = true;
    state_->timer.expires_after(std::chrono::nanoseconds(std::min(delay_ns, kLongestNs)));
    state_->timer.async_wait([state = state_, setting = state_->setting](const ErrorCode&) {
      if (state->setting != setting) return;
      state->waiting = false;
      state->fired();
    });
  }

  Ref<State> state_;
};

class AsioWatch final : public Operation {
 public:
  AsioWatch(asio::io_context& io, int fd, std::function<void()> readable)
      : state_(new State(io, fd, std::move(readable))) {
    wait(state_);
  }
  ~AsioWatch() override { state_->descriptor.release(); }

 private:
  struct State final : HandleState<State> {
    State(asio::io_context& io, int fd, std::function<void()> callback)
        : descriptor(io.get_executor(), fd), readable(std::move(callback)) {}

    asio::posix::basic_stream_descriptor<Executor> descriptor;
    std::function<void()> readable;
    OperationMemory memory;
  };

  static void wait(const Ref<State>& state) {
    state->descriptor.async_wait(asio::posix::descriptor_base::wait_read,
                                 placed(state->memory, [state](const ErrorCode&) {
                                   if (state->descriptor.is_open()) state->readable();
                                   if (state->descriptor.is_open()) wait(state);
                                 }));
  }

  Ref<State> state_;
};

class AsioStream final : public SocketStream {
 public:
  explicit AsioStream(Socket socket) : state_(new State(std::move(socket))) {
    set_option(IPPROTO_TCP, TCP_NODELAY, 1);
    // As Redis does, so that a peer which vanished is found out in the end.
    set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(IPPROTO_TCP, TCP_KEEPIDLE, 300);
  }
  ~AsioStream() override {
    state_->handler = nullptr;
    ErrorCode ignored;
    state_->socket.close(ignored);
  }

  int fd() const override { return state_->socket.native_handle(); }
  void set_handler(Handler& handler) override { state_->handler = &handler; }

  // For a client of a plain port. Its handshake would be taken for the start of an inline command.
  void refuse_tls() { state_->screening = true; }

  void read(std::span<char> into) override {
    if (state_->screening) state_->first_bytes = into.data();
    const auto done = [state = state_](const ErrorCode& error, size_t bytes) {
      if (state->handler == nullptr) return;
      check_time_slice();
      if (!error && state->screening && state->turns_away(bytes)) {
        return state->handler->on_read_end("it speaks TLS");
      }
      if (!error) return state->handler->on_read(bytes);
      state->handler->on_read_end(error == asio::error::eof ? "" : error.message());
    };
    state_->socket.async_read_some(asio::buffer(into.data(), into.size()),
                                   placed(state_->read_memory, done));
  }

  ptrdiff_t write(std::span<const std::string_view> pieces) override {
    constexpr int kFlags = MSG_NOSIGNAL | MSG_DONTWAIT;
    if (pieces.size() == 1) return outcome(send(fd(), pieces[0].data(), pieces[0].size(), kFlags));
    const std::span<iovec> vectors = to_vectors(pieces);
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
    return outcome(sendmsg(fd(), &message, kFlags));
  }

  ptrdiff_t write_pages(std::span<const std::string_view> pieces) override {
    const std::optional<ssize_t> sent = send_pages(fd(), to_vectors(pieces));
    return sent ? outcome(*sent) : write(pieces);
  }

  size_t relay(Stream& from, size_t bytes, std::string& overflow) override {
    return from.relay_to(fd(), bytes, overflow);
  }
  size_t relay_to(int socket, size_t bytes, std::string& overflow) override {
    return relay_pages(fd(), socket, bytes, overflow);
  }
  size_t relay_into(std::span<char> memory) override {
    return std::max<ssize_t>(recv(fd(), memory.data(), memory.size(), MSG_DONTWAIT), 0);
  }

  void await_readable(Reader& reader) override {
    const auto done = [state = state_, &reader](const ErrorCode&) {
      if (state->handler == nullptr) return;
      check_time_slice();
      reader.on_readable();
    };
    state_->socket.async_wait(Socket::wait_read, placed(state_->read_memory, done));
  }

  void await_writable() override {
    state_->socket.async_wait(Socket::wait_write,
                              placed(state_->write_memory, [state = state_](const ErrorCode&) {
                                if (state->handler != nullptr) state->handler->on_writable();
                              }));
  }

  void finish_writing() override { shutdown(fd(), SHUT_WR); }

  Address peer() const override {
    const SocketAddress address = SocketAddress::peer_of(fd());
    return address.family() == AF_UNIX ? local() : address.numeric();
  }
  Address local() const override { return SocketAddress::local_of(fd()).numeric(); }
  bool peer_is_loopback() const override { return SocketAddress::peer_of(fd()).is_loopback(); }

 private:
  struct State final : HandleState<State> {
    explicit State(Socket connected) : socket(std::move(connected)) {}

    bool turns_away(size_t bytes) {
      screening = false;
      if (bytes < 2 || !starts_like_tls({first_bytes, bytes})) return false;
      constexpr std::string_view kNoTls = "-ERR this port does not take TLS\r\n";
      log_refused_client(SocketAddress::peer_of(socket.native_handle()).numeric(),
                         "it speaks TLS, and this is not the tls-port");
      send(socket.native_handle(), kNoTls.data(), kNoTls.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      return true;
    }

    Socket socket;
    Handler* handler = nullptr;
    bool screening = false;
    const char* first_bytes = nullptr;
    OperationMemory read_memory;
    OperationMemory write_memory;
  };

  void set_option(int level, int name, int value) {
    setsockopt(fd(), level, name, &value, sizeof value);
  }

  static ptrdiff_t outcome(ssize_t written) {
    if (written >= 0) return written;
    return errno == EAGAIN || errno == EINTR ? 0 : kBroken;
  }

  static std::span<iovec> to_vectors(std::span<const std::string_view> pieces) {
    thread_local iovec vectors[64];
    const size_t count = std::min(pieces.size(), std::size(vectors));
    for (size_t i = 0; i < count; ++i) {
      vectors[i] = {const_cast<char*>(pieces[i].data()), pieces[i].size()};
    }
    return {vectors, count};
  }

  Ref<State> state_;
};

}  // namespace stele::net
