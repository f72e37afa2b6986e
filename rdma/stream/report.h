// What INFO says of a process's streams.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace stele::rdma::stream {

struct Counts {
  Counts& operator+=(const Counts& other);

  uint64_t sent_bytes = 0;  // of payload
  uint64_t received_bytes = 0;
  uint64_t doorbells = 0;
  uint64_t errors = 0;  // streams that the fabric lost
};

struct Report {
  std::string info() const;

  Counts counts;
  uint64_t streams = 0;
  uint64_t memory_bytes = 0;
  std::set<std::string> fabrics;  // that carry them
  std::string obstacle;           // that keeps some connection on TCP
};

}  // namespace stele::rdma::stream
