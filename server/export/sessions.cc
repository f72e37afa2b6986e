#include "server/export/sessions.h"

#include <algorithm>
#include <cassert>

#include "common/protocol/messages.h"
#include "common/protocol/safeguards.h"

namespace stele::server {
namespace {

// Filling a slab then costs the server many times what its share of an announcement does.
constexpr size_t kMinBatchSlabs = 4;
constexpr size_t kSessionsPerBatchedSlab = 4;

}  // namespace

using protocol::Safeguard;

int64_t Sessions::renew(Session& session, int64_t now_ns) {
  if (!std::exchange(session.leased, true)) session.acknowledged = last_sequence_;
  assert(session.link != nullptr && session.acknowledged <= last_sequence_);
  int64_t granted_ns = lease_ns_;
  const auto owed = std::partition_point(
      waiting_.begin(), waiting_.end(),
      [&](const Waiting& slab) { return slab.sequence <= session.acknowledged; });
  if (owed != waiting_.end() && protocol::enforced(Safeguard::kNoRenewalPastRetirement)) {
    granted_ns = owed->announced_ns + lease_ns_ - now_ns;
    if (granted_ns <= 0) return 0;
  }
  assert(granted_ns <= lease_ns_);
  session.lapses_ns =
      std::max(session.lapses_ns, now_ns + granted_ns + protocol::margin_ns(lease_ns_));
  return granted_ns;
}

void Sessions::acknowledge(Session& session, uint64_t sequence) {
  session.acknowledged = std::clamp(sequence, session.acknowledged, last_sequence_);
  acknowledged_ = true;
}

std::optional<int64_t> Sessions::advance(int64_t now_ns) {
  if (batch_is_full() || now_ns - announced_ns_ >= lease_ns_ / 4) announce_retired(now_ns);
  acknowledged_ = false;

  uint64_t reusable = last_sequence_;
  std::optional<int64_t> next_ns;
  sessions_.remove_if([&](Session& session) {
    if (session.link == nullptr && !protocol::enforced(Safeguard::kClosingIsNoAcknowledgement)) {
      return true;
    }
    if (now_ns < session.lapses_ns) {
      if (behind(session) && protocol::enforced(Safeguard::kReuseAwaitsSessions)) {
        reusable = std::min(reusable, session.acknowledged);
        next_ns = std::min(next_ns.value_or(session.lapses_ns), session.lapses_ns);
      }
      return false;
    }
    if (session.link == nullptr) return true;
    if (!behind(session) || !protocol::enforced(Safeguard::kUnacknowledgedReuseEndsSession)) {
      return false;
    }
    session.link->ended();
    return true;
  });
  while (!waiting_.empty() && waiting_.front().sequence <= reusable) waiting_.pop_front();
  assert(waiting_.empty() || waiting_.front().sequence + waiting_.size() - 1 == last_sequence_);
  assert(waiting_.empty() || next_ns);
  return next_ns;
}

bool Sessions::any_may_read(int64_t now_ns) const {
  return std::ranges::any_of(
      sessions_, [now_ns](const Session& session) { return now_ns < session.reads_until_ns; });
}

bool Sessions::batch_is_full() const {
  const size_t slabs = arena_.retired().size();
  return slabs > 0 && (sessions_.empty() || arena_.few_free_slabs() ||
                       slabs >= std::max(kMinBatchSlabs, size() / kSessionsPerBatchedSlab));
}

void Sessions::announce_retired(int64_t now_ns) {
  if (arena_.retired().empty()) return;
  announced_ns_ = now_ns;
  std::vector<protocol::Retirement> retirements;
  for (Arena::Retired& retired : arena_.retired()) {
    retirements.push_back({++last_sequence_, retired.slab, retired.generation});
    waiting_.push_back({std::move(retired.hold), last_sequence_, now_ns});
  }
  arena_.retired().clear();
  for (const Session& session : sessions_) {
    // A lapsed session is about to be ended instead.
    if (session.link != nullptr && now_ns < session.lapses_ns) session.link->announce(retirements);
  }
}

}  // namespace stele::server
