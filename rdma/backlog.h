// Completions that an endpoint knows of but has not yet handed to its caller.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "rdma/transport.h"

namespace stele::rdma {

// Tags in flight are unique and below the queue's depth, so this never allocates again.
class Backlog {
 public:
  explicit Backlog(uint32_t queue_depth) { completions_.reserve(queue_depth); }

  bool empty() const { return completions_.empty(); }
  void add(Completion completion) { completions_.push_back(completion); }

  size_t take(std::span<Completion> into) {
    const size_t count = std::min(into.size(), completions_.size());
    const auto end = completions_.begin() + static_cast<std::ptrdiff_t>(count);
    std::copy(completions_.begin(), end, into.begin());
    completions_.erase(completions_.begin(), end);
    return count;
  }

 private:
  std::vector<Completion> completions_;
};

}  // namespace stele::rdma
