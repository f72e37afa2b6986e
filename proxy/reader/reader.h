// One thread's means of reading keys without the servers' CPUs: sessions, caches and a pool of
// batches. It knows no client and writes no reply.
//
//   Reader::Batch batch = reader.batch(db, owner);
//   batch->add(keys, need, key_owner);
//   batch->end_group();
//   batch->start(now_ns);
//
// read_batch.h says what a batch promises. Everything here belongs to the loop's thread.
#pragma once

#include <memory>
#include <vector>

#include "proxy/reader/read_batch.h"

namespace stele::proxy {

class Reader final : ReadBatch::Owner, SessionSet::Observer {
 public:
  struct Recycle {
    void operator()(ReadBatch* batch) const { reader->recycle(*batch); }
    Reader* reader;
  };
  // It may be dropped at any time, and its owner then hears no more. It must not outlive the
  // reader.
  using Batch = std::unique_ptr<ReadBatch, Recycle>;

  // The loop and `config` must outlive it. The caches get this thread's share of their budgets.
  Reader(net::Loop& loop, const Config& config, size_t thread, Endpoints best_first, Abort abort);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { sessions_.cancel_reads(); }

  // Why a batch would leave this key to the server without trying; kNone if it would try.
  Fallback obstacle(std::string_view key, Need need, int64_t now_ns) const {
    return sessions_.obstacle(sessions_.slots().owner(key), need, now_ns);
  }
  Batch batch(int db, ReadBatch::Owner& owner);
  // Frees the batches that nobody has needed since the last call.
  void trim();

  SessionSet& sessions() { return sessions_; }
  const SessionSet& sessions() const { return sessions_; }
  size_t descriptors() const { return descriptors_.size(); }
  size_t near_cache_bytes() const { return near_cache_.bytes(); }
  const FetchCounts& fetch_counts() const { return fetch_counts_; }
  void reset_counts();

 private:
  void recycle(ReadBatch& batch);
  void on_done(ReadBatch& batch) override { recycle(batch); }
  void on_session_added(Session& session) override;

  net::Loop& loop_;
  const Config& config_;
  FetchCounts fetch_counts_;

  // Each of these may point into those above it.
  ValueMemory memory_;
  NearCache near_cache_;
  DescriptorCache descriptors_;
  SessionSet sessions_;
  // One for each user, and those that were dropped and have yet to meet their deadlines.
  std::vector<std::unique_ptr<ReadBatch>> batches_;
  std::vector<ReadBatch*> idle_batches_;
  size_t unused_batches_ = 0;  // of those, how many at the front have lain idle since trim()
};

}  // namespace stele::proxy
