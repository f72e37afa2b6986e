// One end of a simulated pair of rings, and the news that waits for its process to poll.
#pragma once

#include <deque>
#include <utility>

#include "rdma/write_port.h"
#include "tests/sim/host.h"

namespace stele::sim {

struct RingEnd;

// What a poll tells a pair's handler.
struct PairNews {
  enum class Kind { kConnected, kArrival, kWritten, kFailure };

  std::shared_ptr<RingEnd> end;
  Kind kind;
  uint16_t signal = 0;
};

// The queue behind one descriptor.
struct NewsQueue {
  void add(PairNews news) {
    waiting.push_back(std::move(news));
    if (armed) host.make_readable(fd);
    armed &= always_armed;
  }
  // Takes as much as one poll does. Returns whether there was any.
  bool deliver(Dice& dice);

  Host& host;
  int fd;
  bool always_armed;
  bool armed = always_armed;
  bool closed = false;
  std::deque<PairNews> waiting{};
};

// A write, with the bytes that it had when it was posted.
struct Packet {
  bool overlaps(const Packet& other) const {
    return offset < other.offset + other.bytes.size() && other.offset < offset + bytes.size();
  }

  size_t offset;
  std::string bytes;
  uint16_t signal;
};

// What writes under way touch, which may outlast the pair and its process.
struct RingEnd : std::enable_shared_from_this<RingEnd> {
  bool is_open() const { return handler != nullptr; }
  void tell(PairNews::Kind kind, uint16_t signal = 0) {
    if (!is_open()) return;
    if (kind == PairNews::Kind::kArrival && std::exchange(awaits_first_write, false))
      queue->add({shared_from_this(), PairNews::Kind::kConnected});
    queue->add({shared_from_this(), kind, signal});
  }
  void fail() {
    if (!std::exchange(failed, true)) tell(PairNews::Kind::kFailure);
  }
  void place(const Packet& packet, size_t from, size_t to) {
    if (is_open()) packet.bytes.copy(inbox.data() + packet.offset + from, to - from, from);
  }

  Dice dice{0};
  bool is_server = false;
  rdma::RingPair::Handler* handler = nullptr;  // null once the pair is destroyed
  std::shared_ptr<NewsQueue> queue;
  std::vector<char> inbox;
  std::vector<char> outbox;
  bool awaits_first_write = false;  // to hear that it is connected
  bool connected = false;
  bool failed = false;
  size_t writes_under_way = 0;
  // Copies of writes that have landed here, each waiting for its place to be written again.
  std::vector<std::shared_ptr<const Packet>> in_wait;
};

}  // namespace stele::sim
