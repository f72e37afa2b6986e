// Asks the proxy at the other end of a socket for a link, if there is such a proxy.
#pragma once

#include "preload/descriptors.h"

namespace stele::preload {

// Call it before each write to a socket that has no link. Now and then it tries for one, which
// takes a few milliseconds at most, sends nothing on `fd` and leaves no descriptor open.
void count_write(int fd, Descriptor& descriptor);

}  // namespace stele::preload
