#include "rdma/stream/report.h"

#include <fmt/format.h>

namespace stele::rdma::stream {

Counts& Counts::operator+=(const Counts& other) {
  sent_bytes += other.sent_bytes;
  received_bytes += other.received_bytes;
  doorbells += other.doorbells;
  errors += other.errors;
  return *this;
}

std::string Report::info() const {
  return fmt::format(
      "fabric_writes:{}\r\nfabric_writes_obstacle:{}\r\nfabric_streams:{}\r\n"
      "fabric_write_memory_bytes:{}\r\nfabric_write_bytes:{}\r\nfabric_received_bytes:{}\r\n"
      "fabric_write_doorbells:{}\r\nfabric_write_errors:{}\r\n",
      fabrics.empty() ? "none" : fmt::format("{}", fmt::join(fabrics, ",")),
      obstacle.empty() ? "none" : obstacle, streams, memory_bytes, counts.sent_bytes,
      counts.received_bytes, counts.doorbells, counts.errors);
}

}  // namespace stele::rdma::stream
