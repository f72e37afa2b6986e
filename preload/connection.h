// A linked socket, for the length of one intercepted call.
#pragma once

#include <optional>
#include <span>

#include "common/base/time.h"
#include "common/bypass/application_end.h"
#include "common/bypass/spin.h"
#include "preload/descriptors.h"
#include "preload/kernel_socket.h"

namespace stele::preload {

int64_t now_ns();

// Long enough for a command that goes to the server.
inline constexpr int64_t kSpinNs = 100 * kMicrosecond;
// Whether this thread's spinning has lately paid.
inline constinit thread_local bypass::SpinCredit spin_credit;

class Connection {
 public:
  using End = bypass::ApplicationEnd<bypass::Link, KernelSocket>;

  // Leaves it unset, so that an array of them costs nothing.
  Connection() = default;
  // Nothing if the descriptor has no link. It makes no system call.
  static std::optional<Connection> find(int fd);

  int fd() const { return fd_; }
  Descriptor& descriptor() const { return descriptors[fd_]; }
  End end() const { return {*link_, {fd_, descriptor().is_unix}}; }
  bypass::Offer offer() const { return end().offer(); }

  // Whether the number still means the linked socket. If not, the link is forgotten.
  bool confirm();
  // The offer, after a brief wait for any bytes that are moving from the ring to the socket.
  bypass::Offer settled_offer() const;
  // Whether the proxy, on another core, is likely to offer bytes within microseconds.
  bool expects_offer() const;

  // Returns whether all of it went by ring. Otherwise none did.
  bool write(std::span<const iovec> pieces);
  // Returns how many bytes the ring gave, after a spin if the call would block. If nothing, the
  // socket must be read. `flags` are those of recv().
  std::optional<size_t> read(std::span<const iovec> into, int flags);
  // Call it after the socket has given bytes.
  void note_socket_read() const;

 private:
  Connection(int fd, bypass::Link* link) : fd_(fd), link_(link), confirmed_(false) {}

  bool may_block(int flags) const;
  void spin_for_offer() const;

  int fd_;
  bypass::Link* link_;
  bool confirmed_;
};

}  // namespace stele::preload
