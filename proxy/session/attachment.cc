#include "proxy/session/attachment.h"

#include <cassert>
#include <utility>

namespace stele::proxy {
namespace {

// A device's first read can take over half a second.
constexpr int64_t kTrialNs = 3 * kSecond;
constexpr int kMaxFailuresInARow = 4;

}  // namespace

Attachment::Attachment(net::Loop& loop, FabricPort& port, std::unique_ptr<rdma::Peer> peer,
                       std::function<void(const std::string&)> settled)
    : loop_(loop),
      port_(port),
      peer_(std::move(peer)),
      settled_(std::move(settled)),
      timer_(loop.timer([this] { advance(); })) {
  timer_->start(0);
}

Attachment::~Attachment() {
  port_.reader().cancel(*this);
  port_.disconnect(std::move(peer_));
}

bool Attachment::survives(const rdma::Batch& batch) {
  if (!batch.timed_out && batch.failed.size() < batch.reads.size()) {
    failures_in_a_row_ = 0;
    return true;
  }
  return ++failures_in_a_row_ < kMaxFailuresInARow && peer_->state() == rdma::Peer::State::kReady;
}

void Attachment::advance() {
  const rdma::Peer::State state = peer_->state();
  if (state == rdma::Peer::State::kConnecting) return timer_->start(kMillisecond);
  if (state == rdma::Peer::State::kFailed) return settle(peer_->failure());
  if (port_.reader().synchronous()) return settle("");
  if (deadline_ns_ == 0) deadline_ns_ = loop_.now_ns() + kTrialNs;
  reads = {{peer_.get(), 0, trial_bytes_.data(), static_cast<uint32_t>(trial_bytes_.size()), 0}};
  port_.start(*this);
}

void Attachment::on_done() {
  if (!timed_out && failed.empty()) return settle("");
  if (timed_out ? loop_.now_ns() < deadline_ns_ : survives(*this)) return timer_->start(0);
  settle(timed_out ? "a read was never answered; run stele-doctor"
                   : "a read failed: " + port_.endpoint().last_error());
}

void Attachment::settle(const std::string& error) {
  failures_in_a_row_ = 0;
  assert(settled_);
  std::exchange(settled_, nullptr)(error);
}

}  // namespace stele::proxy
