// Two ends of a stream, and a fabric between them that does whatever it is told to.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <string>
#include <vector>

#include "rdma/stream/duplex.h"

namespace stele::rdma::stream {

struct Flight {
  Write write;
  std::string bytes;        // as they were posted
  size_t landed_bytes = 0;  // from the end, so that the header comes last
  bool signalled = false;
};

// One end, and the writes that it has posted.
struct End {
  explicit End(const Format& format)
      : inbox(format.ring_bytes), outbox(format.ring_bytes), duplex(format, inbox, outbox) {}

  void post() {
    for (const Write& write : duplex.take_writes()) {
      ASSERT_GT(write.bytes, 0U);
      ASSERT_LE(write.offset + write.bytes, outbox.size());
      if (!failed) flights.push_back({write, std::string(&outbox[write.offset], write.bytes)});
    }
    ASSERT_LE(flights.size(), kMaxWritesUnderWay);
  }

  // In two pieces, as a channel would.
  void write(size_t bytes) {
    const std::string_view rest = std::string_view(to_send).substr(sent_bytes, bytes);
    const std::string_view pieces[] = {rest.substr(0, rest.size() / 3),
                                       rest.substr(rest.size() / 3)};
    sent_bytes += duplex.write(pieces);
    post();
  }

  void read(size_t bytes) {
    Receiver& receiver = duplex.receiver();
    if (bytes % 7 == 0 && !receiver.peek().empty()) {
      const std::string_view lent = receiver.peek().substr(0, bytes);
      received += lent;
      receiver.skip(lent.size());
    } else {
      std::vector<char> into(bytes);
      received.append(into.data(), receiver.read(into));
    }
    post();
  }

  void poll() {
    for (const uint16_t signal : std::exchange(arrivals, {})) duplex.on_arrival(signal);
    post();
  }

  void land(Flight& flight, size_t bytes, End& peer) {
    ASSERT_EQ(std::string_view(&outbox[flight.write.offset], flight.write.bytes), flight.bytes)
        << "the outbox changed under the device";
    flight.landed_bytes = std::min(flight.landed_bytes + bytes, flight.bytes.size());
    const size_t from = flight.bytes.size() - flight.landed_bytes;
    flight.bytes.copy(&peer.inbox[flight.write.offset + from], flight.landed_bytes, from);
  }

  // The flight's next step: its bytes, its signal, or its completion.
  void advance(size_t index, size_t bytes, End& peer) {
    Flight& flight = flights[index];
    if (flight.landed_bytes < flight.bytes.size()) return land(flight, bytes, peer);
    if (!std::exchange(flight.signalled, true)) return peer.arrivals.push_back(flight.write.signal);
    const uint16_t signal = flight.write.signal;
    retire(index);
    duplex.on_written(signal);
    post();
  }

  // It may still land, as a ghost.
  void fail(size_t index) {
    failed = true;
    retire(index);
  }

  // A write that is over lands again, or at last, in part or whole.
  void haunt(size_t index, size_t from, size_t bytes, End& peer) {
    const Flight& ghost = ghosts[index];
    const std::string_view part = std::string_view(ghost.bytes).substr(from, bytes);
    char* place = &peer.inbox[ghost.write.offset + from];
    peer.overwritten |= part != std::string_view(place, part.size());
    part.copy(place, part.size());
    if (part.size() == ghost.bytes.size()) peer.arrivals.push_back(ghost.write.signal);
  }

  void retire(size_t index) {
    constexpr size_t kMaxGhosts = 100;
    if (ghosts.size() == kMaxGhosts) ghosts.pop_front();
    ghosts.push_back(std::move(flights[index]));
    flights.erase(flights.begin() + static_cast<ptrdiff_t>(index));
  }

  bool damaged() const { return duplex.receiver().damaged(); }

  std::vector<char> inbox;
  std::vector<char> outbox;
  Duplex duplex;
  std::string to_send;
  size_t sent_bytes = 0;
  std::string received;
  std::vector<Flight> flights;
  std::deque<Flight> ghosts;
  std::vector<uint16_t> arrivals;  // that it has not polled
  bool failed = false;
  bool overwritten = false;  // a ghost has changed its inbox
};

}  // namespace stele::rdma::stream
