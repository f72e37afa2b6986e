// The seam between an ordered stream and a fabric's writes. A connection has a pair of rings, one
// at each end. A write copies bytes from this end's outbox to the same place in the other's inbox,
// and then gives that end a 16-bit signal, in the write's immediate.
//
//   dialer                                       acceptor
//   WritePort::open(), RingPair::offer() ──────▶ WritePort::open(), RingPair::connect()
//   RingPair::connect() ◀─────────────────────── RingPair::offer()
//
// A fabric promises little. Writes may land in any order, twice, or after they have failed. A
// signal says only that its own write has been in place. rdma/stream/ makes an ordered stream of
// that.
//
// Offers are opaque bytes from another process, so a back end checks them before use. An inbox is
// the only memory that a peer can write, and it may do so at any time.
//
// Threading: every object belongs to one thread. Only opening and closing may block, on the device.
// Errors: set-up calls throw Error with a message for the operator. The data path does not throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "rdma/transport.h"

namespace stele::rdma {

// For each pair, a caller has at most this many writes posted and not yet reported as written. A
// well-behaved peer has at most twice as many arrivals waiting for poll(). Ports size their queues
// by that, and survive a peer that sends more.
inline constexpr size_t kMaxWritesUnderWay = 40;

struct Write {
  uint32_t offset;
  uint32_t bytes;  // never zero, since a device need not check the key of an empty write
  uint16_t signal;
};

// It must not outlive its port. Once it is destroyed, its handler hears no more, and the port gives
// the writes under way up to kLingerNs. Only after it has revoked the inbox does it free that.
class RingPair {
 public:
  // Called only from a poll(). It must not call, or destroy, the port or any pair.
  class Handler {
   public:
    // Writes may be posted from now on. It comes before any arrival. An acceptor may hear it only
    // when the dialer's first write arrives, so the dialer must write first.
    virtual void on_connected() = 0;
    virtual void on_arrival(uint16_t signal) = 0;
    // The outbox's bytes may change again. Never called if the port is mapped().
    virtual void on_written(uint16_t signal) = 0;
    // At most once. No write is tried again, and further ones are dropped. Arrivals may go on.
    virtual void on_failure(std::string_view why) = 0;

   protected:
    ~Handler() = default;
  };

  virtual ~RingPair() = default;

  // For an acceptor, only after connect().
  virtual std::string offer() const = 0;
  // Once. `peer_ip` is the other end of the connection that the offer came over. The caller polls
  // the port afterwards, and gives up in its own time.
  virtual void connect(std::string_view offer, std::string_view peer_ip) = 0;

  // Only once it is connected. Both start on a page, and have the size that open() was given.
  virtual std::span<const char> inbox() const = 0;
  virtual std::span<char> outbox() = 0;

  // Takes them all, and rings one doorbell. If the device's queue is full, the port posts them
  // later. The caller polls the port afterwards, unless that is mapped().
  virtual void post(std::span<const Write> writes) = 0;

  // If the port is mapped(), arrivals come by this poll(), when the descriptor is readable. It is
  // constant once the pair is connected.
  virtual int wait_fd() const { return -1; }
  virtual void poll() {}
};

// One thread's means to write, and be written to, on one fabric. It serves any number of peers.
// Destroying it waits for the pairs that linger.
class WritePort {
 public:
  enum class Role { kDialer, kAcceptor };

  static constexpr int64_t kLingerNs = 2'000'000'000;

  virtual ~WritePort() = default;

  // "local", "srd", "efa-direct", "verbs" or "tcp".
  virtual std::string_view name() const = 0;
  // Ports of one family take each other's offers.
  virtual std::string_view family() const { return name(); }
  // Whether an outbox is the peer's inbox itself. Then a write lands once, before post() returns.
  virtual bool mapped() const { return false; }

  // `ring_bytes` is a multiple of 4 KiB, and the same at both ends. Throws Error if the port is
  // full, counting the pairs that linger.
  virtual std::unique_ptr<RingPair> open(Role role, size_t ring_bytes,
                                         RingPair::Handler& handler) = 0;

  // Does a bounded amount of work, and returns whether there was any. Call it whenever wait_fd() is
  // readable, and at least once a second.
  virtual bool poll() = 0;
  // Constant for the object's life.
  virtual int wait_fd() const = 0;
  // True if wait_fd() is quiet, and will turn readable when poll() has work. Otherwise poll again.
  virtual bool prepare_wait() = 0;
};

}  // namespace stele::rdma
