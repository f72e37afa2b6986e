// Which buckets may hold a change that not every replica has yet. Such a bucket stays open, and its
// keys get no descriptor, so no proxy can read what a failover might undo.
//
// Changes are counted in the batches of the shard's log. Buckets share entries, whatever their
// database, which can only keep one open for longer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/protocol/safeguards.h"

namespace stele::server {

class Uncommitted {
 public:
  // Changes go into the batch after `closed`. `any`: one of them is not yet committed.
  void advance(uint64_t closed, uint64_t committed, bool any) {
    open_ = closed + 1;
    committed_ = committed;
    any_ = any;
  }
  // The open batch has a change.
  void note_change() { any_ = true; }
  void note_bucket(size_t position) { batches_[position % kEntries] = open_; }
  void note_every_bucket() { every_bucket_ = open_; }

  // While it is set, as at first, everything counts as uncommitted.
  void withhold(bool withheld) { withheld_ = withheld; }
  // The batches are numbered afresh.
  void forget() {
    std::ranges::fill(batches_, 0);
    every_bucket_ = 0;
  }

  bool any() const { return withheld_ || any_; }
  bool covers_all() const { return withheld_ || (any_ && every_bucket_ > committed_); }
  bool covers(size_t position) const {
    return covers_all() || (any_ && batches_[position % kEntries] > committed_ &&
                            protocol::enforced(protocol::Safeguard::kSealsAwaitCommit));
  }

 private:
  static constexpr size_t kEntries = 16384;

  std::vector<uint64_t> batches_ = std::vector<uint64_t>(kEntries);
  uint64_t every_bucket_ = 0;
  uint64_t open_ = 1;
  uint64_t committed_ = 0;
  bool any_ = false;
  bool withheld_ = true;
};

}  // namespace stele::server
