#include "preload/descriptors.h"

#include <sys/mman.h>

#include "preload/libc.h"

namespace stele::preload {

void Descriptor::note_socket(uint64_t new_cookie, bool new_is_unix) {
  forget_socket();
  is_unix = new_is_unix;
  writes = 0;
  sleepers = 0;
  epoll_id = 0;
  in_several_sets = false;
  cookie = new_cookie;
}

void Descriptor::forget_socket() {
  cookie = 0;
  bypass::Link* old = link.exchange(nullptr);
  if (old == nullptr) return;
  const SavedErrno saved;
  // The proxy takes back whatever it has offered, so another copy of the socket loses nothing.
  (void)mmap(old, sizeof *old, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0);
}

uint64_t cookie_of(int fd) {
  const SavedErrno saved;
  uint64_t cookie = 0;
  socklen_t length = sizeof cookie;
  return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &length) == 0 ? cookie : 0;
}

}  // namespace stele::preload
