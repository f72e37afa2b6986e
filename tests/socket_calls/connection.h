// Moves a conversation over a socket, by calls of random forms and sizes, and checks each outcome.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/socket_calls/calls.h"
#include "tests/socket_calls/conversation.h"

namespace stele::socket_calls {

// Spins or sleeps for up to 500 µs, often for about as long as a reply stays on offer.
void pause_briefly(Random& random);

// How many calls it takes to move some bytes is up to the kernel, so those choices come from the
// connection's own generators. What is said comes from the caller's `plan`, and is repeatable.
class Connection {
 public:
  Connection(Fd connected, std::string key, uint64_t seed);

  Fd socket;
  Conversation talk;
  // Mixes in calls that a preloaded library cannot see, while the socket is blocking.
  bool uses_hidden_calls = false;

  int fd() const { return socket.get(); }
  void set_blocking(bool blocking);

  // These move exactly so many bytes: by default all that are unsent, or owed.
  void send(size_t size);
  void send() { send(talk.unsent().size()); }
  void receive(size_t size);
  void receive() { receive(talk.owed()); }
  void settle();
  void round_trips(Random& plan, size_t count);

  // One call that does not wait. Each returns how many bytes it moved, which is 0 for EAGAIN.
  size_t write_now();
  size_t read_now(size_t room);
  // For a socket that has been reported readable. Returns whether the read filled its buffer.
  bool read_reported();

  // For a command whose reply, a number or a bulk string, is not known beforehand.
  std::string ask(Words words);

  void expect_quiet();
  void expect_end();

 private:
  size_t write_once(const WriteCall& call, size_t size, int flags);
  size_t read_once(const ReadCall& call, size_t room, int flags);
  void receive_some(size_t limit);
  void maybe_pause(Random& random) const;

  Random writing_, reading_;
  size_t pause_odds_;
  bool blocking_;
  std::vector<char> buffer_;
};

}  // namespace stele::socket_calls
