#include "rdma/system.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>

#include "rdma/transport.h"

namespace stele::rdma {

Mapping::Mapping(size_t bytes, int protection, int flags, int fd) {
  void* start = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (start != MAP_FAILED) bytes_ = {static_cast<char*>(start), bytes};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

FdSet::FdSet() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw_errno("cannot create an epoll instance");
}

void FdSet::add(int fd, void* owner) {
  if (!try_add(fd, owner)) throw_errno("cannot watch a file descriptor");
}

bool FdSet::try_add(int fd, void* owner) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = owner}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

std::span<void*> FdSet::readable(std::span<void*> owners) const {
  std::array<epoll_event, 64> events;
  const int most = static_cast<int>(std::min(events.size(), owners.size()));
  const int count = epoll_wait(epoll_.get(), events.data(), most, 0);
  owners = owners.first(static_cast<size_t>(std::max(count, 0)));
  for (size_t i = 0; i < owners.size(); ++i) owners[i] = events[i].data.ptr;
  return owners;
}

void FdSet::remove(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

int64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

uint64_t random_u64() {
  uint64_t value = 0;
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno != EINTR) throw_errno("cannot get random bytes");
  }
  return value;
}

std::string errno_text(int error) { return std::generic_category().message(error); }

void throw_errno(std::string_view what) {
  const std::string cause = errno_text(errno);
  throw Error(std::string(what) + ": " + cause);
}

}  // namespace stele::rdma
