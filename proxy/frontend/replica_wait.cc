#include "proxy/frontend/replica_wait.h"

#include <algorithm>

namespace stele::proxy {
namespace {

constexpr int64_t kReplicaPollMs = 100;

}  // namespace

Dispatch ReplicaWait::run(const Request& request, int64_t now_ns) {
  const std::optional<int64_t> wanted = resp::parse_integer(request.args[1]);
  const int64_t timeout_ms = resp::parse_integer(request.args[2]).value_or(-1);
  // A server has the words for the fault.
  if (!wanted || timeout_ms < 0) return forwarder_.forward(request);
  if (!replies_.empty()) return Dispatch::kWait;
  if (!began_ns_) began_ns_ = now_ns;

  if (const std::shared_ptr<std::string> answer = std::exchange(answer_, nullptr)) {
    const int64_t left_ms =
        timeout_ms == 0 ? kReplicaPollMs : timeout_ms - (now_ns - *began_ns_) / kMillisecond;
    if (left_ms <= 0 || resp::ReplyReader(*answer).integer().value_or(*wanted) >= *wanted) {
      // If it is empty, the forwarder has replied that a shard is not served.
      replies_.local().append(*answer);
      began_ns_.reset();
      next_ask_ns_ = 0;
      return Dispatch::kTaken;
    }
    next_ask_ns_ = now_ns + std::min(left_ms, kReplicaPollMs) * kMillisecond;
  }
  now_ns < next_ask_ns_ ? waiter_.wake(next_ask_ns_ - now_ns) : ask(request);
  return Dispatch::kWait;
}

void ReplicaWait::ask(const Request& request) {
  std::string_view words[] = {"WAIT", "0", "0"};
  const KeptRequest poll = KeptRequest::frame(words);
  answer_ = std::make_shared<std::string>();
  const auto merge = [answer = answer_](std::span<resp::Output* const> parts,
                                        resp::Output& /*output*/) {
    resp::Output least;
    merger_for(commands::Merge::kLeast, {})(parts, least);
    *answer = least.take_string();
  };
  // The proxy needs this reply even if the client has turned its own off.
  const bool muted = replies_.muted();
  replies_.set_muted(false);
  forwarder_.broadcast(
      {.args = words, .command = request.command, .runnable = true, .bytes = poll.bytes}, merge);
  replies_.set_muted(muted);
}

}  // namespace stele::proxy
