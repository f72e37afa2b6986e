#include "net/page_sender.h"

#include <fcntl.h>

#include <cerrno>

#include "process/fd.h"

namespace stele::net {
namespace {

// Pages get to a socket only by way of a pipe. It is empty between calls.
struct PagePipe {
  bool open() {
    constexpr int kPipeBytes = 1 << 20;
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0) return false;
    out = process::Fd(ends[0]);
    in = process::Fd(ends[1]);
    fcntl(ends[0], F_SETPIPE_SZ, kPipeBytes);
    return true;
  }

  process::Fd out;
  process::Fd in;
};

}  // namespace

std::optional<ssize_t> send_pages(int socket, std::span<const iovec> pieces) {
  thread_local PagePipe pipe;
  if (!pipe.in && !pipe.open()) return std::nullopt;
  const ssize_t queued = vmsplice(pipe.in.get(), pieces.data(), pieces.size(), SPLICE_F_NONBLOCK);
  if (queued <= 0) return std::nullopt;
  const ssize_t sent = splice(pipe.out.get(), nullptr, socket, nullptr, queued, SPLICE_F_NONBLOCK);
  if (sent == queued) return sent;

  // What the socket had no room for must not reach the next client.
  const int error = errno;
  pipe = {};
  errno = error;
  if (sent < 0 && error != EAGAIN) return std::nullopt;
  return sent;
}

}  // namespace stele::net
