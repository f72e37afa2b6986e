// Connects one endpoint to one arena and reads from it, by polling. Whatever goes wrong is thrown
// as rdma::Error, with the likely cause.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "rdma/transport.h"
#include "tools/doctor/report.h"

namespace stele::doctor {

class Prober {
 public:
  static constexpr uint32_t kLargestReadBytes = 1 << 20;

  // `serve` is called while waiting, for an exporter in this process that needs its turn.
  using Serve = std::function<void()>;

  Prober(rdma::Endpoint& endpoint, int64_t timeout_ms);

  void connect(std::string_view server_ip, std::string_view ticket, uint64_t arena_bytes,
               const Serve& serve = {});

  // The arena's first `bytes`, valid until the next read. A read that fails is tried again, twice.
  std::string_view read(uint32_t bytes, const Serve& serve = {});

  // Whether a read completes within `wait_ms` while nobody serves it. If not, this waits for
  // it with `serve`.
  bool reads_unaided(int64_t wait_ms, const Serve& serve);

  // Takes a tenth of a second.
  Measurement measure(uint32_t bytes);

  uint64_t reads() const { return reads_; }
  uint64_t failed_reads() const { return failed_reads_; }

 private:
  // Posts `count` reads at once and waits for them all. Returns how many succeeded.
  size_t round(uint32_t bytes, size_t count, const Serve& serve);
  [[noreturn]] void throw_unanswered(const std::string& cause) const;

  rdma::Endpoint& endpoint_;
  int64_t timeout_ns_;
  std::vector<char> own_landing_;
  std::span<char> landing_;
  std::unique_ptr<rdma::Peer> peer_;
  uint64_t reads_ = 0;
  uint64_t failed_reads_ = 0;
};

}  // namespace stele::doctor
