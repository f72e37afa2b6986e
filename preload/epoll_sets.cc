#include "preload/epoll_sets.h"

namespace stele::preload {
namespace {

// A descriptor's generation is odd while it is a set that this process was seen to make. Zero for
// any other.
uint64_t id_of_set(int epoll_fd) {
  const Descriptor* set = find_descriptor(epoll_fd);
  const uint64_t generation = set != nullptr ? set->generation.load() : 0;
  return generation % 2 == 1 ? generation << 32 | epoll_fd : 0;
}

// Null if it is in none, or that has been closed.
const Descriptor* set_of(const Descriptor& socket) {
  const uint64_t id = socket.epoll_id;
  const int epoll_fd = static_cast<int>(id & UINT32_MAX);
  return id != 0 && id == id_of_set(epoll_fd) ? find_descriptor(epoll_fd) : nullptr;
}

bool in_common_mode(const Descriptor& socket) {
  return (socket.epoll_events & (EPOLLONESHOT | EPOLLEXCLUSIVE)) == 0 && !socket.in_several_sets;
}

}  // namespace

void note_epoll_created(int epoll_fd) {
  Descriptor* set = find_descriptor(epoll_fd);
  if (set == nullptr) return;
  set->forget_socket();
  set->sleepers = 0;
  set->generation = (set->generation + 1) | 1;
}

void note_closed(int fd) {
  if (id_of_set(fd) != 0) ++descriptors[fd].generation;
}

void note_epoll_control(int epoll_fd, int operation, int fd, const epoll_event* event) {
  Descriptor* socket = find_socket(fd);
  if (socket == nullptr) return;
  const uint64_t id = id_of_set(epoll_fd);
  // A set that was not seen to be made may be a second number for the one on record.
  if (id == 0 || (set_of(*socket) != nullptr && socket->epoll_id != id)) {
    socket->in_several_sets = true;
    return;
  }
  socket->epoll_id.store(0, std::memory_order_release);
  if (operation == EPOLL_CTL_DEL) return;
  socket->epoll_events.store(event->events, std::memory_order_release);
  socket->epoll_data.store(event->data.u64, std::memory_order_release);
  socket->reported_end.store(0, std::memory_order_release);
  socket->epoll_id.store(id, std::memory_order_release);
}

bool epoll_watches(int epoll_fd, const Descriptor& socket) {
  const uint64_t id = socket.epoll_id;
  return id != 0 && id == id_of_set(epoll_fd) && in_common_mode(socket) &&
         (socket.epoll_events & (EPOLLIN | EPOLLRDNORM)) != 0;
}

bool epoll_will_watch(const Descriptor& socket) {
  const Descriptor* set = set_of(socket);
  if (set == nullptr) return !socket.in_several_sets;
  return in_common_mode(socket) && set->sleepers <= 0;
}

}  // namespace stele::preload
