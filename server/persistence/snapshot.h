// The store as it was at one instant, as the chunks of an RDB file. No I/O.
//
// Small values are copied as the capture passes them on. A large one is borrowed instead, and
// written a chunk at a time; what comes meanwhile waits behind it. If a command edits a borrowed
// value, the rest of it is written first, in one go. Whoever asks needs() can avoid that.
//
// It belongs to the server's one thread, and a store has one at a time.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "server/codec/encoder.h"
#include "server/codec/steps.h"
#include "server/store/store.h"

namespace stele::server {

class Snapshot final : Capture::Sink {
 public:
  static constexpr size_t kChunkBytes = size_t{64} << 10;
  // From this much memory on, a value is large.
  static constexpr size_t kBorrowedBytes = size_t{128} << 10;

  // The instant is now. `preamble` is what precedes the keys. The store must outlive it.
  Snapshot(Store& store, EvictionPolicy policy, rdb::Chunk preamble);
  ~Snapshot();

  bool done() const;
  // In bounded time, so it may be empty. Not in the middle of a command.
  rdb::Chunk next();

  // What it holds because keys have changed, but for the large value that is next.
  size_t backlog_bytes() const;
  // Within an update: whether the key's value is borrowed. A large one that is still due becomes
  // so.
  bool needs(Key key);
  size_t borrowed_values() const { return borrowed_.size(); }

 private:
  struct Borrowed {
    rdb::Chunk start;  // up to the value
    Type type;
    const Object* object;  // null for a string in pieces
    std::unique_ptr<Object> owned;
    std::vector<std::pair<std::string_view, Ref<Shared>>> pieces;  // of any string
    size_t backlog_bytes = 0;
  };
  using Queue = std::list<Borrowed>;

  void keep(int db, const Entry& entry, bool early) override;
  void before_edit(const Object& object) override;
  void take_over(std::unique_ptr<Object>& object) override;
  bool has_enough() const override { return !ready_.empty() || !borrowed_.empty(); }

  void write_start(const Entry& entry, rdb::Encoder output) const;
  void borrow(int db, const Entry& entry, bool early);
  static rdb::Steps write_borrowed(const Borrowed& value, rdb::Chunk& chunk);
  void give_back(Queue::iterator value);
  void scan();
  void close_chunk();
  void enqueue(rdb::Chunk chunk);

  Store& store_;
  EvictionPolicy policy_;
  std::optional<protocol::SlotSet> slots_;  // if the store had keys of others at the instant
  size_t backlog_bytes_ = 0;

  // Whole keys. Each chunk names its database, so their order does not matter.
  rdb::Chunk open_;
  int open_db_ = -1;
  std::deque<rdb::Chunk> ready_;

  Queue borrowed_;
  std::unordered_map<const Object*, Queue::iterator> by_object_;
  std::optional<rdb::Steps> writing_;  // the first of them
  rdb::Chunk part_;                    // of that one; nothing else may come before it
};

}  // namespace stele::server
