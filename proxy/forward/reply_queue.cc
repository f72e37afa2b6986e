#include "proxy/forward/reply_queue.h"

#include <algorithm>
#include <cassert>
#include <vector>
#include "common/resp/writer.h"

namespace stele::proxy {
namespace {

// The window is counted in these.
constexpr size_t kWindowUnitBytes = size_t{4} << 10;
// So at most 64 replies of unknown size are under way.
constexpr uint32_t kMinUnknownCost = 16;
// An exchange's cost comes back only when all of it is answered.
constexpr uint32_t kMaxExchangeCost = 256;

}  // namespace

size_t ReplyQueue::buffered_bytes() const {
  size_t bytes = 0;
  for (const Ref<Exchange>& exchange : exchanges_) bytes += exchange->buffer.size();
  return bytes;
}

void ReplyQueue::refuse(const Request& request, std::string_view error) {
  resp::Writer(local(), resp::Protocol::kResp2).error(error);
  errors_.count_refusal(request, error);
  errors_.log_refusal(request, error);
}

resp::Output& ReplyQueue::local() {
  assert(parts_to_come_ == 0);
  if (muted_) {
    discarded_.clear();
    return discarded_;
  }
  if (empty()) return output_;
  Exchange& exchange = exchanges_.back()->local ? *exchanges_.back() : push();
  exchange.local = true;
  ++exchange.cost;
  ++cost_;
  return exchange.buffer;
}

Exchange* ReplyQueue::open_exchange() {
  if (empty() || parts_to_come_ > 0 || muted_) return nullptr;
  Exchange& last = *exchanges_.back();
  const bool closed = last.local || last.parts > 0 || last.sink == nullptr;
  return closed || last.cost >= kMaxExchangeCost ? nullptr : &last;
}

Exchange& ReplyQueue::begin_exchange() {
  Exchange& exchange = push();
  if (muted_) {
    exchange.sink = nullptr;
  } else if (parts_to_come_ > 0) {
    exchange.merger = std::exchange(next_merger_, nullptr);
    exchange.parts = parts_to_come_--;
  } else if (exchanges_.size() == 1) {
    exchange.sink = &output_;
  }
  return exchange;
}

void ReplyQueue::expect(const Request& request) {
  assert(!empty() && !exchanges_.back()->local && request.runnable);
  Exchange& exchange = *exchanges_.back();
  ++exchange.unanswered;
  const bool harmless = request.command->routing.has(commands::kChangesNothing);
  exchange.harmless_tail = harmless ? exchange.harmless_tail + 1 : 0;
  const uint32_t cost = cost_of(request);
  exchange.cost += cost;
  cost_ += cost;
}

void ReplyQueue::keep(KeptRequest request) {
  kept_bytes_ += request.bytes.size();
  exchanges_.back()->requests.push_back(std::move(request));
}

bool ReplyQueue::any_in_flight() const {
  return std::any_of(exchanges_.rbegin(), exchanges_.rend(),
                     [](const Ref<Exchange>& exchange) { return exchange->in_flight(); });
}

std::vector<Ref<Exchange>> ReplyQueue::take_returned() {
  any_returned_ = false;
  std::vector<Ref<Exchange>> returned;
  for (const Ref<Exchange>& exchange : exchanges_) {
    if (exchange->returned()) returned.push_back(exchange);
  }
  return returned;
}

void ReplyQueue::begin_merge(uint32_t parts, Merger merger) {
  assert(parts > 0 && parts_to_come_ == 0);
  if (muted_) return;
  parts_to_come_ = parts;
  next_merger_ = std::move(merger);
}

ReplyQueue::Drain ReplyQueue::drain() {
  assert(parts_to_come_ == 0);
  while (!empty()) {
    Exchange& front = *exchanges_.front();
    if (front.parts > 0) {
      assert(front.merger && front.parts <= exchanges_.size());
      const auto end = exchanges_.begin() + front.parts;
      const auto any = [&](auto test) { return std::any_of(exchanges_.begin(), end, test); };
      if (any([](const auto& part) { return part->broken; })) return Drain::kBroken;
      if (any([](const auto& part) { return part->unanswered > 0; })) return Drain::kOk;
      merge_front();
      continue;
    }
    if (front.sink == &front.buffer) {
      output_.splice(front.buffer);
      front.sink = &output_;
    }
    if (front.broken) return Drain::kBroken;
    if (front.unanswered > 0) return Drain::kOk;
    pop();
  }
  assert(cost_ == 0);
  return Drain::kOk;
}

void ReplyQueue::clear() {
  while (!empty()) pop();
}

void ReplyQueue::on_lost(const Exchange& exchange) {
  broken_ |= exchange.broken;
  if (exchange.returned()) resending_ = any_returned_ = true;
  waiter_.wake(0);
}

Exchange& ReplyQueue::push() {
  Exchange& exchange = *exchanges_.emplace_back(new Exchange);
  exchange.owner = this;
  return exchange;
}

void ReplyQueue::pop() {
  Exchange& front = *exchanges_.front();
  front.owner = nullptr;
  front.sink = nullptr;
  front.buffer.clear();
  cost_ -= front.cost;
  for (const KeptRequest& request : front.requests) kept_bytes_ -= request.bytes.size();
  front.requests.clear();
  if (!front.local) {
    likely_reply_bytes_ = std::max(front.largest_reply_bytes, likely_reply_bytes_ / 4);
    seen_replies_ = true;
  }
  exchanges_.pop_front();
}

void ReplyQueue::merge_front() {
  const Merger merger = std::exchange(exchanges_.front()->merger, nullptr);
  std::vector<resp::Output*> parts(exchanges_.front()->parts);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = &exchanges_[i]->buffer;
  merger(parts, output_);
  for (size_t i = 0; i < parts.size(); ++i) pop();
}

uint32_t ReplyQueue::cost_of(const Request& request) const {
  // SET's reply is a value if it has the GET option.
  const bool short_reply = request.command->routing.has(commands::kShortReply) &&
                           !resp::is_word(request.args.back(), "get");
  const size_t reply_cost =
      short_reply ? 1 : std::max<size_t>(likely_reply_bytes_ / kWindowUnitBytes, kMinUnknownCost);
  return std::min<size_t>(reply_cost + request.bytes.size() / (2 * kWindowUnitBytes), kWindow);
}

}  // namespace stele::proxy
