#include "tests/socket_calls/conversation.h"

#include <algorithm>
#include <cstring>

#include "tests/socket_calls/check.h"

namespace stele::socket_calls {
namespace {

constexpr size_t kKib = 1024;
constexpr size_t kMaxPayload = 2048 * kKib;
constexpr size_t kConstantSizes[] = {20 * kKib, 70 * kKib, 300 * kKib, 512 * kKib, kMaxPayload};
constexpr std::string_view kOk = "+OK\r\n";

// Payloads are slices of this, so that making one does not delay the next request.
std::string_view noise() {
  static const std::string bytes = [] {
    std::string made(kMaxPayload + 64 * kKib, '\0');
    Random random(0);
    for (size_t i = 0; i < made.size(); i += sizeof(uint64_t)) {
      const uint64_t word = random.next();
      memcpy(&made[i], &word, sizeof word);
    }
    return made;
  }();
  return bytes;
}

std::string_view payload(Random& plan, size_t size) {
  return noise().substr(plan.below(noise().size() - size), size);
}

std::string constant_key(size_t size) { return "socket-calls:" + std::to_string(size); }

std::string excerpt(std::string_view bytes) {
  constexpr char kHex[] = "0123456789abcdef";
  std::string shown = "\"";
  for (unsigned char byte : bytes.substr(0, 16)) {
    if (byte >= ' ' && byte <= '~') {
      shown += static_cast<char>(byte);
    } else {
      shown += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return shown + '"';
}

}  // namespace

std::string bulk(std::string_view bytes) {
  std::string text = "$";
  text.append(std::to_string(bytes.size())).append("\r\n").append(bytes).append("\r\n");
  return text;
}

std::string command(Words words) {
  std::string text = "*";
  text.append(std::to_string(words.size())).append("\r\n");
  for (std::string_view word : words) text += bulk(word);
  return text;
}

void Conversation::queue(std::string_view request, std::string_view reply) {
  if (unsent().empty() && unread().empty()) {
    requests_.clear();
    replies_.clear();
    ends_.clear();
    sent_ = taken_ = 0;
  }
  requests_ += request;
  replies_ += reply;
  ends_.push_back({requests_.size(), replies_.size()});
}

void Conversation::queue_small(Random& plan, size_t count) {
  for (; count > 0; --count) {
    const std::string_view bytes = payload(plan, plan.below(plan.one_in(8) ? 3000 : 100));
    const size_t choice = plan.below(8);
    if (choice == 0) {
      value_ = bytes;
      stored_ = true;
      queue(command({"SET", key_, bytes}), kOk);
    } else if (choice == 1) {
      queue(command({"INCR", key_ + ":count"}), ':' + std::to_string(++counter_) + "\r\n");
    } else if (choice < 5) {
      queue(command({"GET", key_}), stored_ ? bulk(value_) : "$-1\r\n");
    } else {
      queue(command({"ECHO", bytes}), bulk(bytes));
    }
  }
}

void Conversation::queue_large(Random& plan) {
  if (plan.one_in(3)) {
    const size_t size = kConstantSizes[plan.below(std::size(kConstantSizes))];
    return queue(command({"GET", constant_key(size)}), bulk(noise().substr(0, size)));
  }
  const size_t limit = plan.pick({40 * kKib, 64 * kKib, 200 * kKib, 512 * kKib, kMaxPayload});
  const std::string_view bytes = payload(plan, limit - plan.below(plan.one_in(2) ? 48 : limit));
  if (plan.one_in(4)) return queue(command({"SET", "socket-calls:unread", bytes}), kOk);
  queue(command({"ECHO", bytes}), bulk(bytes));
}

void Conversation::queue_constants() {
  for (size_t size : kConstantSizes) {
    queue(command({"SET", constant_key(size), noise().substr(0, size)}), kOk);
  }
}

std::vector<Conversation::Ends>::const_iterator Conversation::first_unsent() const {
  return std::ranges::upper_bound(ends_, sent_.load(), {}, &Ends::request);
}

size_t Conversation::owed() const {
  const auto next = first_unsent();
  // A reply can be taken before the thread that wrote its request has recorded that.
  const size_t taken = taken_;
  return next == ends_.begin() ? 0 : std::max(next[-1].reply, taken) - taken;
}

size_t Conversation::rest_of_request() const { return first_unsent()->request - sent_; }

void Conversation::peeked(std::string_view bytes) const {
  const std::string_view wanted = unread();
  if (wanted.starts_with(bytes)) return;
  const size_t at = std::ranges::mismatch(bytes, wanted).in1 - bytes.begin();
  fail("byte " + std::to_string(at) + " of " + std::to_string(bytes.size()) + " is wrong, at " +
       std::to_string(total_ + at) + " in the stream: got " + excerpt(bytes.substr(at)) +
       " instead of " + excerpt(wanted.substr(at)));
}

void Conversation::taken(std::string_view bytes) {
  peeked(bytes);
  uint64_t hash = hash_;
  for (char byte : bytes) hash = hash * 33 + static_cast<unsigned char>(byte);
  hash_ = hash;
  total_ += bytes.size();
  taken_ += bytes.size();
}

void Conversation::skip(size_t sent, size_t taken) {
  this->sent(sent);
  this->taken(unread().substr(0, taken));
}

std::string Conversation::summary() const {
  return std::to_string(total_) + '/' + std::to_string(hash_ % 1'000'000'007);
}

}  // namespace stele::socket_calls
