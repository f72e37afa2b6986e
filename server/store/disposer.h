// Frees large collections and flushed databases a few blocks at a time, after their keys have gone.
//
// It owns what it is given, which no command can reach and no descriptor describes any longer. What
// waits is never more than the store itself held at its fullest since the wait began: beyond that,
// whoever adds to it first frees as much.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "server/records/records.h"
#include "server/store/database.h"

namespace stele::server {

class Disposer {
 public:
  // `records` must outlive it.
  explicit Disposer(Records& records) : records_(records) {}
  Disposer(const Disposer&) = delete;
  Disposer& operator=(const Disposer&) = delete;
  ~Disposer() { finish(); }

  // Something small is freed at once. `kept_bytes` is what the store holds without it.
  void add(std::unique_ptr<Object> object, size_t kept_bytes);
  void add(std::unique_ptr<Database> database, size_t kept_bytes);
  // Keeps a flushed database whole until release(), which does nothing for any other.
  void hold(std::unique_ptr<Database> database);
  void release(const Database& database);

  bool has_work() const { return pending_objects_ > 0; }
  // Frees about `blocks` keys or elements. It needs no update.
  void step(size_t blocks);
  void finish() { step(SIZE_MAX); }

  // While true, the arena has records that look alive and are in none of the store's indexes.
  bool holds_entries() const { return !databases_.empty() || !held_.empty(); }
  // Their part of Records::live_bytes().
  size_t entry_bytes() const { return entry_bytes_ + held_bytes_; }

  // As Redis counts them: a collection is one object, and so is each key of a flushed database.
  size_t pending_objects() const { return pending_objects_; }
  size_t pending_bytes() const { return entry_bytes_ + other_bytes_; }
  uint64_t freed_objects() const { return freed_objects_; }
  void reset_freed_objects() { freed_objects_ = 0; }

 private:
  void enqueue(std::unique_ptr<Object> object);
  void stay_bounded(size_t store_bytes);
  // These two return the blocks that they freed.
  size_t shed_object(size_t blocks);
  size_t shed_database(size_t blocks);

  Records& records_;
  std::deque<std::unique_ptr<Object>> objects_;
  std::deque<std::unique_ptr<Database>> databases_;
  std::vector<std::unique_ptr<Database>> held_;
  size_t held_bytes_ = 0;
  size_t entry_bytes_ = 0;
  size_t other_bytes_ = 0;  // of the objects, and of the databases' indexes
  size_t max_pending_bytes_ = 0;
  size_t pending_objects_ = 0;
  uint64_t freed_objects_ = 0;
};

}  // namespace stele::server
