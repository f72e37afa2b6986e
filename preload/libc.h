// The functions that this library stands in front of. A call to one of them by its plain name would
// come back here.
#pragma once

#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <atomic>
#include <cerrno>

namespace stele::preload {

template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  // Another library's constructor may call it before this one's has run.
  Function* get() {
    Function* function = function_.load(std::memory_order_relaxed);
    if (function == nullptr) {
      function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
      function_.store(function, std::memory_order_relaxed);
    }
    return function;
  }
  template <typename... Arguments>
  auto operator()(Arguments... arguments) {
    return get()(arguments...);
  }

 private:
  const char* name_;
  std::atomic<Function*> function_ = nullptr;
};

// clang-format off
#define STELE_INTERCEPTED(X)                                                                  \
  X(socket, int(int, int, int))                                                               \
  X(close, int(int))                                                                          \
  X(dup2, int(int, int))                                                                      \
  X(dup3, int(int, int, int))                                                                 \
  X(ioctl, int(int, unsigned long, ...))                                                      \
  X(read, ssize_t(int, void*, size_t))                                                        \
  X(readv, ssize_t(int, const iovec*, int))                                                   \
  X(recv, ssize_t(int, void*, size_t, int))                                                   \
  X(recvfrom, ssize_t(int, void*, size_t, int, sockaddr*, socklen_t*))                        \
  X(recvmsg, ssize_t(int, msghdr*, int))                                                      \
  X(write, ssize_t(int, const void*, size_t))                                                 \
  X(writev, ssize_t(int, const iovec*, int))                                                  \
  X(send, ssize_t(int, const void*, size_t, int))                                             \
  X(sendto, ssize_t(int, const void*, size_t, int, const sockaddr*, socklen_t))               \
  X(sendmsg, ssize_t(int, const msghdr*, int))                                                \
  X(poll, int(pollfd*, nfds_t, int))                                                          \
  X(ppoll, int(pollfd*, nfds_t, const timespec*, const sigset_t*))                            \
  X(select, int(int, fd_set*, fd_set*, fd_set*, timeval*))                                    \
  X(pselect, int(int, fd_set*, fd_set*, fd_set*, const timespec*, const sigset_t*))           \
  X(epoll_create, int(int))                                                                   \
  X(epoll_create1, int(int))                                                                  \
  X(epoll_ctl, int(int, int, int, epoll_event*))                                              \
  X(epoll_wait, int(int, epoll_event*, int, int))                                             \
  X(epoll_pwait, int(int, epoll_event*, int, int, const sigset_t*))                           \
  X(epoll_pwait2, int(int, epoll_event*, int, const timespec*, const sigset_t*))
// clang-format on

namespace libc {
#define STELE_DECLARE(name, type) inline constinit Next<type> name{#name};  // NOLINT
STELE_INTERCEPTED(STELE_DECLARE)
#undef STELE_DECLARE
}  // namespace libc

// Keeps the library's own system calls from changing errno.
class SavedErrno {
 public:
  SavedErrno() = default;
  SavedErrno(const SavedErrno&) = delete;
  ~SavedErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace stele::preload
