#include "tests/socket_calls/calls.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <climits>

// What _FORTIFY_SOURCE turns the plain calls into.
extern "C" {
ssize_t __read_chk(int, void*, size_t, size_t);
ssize_t __recv_chk(int, void*, size_t, size_t, int);
ssize_t __recvfrom_chk(int, void*, size_t, size_t, int, sockaddr*, socklen_t*);
}

namespace stele::socket_calls {
namespace {

using Buffer = std::span<char>;
using Bytes = std::string_view;

// Three parts, of which the middle one is empty. The last lies apart from the first in memory, so
// that a copy which ignores the boundaries shows.
class Vectors {
 public:
  explicit Vectors(Bytes bytes) : tail_(bytes.substr(bytes.size() / 3)) {
    parts_ = {{{const_cast<char*>(bytes.data()), bytes.size() / 3},
               {nullptr, 0},
               {tail_.data(), tail_.size()}}};
  }

  iovec* parts() { return parts_.data(); }
  static constexpr int kCount = 3;

  // Puts what a read left in the last part back behind the first.
  ssize_t gather(ssize_t result) {
    const size_t head = parts_[0].iov_len;
    if (result > static_cast<ssize_t>(head)) {
      tail_.copy(static_cast<char*>(parts_[0].iov_base) + head, result - head);
    }
    return result;
  }

 private:
  std::string tail_;
  std::array<iovec, kCount> parts_;
};

ssize_t by_readv(int fd, Buffer into, int) {
  Vectors vectors({into.data(), into.size()});
  return vectors.gather(readv(fd, vectors.parts(), Vectors::kCount));
}

// TCP gives no address and a Unix socket may give one, but both set the length.
ssize_t by_recvfrom(int fd, Buffer into, int flags) {
  sockaddr_storage from;
  socklen_t length = sizeof from;
  const ssize_t result =
      recvfrom(fd, into.data(), into.size(), flags, reinterpret_cast<sockaddr*>(&from), &length);
  require(result < 0 || length < sizeof from, "the address's length was not set");
  return result;
}

ssize_t by_recvmsg(int fd, Buffer into, int flags) {
  Vectors vectors({into.data(), into.size()});
  sockaddr_storage from;
  alignas(cmsghdr) char control[64];
  msghdr message{.msg_name = &from,
                 .msg_namelen = sizeof from,
                 .msg_iov = vectors.parts(),
                 .msg_iovlen = Vectors::kCount,
                 .msg_control = control,
                 .msg_controllen = sizeof control,
                 .msg_flags = MSG_TRUNC};
  const ssize_t result = recvmsg(fd, &message, flags);
  if (result < 0) return result;
  require(message.msg_namelen < sizeof from, "msg_namelen was not set");
  require(message.msg_controllen == 0, "msg_controllen was not cleared");
  require(message.msg_flags == 0, "msg_flags was not cleared");
  return vectors.gather(result);
}

ssize_t by_splice_out(int fd, Buffer into, int) {
  const Pipe pipe;
  const ssize_t moved = splice(fd, nullptr, pipe.in.get(), nullptr, into.size(), 0);
  if (moved > 0) expect_result(read(pipe.out.get(), into.data(), moved), moved);
  return moved;
}

ssize_t by_writev(int fd, Bytes bytes, int) {
  Vectors vectors(bytes);
  return writev(fd, vectors.parts(), Vectors::kCount);
}

ssize_t by_sendmsg(int fd, Bytes bytes, int flags) {
  Vectors vectors(bytes);
  const msghdr message{.msg_iov = vectors.parts(), .msg_iovlen = Vectors::kCount};
  return sendmsg(fd, &message, flags);
}

ssize_t by_sendfile(int fd, Bytes bytes, int) {
  return sendfile(fd, file_holding(bytes).get(), nullptr, bytes.size());
}

ssize_t by_splice_in(int fd, Bytes bytes, int) {
  const Pipe pipe;
  bytes = bytes.substr(0, PIPE_BUF);
  expect_result(write(pipe.in.get(), bytes.data(), bytes.size()), std::ssize(bytes));
  return splice(pipe.out.get(), nullptr, fd, nullptr, bytes.size(), 0);
}

constexpr ReadCall kReads[] = {
    {"read", false, [](int fd, Buffer b, int) { return read(fd, b.data(), b.size()); }},
    {"__read_chk", false,
     [](int fd, Buffer b, int) { return __read_chk(fd, b.data(), b.size(), b.size()); }},
    {"readv", false, by_readv},
    {"recv", true, [](int fd, Buffer b, int f) { return recv(fd, b.data(), b.size(), f); }},
    {"__recv_chk", true,
     [](int fd, Buffer b, int f) { return __recv_chk(fd, b.data(), b.size(), b.size(), f); }},
    {"recvfrom", true, by_recvfrom},
    {"__recvfrom_chk", true,
     [](int fd, Buffer b, int f) {
       return __recvfrom_chk(fd, b.data(), b.size(), b.size(), f, nullptr, nullptr);
     }},
    {"recvmsg", true, by_recvmsg},
};

constexpr WriteCall kWrites[] = {
    {"write", false, [](int fd, Bytes b, int) { return write(fd, b.data(), b.size()); }},
    {"writev", false, by_writev},
    {"send", true, [](int fd, Bytes b, int f) { return send(fd, b.data(), b.size(), f); }},
    {"sendto", true,
     [](int fd, Bytes b, int f) { return sendto(fd, b.data(), b.size(), f, nullptr, 0); }},
    {"sendmsg", true, by_sendmsg},
};

constexpr ReadCall kHiddenReads[] = {
    {"SYS_read", false,
     [](int fd, Buffer b, int) { return syscall(SYS_read, fd, b.data(), b.size()); }},
    {"splice from the socket", false, by_splice_out},
};

constexpr WriteCall kHiddenWrites[] = {
    {"SYS_write", false,
     [](int fd, Bytes b, int) { return syscall(SYS_write, fd, b.data(), b.size()); }},
    {"sendfile", false, by_sendfile},
    {"splice to the socket", false, by_splice_in},
};

template <typename Call, size_t kSize>
const Call& one_of(const Call (&calls)[kSize], Random& random, bool needs_flags = false) {
  for (;;) {
    const Call& call = calls[random.below(kSize)];
    if (call.takes_flags || !needs_flags) return call;
  }
}

}  // namespace

const ReadCall& any_read(Random& random) { return one_of(kReads, random); }
const ReadCall& read_with_flags(Random& random) { return one_of(kReads, random, true); }
const WriteCall& any_write(Random& random) { return one_of(kWrites, random); }
const WriteCall& write_with_flags(Random& random) { return one_of(kWrites, random, true); }
const ReadCall& hidden_read(Random& random) { return one_of(kHiddenReads, random); }
const WriteCall& hidden_write(Random& random) { return one_of(kHiddenWrites, random); }

Pipe::Pipe() {
  int ends[2];
  must(pipe2(ends, O_CLOEXEC));
  out = Fd(ends[0]);
  in = Fd(ends[1]);
}

Fd file_holding(std::string_view bytes) {
  Fd file = must_open(memfd_create("socket-calls", 0));
  expect_result(pwrite(file.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  return file;
}

}  // namespace stele::socket_calls
