// Gathers a primary's changes into the next batch of its log, and passes them on to the copies that
// are under way. Each is encoded once. While nobody wants them, the store has no recorder. No I/O.
#pragma once

#include <vector>

#include "server/engine/engine.h"
#include "server/log/copy.h"
#include "server/log/log.h"

namespace stele::server {

class Feed final : Recorder {
 public:
  // A copy that is being fed. The feed must outlive it.
  class Subscription {
   public:
    Subscription(Feed& feed, std::optional<protocol::SlotSet> slots, bool with_catalog);
    ~Subscription();

    Copy* operator->() { return &copy_; }
    const Copy* operator->() const { return &copy_; }

   private:
    Feed& feed_;
    Copy copy_;
  };

  // Both must outlive it.
  Feed(Engine& engine, Uncommitted& uncommitted);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed() { store_.set_recorder(nullptr); }

  // Whether it makes batches at all. No change may be waiting when that begins.
  void set_logging(bool logging);
  // Takes note of changes to the functions, users and settings. Between updates.
  void catch_up();
  bool logging() const { return logging_; }
  bool has_batch() const { return !buffer_.bytes.empty() || overflowed_; }
  // The changes were too many to keep, so no replica can follow past this batch.
  bool overflowed() const { return overflowed_; }
  // Between updates, so that each is in one batch.
  Log::Batch take_batch(LogPosition position);

 private:
  void put(int db, const Entry& entry) override;
  void edit(Key key, resp::Args command) override;
  void set_expiry(Key key, int64_t at_ms) override;
  void remove(Key key) override;
  void flush(int db) override;
  void swap(int a, int b) override;

  // `write()` appends one change, which goes to the copies for which `wants(Copy&)`.
  template <typename Wants, typename Write>
  void record(Wants wants, Write write);
  template <typename Write>
  void record_key(Key key, Write write);
  void drop_batch();
  void attach();

  Engine& engine_;
  Store& store_;
  Uncommitted& uncommitted_;
  const std::function<void()> on_progress_;
  rdb::Chunk buffer_;
  ChangeWriter writer_{buffer_, store_, on_progress_};
  std::vector<Copy*> copies_;
  bool logging_ = false;
  bool overflowed_ = false;
  uint64_t functions_version_;
  uint64_t users_version_;
  uint64_t settings_version_;
};

}  // namespace stele::server
