#include "tools/doctor/prober.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "rdma/system.h"

namespace stele::doctor {
namespace {

using rdma::monotonic_ns;

constexpr size_t kMaxInFlight = 64;
constexpr int64_t kPhaseNs = 50 * kMillisecond;
constexpr size_t kMaxLatencySamples = 10'000;

}  // namespace

Prober::Prober(rdma::Endpoint& endpoint, int64_t timeout_ms)
    : endpoint_(endpoint),
      timeout_ns_(timeout_ms * kMillisecond),
      own_landing_(endpoint.limits().synchronous ? kLargestReadBytes : 0),
      landing_(own_landing_.empty() ? endpoint.landing() : own_landing_) {}

void Prober::connect(std::string_view server_ip, std::string_view ticket, uint64_t arena_bytes,
                     const Serve& serve) {
  const int64_t deadline_ns = monotonic_ns() + timeout_ns_;
  peer_ = endpoint_.connect_at(server_ip, ticket, arena_bytes);
  for (;;) {
    if (serve) serve();
    const rdma::Peer::State state = peer_->state();
    if (state == rdma::Peer::State::kReady) return;
    if (state == rdma::Peer::State::kFailed) throw rdma::Error(peer_->failure());
    if (monotonic_ns() > deadline_ns) throw_unanswered("the connection");
    usleep(200);
  }
}

std::string_view Prober::read(uint32_t bytes, const Serve& serve) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (round(bytes, 1, serve) == 1) return {landing_.data(), bytes};
  }
  throw rdma::Error(endpoint_.last_error());
}

bool Prober::reads_unaided(int64_t wait_ms, const Serve& serve) {
  const int64_t help_ns = monotonic_ns() + std::min(wait_ms * kMillisecond, timeout_ns_ / 2);
  bool aided = false;
  read(1, [&] {
    aided = monotonic_ns() > help_ns;
    if (aided) serve();
  });
  return !aided;
}

Measurement Prober::measure(uint32_t bytes) {
  read(bytes);  // so that no page fault is timed
  std::vector<int64_t> latencies_ns;
  latencies_ns.reserve(kMaxLatencySamples);
  const int64_t end_ns = monotonic_ns() + kPhaseNs;
  for (int64_t now_ns = 0; now_ns < end_ns && latencies_ns.size() < kMaxLatencySamples;) {
    const int64_t posted_ns = monotonic_ns();
    read(bytes);
    now_ns = monotonic_ns();
    latencies_ns.push_back(now_ns - posted_ns);
  }
  std::sort(latencies_ns.begin(), latencies_ns.end());
  const auto percentile_us = [&](size_t percent) {
    const size_t rank = latencies_ns.size() * percent / 100;
    return static_cast<double>(latencies_ns[rank]) / 1e3;
  };

  const size_t in_flight =
      std::min({kMaxInFlight, landing_.size() / bytes, size_t{endpoint_.limits().queue_depth}});
  const int64_t start_ns = monotonic_ns();
  int64_t elapsed_ns = 0;
  size_t done = 0;
  for (; elapsed_ns < kPhaseNs; elapsed_ns = monotonic_ns() - start_ns) {
    done += round(bytes, in_flight, {});
  }
  return {.bytes = bytes,
          .median_us = percentile_us(50),
          .p99_us = percentile_us(99),
          .reads_per_second = static_cast<double>(done) * 1e9 / static_cast<double>(elapsed_ns)};
}

// Every read is of the arena's start: on `local`, reading a page makes the server's memory grow.
size_t Prober::round(uint32_t bytes, size_t count, const Serve& serve) {
  std::array<rdma::Read, kMaxInFlight> reads;
  for (uint32_t tag = 0; tag < count; ++tag) {
    reads[tag] = {peer_.get(), 0, &landing_[size_t{tag} * bytes], bytes, tag};
  }
  reads_ += count;
  std::span<const rdma::Read> unposted(reads.data(), count);
  if (!own_landing_.empty()) return endpoint_.post(unposted);

  const int64_t deadline_ns = monotonic_ns() + timeout_ns_;
  std::array<rdma::Completion, kMaxInFlight> completions;
  size_t succeeded = 0;
  for (size_t finished = 0; finished < count;) {
    if (!unposted.empty()) unposted = unposted.subspan(endpoint_.post(unposted));
    const size_t polled = endpoint_.poll(completions);
    for (size_t i = 0; i < polled; ++i) succeeded += completions[i].ok ? 1 : 0;
    finished += polled;
    if (polled > 0) continue;
    if (monotonic_ns() > deadline_ns) throw_unanswered("a read");
    serve ? serve() : void(sched_yield());
  }
  failed_reads_ += count - succeeded;
  return succeeded;
}

void Prober::throw_unanswered(const std::string& cause) const {
  const std::string_view fabric = endpoint_.name();
  const bool efa = fabric.starts_with("efa") || fabric == "srd";
  throw rdma::Error(fmt::format(
      "{} was not answered in {} ms; {}", cause, timeout_ns_ / kMillisecond,
      efa ? "the security group needs self-referencing rules for all traffic, inbound and "
            "outbound, and both instances must be in one Availability Zone and VPC"
          : "check that the server is running, and that no firewall lies between"));
}

}  // namespace stele::doctor
