#include "rdma/stream/port_driver.h"

namespace stele::rdma::stream {
namespace {

// Turns of the loop, which together last about as long as a device's round trip.
constexpr int kPollsAfterWork = 64;

}  // namespace

PortDriver::PortDriver(net::Loop& loop, std::unique_ptr<WritePort> port)
    : port_(std::move(port)),
      timer_(loop.timer([this] { poll(); })),
      watch_(loop.watch(port_->wait_fd(), [this] { poll(); })) {
  poll_soon();
}

void PortDriver::poll() {
  if (port_->poll()) polls_before_sleep_ = port_->mapped() ? 1 : kPollsAfterWork;
  if (polls_before_sleep_ > 0) {
    --polls_before_sleep_;
    return poll_soon();
  }
  timer_->start(port_->prepare_wait() ? kSecond : 0);
}

}  // namespace stele::rdma::stream
