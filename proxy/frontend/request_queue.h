// One client's requests, parsed and not yet dealt with. Each is parsed once, when it is first asked
// for, and then leaves the input. No I/O.
//
// What a request may hold depends on the commands before it, such as AUTH. So the queue looks ahead
// only past reads, MULTI and EXEC, which change nothing of that. The caller bounds it by how far it
// looks.
#pragma once

#include <cassert>
#include <vector>

#include "common/resp/input.h"
#include "common/resp/request_parser.h"
#include "proxy/forward/kept_request.h"

namespace stele::proxy {

class RequestQueue {
 public:
  // With `cluster_rules`, a request that a Redis Cluster would refuse is not runnable.
  explicit RequestQueue(resp::Input& input, bool cluster_rules = false)
      : input_(input), cluster_rules_(cluster_rules) {}

  void set_limits(const resp::RequestLimits& limits) { limits_ = limits; }

  // The request `ahead` places from the front, which is at most size(). Null if there is none yet.
  // It stays valid until the next call of peek() or pop().
  Request* peek(size_t ahead = 0) {
    assert(ahead <= size());
    if (ahead == size() && !input_.empty() && !malformed_) parse_next();
    return ahead < size() ? &requests_[front_ + ahead] : nullptr;
  }
  // The same for one that peek() has given before.
  Request& operator[](size_t ahead) {
    assert(ahead < size());
    return requests_[front_ + ahead];
  }
  void pop();
  // They come before all others, and may be of any kind.
  void put_back(std::span<const KeptRequest> requests);
  // Throws away the requests and the input.
  void clear();

  size_t size() const { return requests_.size() - front_; }
  // Parsed or not.
  size_t bytes() const { return parsed_bytes_ + input_.size(); }
  // Whether what follows the parsed requests is not RESP. The parser then has the error.
  bool malformed() const { return malformed_; }
  // It stands at the first request that is not complete.
  resp::RequestParser& parser() { return parser_; }

 private:
  void parse_next();
  inline Request& push(resp::Args words, std::string_view bytes, Block* block);
  void drop_popped();
  void store_words(Request& request, resp::Args words);

  resp::Input& input_;
  bool cluster_rules_;
  resp::RequestParser parser_;
  resp::RequestLimits limits_;
  std::vector<Request> requests_;
  std::vector<std::string_view> words_;  // the requests' arguments, end to end
  const commands::Command* last_command_ = nullptr;
  size_t front_ = 0;
  size_t parsed_bytes_ = 0;
  bool malformed_ = false;
};

}  // namespace stele::proxy
