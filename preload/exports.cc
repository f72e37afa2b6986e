// The calls that the library intercepts, and so all that it exports. Each puts its arguments into
// the common form. Whatever is unusual about them is left to the kernel.
#include <cstdarg>
#include <cstdlib>

#include "preload/transfers.h"
#include "preload/wait_sets.h"

namespace stele::preload {
namespace {

constexpr timespec kNoWait{};

int64_t timeout_of(int milliseconds) {
  return milliseconds < 0 ? kNoTimeout : milliseconds * kMillisecond;
}

// Only whether it is zero, short or long matters. One that is invalid counts as short.
int64_t timeout_of(const timespec* timeout) {
  if (timeout == nullptr || timeout->tv_sec > 0) return kNoTimeout;
  return timeout->tv_sec == 0 && timeout->tv_nsec >= 0 ? timeout->tv_nsec : 1;
}

template <typename Call>
int wait_selecting(int count, fd_set* reads, fd_set* writes, fd_set* errors, int64_t timeout_ns,
                   Call call) {
  if (count <= 0 || count > FD_SETSIZE || reads == nullptr) return call(true);
  SelectSet set(count, reads, writes, errors, call);
  return wait_for(set, timeout_ns);
}

// Flags that leave the call to the kernel.
constexpr int kUnusual = MSG_OOB;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int socket(int domain, int type, int protocol) noexcept {
  const int fd = libc::socket(domain, type, protocol);
  const bool may_link = (domain == AF_INET || domain == AF_INET6 || domain == AF_UNIX) &&
                        (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM;
  if (Descriptor* descriptor = find_descriptor(fd)) {
    descriptor->note_socket(may_link ? cookie_of(fd) : 0, domain == AF_UNIX);
  }
  return fd;
}

int close(int fd) {
  note_closed(fd);
  return libc::close(fd);
}

int dup2(int from, int to) noexcept {
  if (from != to) note_closed(to);
  return libc::dup2(from, to);
}

int dup3(int from, int to, int flags) noexcept {
  if (from != to) note_closed(to);
  return libc::dup3(from, to, flags);
}

int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return request == FIONREAD ? count_readable(fd, static_cast<int*>(argument))
                             : libc::ioctl(fd, request, argument);
}

ssize_t read(int fd, void* into, size_t bytes) {
  const iovec piece{into, bytes};
  return read_pieces(fd, {&piece, 1}, 0, [&] { return libc::read(fd, into, bytes); });
}

ssize_t readv(int fd, const iovec* into, int count) {
  return read_pieces(fd, as_pieces(into, count), 0, [&] { return libc::readv(fd, into, count); });
}

ssize_t recv(int fd, void* into, size_t bytes, int flags) {
  const iovec piece{into, bytes};
  return read_pieces(fd, {&piece, 1}, flags, [&] { return libc::recv(fd, into, bytes, flags); });
}

// TCP names no sender, and a Unix socket names its peer.
static void name_sender(int fd, void* name, socklen_t* length) {
  if (name == nullptr || length == nullptr) return;
  const SavedErrno saved;
  if (!descriptors[fd].is_unix || getpeername(fd, static_cast<sockaddr*>(name), length) != 0) {
    *length = 0;
  }
}

ssize_t recvfrom(int fd, void* into, size_t bytes, int flags, sockaddr* name, socklen_t* length) {
  const iovec piece{into, bytes};
  return read_pieces(
      fd, {&piece, 1}, flags, [&] { return libc::recvfrom(fd, into, bytes, flags, name, length); },
      [&] { name_sender(fd, name, length); });
}

ssize_t recvmsg(int fd, msghdr* message, int flags) {
  const auto call = [&] { return libc::recvmsg(fd, message, flags); };
  if (find_socket(fd) == nullptr || message == nullptr) return call();
  return read_pieces(fd, as_pieces(message->msg_iov, message->msg_iovlen), flags, call, [&] {
    name_sender(fd, message->msg_name, &message->msg_namelen);
    message->msg_controllen = 0;
    message->msg_flags = flags & MSG_CMSG_CLOEXEC;
  });
}

ssize_t write(int fd, const void* from, size_t bytes) {
  const iovec piece{const_cast<void*>(from), bytes};
  return write_pieces(fd, {&piece, 1}, 0, [&] { return libc::write(fd, from, bytes); });
}

ssize_t writev(int fd, const iovec* from, int count) {
  return write_pieces(fd, as_pieces(from, count), 0, [&] { return libc::writev(fd, from, count); });
}

ssize_t send(int fd, const void* from, size_t bytes, int flags) {
  const iovec piece{const_cast<void*>(from), bytes};
  return write_pieces(fd, {&piece, 1}, flags, [&] { return libc::send(fd, from, bytes, flags); });
}

ssize_t sendto(int fd, const void* from, size_t bytes, int flags, const sockaddr* name,
               socklen_t length) {
  const iovec piece{const_cast<void*>(from), bytes};
  return write_pieces(fd, {&piece, 1}, name == nullptr ? flags : kUnusual,
                      [&] { return libc::sendto(fd, from, bytes, flags, name, length); });
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  const auto call = [&] { return libc::sendmsg(fd, message, flags); };
  if (find_socket(fd) == nullptr || message == nullptr) return call();
  const bool plain = message->msg_name == nullptr && message->msg_controllen == 0;
  return write_pieces(fd, as_pieces(message->msg_iov, message->msg_iovlen),
                      plain ? flags : kUnusual, call);
}

int poll(pollfd* entries, nfds_t count, int timeout_ms) {
  PollSet set(entries, count,
              [&](bool sleeps) { return libc::poll(entries, count, sleeps ? timeout_ms : 0); });
  return wait_for(set, timeout_of(timeout_ms));
}

int ppoll(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  PollSet set(entries, count, [&](bool sleeps) {
    return libc::ppoll(entries, count, sleeps ? timeout : &kNoWait, mask);
  });
  return wait_for(set, timeout_of(timeout));
}

int select(int count, fd_set* reads, fd_set* writes, fd_set* errors, timeval* timeout) {
  const timespec given{timeout != nullptr ? timeout->tv_sec : 1,
                       timeout != nullptr ? timeout->tv_usec % 1'000'000 * kMicrosecond : 0};
  const int64_t timeout_ns =
      timeout != nullptr && timeout->tv_usec >= 1'000'000 ? kNoTimeout : timeout_of(&given);
  return wait_selecting(count, reads, writes, errors, timeout_ns, [&](bool sleeps) {
    timeval none{};
    return libc::select(count, reads, writes, errors, sleeps ? timeout : &none);
  });
}

int pselect(int count, fd_set* reads, fd_set* writes, fd_set* errors, const timespec* timeout,
            const sigset_t* mask) {
  return wait_selecting(count, reads, writes, errors, timeout_of(timeout), [&](bool sleeps) {
    return libc::pselect(count, reads, writes, errors, sleeps ? timeout : &kNoWait, mask);
  });
}

int epoll_create(int size) noexcept {
  const int fd = libc::epoll_create(size);
  note_epoll_created(fd);
  return fd;
}

int epoll_create1(int flags) noexcept {
  const int fd = libc::epoll_create1(flags);
  note_epoll_created(fd);
  return fd;
}

int epoll_ctl(int epoll_fd, int operation, int fd, epoll_event* event) noexcept {
  const int result = libc::epoll_ctl(epoll_fd, operation, fd, event);
  if (result == 0) note_epoll_control(epoll_fd, operation, fd, event);
  return result;
}

int epoll_wait(int epoll_fd, epoll_event* events, int max_events, int timeout_ms) {
  EpollSet set(epoll_fd, events, max_events, [&](bool sleeps) {
    return libc::epoll_wait(epoll_fd, events, max_events, sleeps ? timeout_ms : 0);
  });
  return wait_for(set, timeout_of(timeout_ms));
}

int epoll_pwait(int epoll_fd, epoll_event* events, int max_events, int timeout_ms,
                const sigset_t* mask) {
  EpollSet set(epoll_fd, events, max_events, [&](bool sleeps) {
    return libc::epoll_pwait(epoll_fd, events, max_events, sleeps ? timeout_ms : 0, mask);
  });
  return wait_for(set, timeout_of(timeout_ms));
}

int epoll_pwait2(int epoll_fd, epoll_event* events, int max_events, const timespec* timeout,
                 const sigset_t* mask) {
  EpollSet set(epoll_fd, events, max_events, [&](bool sleeps) {
    return libc::epoll_pwait2(epoll_fd, events, max_events, sleeps ? timeout : &kNoWait, mask);
  });
  return wait_for(set, timeout_of(timeout));
}

// What programs built with _FORTIFY_SOURCE call. `room` is the size of the buffer.

ssize_t __read_chk(int fd, void* into, size_t bytes, size_t room) {
  if (bytes > room) abort();
  return read(fd, into, bytes);
}

ssize_t __recv_chk(int fd, void* into, size_t bytes, size_t room, int flags) {
  if (bytes > room) abort();
  return recv(fd, into, bytes, flags);
}

ssize_t __recvfrom_chk(int fd, void* into, size_t bytes, size_t room, int flags, sockaddr* name,
                       socklen_t* length) {
  if (bytes > room) abort();
  return recvfrom(fd, into, bytes, flags, name, length);
}

int __poll_chk(pollfd* entries, nfds_t count, int timeout_ms, size_t room) {
  if (count > room / sizeof *entries) abort();
  return poll(entries, count, timeout_ms);
}

int __ppoll_chk(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask,
                size_t room) {
  if (count > room / sizeof *entries) abort();
  return ppoll(entries, count, timeout, mask);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace stele::preload
