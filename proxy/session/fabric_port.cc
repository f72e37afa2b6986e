#include "proxy/session/fabric_port.h"

#include "common/protocol/safeguards.h"

namespace stele::proxy {
namespace {

// A turn of the loop takes about half a microsecond, so this covers a device's round trip.
constexpr int kPollsBeforeSleep = 64;
// Without a wait object, sleeping adds its own length to a read, so it comes much later.
constexpr int kPollsBeforeNap = 2048;
constexpr int64_t kNapNs = 100 * kMicrosecond;
// Only so that deadlines are noticed.
constexpr int64_t kLongestSleepNs = 5 * kMillisecond;

}  // namespace

FabricDriver::FabricDriver(net::Loop& loop, std::unique_ptr<rdma::Endpoint> endpoint,
                           int64_t read_timeout_ns, size_t servers)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      reader_(*endpoint_, read_timeout_ns,
              protocol::enforced(protocol::Safeguard::kPoisonedLanding) ? loop.random() | 1 : 0,
              servers),
      timer_(loop.timer([this] { poll(); })) {
  if (const int fd = endpoint_->wait_fd(); fd >= 0) {
    watch_ = loop.watch(fd, [this] {
      poll();
      if (!reader_.busy()) endpoint_->prepare_wait();
    });
  }
}

void FabricDriver::start(rdma::Batch& batch, size_t server) {
  reader_.start(batch, server, loop_.now_ns());
  empty_polls_ = 0;
  timer_->start(0);
}

void FabricDriver::disconnect(std::unique_ptr<rdma::Peer> peer) {
  reader_.forget(*peer);
  timer_->start(0);
}

void FabricDriver::poll() {
  if (reader_.synchronous()) return;
  empty_polls_ = reader_.poll(loop_.now_ns()) ? 0 : empty_polls_ + 1;
  if (!reader_.busy()) return timer_->cancel();
  if (empty_polls_ >= kPollsBeforeSleep && endpoint_->prepare_wait()) {
    return timer_->start(kLongestSleepNs);
  }
  timer_->start(empty_polls_ < kPollsBeforeNap ? 0 : kNapNs);
}

}  // namespace stele::proxy
