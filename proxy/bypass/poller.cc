#include "proxy/bypass/poller.h"

#include <algorithm>
#include <utility>

#include "common/bypass/spin.h"
#include "common/net/time_slice.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxPolled = 256;
// The longest that sockets and timers wait for a spin.
constexpr int64_t kSpinTurnNs = 3 * kMicrosecond;
// How long after its own time a member is polled for free. An application that goes round many
// connections needs that.
constexpr int64_t kFreePollingNs = 2 * kMillisecond;

}  // namespace

Poller::Poller(net::Loop& loop)
    : loop_(loop),
      spin_timer_(loop.timer([this] { spin(); })),
      sweep_timer_(loop.timer([this] { sweep(); })) {
  polled_.reserve(kMaxPolled);
  swept_.reserve(kMaxPolled);
}

bool Poller::poll_until(Member& member, int64_t until_ns) {
  member.until_ns_ = until_ns;
  if (member.polled_) return true;
  if (polled_.size() == kMaxPolled) return false;
  if (polled_.empty()) spin_timer_->start(0);
  polled_.push_back(&member);
  return member.polled_ = true;
}

void Poller::sweep_soon(Member& member) {
  if (std::exchange(member.swept_, true)) return;
  if (swept_.empty()) sweep_timer_->start(kSweepNs);
  swept_.push_back(&member);
}

void Poller::forget(Member& member) {
  if (std::exchange(member.polled_, false)) std::ranges::replace(polled_, &member, nullptr);
  if (std::exchange(member.swept_, false)) std::ranges::replace(swept_, &member, nullptr);
}

void Poller::spin() {
  int64_t now_ns = loop_.now_ns();
  const int64_t turn_ends_ns = now_ns + kSpinTurnNs;
  int64_t until_ns = 0;
  for (bool worked = false; !worked; bypass::relax(), now_ns = loop_.now_ns()) {
    until_ns = 0;
    for (size_t i = 0; i < polled_.size(); ++i) {
      if (polled_[i] != nullptr) worked |= polled_[i]->poll(now_ns);
      if (polled_[i] != nullptr) until_ns = std::max(until_ns, polled_[i]->until_ns_);
    }
    if (now_ns >= std::min(until_ns, turn_ends_ns)) break;
  }
  end_polling(now_ns >= until_ns ? now_ns + 1 : now_ns - kFreePollingNs);
  if (polled_.empty()) return;
  net::check_time_slice();
  spin_timer_->start(0);
}

// For the members whose time was over before then.
void Poller::end_polling(int64_t before_ns) {
  for (size_t i = 0, count = polled_.size(); i < count; ++i) {
    if (polled_[i] == nullptr || polled_[i]->until_ns_ >= before_ns) continue;
    Member* member = std::exchange(polled_[i], nullptr);
    member->polled_ = false;
    member->on_polling_ended();
  }
  std::erase(polled_, nullptr);
}

void Poller::sweep() {
  for (size_t i = 0, count = swept_.size(); i < count; ++i) {
    Member* member = std::exchange(swept_[i], nullptr);
    if (member == nullptr) continue;
    member->swept_ = false;
    member->sweep();
  }
  std::erase(swept_, nullptr);
  if (!swept_.empty()) sweep_timer_->start(kSweepNs);
}

}  // namespace stele::proxy
