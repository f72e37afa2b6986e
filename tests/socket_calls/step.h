// What a scenario works with: its random choices, connections and a line of the transcript.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/socket_calls/connection.h"

namespace stele::socket_calls {

// Where the proxy listens. If it has both, each connection takes one at random.
struct Target {
  uint16_t port = 0;
  std::string unix_path;
};

class Step {
 public:
  // `veteran` is the connection that lives on from step to step.
  Step(const Target& target, uint64_t seed, std::unique_ptr<Connection>& veteran)
      : plan(seed), target_(target), veteran_(veteran) {}

  // How often this is drawn from must not depend on timing, or transcripts would differ.
  Random plan;

  // A connection that has carried nothing. It lasts until the step ends.
  Connection& open_cold(const std::function<void(int fd)>& before_connect = {});
  // The same, after some round trips: mostly enough for it to have moved onto rings.
  Connection& open();
  // That, or the veteran. It must be left open, with nothing outstanding.
  Connection& borrow();

  // Adds an outcome to the transcript.
  void note(std::string_view outcome);

  // Checks that no connection has bytes to spare, and returns the transcript's line.
  std::string finish();

 private:
  Fd connect_socket(const std::function<void(int fd)>& before_connect);

  const Target& target_;
  std::unique_ptr<Connection>& veteran_;
  bool veteran_lent_ = false;
  std::vector<std::unique_ptr<Connection>> opened_;
  std::string line_;
};

}  // namespace stele::socket_calls
