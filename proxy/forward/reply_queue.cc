#include "proxy/forward/reply_queue.h"

#include <algorithm>

#include "proxy/forward/upstream.h"

namespace stele::proxy {
namespace {

// The window is counted in these.
constexpr size_t kWindowUnitBytes = size_t{4} << 10;
// So at most 64 replies of unknown size are under way.
constexpr uint32_t kMinUnknownCost = 16;
// An exchange's cost comes back only when all of it is answered.
constexpr uint32_t kMaxExchangeCost = 256;

}  // namespace

bool ReplyQueue::expects_large_replies() const {
  return seen_replies_ && likely_reply_bytes_ >= kBulkLaneBytes;
}

resp::Output& ReplyQueue::local() {
  if (muted_) {
    discarded_.clear();
    return discarded_;
  }
  if (empty()) return output_;
  Exchange& exchange = exchanges_.back()->upstream == nullptr ? *exchanges_.back() : push();
  ++exchange.cost;
  ++cost_;
  return exchange.held;
}

Upstream* ReplyQueue::choose(size_t shard, Upstream& wanted) const {
  if (shard >= latest_.size() || !latest_[shard] || latest_[shard]->unanswered == 0) return &wanted;
  Upstream* in_use = latest_[shard]->upstream;
  return in_use->suits(wanted) ? in_use : nullptr;
}

resp::Output& ReplyQueue::expect(size_t shard, Upstream& upstream, const Request& request) {
  Exchange* exchange = empty() ? nullptr : exchanges_.back().get();
  const bool alone = parts_to_come_ > 0 || muted_;
  if (exchange == nullptr || alone || exchange->is_part || exchange->sink == nullptr ||
      exchange->cost >= kMaxExchangeCost || !upstream.ends_with(*exchange)) {
    exchange = &push();
    if (parts_to_come_ > 0) {
      exchange->is_part = true;
      exchange->merge = std::exchange(next_merge_, nullptr);
      exchange->parts = parts_to_come_--;
    } else if (exchanges_.size() == 1) {
      exchange->sink = &output_;
    }
    if (muted_) exchange->sink = nullptr;
    if (latest_.size() <= shard) latest_.resize(shard + 1);
    latest_[shard] = exchanges_.back();
    upstream.add(exchanges_.back());
  }
  ++exchange->unanswered;
  exchange->harmless_tail = request.route->harmless ? exchange->harmless_tail + 1 : 0;
  const uint32_t cost = cost_of(request);
  exchange->cost += cost;
  cost_ += cost;
  return upstream.requests();
}

void ReplyQueue::begin_merge(uint32_t parts, Merge merge) {
  if (muted_) return;
  parts_to_come_ = parts;
  next_merge_ = std::move(merge);
}

bool ReplyQueue::drain() {
  while (!empty()) {
    Exchange& front = *exchanges_.front();
    if (front.is_part) {
      const auto end = exchanges_.begin() + front.parts;
      const auto any = [&](auto test) { return std::any_of(exchanges_.begin(), end, test); };
      if (any([](const auto& part) { return part->broken; })) return false;
      if (any([](const auto& part) { return part->unanswered > 0; })) return true;
      merge_front();
      continue;
    }
    if (front.sink == &front.held) {
      output_.splice(front.held);
      front.sink = &output_;
    }
    if (front.broken) return false;
    if (front.unanswered > 0) return true;
    pop();
  }
  return true;
}

void ReplyQueue::clear() {
  while (!empty()) pop();
}

Exchange& ReplyQueue::push() {
  Exchange& exchange = *exchanges_.emplace_back(new Exchange);
  exchange.client = &client_;
  return exchange;
}

void ReplyQueue::pop() {
  Exchange& front = *exchanges_.front();
  front.client = nullptr;
  front.sink = nullptr;
  front.held.clear();
  cost_ -= front.cost;
  if (front.upstream != nullptr) {
    likely_reply_bytes_ = std::max(front.largest_reply_bytes, likely_reply_bytes_ / 4);
    seen_replies_ = true;
  }
  exchanges_.pop_front();
}

void ReplyQueue::merge_front() {
  const Merge merge = std::exchange(exchanges_.front()->merge, nullptr);
  std::vector<std::string> parts(exchanges_.front()->parts);
  for (std::string& part : parts) {
    part = exchanges_.front()->held.take_string();
    pop();
  }
  merge(parts, output_);
}

uint32_t ReplyQueue::cost_of(const Request& request) const {
  // SET's reply is a value if it has the GET option.
  const bool terse = request.route->terse && !resp::is_word(request.args.back(), "get");
  const size_t reply_cost =
      terse ? 1 : std::max<size_t>(likely_reply_bytes_ / kWindowUnitBytes, kMinUnknownCost);
  return std::min<size_t>(reply_cost + request.bytes.size() / (2 * kWindowUnitBytes), kWindow);
}

}  // namespace stele::proxy
