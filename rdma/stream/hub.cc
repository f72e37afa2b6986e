#include "rdma/stream/hub.h"

#include <fmt/format.h>

namespace stele::rdma::stream {
namespace {

constexpr int64_t kFailureRememberedNs = 30 * kSecond;

}  // namespace

Hub::Claim::Claim(Hub& hub, size_t ring_bytes)
    : claimed_bytes_(hub.limits_.is_small(ring_bytes) ? hub.small_claimed_bytes_
                                                      : hub.large_claimed_bytes_),
      bytes_(2 * ring_bytes) {
  if (hub.large_claimed_bytes_ + hub.small_claimed_bytes_ + bytes_ > hub.limits_.memory_bytes)
    throw Error("fabric-write-memory is used up");
  if (hub.limits_.is_small(ring_bytes) && claimed_bytes_ + bytes_ > hub.limits_.small_rings_bytes())
    throw Error("single clients have used up their share of fabric-write-memory");
  claimed_bytes_ += bytes_;
}

Hub::Hub(net::Loop& loop, Setup setup)
    : loop_(loop),
      id_(setup.ports.best_first.empty() ? 0 : loop.random()),
      obstacles_(fmt::format("{}", fmt::join(setup.ports.obstacles, "; "))),
      limits_(setup.limits) {
  for (std::unique_ptr<WritePort>& port : setup.ports.best_first)
    drivers_.push_back(std::make_unique<PortDriver>(loop, std::move(port)));
  if (drivers_.empty() && obstacles_.empty()) obstacles_ = "there is no fabric";
}

std::string_view Hub::recent_failure(const std::string& peer, const PortDriver& driver) const {
  const auto found = failures_.find({peer, driver.port().name()});
  if (found == failures_.end() || found->second.until_ns < loop_.now_ns()) return {};
  return found->second.why;
}

void Hub::note_failure(const std::string& peer, const PortDriver& driver, std::string why) {
  const int64_t now_ns = loop_.now_ns();
  std::erase_if(failures_, [now_ns](const auto& entry) { return entry.second.until_ns < now_ns; });
  failures_[{peer, driver.port().name()}] = {now_ns + kFailureRememberedNs, std::move(why)};
}

void Hub::add_to(Report& report) const {
  report.counts += counts_;
  report.memory_bytes += large_claimed_bytes_ + small_claimed_bytes_;
  for (const Outcome* outcome : outcomes_) {
    if (!outcome->fabric.empty()) {
      ++report.streams;
      report.fabrics.emplace(outcome->fabric);
    } else if (report.obstacle.empty()) {
      report.obstacle = outcome->obstacle;
    }
  }
  if (!has_ports()) report.obstacle = obstacles_;
}

}  // namespace stele::rdma::stream
