// A host with no other connections, whose clock only the test moves.
#pragma once

#include <string>

#include "common/base/time.h"
#include "server/engine/host.h"

namespace stele::server {

struct ManualHost final : Host {
  int64_t now_ns() override { return clock_ns += ns_per_reading; }
  int64_t unix_us() override { return clock_ns / kMicrosecond; }
  void serve_others() override { ++pauses; }
  void keep_alive() override { ++signs_of_life; }
  void tick_by(int64_t /*at_ns*/) override {}
  void after_commands() override {}
  void on_flushed_all() override {}
  std::string persistence_info() override { return {}; }
  std::string replication_info() override { return {}; }
  std::string stele_info() override { return {}; }

  int64_t clock_ns = kSecond;
  int64_t ns_per_reading = 0;
  size_t pauses = 0;
  size_t signs_of_life = 0;
};

}  // namespace stele::server
