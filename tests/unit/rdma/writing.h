// Drives write ports as the programs do, and records what their pairs are told.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rdma/system.h"
#include "rdma/write_ports.h"

namespace stele::rdma::harness {

inline constexpr size_t kTestRingBytes = size_t{256} << 10;

// One end of a pair of rings.
class End final : public RingPair::Handler {
 public:
  End(WritePort& port, WritePort::Role role, size_t ring_bytes = kTestRingBytes)
      : pair(port.open(role, ring_bytes, *this)) {}

  void on_connected() override {
    EXPECT_FALSE(connected);
    connected = true;
  }
  void on_arrival(uint16_t signal) override {
    EXPECT_TRUE(connected);
    arrivals.push_back(signal);
    if (check_arrival) check_arrival(signal);
  }
  void on_written(uint16_t signal) override { written.push_back(signal); }
  void on_failure(std::string_view why) override { failures.emplace_back(why); }

  // Each of one byte, at the offset that is its signal.
  void post_bytes(uint16_t first, size_t count) const {
    std::vector<Write> writes;
    for (uint16_t signal = first; writes.size() < count; ++signal) {
      writes.push_back({signal, 1, signal});
    }
    pair->post(writes);
  }

  bool connected = false;
  std::vector<uint16_t> arrivals;
  std::vector<uint16_t> written;
  std::vector<std::string> failures;
  std::function<void(uint16_t)> check_arrival;
  std::unique_ptr<RingPair> pair;
};

// What post_bytes() sends.
inline std::vector<uint16_t> signals(uint16_t first, size_t count) {
  std::vector<uint16_t> all(count);
  for (uint16_t& signal : all) signal = first++;
  return all;
}

inline std::vector<uint16_t> sorted(std::vector<uint16_t> signals) {
  std::ranges::sort(signals);
  return signals;
}

// Throws Error with the obstacle.
inline std::unique_ptr<WritePort> open_port(const std::string& fabric, bool accepts,
                                            size_t max_pairs = 4) {
  WritePorts ports = open_write_ports(
      {.fabric = fabric}, {.devices = true, .accepts = accepts, .max_pairs = max_pairs});
  if (ports.best_first.empty()) throw Error(ports.obstacles.at(0));
  return std::move(ports.best_first.front());
}

// Polls until `done`, and sleeps whenever the ports allow, so a lost wake-up shows as a failure.
// `ends` are those that may be on a mapped port.
inline bool drive(const std::vector<WritePort*>& ports, const std::vector<End*>& ends,
                  const std::function<bool()>& done) {
  constexpr int kTimeoutMs = 20'000;
  const int64_t deadline_ns = monotonic_ns() + kTimeoutMs * kMillisecond;
  while (monotonic_ns() < deadline_ns) {
    bool worked = false;
    std::vector<pollfd> fds;
    for (WritePort* port : ports) {
      worked |= port->poll();
      fds.push_back({port->wait_fd(), POLLIN, 0});
    }
    for (const End* end : ends) {
      if (!end->pair || !end->connected || !end->failures.empty()) continue;
      end->pair->poll();
      fds.push_back({end->pair->wait_fd(), POLLIN, 0});
    }
    if (done()) return true;
    if (!worked && std::ranges::all_of(ports, &WritePort::prepare_wait)) {
      poll(fds.data(), fds.size(), kTimeoutMs);
    }
  }
  return false;
}

// Both ends of a pair, connected and with nothing on record.
struct Connection {
  Connection(WritePort& from, WritePort& to, size_t ring_bytes = kTestRingBytes)
      : dialing(from),
        accepting(to),
        dialer(from, WritePort::Role::kDialer, ring_bytes),
        acceptor(to, WritePort::Role::kAcceptor, ring_bytes) {
    acceptor.pair->connect(dialer.pair->offer(), "127.0.0.1");
    dialer.pair->connect(acceptor.pair->offer(), "127.0.0.1");
    require(drive([&] { return dialer.connected || !dialer.failures.empty(); }) &&
            dialer.connected);
    dialer.post_bytes(0, 1);
    require(drive([&] { return !dialer.failures.empty() || settled(dialer, acceptor, 1); }));
    dialer.written.clear();
    acceptor.arrivals.clear();
  }

  bool drive(const std::function<bool()>& done) {
    return harness::drive({&dialing, &accepting}, {&dialer, &acceptor}, done);
  }

  // Whether so many writes have arrived, and been reported where the port does that.
  bool settled(const End& from, const End& to, size_t count) const {
    return to.arrivals.size() >= count && (dialing.mapped() || from.written.size() >= count);
  }

  void require(bool done) const {
    if (!dialer.failures.empty()) throw Error(dialer.failures.front());
    if (!done) throw Error("the rings did not connect");
  }

  WritePort& dialing;
  WritePort& accepting;
  End dialer;
  End acceptor;
};

}  // namespace stele::rdma::harness
