// Moves bytes to a socket without copying them.
#pragma once

#include <sys/uio.h>

#include <optional>
#include <span>
#include <string>

namespace stele::net {

// Gives a socket references to the pages that hold `pieces`, in place of a copy. The bytes must
// never change again. Returns as sendmsg() does, or nothing if the kernel will not do it.
std::optional<ssize_t> send_pages(int socket, std::span<const iovec> pieces);

// Takes up to `bytes` that have arrived at socket `from`, and returns how many. Those for which
// `to` has no room are appended to `overflow`. Trouble on either socket is left for its next use to
// find.
size_t relay_pages(int from, int to, size_t bytes, std::string& overflow);

}  // namespace stele::net
