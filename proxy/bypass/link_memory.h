// The shared memory of one link, and the bound on that of all.
#pragma once

#include <atomic>
#include <memory>

#include "common/base/fd.h"
#include "common/bypass/link.h"

namespace stele::proxy {

// How many more links the process may have. All threads share it.
using LinkBudget = std::atomic<int64_t>;

class LinkMemory {
 public:
  // Null if the budget, which must outlive it, is spent or the kernel refuses. `file` is for the
  // application, which cannot change its size.
  static std::unique_ptr<LinkMemory> make(LinkBudget& budget, Fd& file);
  LinkMemory(const LinkMemory&) = delete;
  LinkMemory& operator=(const LinkMemory&) = delete;
  // Frees the pages even if the application still maps them. It then sees a link of zeros.
  ~LinkMemory();

  bypass::Link& link() const { return *link_; }

 private:
  explicit LinkMemory(LinkBudget& budget) : budget_(budget) {}

  LinkBudget& budget_;
  bypass::Link* link_ = nullptr;
};

}  // namespace stele::proxy
