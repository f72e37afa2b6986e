// The one seam between Stele and a fabric: export memory, exchange addresses, read, poll.
//
//   proxy                                        server
//   Endpoint::address() ───────────────────────▶ Exporter::admit()
//   Endpoint::connect() ◀─────────────────────── Admission::ticket()
//   Endpoint::post(), Endpoint::poll()           (nothing)
//
// Addresses and tickets are opaque bytes that travel over the session's RESP connection. They come
// from another process, so a back end checks them before use.
//
// Threading: every object belongs to one thread, and no call blocks.
// Errors: set-up calls throw Error with a message for the operator. The data path does not throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace stele::rdma {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A sleep that only a readable wait_fd() needs to end.
inline constexpr int64_t kUntilReadable = std::numeric_limits<int64_t>::max();

// One reader's right to read the arena. Destroying it releases what the reader held at the server,
// such as its address handle. It must not outlive its Exporter.
class Admission {
 public:
  virtual ~Admission() = default;
  virtual std::string ticket() const = 0;
};

// The server's side of one fabric: the arena, registered once for remote read only.
class Exporter {
 public:
  virtual ~Exporter() = default;

  // "local", "efa-direct", "efa", "srd", "verbs", "shm" or "tcp". Both sides must have equal names.
  virtual std::string_view name() const = 0;

  // On return the reader may post reads.
  virtual std::unique_ptr<Admission> admit(std::string_view reader_address) = 0;

  // Serves handshakes, and reads where the provider needs the target's help. Returns how many
  // nanoseconds the caller may sleep before the next call. Also call it after admit() and whenever
  // wait_fd() is readable.
  virtual int64_t progress() = 0;

  // Constant for the object's life; -1 if the fabric has none.
  virtual int wait_fd() const = 0;
};

// A reader's handle on one server's arena. It must not outlive its Endpoint. It may be destroyed
// with reads in flight; those still complete, or fail, through Endpoint::poll().
class Peer {
 public:
  enum class State { kConnecting, kReady, kFailed };

  virtual ~Peer() = default;

  // Advances the connection. kFailed is final: attach afresh to get a new ticket.
  virtual State state() = 0;
  virtual std::string failure() const = 0;
  // The arena, if it is mapped into this process. Read it only through Reader, which has the
  // fences.
  virtual const char* mapping() const { return nullptr; }
};

struct Read {
  Peer* peer;       // in state kReady
  uint64_t offset;  // from the arena's start; the caller has checked the range
  char* into;       // inside Endpoint::landing(), unless Limits::synchronous
  uint32_t bytes;   // 1 to Limits::max_read_bytes
  uint32_t tag;     // below Limits::queue_depth, and unique among the reads in flight
};

struct Completion {
  uint32_t tag;
  bool ok;
};

struct Limits {
  uint32_t max_read_bytes;
  uint32_t queue_depth;  // the most reads that may be in flight
  // post() itself copies every read, to any address, and no completion follows.
  bool synchronous;
};

// The proxy's side of one fabric. One endpoint reads from any number of servers.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  virtual std::string_view name() const = 0;
  virtual std::string device() const = 0;  // empty if the fabric has none
  virtual std::string address() const = 0;
  virtual Limits limits() const = 0;

  // Registered memory for reads to land in, owned by the endpoint. Empty if synchronous.
  virtual std::span<char> landing() = 0;

  virtual std::unique_ptr<Peer> connect(std::string_view ticket, uint64_t arena_bytes) = 0;

  // As connect(), given the IP address at which the session's RESP connection reached the server.
  // A `tcp` server that listens on every address cannot say which of them this reader can reach.
  virtual std::unique_ptr<Peer> connect_at(std::string_view /*server_ip*/, std::string_view ticket,
                                           uint64_t arena_bytes) {
    return connect(ticket, arena_bytes);
  }

  // Posts a prefix of `reads` with one doorbell and returns its length; the rest met a full queue
  // or a peer that is not ready, and may be offered again after poll(). Each posted read gets at
  // most one completion, in any order. Until then its bytes and its tag are the device's.
  virtual size_t post(std::span<const Read> reads) = 0;
  virtual size_t poll(std::span<Completion> completions) = 0;

  // The likely cause and fix of the latest failed completion.
  virtual std::string last_error() const = 0;

  // Constant for the object's life; -1 if the fabric has none.
  virtual int wait_fd() const = 0;

  // True if wait_fd() will turn readable when poll() has work; false if the caller must poll. With
  // no read in flight, calling it is what makes a readable wait_fd() quiet again.
  virtual bool prepare_wait() = 0;
};

}  // namespace stele::rdma
