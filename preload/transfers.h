// Reads and writes of any descriptor. `call` makes the application's own call, and is all that
// happens for a descriptor with no link. `flags` are those of send() and recv().
#pragma once

#include <sys/ioctl.h>
#include <sys/socket.h>

#include <climits>

#include "preload/connection.h"
#include "preload/libc.h"
#include "preload/linking.h"

namespace stele::preload {

// Empty if the kernel would refuse the count.
inline std::span<const iovec> as_pieces(const iovec* pieces, size_t count) {
  return {pieces, count <= IOV_MAX ? count : 0};
}

template <typename Call>
ssize_t write_pieces(int fd, std::span<const iovec> pieces, int flags, Call call) {
  Descriptor* socket = find_socket(fd);
  if (socket == nullptr) return call();
  std::optional<Connection> connection = Connection::find(fd);
  if (!connection) count_write(fd, *socket);
  if (!connection || (flags & ~(MSG_NOSIGNAL | MSG_DONTWAIT)) != 0 || !connection->write(pieces)) {
    return call();
  }
  size_t bytes = 0;
  for (const iovec& piece : pieces) bytes += piece.iov_len;
  return static_cast<ssize_t>(bytes);
}

// `from_ring` is called if the bytes came from there.
template <typename Call, typename FromRing>
ssize_t read_pieces(int fd, std::span<const iovec> into, int flags, Call call, FromRing from_ring) {
  constexpr int kKnownFlags =
      MSG_PEEK | MSG_DONTWAIT | MSG_WAITALL | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC;
  Descriptor* socket = find_socket(fd);
  if (socket == nullptr || (flags & ~kKnownFlags) != 0) return call();
  std::optional<Connection> connection = Connection::find(fd);
  std::optional<size_t> bytes = connection ? connection->read(into, flags) : std::nullopt;
  if (!bytes) {
    const ssize_t result = (Sleeper(socket), call());
    if (result > 0 && connection) connection->note_socket_read();
    if (result != 0 || !connection) return result;
    // A proxy that was killed may have made an offer just before.
    bytes = connection->read(into, (flags & ~MSG_WAITALL) | MSG_DONTWAIT);
  }
  if (bytes) from_ring();
  return static_cast<ssize_t>(bytes.value_or(0));
}

template <typename Call>
ssize_t read_pieces(int fd, std::span<const iovec> into, int flags, Call call) {
  return read_pieces(fd, into, flags, call, [] {});
}

// FIONREAD.
inline int count_readable(int fd, int* bytes) {
  std::optional<Connection> connection = Connection::find(fd);
  if (!connection || connection->offer().idle() || !connection->confirm()) {
    return libc::ioctl(fd, FIONREAD, bytes);
  }
  while (true) {
    const bypass::Offer offer = connection->settled_offer();
    if (libc::ioctl(fd, FIONREAD, bytes) != 0) return -1;
    // Bytes that were taken back meanwhile would be counted twice.
    if (connection->offer().head() != offer.head()) continue;
    if (offer.length() > 0 && !connection->end().socket_is_next()) {
      *bytes = static_cast<int>(offer.length());
    }
    return 0;
  }
}

}  // namespace stele::preload
