#pragma once

#include <sys/uio.h>

#include <optional>
#include <span>

namespace stele::net {

// Gives a socket references to the pages that hold `pieces`, in place of a copy. The bytes must
// never change again. Returns as sendmsg() does, or nothing if the kernel will not do it.
std::optional<ssize_t> send_pages(int socket, std::span<const iovec> pieces);

}  // namespace stele::net
