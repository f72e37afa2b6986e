// What one thread's streams have in common: the ports, the budget for rings, and the counts. It
// must outlive them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/base/registry.h"
#include "common/net/loop.h"
#include "rdma/stream/port_driver.h"
#include "rdma/stream/report.h"
#include "rdma/stream/setup.h"

namespace stele::rdma::stream {

class Hub {
 public:
  // A share of the budget, for both rings of a pair.
  class Claim {
   public:
    // Throws Error.
    Claim(Hub& hub, size_t ring_bytes);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { claimed_bytes_ -= bytes_; }

   private:
    size_t& claimed_bytes_;
    size_t bytes_;
  };

  // What has become of one connection. Both are empty until that is settled.
  struct Outcome {
    std::string_view fabric;
    std::string obstacle;
  };

  Hub(net::Loop& loop, Setup setup);

  net::Loop& loop() const { return loop_; }
  // Tells this process from any other at its address.
  uint64_t id() const { return id_; }
  const std::vector<std::unique_ptr<PortDriver>>& best_first() const { return drivers_; }
  bool has_ports() const { return !drivers_.empty(); }
  // Why there are not more. Never empty if there are none.
  const std::string& obstacles() const { return obstacles_; }
  const Limits& limits() const { return limits_; }

  // A connection's commands wait while a fabric is tried. So for a while after that has failed,
  // others to the same peer are spared it. The first gives why, or else nothing.
  std::string_view recent_failure(const std::string& peer, const PortDriver& driver) const;
  void note_failure(const std::string& peer, const PortDriver& driver, std::string why);

  Registry<const Outcome>& outcomes() { return outcomes_; }
  Counts& counts() { return counts_; }
  void add_to(Report& report) const;

 private:
  struct Failure {
    int64_t until_ns;
    std::string why;
  };

  net::Loop& loop_;
  uint64_t id_;
  std::vector<std::unique_ptr<PortDriver>> drivers_;
  std::string obstacles_;
  Limits limits_;
  size_t large_claimed_bytes_ = 0;
  size_t small_claimed_bytes_ = 0;
  std::map<std::pair<std::string, std::string_view>, Failure> failures_;
  Registry<const Outcome> outcomes_;
  Counts counts_;
};

}  // namespace stele::rdma::stream
