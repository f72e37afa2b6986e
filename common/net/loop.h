// The event loop as the server and the proxy see it: clocks, timers and byte streams. Asio
// implements it for real processes, and the simulator implements it from a seed.
//
// Threading: a loop and all that it made belong to one thread; only post() may come from another.
// Ownership: destroying a handle cancels it, and none of its callbacks runs afterwards. A handle
// may be destroyed from its own callback. No callback runs inside the call that asked for it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "common/base/time.h"
#include "common/net/address.h"

namespace stele::net {

class Stream {
 public:
  class Handler {
   public:
    // Never zero bytes.
    virtual void on_read(size_t bytes) = 0;
    virtual void on_writable() = 0;
    // Ends a read. An empty `error` means that the peer has finished sending.
    virtual void on_read_end(std::string_view error) = 0;

   protected:
    ~Handler() = default;
  };

  static constexpr ptrdiff_t kBroken = -1;

  virtual ~Stream() = default;
  virtual void set_handler(Handler& handler) = 0;

  // One read at a time. `into` must stay valid until it ends or the stream is destroyed.
  virtual void read(std::span<char> into) = 0;

  // Whether what arrives lies in memory, so that a short read costs little and peek() can work.
  virtual bool lends_input() const { return false; }
  // With no read under way: some of what has arrived, or nothing. The peer may be able to change
  // it, so the caller copies each byte once, and then says how many it has taken.
  virtual std::string_view peek() { return {}; }
  virtual void skip(size_t /*bytes*/) {}

  // Writes what fits now and returns its length, or kBroken. The next write must go on from there.
  virtual ptrdiff_t write(std::span<const std::string_view> pieces) = 0;
  // The same, for bytes that will never change again, and so need not be copied.
  virtual ptrdiff_t write_pages(std::span<const std::string_view> pieces) { return write(pieces); }
  // The peer can do nothing until it has this many further bytes, so they may wait to go in bulk.
  virtual void announce(size_t /*bytes*/) {}
  // Takes up to `bytes` that have arrived at `from`, which has no read under way, and returns how
  // many; zero is always allowed. They are written here, or else appended to `overflow`.
  virtual size_t relay(Stream& /*from*/, size_t /*bytes*/, std::string& /*overflow*/) { return 0; }
  // relay()'s other half, for a stream whose next bytes lie in a socket: to another, or to memory.
  virtual size_t relay_to(int /*socket*/, size_t /*bytes*/, std::string& /*overflow*/) { return 0; }
  virtual size_t relay_into(std::span<char> /*memory*/) { return 0; }
  virtual void await_writable() = 0;
  // Whether all that was written would reach the peer if the stream were destroyed now. If not, ask
  // again when it is writable.
  virtual bool drain() { return true; }
  virtual void finish_writing() = 0;

  // Numeric; for a Unix socket, its path and port zero.
  virtual Address peer() const = 0;
  virtual Address local() const = 0;
  virtual bool peer_is_loopback() const = 0;
  // Whether it has shared memory beside its socket.
  virtual bool bypassed() const { return false; }
};

class Timer {
 public:
  virtual ~Timer() = default;
  // Replaces any earlier setting. With no delay it fires once the events that are ready now have
  // been handled, which is how work is batched; that form does not allocate.
  virtual void start(int64_t delay_ns) = 0;
  virtual void cancel() = 0;
};

// Something under way that destroying the handle ends.
class Operation {
 public:
  virtual ~Operation() = default;
};

class Loop {
 public:
  // The stream is null on failure.
  using Connected = std::function<void(std::unique_ptr<Stream>, std::string_view error)>;

  virtual ~Loop() = default;

  // CLOCK_BOOTTIME: it keeps counting while the machine is suspended, as leases require.
  virtual int64_t now_ns() = 0;
  virtual int64_t unix_us() = 0;
  // Unpredictable in production, and seeded in the simulator.
  virtual uint64_t random() = 0;

  virtual std::unique_ptr<Timer> timer(std::function<void()> fired) = 0;
  // Resolves the name anew on every call, and gives each of its addresses `timeout_ns`. If
  // `to.tls`, the handshake follows `done`: writes wait for it, and its failure ends the read.
  virtual std::unique_ptr<Operation> connect(const Address& to, int64_t timeout_ns,
                                             Connected done) = 0;
  // Calls `readable` whenever `fd`, which stays the caller's, is readable.
  virtual std::unique_ptr<Operation> watch(int fd, std::function<void()> readable) = 0;

  virtual void post(std::function<void()> task) = 0;

  // Handles the events that are ready now, from inside a callback that is taking long.
  virtual void poll() = 0;
};

}  // namespace stele::net
