// Every form of reading and writing a socket, behind one signature.

#pragma once

#include <sys/types.h>

#include <span>
#include <string_view>

#include "tests/socket_calls/check.h"
#include "tests/socket_calls/random.h"

namespace stele::socket_calls {

struct ReadCall {
  const char* name;
  bool takes_flags;
  ssize_t (*call)(int fd, std::span<char> into, int flags);

  ssize_t operator()(int fd, std::span<char> into, int flags = 0) const {
    calling(name);
    return call(fd, into, flags);
  }
};

struct WriteCall {
  const char* name;
  bool takes_flags;
  ssize_t (*call)(int fd, std::string_view bytes, int flags);

  ssize_t operator()(int fd, std::string_view bytes, int flags = 0) const {
    calling(name);
    return call(fd, bytes, flags);
  }
};

// Calls that a preloaded library can intercept. Those `with_flags` take MSG_DONTWAIT and the like.
const ReadCall& any_read(Random& random);
const ReadCall& read_with_flags(Random& random);
const WriteCall& any_write(Random& random);
const WriteCall& write_with_flags(Random& random);

// Calls that move bytes behind such a library's back. They may move fewer than asked.
const ReadCall& hidden_read(Random& random);
const WriteCall& hidden_write(Random& random);

struct Pipe {
  Pipe();
  Fd out, in;
};

// An anonymous file, positioned at its start, that survives exec.
Fd file_holding(std::string_view bytes);

}  // namespace stele::socket_calls
