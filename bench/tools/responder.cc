// The ceiling for any server: it reads requests and writes replies, and does nothing in between.
// Every GET gets the same value, PING gets PONG, and everything else gets OK.

#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "bench/tools/scanner.h"
#include "bench/tools/socket.h"

namespace stele::bench {
namespace {

class Responder {
 public:
  Responder(uint16_t port, size_t value_bytes)
      : listener_(listen_on_loopback(port)),
        value_reply_("$" + std::to_string(value_bytes) + "\r\n") {
    value_reply_.append(value_bytes, 'x').append("\r\n");
    poller_.add(listener_, nullptr);
  }

  [[noreturn]] void run() {
    for (;;) {
      for (const epoll_event& event : poller_.wait(-1)) {
        auto* const caller = static_cast<Caller*>(event.data.ptr);
        if (caller == nullptr) {
          admit();
        } else if (!serve(*caller, event.events)) {
          callers_.erase(caller);
        }
      }
    }
  }

 private:
  struct Caller {
    Fd socket;
    Scanner scanner;
    Output output;
    bool watching_output = false;
    int64_t arguments_left = 0;
    char command = 0;  // the first letter of its name
  };

  void admit() {
    auto caller = std::make_unique<Caller>(Caller{accept_from(listener_)});
    Caller* const key = caller.get();
    poller_.add(key->socket, key);
    callers_.emplace(key, std::move(caller));
  }

  bool serve(Caller& caller, uint32_t events) {
    if (events != EPOLLOUT) {
      const auto bytes = receive(caller.socket, buffer_);
      if (!bytes) return false;
      caller.scanner.feed(*bytes, [&](const Item& item) { take(caller, item); });
    }
    if (!caller.output.flush(caller.socket, SIZE_MAX)) return false;
    if (caller.watching_output == caller.output.empty()) {
      caller.watching_output = !caller.output.empty();
      poller_.watch_output(caller.socket, &caller, caller.watching_output);
    }
    return true;
  }

  void take(Caller& caller, const Item& item) {
    if (item.type == '*') {
      caller.arguments_left = item.length;
      caller.command = 0;
      return;
    }
    if (caller.command == 0) caller.command = item.first_byte;
    if (--caller.arguments_left > 0) return;
    switch (caller.command) {
      case 'G':
        return caller.output.borrow(value_reply_);
      case 'P':
        return caller.output.copy("+PONG\r\n");
      case 'C':  // redis-benchmark opens with CONFIG GET, and takes an array or an error
        return caller.output.copy("-ERR there are no settings\r\n");
      default:
        return caller.output.copy("+OK\r\n");
    }
  }

  Fd listener_;
  std::string value_reply_;
  Poller poller_;
  std::vector<char> buffer_ = std::vector<char>(kChunkBytes);
  std::unordered_map<Caller*, std::unique_ptr<Caller>> callers_;
};

}  // namespace
}  // namespace stele::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: stele-responder PORT VALUE_BYTES\n", stderr);
    return 2;
  }
  try {
    stele::bench::Responder(static_cast<uint16_t>(std::stoul(argv[1])), std::stoul(argv[2])).run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stele-responder: %s\n", error.what());
    return 1;
  }
}
