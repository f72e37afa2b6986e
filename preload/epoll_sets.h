// A record of which epoll set each socket is in, since the kernel knows nothing of offers and a
// wait must add their events itself. Only a socket that is in one set, in the common modes, is
// watched. The replies of any other come on the socket.
#pragma once

#include <sys/epoll.h>

#include "preload/descriptors.h"

namespace stele::preload {

// The number has been given to a new set, or no longer means what it did.
void note_epoll_created(int epoll_fd);
void note_closed(int fd);
// After an epoll_ctl() that succeeded.
void note_epoll_control(int epoll_fd, int operation, int fd, const epoll_event* event);

// Whether a wait on this set is to report the socket's offers.
bool epoll_watches(int epoll_fd, const Descriptor& socket);
// False if an offer would go unnoticed by the set that the socket is in.
bool epoll_will_watch(const Descriptor& socket);

}  // namespace stele::preload
