// Real processes at the other end of a fabric. They are this program, started again in another
// role.
#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rdma/fabrics.h"
#include "rdma/system.h"

namespace stele::rdma::harness {

inline constexpr size_t kTestArenaBytes = size_t{3} << 20;

// What the server with process id `pid` holds at `offset`.
inline char byte_at(pid_t pid, uint64_t offset) {
  return static_cast<char>(((offset + static_cast<uint64_t>(pid)) * 0x9e3779b97f4a7c15) >> 56);
}

// Those that STELE_TEST_FABRICS names, or all that need no real device.
std::vector<std::string> fabrics_under_test();

::testing::AssertionResult mentions(const std::string& text, std::string_view part);

// Polls for up to 30 seconds.
bool eventually(const std::function<bool()>& condition);

// Throws Error if the peer does not become ready.
std::unique_ptr<Peer> connect_ready(Endpoint& endpoint, std::string_view ticket);

// Ends with its owner.
class Child {
 public:
  // `role` is "server" or "reader". `environment` holds NAME=VALUE entries to add.
  Child(const std::string& role, const std::string& fabric,
        const std::vector<std::string>& environment = {});
  ~Child();

  pid_t pid() const { return pid_; }
  void send(std::string_view message) const;
  std::string receive() const;  // throws if the child has ended or stays silent

  // For a server. It keeps every admission until release_all().
  std::string admit(std::string_view reader_address) const;
  void release_all() const;
  int64_t wakeups() const;  // how often it has called progress()

  void stop() const;
  void resume() const;
  void kill();

 private:
  pid_t pid_ = -1;
  Fd socket_;
};

// A child's main function. A reader sends its address, takes a ticket, says "reading" and reads
// until it is killed.
int run_child(std::string_view role, const std::string& fabric);

// Sets an environment variable for its own life.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ~ScopedVariable();

 private:
  const char* name_;
};

// The fake device's counters for this process, once a device has been opened in the object's life.
class FakeCounters {
 public:
  FakeCounters();
  ~FakeCounters();

  std::map<std::string, uint64_t> read() const;

 private:
  std::string path_;
  ScopedVariable variable_;
};

}  // namespace stele::rdma::harness
