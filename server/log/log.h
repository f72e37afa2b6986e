// A shard's log, as far as one member has it: the batches that are not yet known to be committed,
// and where it ends. No I/O.
//
// Batches are numbered without gaps, and an epoch has one primary. So two logs that have a position
// in common are the same up to there.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "common/base/shared.h"

namespace stele::server {

// Changes that several links may be sending.
struct SharedBytes final : Shared {
  explicit SharedBytes(std::string given) : bytes(std::move(given)) {}
  void on_unreferenced() override { delete this; }

  std::string bytes;
};

struct LogPosition {
  bool operator==(const LogPosition&) const = default;

  uint64_t batch = 0;
  int64_t epoch = 0;  // in which that batch was made
};

class Log {
 public:
  struct Batch {
    LogPosition position;
    std::string_view changes;
    Ref<Shared> owner;  // of those bytes
  };

  LogPosition end() const { return batches_.empty() ? committed_ : batches_.back().position; }
  uint64_t committed() const { return committed_.batch; }
  size_t uncommitted_bytes() const { return bytes_; }
  // Of all the batches that it has been given since it last restarted.
  uint64_t appended_bytes() const { return appended_bytes_; }

  // Whether a log that ends there can be brought up to this one.
  bool continues(LogPosition other) const {
    if (other.batch <= committed() || other.batch > end().batch) return other == committed_;
    return at(other.batch).position == other;
  }
  // One that is not committed.
  const Batch& at(uint64_t batch) const { return batches_.at(batch - committed() - 1); }

  void append(Batch batch) {
    assert(batch.position.batch == end().batch + 1);
    bytes_ += batch.changes.size();
    appended_bytes_ += batch.changes.size();
    batches_.push_back(std::move(batch));
  }
  // Every member has the log up to there.
  void commit(uint64_t batch) {
    for (; !batches_.empty() && committed() < batch; batches_.pop_front()) {
      committed_ = batches_.front().position;
      bytes_ -= batches_.front().changes.size();
    }
  }
  void restart_at(LogPosition position) {
    *this = {};
    committed_ = position;
  }

 private:
  LogPosition committed_;
  std::deque<Batch> batches_;
  size_t bytes_ = 0;
  uint64_t appended_bytes_ = 0;
};

}  // namespace stele::server
