// The changes that make another store hold this one's keys, or those of some slots, while updates
// go on. No I/O.
//
// A walk through the index gives each key whole. A change is passed on only if the walk has been by
// its key, so the copy needs no memory but what is waiting to be sent.
#pragma once

#include <optional>
#include <string>

#include "server/log/changes.h"

namespace stele::server {

class Copy {
 public:
  // Both must outlive it. Without `slots` it takes every key, those on their way in or out too.
  // `with_catalog`: the functions, users and settings as well.
  Copy(Store& store, const std::function<void()>& on_progress,
       std::optional<protocol::SlotSet> slots, bool with_catalog)
      : store_(store),
        writer_(buffer_, store, on_progress),
        slots_(slots),
        with_catalog_(with_catalog) {}
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

  // Walks on for a bounded time, but for one large value. Between updates.
  void step();
  bool complete() const { return db_ == protocol::kDatabases; }
  uint64_t keys() const { return keys_; }
  // What has come together since the last call.
  std::string take() { return std::exchange(buffer_.bytes, {}); }
  // The receiver has taken nearly all.
  void note_caught_up() { forwarded_bytes_ = 0; }
  // Why it cannot go on; otherwise empty.
  std::string_view failure() const { return failure_; }

  // The rest is for the Feed, which has the changes.
  ChangeWriter& writer() { return writer_; }
  bool wants(Key key) const;
  bool wants_catalog() const { return with_catalog_; }
  bool wants_flushes() const { return !slots_; }
  void forward(std::string_view change);
  // `why` is a literal.
  void fail(std::string_view why) { failure_ = why; }

 private:
  bool includes(std::string_view key) const {
    return !slots_ || slots_->test(protocol::slot_of(key));
  }

  Store& store_;
  rdb::Chunk buffer_;
  ChangeWriter writer_;
  std::optional<protocol::SlotSet> slots_;
  bool with_catalog_;
  int db_ = 0;
  uint64_t cursor_ = 0;
  uint64_t keys_ = 0;
  size_t forwarded_bytes_ = 0;
  std::string_view failure_;
};

}  // namespace stele::server
