#include "common/net/splice.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "common/base/fd.h"

namespace stele::net {
namespace {

// Pages get to a socket only by way of a pipe. It is empty between calls.
struct PagePipe {
  bool open() {
    constexpr int kPipeBytes = 1 << 20;
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0) return false;
    out = Fd(ends[0]);
    in = Fd(ends[1]);
    sink = Fd(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    fcntl(ends[0], F_SETPIPE_SZ, kPipeBytes);
    return true;
  }

  Fd out;
  Fd in;
  Fd sink;
};

thread_local PagePipe page_pipe;

}  // namespace

std::optional<ssize_t> send_pages(int socket, std::span<const iovec> pieces) {
  PagePipe& pipe = page_pipe;
  if (!pipe.in && !pipe.open()) return std::nullopt;
  const ssize_t queued = vmsplice(pipe.in.get(), pieces.data(), pieces.size(), SPLICE_F_NONBLOCK);
  if (queued <= 0) return std::nullopt;
  const ssize_t sent = splice(pipe.out.get(), nullptr, socket, nullptr, queued, SPLICE_F_NONBLOCK);
  if (sent == queued) return sent;

  // What the socket had no room for must not reach the next client.
  const int error = errno;
  const ssize_t left = queued - std::max<ssize_t>(sent, 0);
  if (splice(pipe.out.get(), nullptr, pipe.sink.get(), nullptr, left, SPLICE_F_NONBLOCK) != left) {
    pipe = {};
  }
  errno = error;
  if (sent < 0 && error != EAGAIN) return std::nullopt;
  return sent;
}

size_t relay_pages(int from, int to, size_t bytes, std::string& overflow) {
  PagePipe& pipe = page_pipe;
  if (!pipe.in && !pipe.open()) return 0;
  const ssize_t taken = splice(from, nullptr, pipe.in.get(), nullptr, bytes, SPLICE_F_NONBLOCK);
  if (taken <= 0) return 0;
  const ssize_t sent = splice(pipe.out.get(), nullptr, to, nullptr, taken, SPLICE_F_NONBLOCK);
  const size_t left = taken - std::max<ssize_t>(sent, 0);
  if (left == 0) return taken;
  overflow.resize(overflow.size() + left);
  // A pipe gives up all that it holds in one read.
  if (read(pipe.out.get(), &overflow[overflow.size() - left], left) != static_cast<ssize_t>(left)) {
    pipe = {};
    shutdown(to, SHUT_RDWR);
  }
  return taken;
}

}  // namespace stele::net
