// The two byte streams of one connection as they must be. It makes no calls.

#pragma once

#include <atomic>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tests/socket_calls/random.h"

namespace stele::socket_calls {

using Words = std::initializer_list<std::string_view>;

std::string command(Words words);
std::string bulk(std::string_view bytes);

// One thread may send while another takes, if nothing is queued meanwhile.
class Conversation {
 public:
  // No other connection may use keys that begin with `key`.
  explicit Conversation(std::string key) : key_(std::move(key)) {}
  const std::string& key() const { return key_; }

  void queue(std::string_view request, std::string_view reply);
  void queue_small(Random& plan, size_t count = 1);
  // A request, a reply or both of up to 2 MB, often about the size of a ring.
  void queue_large(Random& plan);
  // Stores what queue_large() reads. The values are the same for every seed.
  void queue_constants();

  std::string_view unsent() const { return std::string_view(requests_).substr(sent_); }
  std::string_view unread() const { return std::string_view(replies_).substr(taken_); }
  // How many of the unread bytes answer requests that have been sent whole.
  size_t owed() const;
  size_t rest_of_request() const;

  void sent(size_t size) { sent_ += size; }
  // Both fail unless `bytes` come next.
  void peeked(std::string_view bytes) const;
  void taken(std::string_view bytes);
  // Accounts for what another process has sent and taken.
  void skip(size_t sent, size_t taken);

  // The length and a hash of all that has been taken.
  std::string summary() const;

 private:
  struct Ends {
    size_t request, reply;
  };
  std::vector<Ends>::const_iterator first_unsent() const;

  std::string key_;
  std::string_view value_;
  bool stored_ = false;
  uint64_t counter_ = 0;

  std::string requests_, replies_;
  std::vector<Ends> ends_;
  std::atomic<size_t> sent_ = 0, taken_ = 0;
  uint64_t total_ = 0, hash_ = 0;
};

}  // namespace stele::socket_calls
