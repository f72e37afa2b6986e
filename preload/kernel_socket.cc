#include "preload/kernel_socket.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cstddef>

#include "preload/libc.h"

namespace stele::preload {
namespace {

// The kernel's struct tcp_info as of Linux 4.19. glibc declares only its start.
struct TcpInfo {
  uint8_t state;
  uint8_t before_received[127];
  uint64_t bytes_received;
  uint32_t segments[2];
  uint32_t bytes_not_sent;
  uint8_t before_sent[52];
  uint64_t bytes_sent;  // with those sent again
  uint64_t bytes_sent_again;
};
static_assert(offsetof(TcpInfo, bytes_sent) == 200);

bool get_tcp_info(int fd, TcpInfo& info) {
  socklen_t length = sizeof info;
  return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 && length == sizeof info;
}

bool queue_is_empty(int fd, unsigned long which) {
  int bytes = -1;
  return libc::ioctl(fd, which, &bytes) == 0 && bytes == 0;
}

}  // namespace

bool KernelSocket::caught_up(uint64_t received) const {
  const SavedErrno saved;
  // A Unix socket is charged for its bytes until they are read. Sending none finds a shutdown.
  if (is_unix) {
    return queue_is_empty(fd, SIOCOUTQ) && libc::send(fd, "", 0, MSG_NOSIGNAL | MSG_DONTWAIT) == 0;
  }
  TcpInfo info;
  return get_tcp_info(fd, info) && info.state == TCP_ESTABLISHED &&
         info.bytes_sent - info.bytes_sent_again + info.bytes_not_sent == received;
}

bool KernelSocket::has_input() const {
  const SavedErrno saved;
  return !queue_is_empty(fd, SIOCINQ);
}

bool KernelSocket::drained(uint64_t sent) const {
  const SavedErrno saved;
  // What was sent on a Unix socket has arrived.
  TcpInfo info;
  return (is_unix || (get_tcp_info(fd, info) && info.bytes_received >= sent)) &&
         queue_is_empty(fd, SIOCINQ);
}

}  // namespace stele::preload
